"""Second moments of lagged columns, gathered a stretch at a time so that any log fits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from causalseq.data import Demonstrations
from causalseq.inference.routes import gather

# A direction that keeps less than this share of its variance is rounding error.
NEGLIGIBLE = 1e-10
# Small cells are gathered together, about this many numbers at a time.
_BLOCK = 100_000


class Moments:
    """The covariance of some `(values, lag)` series, over the rows where all are known.

    A linear combination of the centred series is a column vector, and several are a matrix.
    """

    def __init__(
        self, demos: Demonstrations, series: Sequence[tuple[np.ndarray, int]], edges: np.ndarray
    ) -> None:
        self._demos, self._series, self._edges = demos, series, edges
        size = len(series)
        products, totals, counts = np.zeros((size, size)), np.zeros(size), []
        origin = None
        for block, unknown, cuts in self._blocks():
            counts.append(np.diff(cuts) - np.diff(np.searchsorted(unknown, cuts)))
            if counts[-1].any():
                # Values near 5,400,000 that vary by 1 would lose their variance if squared.
                if origin is None:
                    origin = block[:, np.isnan(block.sum(0)).argmin()].copy()
                _centre(block, origin, unknown)
                products += block @ block.T
                totals += block.sum(1)
        self.counts = np.concatenate(counts)
        self.rows = int(self.counts.sum())
        shift = totals / max(self.rows, 1)
        self.mean = shift if origin is None else shift + origin
        self.covariance = products / max(self.rows, 1) - np.outer(shift, shift)

    def standardised(self, positions: slice | list[int] | np.ndarray) -> np.ndarray:
        """Those series at unit variance. A constant one becomes zero."""
        spread = np.sqrt(np.maximum(np.diag(self.covariance), 0))
        varies = spread > 1e-14 * np.abs(self.mean)
        return np.diag(np.divide(1, spread, out=np.zeros_like(spread), where=varies))[:, positions]

    def between(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return left.T @ self.covariance @ right

    def basis(self, combinations: np.ndarray, floor: float = NEGLIGIBLE) -> np.ndarray:
        """Uncorrelated combinations of unit variance that span the same space, within its rank."""
        return combinations @ whitener(self.between(combinations, combinations), floor)

    def beyond(self, combinations: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """What is left of `combinations` after regression on a `basis`."""
        return combinations - basis @ self.between(basis, combinations)

    def by_cell(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """(cell, 1 + left, right) shares of `between`, after a first row of `right`'s own mean."""
        shares = []
        for block, unknown, cuts in self._blocks():
            _centre(block, self.mean, unknown)
            values = right.T @ block
            products = np.array([block[:, a:b] @ values[:, a:b].T for a, b in pairwise(cuts)])
            means = np.add.reduceat(values, cuts[:-1], axis=1).T
            shares.append(np.concatenate([means[:, None], left.T @ products], axis=1))
        return np.concatenate(shares) / self.rows

    def _blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Whole cells' (series, row) values, the rows that lack any, and the cells' edges."""
        stretch = self._edges[:-1] // max(_BLOCK // len(self._series), 1)
        for first, last in pairwise([*np.flatnonzero(np.diff(stretch, prepend=-1)), len(stretch)]):
            cuts = self._edges[first : last + 1]
            block = gather(self._demos, self._series, slice(cuts[0], cuts[-1]))
            yield block, np.flatnonzero(np.isnan(block.sum(0))), cuts - cuts[0]


def _centre(block: np.ndarray, origin: np.ndarray, unknown: np.ndarray) -> None:
    """In place, and with incomplete rows zeroed so that they add to no sum."""
    block -= origin[:, None]
    block[:, unknown] = 0


def whitener(covariance: np.ndarray, floor: float = NEGLIGIBLE) -> np.ndarray:
    """`W` with `W' C W = I`, without negligible directions, for variables of about unit scale."""
    variances, directions = np.linalg.eigh(covariance)
    kept = variances > floor
    return directions[:, kept] / np.sqrt(variances[kept])


def spreads(values: np.ndarray) -> np.ndarray:
    """Each column's standard deviation, or infinity for a constant one: a divisor that drops it."""
    spread = (values - values[:1]).std(0)
    return np.where(spread > 1e-14 * np.abs(values[0]), spread, np.inf)


def standardised(values: np.ndarray) -> np.ndarray:
    """Columns with zero mean and unit variance; constant ones are zero."""
    shifted = values - values[:1]
    return (shifted - shifted.mean(0)) / spreads(values)


def orthonormal(values: np.ndarray) -> np.ndarray:
    """Uncorrelated columns of unit mean square that span the same space, within its rank."""
    return values @ whitener(values.T @ values / len(values))


def unexplained(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """What is left of `values` after regression on `orthonormal` columns."""
    return values - basis @ (basis.T @ values) / len(basis)
