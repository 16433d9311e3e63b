"""What a log shows about its dynamics and its expert, whichever route is taken."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, judged, skipped
from causalseq.lags import unlagged
from causalseq.stats.least_squares import NEGLIGIBLE, orthonormal, residualise, standardised
from causalseq.stats.route import Route, present_state, terms, values_of, whole_steps
from causalseq.stats.significance import NO_EFFECT, Significance, score_test


@dataclass(frozen=True)
class Dynamics:
    """Whether the last state and action fix the next state `exact`ly, and are all that matters."""

    exact: bool
    markov: Check


def dynamics(demos: Demonstrations) -> Dynamics:
    """Regress the state on the step before, and see whether older steps add anything."""
    if any(unlagged(name)[1] for name in demos.state_names):
        return Dynamics(False, skipped(Code.MARKOV, "lagged_state"))
    width, columns = len(demos.state_names), len(demos.state_names + demos.action_names)
    depth = int(np.clip(min(np.median(demos.step) // 2, 30 // columns), 2, 5))
    past = whole_steps(demos, range(1, depth + 1))
    table = _complete(values_of(demos, present_state(demos) + past))
    if len(table) < 10 * len(past):
        return Dynamics(False, skipped(Code.MARKOV, "few_steps"))
    now, last, before = np.split(standardised(table), [width, width + columns], axis=1)
    basis = orthonormal(last)
    innovations = residualise(now, basis)
    rounding = np.maximum(thresholds.EXACT_DYNAMICS * (now - last[:, :width]).var(0), NEGLIGIBLE)
    noisy = np.flatnonzero(np.mean(innovations**2, axis=0) > rounding)
    older = orthonormal(residualise(before, basis))
    bends = orthonormal(residualise(_curves(last), basis))
    tests, bent = {}, False
    for column in noisy:
        test = _added_by(older, innovations[:, column], len(noisy))
        if _plain(test) and _explained(innovations[:, column], bends) > test.effect_size / 2:
            bent = True  # older steps then only make up for the curves
        else:
            tests[demos.state_names[column]] = test
    check = _plain_check(Code.MARKOV, tests)
    if bent and not check.failed:
        return Dynamics(False, skipped(Code.MARKOV, "nonlinear_dynamics"))
    return Dynamics(not len(noisy), check)


def linearity(demos: Demonstrations) -> Check:
    """Whether curves predict the action better than lines do, as in Ramsey's RESET.

    Under a linear expert, noise of any memory only adds a linear function of the past.
    """
    width, names = len(demos.state_names), demos.state_names + demos.action_names
    longest = int(np.median(demos.step)) // 2
    depth = min(8, longest, 60 // len(names) + 1)
    recent = values_of(demos, terms(names, range(depth + 1)))
    table = _complete(np.hstack([recent, _running_means(demos)]))
    if len(table) < 10 * (table.shape[1] + 3 * width):
        return skipped(Code.LINEARITY, "few_steps")
    states, actions, past = np.split(standardised(table), [width, len(names)], axis=1)
    basis = orthonormal(np.hstack([states, past]))
    earlier = [_curves(past[:, :width])] if depth else []
    return _curvature(demos, actions, basis, np.hstack([_curves(states), *earlier]))


def linearity_through(demos: Demonstrations, route: Route, gain: np.ndarray) -> Check:
    """Whether curves in the instruments predict the residual.

    A confounder can bend the action's regression on the state under a linear expert. It cannot
    bend this one.
    """
    residuals = demos.actions - demos.states @ gain.T
    nearest = tuple(term for term in route.instruments if term.lag <= route.lag)
    table = _complete(np.hstack([residuals, values_of(demos, nearest + route.given)]))
    if len(table) < 40 * table.shape[1]:
        return skipped(Code.LINEARITY, "few_steps")
    residuals, known = np.split(standardised(table), [len(gain)], axis=1)
    return _curvature(demos, residuals, orthonormal(known), _curves(known[:, : len(nearest)]))


def _curvature(
    demos: Demonstrations, actions: np.ndarray, basis: np.ndarray, curves: np.ndarray
) -> Check:
    bends = orthonormal(residualise(curves, basis))
    tests = {
        name: _added_by(bends, residual, actions.shape[1])
        for name, residual in zip(demos.action_names, residualise(actions, basis).T, strict=True)
        if residual.var() > NEGLIGIBLE
    }
    return _plain_check(Code.LINEARITY, tests)


def _added_by(basis: np.ndarray, residual: np.ndarray, family: int) -> Significance:
    """The score test, as one of a `family` of so many."""
    statistic, p_value, _ = score_test(basis, residual)
    return Significance(statistic, min(1.0, p_value * family), max(_explained(residual, basis), 0))


def _plain(test: Significance) -> bool:
    return test.p_value < thresholds.PLAIN_LEVEL and test.effect_size > thresholds.MATERIAL_SHARE


def _plain_check(code: Code, by_column: dict[str, Significance]) -> Check:
    names = [name for name, test in by_column.items() if _plain(test)]
    worst = min(by_column.values(), key=lambda test: test.p_value, default=NO_EFFECT)
    return judged(code, not names, *worst, names=names)


def _complete(table: np.ndarray) -> np.ndarray:
    return table[~np.isnan(table.sum(1))]


def _running_means(demos: Demonstrations) -> np.ndarray:
    """Each column's mean over the episode's earlier steps, which tracks a lasting offset."""
    values = np.zeros((len(demos.step), demos.states.shape[1] + demos.actions.shape[1]))
    values[demos.usable] = standardised(np.hstack([demos.states, demos.actions])[demos.usable])
    total = np.cumsum(values, axis=0) - values
    first = np.flatnonzero(demos.step == 0)[demos.episode]
    return (total - total[first]) / np.maximum(np.arange(len(first)) - first, 1)[:, None]


def _curves(values: np.ndarray) -> np.ndarray:
    """Bounded nonlinear features of standardised columns, so that outliers do not decide."""
    soft = np.tanh(values / 2)
    pairs = combinations(soft.T, 2) if values.shape[1] <= 8 else ()
    return standardised(np.column_stack([soft, soft**2, soft**3, *(a * b for a, b in pairs)]))


def _explained(values: np.ndarray, basis: np.ndarray) -> float:
    """The share of the variance that `basis` explains, beyond what chance would."""
    return float(1 - residualise(values, basis).var() / values.var() - basis.shape[1] / len(basis))
