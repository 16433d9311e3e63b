"""Quick looks that say which explanations deserve an exact fit, and where to start it."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import toeplitz

from causalseq.diagnosis import thresholds
from causalseq.diagnosis.weighing.design import Design
from causalseq.stats.arma import Runs
from causalseq.stats.least_squares import (
    NEGLIGIBLE,
    least_squares,
    orthonormal,
    residualise,
    standardised,
    with_constant,
)
from causalseq.stats.prediction_error import Equation
from causalseq.stats.subsamples import depth

LONGEST, _LEAST_ORDERS = 30, 6
_WIDEST_TABLE, _MARGIN, _ENOUGH_ROWS, _ROWS_AT_ONCE = 600, 4, 1500, 1500


def reach(design: Design) -> int:
    """The furthest lag that the log's runs are long and many enough to examine."""
    runs = design.runs
    typical = int(np.median(runs.position + runs.remaining))
    at_least = min(depth(design.demos) - 1, 2)
    return min(LONGEST, max(typical // 4, at_least, 0), len(design.rows) // 20)


def longest_order(design: Design) -> int:
    """`reach`, cut down for a log so wide that long noise models would take minutes."""
    width = design.all_targets.shape[1] * (design.states.shape[1] + 10)
    return min(reach(design), max(_LEAST_ORDERS, 1500 // width))


def longest_delay(design: Design) -> int:
    return min(reach(design), max(_WIDEST_TABLE // max(design.states.shape[1], 1), 1))


def moving_average_start(equation: Equation, order: int) -> np.ndarray:
    """Weights from the residuals of a fit that allows for noise, or else of instruments."""
    if equation.noise.size:
        return _response(equation.residuals()[:, 0], equation.regression.runs, order)
    runs, table = equation.regression.runs, equation.regression.table(equation.inertia)
    present, action = table[:, :-1], table[:, -1]
    cloned = action - present @ least_squares(present, action, ridge=NEGLIGIBLE)
    change = least_squares(present, cloned, runs.earlier(present, order), rcond=1e-6)
    return _response(cloned - present @ change, runs, order)


def first_responses(design: Design) -> list[int]:
    """For each action, the nearest lag at which states add to all the older steps and the actions.

    Only a state's own disturbance is new at that lag, so no noise or habit can mislead this.
    """
    runs, width = design.runs, design.states.shape[1]
    both = np.hstack([standardised(design.states), design.targets])
    oldest = min(longest_delay(design) + _MARGIN, _WIDEST_TABLE // both.shape[1])
    oldest = min(oldest, len(both) // (10 * both.shape[1]))
    rows = runs.position >= oldest
    if oldest < 2 or rows.sum() < 5 * oldest * both.shape[1]:
        return [0] * len(design.actions)
    at = np.flatnonzero(rows)

    def table(part: np.ndarray) -> np.ndarray:
        lagged = [both[at[part] - lag] for lag in range(oldest, -1, -1)]
        actions, states = [x[:, width:] for x in lagged], [x[:, :width] for x in lagged]
        return np.hstack([*actions[:-1], *states, actions[-1]])

    covariance = _covariance(table, len(at))
    root = np.linalg.cholesky(covariance + 1e-8 * np.eye(len(covariance)))
    first, count = oldest * len(design.actions), len(design.actions)
    added = root[-count:, first:-count].reshape(count, oldest + 1, width) ** 2
    left = (root[-count:, -count:] ** 2).sum(1)[:, None]
    without = left + np.cumsum(added.sum(-1)[:, ::-1], axis=1) - added.sum(-1)[:, ::-1]
    scores = rows.sum() * np.log(without) - (2 * width + 4) * np.arange(oldest + 1)
    return scores[:, : longest_delay(design) + 1].argmin(1).tolist()


def following(design: Design) -> np.ndarray:
    """For each action, how much the others' past foretells of what its own and the states leave."""
    runs, states, count = design.runs, standardised(design.states), len(design.actions)
    basis = orthonormal(with_constant(np.hstack([runs.earlier(states, lag) for lag in range(3)])))
    now, *past = (residualise(runs.earlier(design.targets, lag), basis) for lag in range(3))
    shared = residualise(now, orthonormal(np.hstack(past))).var(0)
    own = (residualise(now[:, a], orthonormal(np.dstack(past)[:, a])).var() for a in range(count))
    return 1 - (shared + NEGLIGIBLE) / (np.fromiter(own, float) + NEGLIGIBLE)


def looks_exact(design: Design) -> bool:
    """Whether, between clipped spells, the recent steps fix each action."""
    assert design.sides is not None
    runs, states = design.runs, standardised(design.features)
    oldest = min(longest_delay(design) + 2, _WIDEST_TABLE // (4 * max(states.shape[1], 1)))
    for clipped, target in zip(design.sides[design.rows].T != 0, design.targets.T, strict=True):
        recently = clipped | runs.earlier(clipped, 1) | runs.earlier(clipped, 2)
        rows = np.flatnonzero(~recently & (runs.position >= max(oldest, 2)))[:_ENOUGH_ROWS]
        past = [states[rows - lag] for lag in range(oldest + 1)]
        table = with_constant(np.column_stack([*past, target[rows - 1], target[rows - 2]]))
        if len(rows) < 2 * table.shape[1]:
            return False
        if residualise(target[rows], orthonormal(table)).std() > thresholds.EXACT_LAW:
            return False
    return True


def likeliest_delays(
    states: np.ndarray, actions: np.ndarray, runs: Runs, longest: int, alike: bool
) -> tuple[int, ...]:
    """Each column's delay, or one for all if `alike`. Empty unless that is clearly better."""
    width, rows = states.shape[1], np.flatnonzero(runs.position >= longest)
    if not longest or len(rows) < 5 * (width + 2):
        return ()
    states = standardised(states)
    actions = standardised(actions[rows])

    def table(part: np.ndarray) -> np.ndarray:
        return np.hstack([*(states[rows[part] - lag] for lag in range(longest + 1)), actions[part]])

    covariance = _covariance(table, len(rows))
    covariance += NEGLIGIBLE * np.eye(len(covariance))
    targets = np.arange((longest + 1) * width, len(covariance))

    def best(options: np.ndarray) -> np.ndarray:
        chosen = (options * width + np.arange(width))[..., None]
        cross = covariance[chosen, targets]
        explained = (cross * np.linalg.solve(covariance[chosen, chosen.mT], cross)).sum(1)
        left = np.maximum(covariance[targets, targets] - explained, 10 * NEGLIGIBLE)
        prices = [_price(set(delays), len(rows)) for delays in options.tolist()]
        return options[np.argmin(len(rows) * np.log(left).sum(1) + prices)]

    lags = np.arange(longest + 1)[:, None]
    delays = best(lags.repeat(width, axis=1))
    for column in [*range(width)] * 2 if not alike else []:
        delays = best(np.where(np.arange(width) == column, lags, delays))
    return tuple(delays.tolist()) if delays.any() else ()


def _covariance(table: Callable[[np.ndarray], np.ndarray], rows: int) -> np.ndarray:
    """Of nearly centred columns, which `table` gives for a few of the rows at a time."""
    sums, products = np.zeros(1), np.zeros(1)
    for part in np.array_split(np.arange(rows), rows // _ROWS_AT_ONCE + 1):
        values = table(part)
        sums, products = sums + values.sum(0), products + values.T @ values
    return (products - np.outer(sums, sums) / rows) / (rows - 1)


def _price(delays: set[int], rows: int) -> float:
    """Each distinct delay is a parameter, and one picked from among many."""
    return sum(np.log(rows * (d * (d + 1)) ** 2) for d in delays - {0}) + 2.0 * len(delays) ** 2


def _response(residual: np.ndarray, runs: Runs, order: int) -> np.ndarray:
    """The weights of the last `order` shocks in the residual, by the innovations algorithm."""
    lags = range(min(2 * order + 10, max(runs.longest, order + 1)))
    spaced = np.zeros(len(residual) + len(lags) * np.count_nonzero(runs.position == 0))
    spaced[np.arange(len(residual)) + len(lags) * (np.cumsum(runs.position == 0) - 1)] = residual
    covariances = np.array([spaced[lag:] @ spaced[: len(spaced) - lag] for lag in lags])
    covariances[0] = covariances[0] * (1 + 1e-8) + NEGLIGIBLE
    last = np.linalg.cholesky(toeplitz(covariances))[-1, ::-1]
    return last[1 : order + 1] / last[0]
