"""Standardising, whitening, residualising and least squares, on arrays that fit in memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

# A direction that keeps less than this share of its variance is rounding error.
NEGLIGIBLE = 1e-10
_FOLDS, _BLOCKS = 4, 20
_FEW_COLUMNS = 16


@dataclass(frozen=True, eq=False)
class Units:
    """Each column's mean and standard deviation. A constant column has a `spread` of zero."""

    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, keep_constants: bool = False) -> Units:
        """With `keep_constants`, a constant column has a spread of one, so that it may yet move."""
        shifted = values - values[0]  # so that a constant column is exactly zero
        spread = shifted.std(0)
        varies = _varies(spread, values)
        return cls(values[0] + shifted.mean(0), np.where(varies, spread, float(keep_constants)))

    @property
    def divisor(self) -> np.ndarray:
        """The spread, or infinity for a constant column, which dividing by it then drops."""
        return np.where(self.spread > 0, self.spread, np.inf)

    @property
    def gain(self) -> np.ndarray:
        return 1 / self.divisor

    def standard(self, values: np.ndarray) -> np.ndarray:
        return (values - self.centre) * self.gain

    def natural(self, values: np.ndarray) -> np.ndarray:
        """Undo `standard`."""
        return self.centre + self.spread * values


def standardised(values: np.ndarray) -> np.ndarray:
    """Columns with zero mean and unit variance; constant ones are zero."""
    shifted = values - values[0]  # so that a large offset leaves no rounding in the mean
    centred = shifted - shifted.mean(0)
    spread = np.sqrt(np.einsum("i...,i...->...", centred, centred) / len(centred))
    centred /= np.where(_varies(spread, values), spread, np.inf)
    return centred


def _varies(spread: np.ndarray, values: np.ndarray) -> np.ndarray:
    return spread > 1e-14 * np.abs(values[0])


def with_constant(values: np.ndarray) -> np.ndarray:
    return np.column_stack([values, np.ones(len(values))])


def whitener(covariance: np.ndarray, floor: float = NEGLIGIBLE) -> np.ndarray:
    """`W` with `W' C W = I`, without negligible directions, for variables of about unit scale."""
    variances, directions = np.linalg.eigh(covariance)
    kept = variances > floor
    return directions[:, kept] / np.sqrt(variances[kept])


def any_whitener(covariance: np.ndarray, floor: float = NEGLIGIBLE) -> np.ndarray:
    """A `whitener` in no particular axes. At full rank, Cholesky's factor gives one far sooner."""
    kept = np.flatnonzero(np.diag(covariance) > floor)
    if len(kept) > _FEW_COLUMNS:
        own = covariance[np.ix_(kept, kept)]
        if not lapack.dpotrf(own - floor * np.eye(len(kept)))[1]:
            root = np.zeros((len(covariance), len(kept)))
            root[kept] = lapack.dtrtri(lapack.dpotrf(own)[0])[0]
            return root
    return whitener(covariance, floor)


def orthonormal(values: np.ndarray, floor: float = NEGLIGIBLE) -> np.ndarray:
    """The principal components above `floor`, smallest first, each with a mean square of one."""
    return values @ whitener(values.T @ values / len(values), floor)


def residualise(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """What is left of `values` after regression on `orthonormal` columns."""
    fitted = basis @ (basis.T @ values / len(basis))
    return np.subtract(values, fitted, out=fitted)


def least_squares(
    inputs: np.ndarray,
    targets: np.ndarray,
    instruments: np.ndarray | None = None,
    *,
    ridge: float = 0.0,
    rcond: float | None = None,
) -> np.ndarray:
    """The (input, ...) slopes `b` that solve `(Z'X + ridge I) b = Z'y`, with `Z = X` by default.

    Args:
        rcond: For inputs that may be collinear: directions of `Z'X` below this share of its
            largest get no slope.
    """
    instruments = inputs if instruments is None else instruments
    products = instruments.T @ inputs + ridge * np.eye(inputs.shape[1])
    if rcond is None:
        return np.linalg.solve(products, instruments.T @ targets)
    return np.linalg.lstsq(products, instruments.T @ targets, rcond)[0]


class Curves(NamedTuple):
    """Random smooth, bounded functions of standardised columns, to regress on."""

    directions: np.ndarray
    offsets: np.ndarray

    @classmethod
    def drawn(cls, width: int, count: int) -> Curves:
        random = np.random.default_rng(0)
        return cls(random.normal(0, 1.5 / width**0.5, (width, count)), random.normal(0, 1.5, count))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.tanh(values @ self.directions + self.offsets)


def held_out_error(design: np.ndarray, targets: np.ndarray, ridge: Any = 0.0) -> np.ndarray:
    """Each target's mean squared error on blocks of time that its regression did not see."""
    fold = np.arange(len(design)) * _BLOCKS // len(design) % _FOLDS
    squares = np.zeros(targets.shape[1])
    for held in (fold == index for index in range(_FOLDS)):
        slopes = ridge_slopes(design[~held], targets[~held], ridge)
        squares += np.sum((targets[held] - design[held] @ slopes) ** 2, axis=0)
    return squares / len(design)


def ridge_slopes(design: np.ndarray, targets: np.ndarray, ridge: Any) -> np.ndarray:
    """For columns of about unit scale and any rank. `ridge` is per row: one, or one a column."""
    root = whitener(design.T @ design / len(design) + ridge * np.eye(design.shape[1]))
    return root @ (root.T @ (design.T @ targets)) / len(design)
