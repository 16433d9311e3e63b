"""What a log shows about its dynamics and its expert, whichever route is taken."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, by_size, judged, skipped
from causalseq.lags import unlagged
from causalseq.stats.clusters import sums_by
from causalseq.stats.departures import Columns, departure
from causalseq.stats.least_squares import (
    NEGLIGIBLE,
    orthonormal,
    residualise,
    standardised,
    with_constant,
)
from causalseq.stats.route import Route, present_state, terms, values_of, whole_steps
from causalseq.stats.significance import (
    FEW_FITTED,
    NO_EFFECT,
    Significance,
    against_placebos,
    bonferroni,
    score_test,
)

_KNOTS = (0.002, 0.03, 0.15, 0.3, 0.43, 0.57, 0.7, 0.85, 0.97, 0.998)


@dataclass(frozen=True)
class Dynamics:
    """Whether the last state and action fix the next state `exact`ly, and are all that matters.

    `suspect` is whether the test of the latter failed for a state that the actions may move.
    `endogenous` is whether older steps help to predict a state that is not exogenous, beyond
    what a constant load in each episode would explain.
    """

    exact: bool
    markov: Check
    endogenous: bool = False
    suspect: bool = False


def dynamics(demos: Demonstrations) -> Dynamics:
    """Regress the state on the step before, and see whether older steps add anything."""
    if any(unlagged(name)[1] for name in demos.state_names):
        return Dynamics(False, skipped(Code.MARKOV, "lagged_state"))
    width, columns = len(demos.state_names), len(demos.state_names + demos.action_names)
    depth = int(np.clip(min(np.median(demos.step) // 2, 30 // columns), 2, 5))
    past = whole_steps(demos, range(1, depth + 1))
    table = _complete(steps := values_of(demos, present_state(demos) + past))
    if len(table) < 10 * len(past):
        return Dynamics(False, skipped(Code.MARKOV, "few_steps"))
    now, last, before = np.split(standardised(table), [width, width + columns], axis=1)
    basis = orthonormal(last)
    innovations = residualise(now, basis)
    rounding = np.maximum(thresholds.EXACT_DYNAMICS * (now - last[:, :width]).var(0), NEGLIGIBLE)
    noisy = np.flatnonzero(np.mean(innovations**2, axis=0) > rounding)
    older = orthonormal(residualise(before, basis))
    bends = orthonormal(residualise(curves(last), basis))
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
    moved = [
        demos.state_names.index(n) for n in check.facts["names"] if n not in demos.exogenous_names
    ]
    episodes = demos.episode[~np.isnan(steps.sum(1))]
    now, last, before = (_within(episodes, part) for part in (now, last, before))
    basis = orthonormal(last)
    older = orthonormal(residualise(before, basis))
    unloaded = (_added_by(older, each, len(moved)) for each in residualise(now[:, moved], basis).T)
    return Dynamics(not len(noisy), check, any(map(_plain, unloaded)), bool(moved))


def _within(episodes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Less each episode's mean."""
    return values - sums_by(episodes, values)[episodes] / np.bincount(episodes)[episodes, None]


def linearity(demos: Demonstrations, gain: np.ndarray) -> Check:
    """Whether curves predict the action better than lines do, as in Ramsey's RESET.

    Under a linear expert, noise of any memory only adds a linear function of the past.
    """
    width, names = len(demos.state_names), demos.state_names + demos.action_names
    longest = int(np.median(demos.step)) // 2
    depth = min(8, longest, 60 // len(names) + 1)
    recent = terms(names, range(depth + 1))
    table = _complete(np.hstack([values_of(demos, recent), _running_means(demos)]))
    if len(table) < 10 * (table.shape[1] + 3 * width):
        return skipped(Code.LINEARITY, "few_steps")
    states, actions, past = np.split(standardised(table), [width, len(names)], axis=1)
    basis = orthonormal(np.hstack([states, past]))
    bends = curves(states, table[:, :width] @ gain.T)
    added = residualise(np.hstack([bends, curves(past[:, :width])]) if depth else bends, basis)
    residuals = residualise(actions, basis).T
    noisy = np.flatnonzero(residuals.var(1) > NEGLIGIBLE)
    if width > FEW_FITTED:
        found = against_placebos(added, basis, list(residuals[noisy]), np.zeros(1, int))
    else:
        unit = orthonormal(added)
        found = [_added_by(unit, each, 1) for each in residuals[noisy]]
    tests, shares = [NO_EFFECT] * len(residuals), np.zeros(len(residuals))
    for action, test in zip(noisy, found, strict=True):
        tests[action] = test
    if seen := [at for at, test in enumerate(tests) if test.p_value < thresholds.HINT_LEVEL]:
        # Curves in the earlier states help to predict, and are no part of the policy.
        policy = np.zeros(added.shape)
        policy[:, : bends.shape[1]] = residualise(bends, orthonormal(states))
        none, extra = Columns(past[:, :0], past[:, :0]), Columns(added, policy)
        shares[seen] = [departure(residuals[action], none, extra) for action in seen]
    return curvature_by_size(demos, tests, shares, table[:, width : len(names)].std(0))


def curvature_by_size(
    demos: Demonstrations, tests: Sequence[Significance], shares: np.ndarray, spreads: np.ndarray
) -> Check:
    """From each action's test, and the size of its curves as a share of its spread."""
    p_values = np.array([test.p_value * len(tests) for test in tests])
    plain = (p_values < thresholds.PLAIN_LEVEL) & (shares > thresholds.MATERIAL_DEPARTURE)
    names = [name for name, curved in zip(demos.action_names, plain, strict=True) if curved]
    check = judged(Code.LINEARITY, not names, *bonferroni(tests) or NO_EFFECT, names=names)
    if names or p_values.min() >= thresholds.HINT_LEVEL:
        return check
    seen = np.minimum(shares, thresholds.MATERIAL_DEPARTURE) * (p_values < thresholds.HINT_LEVEL)
    return by_size(check, seen, spreads)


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
    basis = orthonormal(known)
    bends = orthonormal(residualise(curves(known[:, : len(nearest)]), basis))
    tests = {
        name: _added_by(bends, residual, len(gain))
        for name, residual in zip(demos.action_names, residualise(residuals, basis).T, strict=True)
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


def curves(values: np.ndarray, outputs: np.ndarray | None = None) -> np.ndarray:
    """Bounded nonlinear features of standardised columns, so that outliers do not decide.

    A few of a policy's `outputs` add broken lines, which can follow a dead band or a soft limit.
    """
    soft = np.tanh(values / 2)
    pairs = combinations(soft.T, 2) if values.shape[1] <= 8 else ()
    features = [soft, soft**2, soft**2 * soft, *(a * b for a, b in pairs)]
    if outputs is not None and outputs.shape[1] <= 4:
        features.append(ramps(outputs))
    return standardised(np.column_stack(features))


def ramps(outputs: np.ndarray) -> np.ndarray:
    """The pieces of a broken line in each column."""
    standard = standardised(outputs)
    knots = np.quantile(standard, _KNOTS, axis=0).T
    return np.clip(standard[..., None], knots[:, :-1], knots[:, 1:]).reshape(len(outputs), -1)


def shapes(values: np.ndarray, outputs: np.ndarray | None = None) -> np.ndarray:
    """All that a user's law might lack: a constant, straight lines and `curves`."""
    standard = standardised(values)
    return with_constant(np.hstack([standard, curves(standard, outputs)]))


def _explained(values: np.ndarray, basis: np.ndarray) -> float:
    """The share of the variance that `basis` explains, beyond what chance would."""
    return float(1 - residualise(values, basis).var() / values.var() - basis.shape[1] / len(basis))
