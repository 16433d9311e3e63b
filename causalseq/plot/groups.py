"""How a parameter differs between groups."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from causalseq.errors import InputError
from causalseq.plot import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from causalseq.results.result import Fit

_MOST_NAMED = 20


def forest(fit: Fit, ax: Axes | None = None, *, parameter: str | None = None) -> Axes:
    """Each group's value of a varying parameter, in order, against the population's median.

    Bars and the band are 90% intervals.

    Args:
        fit: From `causalseq.fit` or `causalseq.load`, with `varying=` or with a model's latent
            constants.
        ax: Where to draw. A new figure if left out.
        parameter: Its name in `fit.summary()`. Left out, the first that varies.
    """
    from causalseq.results.parameters import group_names, parameters

    canvas.evidence_of(fit)
    if not (varying := [each for each in parameters(fit) if each.by_group is not None]):
        raise InputError(
            "A forest plot needs parameters that differ between groups. Fit with "
            "Linear(varying=True), with varying= in Parametric, or with a model that has a "
            "continuous latent constant."
        )
    own = varying[canvas.position("varying parameter", parameter, [p.name for p in varying]) or 0]
    assert own.by_group is not None
    low, middle, high = np.quantile(own.by_group, [0.05, 0.5, 0.95], axis=(0, 1))
    order, rows = np.argsort(middle), np.arange(len(middle))
    named = len(rows) <= _MOST_NAMED
    kind = "Group" if fit.demos.group_labels and not own.typical else "Episode"

    ax = canvas.opened(fit, ax)
    ends = np.quantile(own.draws, [0.05, 0.5, 0.95])
    ax.axvspan(ends[0], ends[2], color=canvas.LOGGED, alpha=0.25, linewidth=0)
    ax.axvline(
        ends[1],
        color=canvas.INK,
        linewidth=1,
        label="Median" if own.typical else "Population's median",
    )
    width = min(1.5, 100 / len(rows))
    ax.hlines(rows, low[order], high[order], color=canvas.FIT, linewidth=width, alpha=0.7)
    ax.plot(middle[order], rows, "o", color=canvas.FIT, ms=4 if named else 1.5, label=kind)
    if named:
        labels = [canvas.short(group_names(fit)[at]) for at in order]
        ax.set_yticks(rows, labels, size="x-small", parse_math=False, usetex=False)
    name, bracket, index = own.name.partition("[")
    label = canvas.short(name) + canvas.short(bracket + index)  # a second line meets the legend
    return canvas.finished(ax, label, kind if named else f"{kind}s, by rank")
