"""Values that many actions take exactly, where a continuous action would take none twice."""

from typing import NamedTuple

import numpy as np

# A pile holds this many steps, this share of them, and this many times as many as the few values
# next to it, which matters if actions are rounded.
_FEWEST, _SMALLEST_SHARE, _OVER_NEIGHBOURS, _NEIGHBOURS = 5, 0.002, 2, 3
# A blurred one holds this share, within one of these shares of the standard deviation.
_SMALLEST_SPIKE, _SPIKE_WIDTHS = 0.01, np.array([0.003, 0.01, 0.03, 0.1])


class Pile(NamedTuple):
    """The share of the steps that lie at `value`, and the shares `below` and `above` it."""

    value: float
    share: float
    below: float
    above: float


def piles(column: np.ndarray) -> list[Pile]:
    """Lowest first. An action with just two values has a pile at each."""
    values, counts = np.unique(column, return_counts=True)
    below, total = np.cumsum(counts) - counts, len(column)
    found = []
    for at in np.flatnonzero(counts >= max(_FEWEST, _SMALLEST_SHARE * total)):
        if len(values) == 2 or (len(values) > 2 and counts[at] > _usual(counts, int(at))):
            shares = np.array([counts[at], below[at], total - below[at] - counts[at]]) / total
            found.append(Pile(float(values[at]), *shares.tolist()))
    return found


def _usual(counts: np.ndarray, at: int) -> float:
    """The most that a value's count could be, to judge by the counts on either side of it."""
    sides = [side for side in (counts[:at][::-1], counts[at + 1 :]) if len(side)]
    # On a coarse scale a bell rises steeply to its peak, and the two counts before it say how far.
    rises = [max(side[0] / side[1], 1) ** (1 / 3) if side[1:].any() else 1 for side in sides]
    rise = min(rises) if len(sides) == 2 else 1
    return _OVER_NEIGHBOURS * rise * max(side[:_NEIGHBOURS].max() for side in sides) + np.sqrt(
        counts[at]
    )


def blurred_pile(column: np.ndarray) -> tuple[float, float] | None:
    """The middle and the half-width of a narrow spike among the highest values, if there is one.

    A saturated actuator gives that when its position is logged with a little noise.
    """
    ordered, least = np.sort(column), max(_FEWEST * 4, int(_SMALLEST_SPIKE * len(column)))
    if len(np.unique(ordered)) < max(len(ordered) / 2, 5 * least):  # rounding makes spikes too
        return None
    for width in _SPIKE_WIDTHS * ordered.std():
        top = ordered[-least // 4]
        inner, spike, beyond = np.diff(
            np.searchsorted(ordered, top + width * np.array([-2, -1, 0.5, np.inf]))
        )
        if (
            spike >= least
            and spike > _OVER_NEIGHBOURS * (1.5 * inner + 3 * np.sqrt(inner + 1))
            and not beyond
        ):
            middle = float(np.median(ordered[-spike:]))
            return middle, float(ordered[-1] - middle)
    return None
