"""Quick looks that say which explanations deserve an exact fit, and where to start it."""

import numpy as np
from scipy.linalg import toeplitz

from causalseq.diagnosis.weighing.likelihood import Design
from causalseq.stats.arma import Noise, Runs
from causalseq.stats.least_squares import NEGLIGIBLE, least_squares, residualise, standardised
from causalseq.stats.prediction_error import Equation
from causalseq.stats.subsamples import depth

LONGEST = 30
_FEEDBACKS = np.linspace(-1.5, 2.7, 22)


def reach(design: Design) -> int:
    """The furthest lag that the log's runs are long and many enough to examine."""
    runs = design.runs
    typical = int(np.median(runs.position + runs.remaining))
    at_least = min(depth(design.demos) - 1, 2)
    return min(LONGEST, max(typical // 4, at_least, 0), len(design.rows) // 20)


def longest_order(design: Design) -> int:
    """`reach`, cut down for a log so wide that long noise models would take minutes."""
    actions, columns = len(design.tables), design.tables[0].shape[1]
    return min(reach(design), max(3, 1500 // (actions * (columns + 8))))


def moving_average_start(design: Design, order: int) -> np.ndarray:
    """(action, order) weights, from the residuals that instruments at that lag leave."""
    runs, present = design.runs, design.tables[0][:, :-1]
    instruments = runs.earlier(present, order)
    cloned = residualise(design.targets, present)
    change = least_squares(present, cloned, instruments, rcond=1e-6)
    return np.array(
        [_response(residual, runs, order) for residual in (cloned - present @ change).T]
    )


def likeliest_order(design: Design) -> int:
    """The moving-average order with the best BIC before any of them is optimised."""

    def score(order: int) -> float:
        starts = zip(moving_average_start(design, order), design.tables, strict=True)
        total = sum(Equation(Noise(order), s, design.runs, table).deviance for s, table in starts)
        price = len(design.tables) * np.log(len(design.rows))
        return np.nan_to_num(total, nan=np.inf) + order * price

    return min(range(1, longest_order(design) + 1), key=score, default=0)


def feedback_start(design: Design) -> np.ndarray:
    """(action, 1) first-order feedback, from a grid: in closed loop it has several local optima."""

    def best(table: np.ndarray) -> np.ndarray:
        noise, runs = Noise(autoregressive=1), design.runs
        return min(_FEEDBACKS[:, None], key=lambda x: Equation(noise, x, runs, table).deviance)

    return np.array([best(table) for table in design.tables])


def likeliest_delays(design: Design) -> tuple[int, ...]:
    """Each column's delay, if earlier states clearly predict the action better; else nothing."""
    runs, demos = design.runs, design.demos
    width = len(demos.state_names)
    longest = min(reach(design), max(600 // width, 1))
    rows = runs.position >= longest
    if not longest or rows.sum() < 5 * (width + 2):
        return ()
    states = standardised(demos.states[design.rows])
    table = np.hstack(
        [runs.earlier(states, lag)[rows] for lag in range(longest + 1)]
        + [standardised(demos.actions[design.rows][rows])]
    )
    covariance = np.cov(table.T) + NEGLIGIBLE * np.eye(table.shape[1])
    actions = np.arange((longest + 1) * width, table.shape[1])

    def score(delays: tuple[int, ...]) -> float:
        chosen = np.array(delays) * width + np.arange(width)
        cross = covariance[np.ix_(chosen, actions)]
        explained = (cross * np.linalg.solve(covariance[np.ix_(chosen, chosen)], cross)).sum(0)
        left = np.maximum(covariance[actions, actions] - explained, 10 * NEGLIGIBLE)
        # Each distinct delay is a parameter, and one picked from among many.
        choices = sum(np.log(rows.sum() * (d * (d + 1)) ** 2) for d in set(delays) - {0})
        return rows.sum() * np.log(left).sum() + choices + 2.0 * len(set(delays)) ** 2

    best = min(((delay,) * width for delay in range(longest + 1)), key=score)
    for column in [*range(width)] * 2 if width <= 10 else []:
        options = ((*best[:column], d, *best[column + 1 :]) for d in range(longest + 1))
        best = min([best, *options], key=score)
    return best if any(best) else ()


def _response(residual: np.ndarray, runs: Runs, order: int) -> np.ndarray:
    """The weights of the last `order` shocks in the residual, by the innovations algorithm."""
    lags = range(min(2 * order + 10, max(runs.longest, order + 1)))
    spaced = np.zeros(len(residual) + len(lags) * np.count_nonzero(runs.position == 0))
    spaced[np.arange(len(residual)) + len(lags) * (np.cumsum(runs.position == 0) - 1)] = residual
    covariances = np.array([spaced[lag:] @ spaced[: len(spaced) - lag] for lag in lags])
    covariances[0] = covariances[0] * (1 + 1e-8) + NEGLIGIBLE
    last = np.linalg.cholesky(toeplitz(covariances))[-1, ::-1]
    return last[1 : order + 1] / last[0]
