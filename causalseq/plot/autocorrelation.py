"""How long what a policy leaves unexplained lasts."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from causalseq.errors import InputError
from causalseq.plot import canvas
from causalseq.plot.simulations import simulations

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from causalseq.results.result import Fit

_CHECKED = "residual_autocorrelation"


def residuals(fit: Fit, ax: Axes | None = None, *, action: str | None = None) -> Axes:
    """The autocorrelation of the fit's residuals and of cloning's, within episodes.

    The band is where 95% of the fit's would fall, were there no correlation beyond `fit.lag`.

    Args:
        fit: From `causalseq.fit` or `causalseq.load`.
        ax: Where to draw. A new figure if left out.
        action: The action to show. Left out, the one whose residuals are most correlated.
    """
    found = canvas.evidence_of(fit)
    row = canvas.position("action", action, found.demos.action_names)
    row = next(iter(found.persistent), None) if row is None else row
    if row not in found.persistent:
        raise InputError(
            "There is no autocorrelation to plot: the policy matches the log exactly, or the log "
            "has too few consecutive steps."
        )
    ax = canvas.opened(fit, ax)
    bound = found.autocorrelations[0].chance(fit.lag)[:, row]
    apart = np.arange(1, len(bound) + 1)
    for each, style in zip(found.autocorrelations, canvas.STYLES, strict=False):
        ax.plot(apart, each.values[:, row], marker=".", **style)
    if not np.isnan(bound).all():
        ax.fill_between(apart, -bound, bound, color=canvas.LOGGED, alpha=0.25, lw=0, label="Chance")
    return _finished(ax, found.demos.action_names[row])


def predictive_check(fit: Fit, ax: Axes | None = None, *, action: str | None = None) -> Axes:
    """The log's residual autocorrelation against the 90% band of logs that the model simulates.

    For your own model it is the action at each step instead, averaged over the episodes.

    Args:
        fit: One made by `NoiseModel(sampler="nuts")`, or with `model=`.
        ax: Where to draw. A new figure if left out.
        action: The action to show. Left out, the one that leaves the band most often.
    """
    names = canvas.evidence_of(fit).demos.action_names
    row = canvas.position("action", action, names)
    if not has_predictive_check(fit):
        raise InputError(
            "This fit has no predictive draws. Fit with NoiseModel(sampler='nuts'), or with model=."
        )
    assert fit.posterior is not None
    if "by_step" in fit.posterior.children:
        return simulations(fit, canvas.opened(fit, ax), row or 0)
    seen, simulated = (
        fit.posterior[group].to_dataset()[_CHECKED].transpose(..., "action", "residual_lag")
        for group in ("observed_data", "posterior_predictive")
    )
    # Where the log's own figure depends on the draw, through the policy, its mean is shown.
    observed = seen.values.reshape(-1, *seen.shape[-2:]).mean(0)
    low, high = np.quantile(simulated.values, [0.05, 0.95], axis=(0, 1))
    row = int(((observed < low) | (observed > high)).sum(1).argmax()) if row is None else row
    ax, apart = canvas.opened(fit, ax), seen["residual_lag"].values
    ax.fill_between(apart, low[row], high[row], color=canvas.FIT, alpha=0.25, lw=0, label="Model")
    ax.plot(apart, observed[row], "o", color=canvas.INK, markersize=4, label="Log")
    return _finished(ax, names[row])


def has_predictive_check(fit: Fit) -> bool:
    groups = {} if fit.posterior is None else fit.posterior.children
    return "by_step" in groups or all(
        _CHECKED in groups.get(name, ()) for name in ("observed_data", "posterior_predictive")
    )


def _finished(ax: Axes, action: str) -> Axes:
    ax.axhline(0, color=canvas.LOGGED, linewidth=0.8, zorder=0)
    ax.locator_params("x", integer=True, steps=[1, 2, 5, 10])
    low, high = ax.get_ylim()
    ax.set_ylim(min(low, -0.25), max(high, 0.25))  # so that slight correlations look slight
    label = canvas.wrapped("Residual correlation", f"of {canvas.short(action)}")
    return canvas.finished(ax, "Steps apart", label)
