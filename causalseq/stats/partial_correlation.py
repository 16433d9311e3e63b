"""A test of conditional independence whose errors allow for dependence within clusters.

It is the generalised covariance measure (Shah and Peters, 2020): the mean product of two
regressions' residuals, which is zero if either regression has the right form.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from causalseq.stats.clusters import sums_by


class Correlation(NamedTuple):
    """With its central 90% interval."""

    value: float
    low: float
    high: float
    p_value: float


def clustered_correlation(
    first: np.ndarray, second: np.ndarray, clusters: np.ndarray, fitted: int = 1
) -> Correlation:
    """Of two columns of residuals, from regressions with `fitted` coefficients.

    `clusters` numbers each row's, from 0 and with none empty.
    """
    first, second = (each / np.sqrt(np.mean(each**2)) for each in (first, second))
    value, count = np.mean(first * second), clusters.max() + 1
    influence = first * second - value * (first**2 + second**2) / 2
    sums = sums_by(clusters, np.column_stack([influence, first * second - value]))
    # Each cluster pulls the mean toward itself, and this is the jackknife's allowance for that.
    left = 1 - np.bincount(clusters) / len(clusters)
    spread, under_null = np.sqrt((1 / left) @ sums**2) / len(clusters)
    # Where large values are rare, a log in which two never meet would understate the error.
    least = 1 / np.sqrt(len(clusters) - fitted)
    spread, under_null = max(spread, (1 - value**2) * least), max(under_null, least)
    effective = min(count, len(clusters) ** 2 / np.sum(np.bincount(clusters) ** 2.0))
    freedom = max(effective - 1, 1)
    margin = stdtrit(freedom, 0.95) * spread
    p_value = 2 * stdtr(freedom, -abs(value) / under_null)
    return Correlation(value, max(value - margin, -1), min(value + margin, 1), p_value)


def holm(p_values: np.ndarray) -> np.ndarray:
    """Corrected for their number, by Holm's steps."""
    order = np.argsort(p_values)
    corrected = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)[np.argsort(order)]
