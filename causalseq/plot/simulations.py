"""A log's actions among those that the user's own model simulates."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from causalseq.plot import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from causalseq.results.result import Fit

_STAGES = 24


def simulations(fit: Fit, ax: Axes, action: int) -> Axes:
    """The mean action in each stage of an episode, against the 90% band of the simulated logs."""
    groups: Any = fit.posterior
    seen, made = (
        list(groups["by_step"][name].data_vars.values())[action]
        for name in ("observed_data", "posterior_predictive")
    )
    step = seen["step"].values
    stage = np.unique(step // (step.max() // _STAGES + 1), return_inverse=True)[1]

    def by_stage(values: np.ndarray) -> np.ndarray:
        return np.bincount(stage, values) / np.bincount(stage)

    simulated = np.array(list(map(by_stage, np.concatenate(made.values))))
    low, high = np.nanquantile(simulated, [0.05, 0.95], axis=0, method="nearest")
    ax.fill_between(by_stage(step), low, high, color=canvas.FIT, alpha=0.25, lw=0, label="Model")
    if len(low) == 1:
        ax.vlines(0, low, high, color=canvas.FIT, alpha=0.25, lw=20)
    ax.plot(by_stage(step), by_stage(seen.values), "o", color=canvas.INK, markersize=4, label="Log")
    ax.locator_params("x", integer=True)
    return canvas.finished(
        ax, "Step of the episode", f"Mean {canvas.short(fit.demos.action_names[action])}"
    )
