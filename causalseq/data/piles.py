"""Values that many actions take exactly, where a continuous action would take none twice."""

from typing import NamedTuple

import numpy as np

# A pile holds this many steps, this share of them, and this many times as many as the few values
# next to it, which matters if actions are rounded.
_FEWEST, _SMALLEST_SHARE, _OVER_NEIGHBOURS, _NEIGHBOURS = 5, 0.002, 2, 3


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
        beside = np.r_[counts[max(at - _NEIGHBOURS, 0) : at], counts[at + 1 :][:_NEIGHBOURS]]
        usual = _OVER_NEIGHBOURS * beside.max(initial=0) + np.sqrt(counts[at])
        if len(values) == 2 or (len(values) > 2 and counts[at] > usual):
            shares = np.array([counts[at], below[at], total - below[at] - counts[at]]) / total
            found.append(Pile(float(values[at]), *shares.tolist()))
    return found
