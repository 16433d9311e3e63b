"""The supervised fits that need no network, and the episodes that are held out to judge them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from causalseq.data import Demonstrations
from causalseq.policies.choice import softmax
from causalseq.policies.tabular import StateIndex

PRIOR_PRECISION = 0.01  # of a logit's weight on a standardised input
_MOST_ROWS = 200_000


class Split(NamedTuple):
    """The usable rows to `train` on, those `held` out, and the episode or block of each row."""

    train: np.ndarray
    held: np.ndarray
    group: np.ndarray

    @classmethod
    def of(cls, demos: Demonstrations, random: np.random.Generator) -> Split:
        """Hold out a fifth of the log."""
        return cls.folds(demos, random, 5)[0]

    @classmethod
    def folds(cls, demos: Demonstrations, random: np.random.Generator, count: int) -> list[Split]:
        """Hold out each of the log's `stretches` once."""
        rows, (group, clear) = np.flatnonzero(demos.usable), stretches(demos)
        groups, splits = random.permutation(np.unique(group[rows])), []
        for fold in range(min(count, len(groups))):
            out = np.isin(group[rows], groups[fold::count])
            train, held = rows[~out], rows[out & clear[rows]]
            splits.append(
                cls(train if len(train) else rows, held if len(held) else rows[out], group)
            )
        return splits


def stretches(demos: Demonstrations) -> tuple[np.ndarray, np.ndarray]:
    """Each row's episode or, of too few, its block of time; and whether it is clear of the next."""
    count = len(demos.episode)
    if len(np.unique(demos.episode[demos.usable])) >= 10:
        return demos.episode, np.ones(count, bool)
    block, within = np.divmod(20 * np.arange(count), count)
    return block, np.abs(within / count - 0.5) <= 0.4


def at_most(rows: np.ndarray, most: int) -> np.ndarray:
    """Some of the rows, in order. They are random, as a stride might keep step with episodes."""
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def linear_layer(
    inputs: np.ndarray, targets: np.ndarray, discrete: bool, ridge: float = PRIOR_PRECISION
) -> tuple[np.ndarray, np.ndarray]:
    """The weights and bias of least squares, or of multinomial logistic regression."""
    rows = at_most(np.arange(len(inputs)), _MOST_ROWS)
    design, targets = np.column_stack([inputs[rows], np.ones(len(rows))]), targets[rows]
    products = design.T @ design + ridge * np.eye(design.shape[1])
    if not discrete:
        solution = np.linalg.solve(products, design.T @ targets)
        return solution[:-1], solution[-1]
    from scipy.optimize import minimize

    whiten = np.linalg.inv(np.linalg.cholesky(products)).T  # so that few iterations are needed

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = whiten @ flat.reshape(len(whiten), -1)
        fitted = softmax(design @ weights)
        value = losses(fitted, targets, True).sum() + ridge / 2 * np.sum(weights**2)
        return value, (whiten.T @ (design.T @ (fitted - targets) + ridge * weights)).ravel()

    start = np.zeros(design.shape[1] * targets.shape[1])
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 200})
    solution = whiten @ found.x.reshape(len(whiten), -1)
    return solution[:-1], solution[-1]


def totals(index: StateIndex, states: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each row of a table, the sum of its targets and, as a column, their number."""
    rows, size = index.rows(states), len(index.states) + 1
    sums = np.column_stack([np.bincount(rows, column, size) for column in targets.T])
    return sums, np.bincount(rows, minlength=size)[:, None]


def mean_table(
    index: StateIndex, states: np.ndarray, targets: np.ndarray, discrete: bool
) -> np.ndarray:
    """Each state's mean target. With no data it is uniform, or the mean continuous action."""
    sums, counts = totals(index, states, targets)
    return np.where(counts > 0, sums / np.maximum(counts, 1), discrete / targets.shape[1])


def losses(fitted: np.ndarray, targets: np.ndarray, discrete: bool) -> np.ndarray:
    """Each row's log loss, of probabilities; or its mean squared error."""
    if discrete:
        return -np.log(np.maximum((fitted * targets).sum(1), 1e-300))
    return np.mean((fitted - targets) ** 2, axis=1)
