"""What the plots of a fit share: colours, the verdict on top, and names that stay text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

from causalseq.errors import InputError, suggest

if TYPE_CHECKING:
    from causalseq.results.evidence import Evidence
    from causalseq.results.result import Fit

FIT, CLONED, LOGGED, INK, ALARM = "#1668b3", "#d9730d", "#8b949c", "#22303c", "#b3261e"
# The fit's own line, and then cloning's. They differ in more than colour.
STYLES: tuple[dict[str, Any], ...] = (
    {"color": FIT, "linestyle": "solid", "label": "This fit"},
    {"color": CLONED, "linestyle": (0, (4, 1.5)), "label": "Cloning"},
)
_KEY_LETTERS = 48  # that fit on one row
_LONGEST_NAME = 26


def evidence_of(fit: Fit) -> Evidence:
    # Imported here so that drawing a graph does not load the estimators.
    from causalseq.results.evidence import evidence
    from causalseq.results.result import Fit

    if not isinstance(fit, Fit):
        raise InputError(f"This plot takes what causalseq.fit returns, not a {type(fit).__name__}.")
    return evidence(fit)


def blank(ax: Axes | None) -> Axes:
    """`ax` or a new one."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(5.4, 3.8), layout="constrained")[1]
    elif not isinstance(ax, Axes):
        raise InputError(f"ax= takes one matplotlib Axes, not a {type(ax).__name__}.")
    ax.spines[["top", "right"]].set_visible(False)
    ax.locator_params(nbins=6, steps=[1, 2, 5, 10], min_n_ticks=3)
    return ax


def opened(fit: Fit, ax: Axes | None) -> Axes:
    """A `blank`, headed by any verdict but `identified`."""
    ax = blank(ax)
    if fit.verdict is None:
        ax.set_title("No verdict on this fit", size="medium", y=1, pad=12)
    elif fit.verdict != "identified":
        caveat = f"Verdict: {fit.verdict}. Do not rely on this."
        ax.set_title(caveat, color=ALARM, size="medium", weight="bold", y=1, pad=12)
    return ax


def finished(ax: Axes, x: str, y: str) -> Axes:
    """Label the axes, and put the key below them, where it hides nothing."""
    ax.set_xlabel(x, parse_math=False, usetex=False)
    ax.set_ylabel(y, parse_math=False, usetex=False)
    below = ax.transAxes + ScaledTranslation(0, -0.47, ax.figure.dpi_scale_trans)
    labels = ax.get_legend_handles_labels()[1]
    key = ax.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below,
        ncols=3 if len(labels) == 3 and len("".join(labels)) <= _KEY_LETTERS else 2,
        frameon=False,
        fontsize="small",
        columnspacing=1.1,
        borderaxespad=0,
    )
    for text in key.get_texts():
        text.set(parse_math=False, usetex=False)
    return ax


def short(name: str) -> str:
    """A name that fits an axis. Both of its ends are kept, since a vector's parts end unlike."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    if len(name) <= _LONGEST_NAME:
        return name
    tail = name[5 - _LONGEST_NAME :]
    return f"{name[:4]}…{tail.partition('.')[2] if tail.count('.') > 1 else tail}"


def wrapped(first: str, second: str) -> str:
    """A label on one line if it fits."""
    return (" " if len(first + second) < _LONGEST_NAME else "\n").join((first, second))


def position(role: str, name: str | None, names: Sequence[str]) -> int | None:
    """Where the column that a user named stands; None if none was named."""
    if name is not None and name not in names:
        raise InputError(f"There is no {role} {name!r}. {suggest(str(name), names)}")
    return None if name is None else names.index(name)


def pair(found: Evidence, action: str | None, state: str | None) -> tuple[int, int]:
    """The (action, state) that matters most, among those that the names allow."""
    row = position("action", action, found.demos.action_names)
    column = position("state", state, found.demos.state_names)
    return next((a, s) for a, s in found.ranked if row in (None, a) and column in (None, s))
