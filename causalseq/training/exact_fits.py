"""The supervised fits that need no network: lines, logits and tables."""

import numpy as np

from causalseq.policies.tabular import StateIndex
from causalseq.stats.clusters import sums_by
from causalseq.stats.least_squares import least_squares, with_constant
from causalseq.stats.logistic import log_loss, logistic_regression
from causalseq.stats.subsamples import at_most

PRIOR_PRECISION = 0.01  # of a logit's weight on a standardised input
_MOST_ROWS = 200_000


def linear_layer(
    inputs: np.ndarray, targets: np.ndarray, discrete: bool, ridge: float = PRIOR_PRECISION
) -> tuple[np.ndarray, np.ndarray]:
    """The weights and bias of least squares, or of multinomial logistic regression."""
    rows = at_most(np.arange(len(inputs)), _MOST_ROWS)
    regression = logistic_regression if discrete else least_squares
    solution = regression(with_constant(inputs[rows]), targets[rows], ridge=ridge)
    return solution[:-1], solution[-1]


def totals(index: StateIndex, states: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each row of a table, the sum of its targets and, as a column, their number."""
    rows, size = index.rows(states), len(index.states) + 1
    sums = sums_by(rows, targets, size)
    return sums, np.bincount(rows, minlength=size)[:, None]


def mean_table(
    index: StateIndex, states: np.ndarray, targets: np.ndarray, discrete: bool
) -> np.ndarray:
    """Each state's mean target. With no data it is uniform, or the mean continuous action."""
    sums, counts = totals(index, states, targets)
    return np.where(counts > 0, sums / np.maximum(counts, 1), discrete / targets.shape[1])


def losses(fitted: np.ndarray, targets: np.ndarray, discrete: bool) -> np.ndarray:
    """Each row's log loss, of probabilities; or its mean squared error."""
    return log_loss(fitted, targets) if discrete else np.mean((fitted - targets) ** 2, axis=1)
