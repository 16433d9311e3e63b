"""How far a fit's policy, and the cloned one, may be from the expert."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from causalseq.errors import InputError
from causalseq.plot import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from causalseq.results.result import Fit


def errors(fit: Fit, ax: Axes | None = None) -> Axes:
    """The posteriors of the policy's error and of cloning's, each scaled to the same height.

    Beneath each is its mean and central 90% interval.

    Args:
        fit: From `causalseq.fit` or `causalseq.load`. It must have a posterior.
        ax: Where to draw. A new figure if left out.
    """
    from causalseq.results.evidence import error_draws

    canvas.evidence_of(fit)
    if not (samples := error_draws(fit)):
        raise InputError(
            f"This {fit.method} fit has no posterior over its error. Measure the policy in an "
            "environment with causalseq.evaluate instead."
        )
    ax = canvas.opened(fit, ax)
    for index, (draws, style) in enumerate(zip(samples, canvas.STYLES, strict=False)):
        values, heights = _density(draws)
        ax.plot(values, heights, **style)
        ax.fill_between(values, heights, color=style["color"], alpha=0.2, linewidth=0)
        level = -0.07 * (index + 1)
        ax.plot(np.quantile(draws, [0.05, 0.95]), [level] * 2, color=style["color"], linewidth=2)
        ax.plot(draws.mean(), level, "o", color=style["color"], markersize=5)
    ax.set_xlim(left=0)
    ax.set_yticks([])
    ax.spines["left"].set_visible(False)
    return canvas.finished(ax, "Error: distance from the expert", "How plausible")


def _density(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A smoothed histogram with a peak of 1, which leaves out the furthest tail."""
    low, high = draws.min(), np.quantile(draws, 0.995)
    if high - low <= 1e-9 * high:
        return np.array([low, low]), np.array([0.0, 1.0])
    counts, edges = np.histogram(draws, 60, (low, high))
    heights = np.convolve(counts, np.hanning(9), mode="same")
    return np.r_[low, (edges[1:] + edges[:-1]) / 2, high], np.r_[0, heights / heights.max(), 0]
