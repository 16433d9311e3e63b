"""Second moments of lagged columns, gathered a stretch at a time so that any log fits."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from causalseq.data import Demonstrations
from causalseq.stats.least_squares import NEGLIGIBLE, whitener
from causalseq.stats.route import gather

# Small blocks are gathered together, about this many numbers at a time.
_CHUNK = 100_000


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
        for chunk, unknown, cuts in self._chunks():
            counts.append(np.diff(cuts) - np.diff(np.searchsorted(unknown, cuts)))
            if counts[-1].any():
                # Values near 5,400,000 that vary by 1 would lose their variance if squared.
                if origin is None:
                    origin = chunk[:, np.isnan(chunk.sum(0)).argmin()].copy()
                _centre(chunk, origin, unknown)
                products += chunk @ chunk.T
                totals += chunk.sum(1)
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

    def residualise(self, combinations: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """What is left of `combinations` after regression on a `basis`."""
        return combinations - basis @ self.between(basis, combinations)

    def by_block(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """(block, 1 + left, right) terms that sum to `between`, after those of `right`'s mean."""
        terms = []
        for chunk, unknown, cuts in self._chunks():
            _centre(chunk, self.mean, unknown)
            values = right.T @ chunk
            products = np.array([chunk[:, a:b] @ values[:, a:b].T for a, b in pairwise(cuts)])
            means = np.add.reduceat(values, cuts[:-1], axis=1).T
            terms.append(np.concatenate([means[:, None], left.T @ products], axis=1))
        return np.concatenate(terms) / self.rows

    def values(self, combinations: np.ndarray) -> np.ndarray:
        """(row, combination) at every row of the log; NaN where some series is unknown."""
        return (gather(self._demos, self._series).T - self.mean) @ combinations

    def _chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Whole blocks' (series, row) values, the rows that lack any, and the blocks' edges."""
        stretch = self._edges[:-1] // max(_CHUNK // len(self._series), 1)
        for first, last in pairwise([*np.flatnonzero(np.diff(stretch, prepend=-1)), len(stretch)]):
            cuts = self._edges[first : last + 1]
            chunk = gather(self._demos, self._series, slice(cuts[0], cuts[-1]))
            yield chunk, np.flatnonzero(np.isnan(chunk.sum(0))), cuts - cuts[0]


def _centre(chunk: np.ndarray, origin: np.ndarray, unknown: np.ndarray) -> None:
    """In place, and with incomplete rows zeroed so that they add to no sum."""
    chunk -= origin[:, None]
    chunk[:, unknown] = 0
