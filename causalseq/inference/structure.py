"""What a log shows about its dynamics and its expert, whichever route is taken."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from causalseq.data import Demonstrations
from causalseq.inference.diagnosis import Check
from causalseq.inference.likelihood import score_test
from causalseq.inference.moments import NEGLIGIBLE, orthonormal, standardised, unexplained
from causalseq.inference.routes import Route, terms, values_of
from causalseq.lags import unlagged
from causalseq.phrases import listed

# These checks look for what is plain: with enough rows, every real log fails an exact test.
_PLAIN, _SHARE = 1e-4, 0.005
_MARKOV, LINEAR = "Markov states", "Linear expert"


@dataclass(frozen=True)
class Dynamics:
    """Whether the last state and action fix the next state `exact`ly, and are all that matters."""

    exact: bool
    markov: Check


def dynamics(demos: Demonstrations) -> Dynamics:
    """Regress the state on the step before, and see whether older steps add anything."""
    if any(unlagged(name)[1] for name in demos.state_names):
        return Dynamics(False, Check(_MARKOV, "skipped", "the state already holds past values"))
    width, names = len(demos.state_names), demos.state_names + demos.action_names
    depth = int(np.clip(min(np.median(demos.step) // 2, 30 // len(names)), 2, 5))
    past = terms(names, range(1, depth + 1))
    table = _complete(values_of(demos, terms(demos.state_names, [0]) + past))
    if len(table) < 10 * len(past):
        return Dynamics(False, Check(_MARKOV, "skipped", "too few unbroken runs of steps"))
    now, last, before = np.split(standardised(table), [width, width + len(names)], axis=1)
    basis = orthonormal(last)
    surprise = unexplained(now, basis)
    fresh = np.mean(surprise**2, axis=0)
    # A surprise that is tiny beside the state's own motion is rounding.
    noisy = fresh > np.maximum(1e-4 * np.var(now - last[:, :width], axis=0), NEGLIGIBLE)
    older = orthonormal(unexplained(before, basis))
    bends = orthonormal(unexplained(_curves(last), basis))
    failures, p_values, bent = [], [1.0], False
    for column in np.flatnonzero(noisy):
        by_past, by_bends = (_share(surprise[:, column], b) for b in (older, bends))
        p_value = min(1.0, score_test(older, surprise[:, column]) * int(noisy.sum()))
        plain = p_value < _PLAIN and by_past > _SHARE
        if plain and by_bends > by_past / 2:
            bent = True
            continue
        p_values.append(p_value)
        if plain:
            failures.append(demos.state_names[column])
    if failures:
        detail = f"older steps help to predict {listed(failures, 3)}"
        return Dynamics(False, Check(_MARKOV, "failed", detail, min(p_values)))
    if bent:
        return Dynamics(False, Check(_MARKOV, "skipped", "the dynamics are not linear"))
    detail = "older steps add little to predicting the next state"
    return Dynamics(not noisy.any(), Check(_MARKOV, "passed", detail, min(p_values)))


def linearity(demos: Demonstrations) -> Check:
    """Whether curves in the state predict the action better than lines do.

    Under a linear expert, noise of any memory only adds a linear function of the past.
    """
    width, names = len(demos.state_names), demos.state_names + demos.action_names
    longest = int(np.median(demos.step)) // 2
    depth = min(8, longest, 60 // len(names) + 1)
    recent = values_of(demos, terms(names, range(depth + 1)))
    table = _complete(np.hstack([recent, _running_means(demos)]))
    if len(table) < 10 * (table.shape[1] + 3 * width):
        return Check(LINEAR, "skipped", "too few steps for this many columns")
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
        return Check(LINEAR, "skipped", "too few steps for this many columns")
    residuals, known = np.split(standardised(table), [len(gain)], axis=1)
    return _curvature(demos, residuals, orthonormal(known), _curves(known[:, : len(nearest)]))


def _curvature(
    demos: Demonstrations, actions: np.ndarray, basis: np.ndarray, curves: np.ndarray
) -> Check:
    bends = orthonormal(unexplained(curves, basis))
    p_values, curved = [1.0], []
    for name, residual in zip(demos.action_names, unexplained(actions, basis).T, strict=True):
        if residual.var() > NEGLIGIBLE:
            p_values.append(min(1.0, score_test(bends, residual) * actions.shape[1]))
            if p_values[-1] < _PLAIN and _share(residual, bends) > _SHARE:
                curved.append(name)
    if curved:
        return Check(
            LINEAR,
            "failed",
            f"curves in the state help to predict {listed(curved, 3)}",
            min(p_values),
        )
    return Check(LINEAR, "passed", "curves in the state add little", min(p_values))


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


def _share(values: np.ndarray, basis: np.ndarray) -> float:
    """The share of the variance that `basis` explains, beyond what chance would."""
    return float(1 - unexplained(values, basis).var() / values.var() - basis.shape[1] / len(basis))
