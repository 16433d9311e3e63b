"""How a policy answers a step in one state."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from causalseq.errors import InputError
from causalseq.plot import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from causalseq.policies.base import Policy
    from causalseq.results.result import Fit

_BEFORE, _DRAWS = 3, 200


def step_response(
    fit: Fit, ax: Axes | None = None, *, action: str | None = None, state: str | None = None
) -> Axes:
    """The change in the action when one state rises by one standard deviation, and stays there.

    The other states hold at their medians. The fit has a 90% band, and cloning stands beside it.
    Limits are left out, and so is whatever an integral would have gathered without the step.

    Args:
        fit: From `causalseq.fit` or `causalseq.load`.
        ax: Where to draw. A new figure if left out.
        action: The action to show. Left out, the one that matters most.
        state: The state to step. Left out, the one that matters most.
    """
    from causalseq.data import Demonstrations
    from causalseq.policies.dynamic import DynamicPolicy
    from causalseq.results.habits import settling_steps
    from causalseq.stats.censoring import no_limits

    found = canvas.evidence_of(fit)
    if not found.has_curves or found.policy is not fit.policy:
        raise InputError(
            "A step response is for continuous actions, without history= or Recurrent."
        )
    row, column = canvas.pair(found, action, state)
    habitual = isinstance(fit.policy, DynamicPolicy)
    steps = np.arange(-_BEFORE, settling_steps(fit.policy.law[row]) if habitual else 12)  # type: ignore[attr-defined]
    size = found.demos.states[found.demos.usable, column].std()
    # Long enough before the step for any opening to have passed.
    held = np.tile(found.centre, (2, 4 * len(steps), 1))
    held[1, -len(steps) :, column] += size * (steps >= 0)
    log = Demonstrations.from_arrays(held, np.zeros(held.shape[:2]), state=found.demos.state_names)

    def response(policy: Policy) -> np.ndarray:
        if isinstance(policy, DynamicPolicy):
            policy = replace(policy, limits=no_limits(len(found.demos.action_names)))
        still, stepped = policy.predict(log)[:, row].reshape(2, -1)
        return (stepped - still)[-len(steps) :]

    ax, times = canvas.opened(fit, ax), steps * (fit.demos.step_duration or 1)
    for each, style in zip(filter(None, (fit.policy, found.bc)), canvas.STYLES, strict=False):
        ax.plot(times, response(each), drawstyle="steps-post", linewidth=2, **style)
    if fit._experts is not None and fit.posterior is not None:
        count = fit.posterior["posterior"].sizes["draw"]
        drawn = (
            fit._experts.policy((0, draw), fit.demos.state_names)
            for draw in np.linspace(0, count - 1, _DRAWS).astype(int)
        )
        low, high = np.quantile(list(map(response, drawn)), [0.05, 0.95], axis=0)
        ax.fill_between(times, low, high, step="post", color=canvas.FIT, alpha=0.2, linewidth=0)
    moved, name = (
        canvas.short(x) for x in (found.demos.state_names[column], found.demos.action_names[row])
    )
    unit = "Time" if fit.demos.step_duration else "Steps"
    return canvas.finished(ax, f"{unit} since {moved} rose by {size:.2g}", f"Change in {name}")
