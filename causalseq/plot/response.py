"""A fitted policy beside the cloned one and the log."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from causalseq.errors import InputError
from causalseq.plot import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from causalseq.results.evidence import Evidence
    from causalseq.results.result import Fit

_POINTS, _TRACED_STEPS, _STAGES, _THINNING = 250, 150, 25, 10


def policy(
    fit: Fit, ax: Axes | None = None, *, action: str | None = None, state: str | None = None
) -> Axes:
    """The fit's action and cloning's against one state, with the other states at their medians.

    The points are logged steps, moved to those medians along the fit's policy. A linear policy or
    a law has a 90% band. One with habits is drawn once it has settled. Any other with memory is
    drawn along the longest episode instead, and a discrete one by the probability that it gives to
    the logged action.

    Args:
        fit: From `causalseq.fit` or `causalseq.load`.
        ax: Where to draw. A new figure if left out.
        action: The action to show. Left out, the one that matters most.
        state: The state to vary. Left out, the one that matters most.
    """
    found = canvas.evidence_of(fit)
    if found.has_curves:
        row, column = canvas.pair(found, action, state)
        return _against_state(fit, found, canvas.opened(fit, ax), row, column)
    if state is not None:
        raise InputError("state= is for continuous policies without memory. Leave it out.")
    row = canvas.position("action", action, found.demos.action_names) or 0
    if found.demos.discrete:
        return _agreement(found, canvas.opened(fit, ax))
    return _along_episode(found, canvas.opened(fit, ax), row)


def _against_state(fit: Fit, found: Evidence, ax: Axes, action: int, state: int) -> Axes:
    from causalseq.stats.censoring import no_limits  # drawing a graph must not load SciPy

    demos, sweep = found.demos, found.sweep(state)
    values = sweep[:, state]
    within = (demos.states[:, state] >= values[0]) & (demos.states[:, state] <= values[-1])
    rows = np.random.default_rng(0).permutation(np.flatnonzero(demos.usable & within))[:_POINTS]
    seen = demos.states[rows, state]
    moved = demos.actions[rows] - found.predictions[0][rows] + found.policy(found.held(state, seen))
    limits = getattr(found.policy, "limits", no_limits(moved.shape[1]))
    moved = np.clip(moved, *limits)
    ax.plot(seen, moved[:, action], ".", color=canvas.LOGGED, ms=6, mew=0, alpha=0.6, label="Log")
    for each, style in zip(filter(None, (found.policy, found.bc)), canvas.STYLES, strict=False):
        ax.plot(values, each(sweep)[:, action], linewidth=2, **style)
    if (drawn := _drawn(fit, sweep, action)) is not None:
        low, high = np.quantile(drawn, [0.05, 0.95], axis=0)
        low, high = np.clip([low, high], *limits[:, action])
        ax.set_ylim(ax.get_ylim())  # a weak fit's band would flatten all else
        ax.fill_between(values, low, high, color=canvas.FIT, alpha=0.2, linewidth=0)
    across, up = canvas.short(demos.state_names[state]), canvas.short(demos.action_names[action])
    return canvas.finished(ax, f"State: {across}", f"Action: {up}")


def _drawn(fit: Fit, sweep: np.ndarray, action: int) -> np.ndarray | None:
    """(draw, point): the settled response of a linear policy, a law or a model; or None."""
    from causalseq.policies.parametric_draws import ParametricDraws

    if isinstance(experts := fit._experts, ParametricDraws):
        values = np.concatenate(experts.values)
        return np.array([experts.fitted._at(each)(sweep)[:, action] for each in values])
    if fit.method == "Model" and experts is not None and fit.posterior is not None:
        draws = list(np.ndindex(fit.posterior["posterior"]["policy_error"].shape))[::_THINNING]
        names = fit.demos.state_names
        return np.array([experts.policy(draw, names)(sweep)[:, action] for draw in draws])
    if fit.posterior is None or "coefficients" not in (found := fit.posterior["posterior"]):
        return None
    gains, levels = (np.asarray(found[x])[:, :, action] for x in ("coefficients", "intercepts"))
    return np.concatenate(gains @ sweep.T + levels[..., None])


def _along_episode(found: Evidence, ax: Axes, action: int) -> Axes:
    demos = found.demos
    rows = np.flatnonzero(demos.episode == np.bincount(demos.episode).argmax())[:_TRACED_STEPS]
    steps = demos.step[rows]
    ax.plot(steps, demos.actions[rows, action], ".-", color=canvas.LOGGED, lw=0.6, label="Log")
    for predicted, style in zip(found.predictions, canvas.STYLES, strict=False):
        ax.plot(steps, predicted[rows, action], **style)
    ax.locator_params("x", integer=True)
    name = canvas.short(demos.action_names[action])
    return canvas.finished(ax, "Step of the longest episode", f"Action: {name}")


def _agreement(found: Evidence, ax: Axes) -> Axes:
    demos = found.demos
    rows = np.flatnonzero(demos.usable & np.isfinite(found.predictions).all((0, 2)))
    steps, taken = demos.step[rows], demos.actions[rows, 0].astype(int)
    stage = np.unique(steps // (steps.max(initial=0) // _STAGES + 1), return_inverse=True)[1]

    def by_stage(values: np.ndarray) -> np.ndarray:
        return np.bincount(stage, values) / np.bincount(stage)

    for predicted, style in zip(found.predictions, canvas.STYLES, strict=False):
        ax.plot(by_stage(steps), by_stage(predicted[rows, taken]), marker=".", **style)
    blind = (np.bincount(taken) / len(taken))[taken]
    ax.plot(by_stage(steps), by_stage(blind), ":", color=canvas.LOGGED, label="Ignoring the state")
    ax.set_ylim(0, 1.03)
    ax.locator_params("x", integer=True)
    return canvas.finished(ax, "Step of the episode", "Probability given to\nthe logged action")
