"""The picture of a `compare` table."""

from __future__ import annotations

from typing import TYPE_CHECKING

from causalseq.errors import InputError, suggest

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


def comparison(
    table: pd.DataFrame, ax: Axes | None = None, *, measure: str = "policy_error"
) -> Axes:
    """Each method's median over seeds against the number of episodes, with its quartiles.

    Args:
        table: From `causalseq.compare`. Runs that failed are counted in the legend.
        ax: Where to draw. A new figure if left out.
        measure: The column to show.
    """
    if not hasattr(table, "groupby"):
        raise InputError("plot.comparison takes what causalseq.compare returns.")
    for column in ("method", "episodes", measure):
        if column not in table:
            raise InputError(f"The table has no column {column!r}. {suggest(column, table)}")
    from matplotlib import pyplot
    from matplotlib.ticker import LogLocator

    if ax is None:
        ax = pyplot.subplots(figsize=(6, 3.6), layout="constrained")[1]
    methods = table.groupby("method", sort=False)
    sizes = sorted(table["episodes"].unique())
    lines, labels = [], []
    for index, (name, runs) in enumerate(methods):
        by_size = runs[measure].astype(float).groupby(runs["episodes"])
        low, middle, high = (by_size.quantile(share) for share in (0.25, 0.5, 0.75))
        nudge = 1.02 ** (index - (methods.ngroups - 1) / 2)  # so that equal results both show
        bars = [middle - low, high - middle]
        lines.append(ax.errorbar(middle.index * nudge, middle, bars, marker="o", capsize=2))
        failed = int(runs["failure"].notna().sum()) if "failure" in runs else 0
        labels.append(f"{name} ({failed} failed)" if failed else str(name))
    values = table[measure].dropna()
    ax.set_xscale("log")
    if len(values) and 0 < 3 * values.min() < values.max():
        ax.set_yscale("log", subs=[])
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.yaxis.set_major_formatter("{x:g}")
    ax.set_xticks(sizes, [f"{size:,}" for size in sizes])
    ax.set_xticks([], minor=True)
    ax.set_xlabel("Episodes")
    ax.set_ylabel(measure.replace("_", " ").capitalize(), parse_math=False)
    for text in ax.legend(lines, labels, frameon=False).get_texts():
        text.set_parse_math(False)
    return ax
