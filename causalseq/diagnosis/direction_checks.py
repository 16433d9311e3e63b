"""Whether the log could be read the other way: with the state as the action's effect.

An action that moves the state only at the next step, and a policy that pushes back against that,
settle which way it runs. These checks look at logs that show no such push.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, failure
from causalseq.lags import unlagged
from causalseq.stats.least_squares import (
    NEGLIGIBLE,
    least_squares,
    orthonormal,
    residualise,
    standardised,
)
from causalseq.stats.route import values_of, whole_steps
from causalseq.stats.significance import NO_EFFECT, Significance, score_test

_PLAIN_T = -ndtri(thresholds.LEVEL)
_MOST_ACTIONS = 12


class _Steps(NamedTuple):
    """Standardised columns of a step, the one before it, and the one before that."""

    states: np.ndarray
    actions: np.ndarray
    last_states: np.ndarray
    last_actions: np.ndarray
    older: np.ndarray


def direction_check(demos: Demonstrations) -> Check | None:
    """A failure if a reverse reading fits as well. Exogenous columns can have none."""
    names = demos.state_names
    moved = [at for at, name in enumerate(names) if name not in demos.exogenous_names]
    table = values_of(demos, whole_steps(demos, range(3)))
    table = table[~np.isnan(table.sum(1))]
    few = len(table) < max(thresholds.FEWEST_STEPS, 10 * table.shape[1])
    if few or not moved or any(unlagged(name)[1] for name in names):
        return None
    sizes = [len(names), len(demos.action_names)] * 2
    steps = _Steps(*np.split(standardised(table), np.cumsum(sizes), axis=1))
    if _recorded_late(steps, moved):
        return failure(Code.STATE_BEFORE_ACTION, names=names)
    # The plant has an inverse to mistake for the policy only with an action for each state.
    invertible = len(moved) <= len(demos.action_names) <= _MOST_ACTIONS
    for state, action in product(moved, range(len(demos.action_names))) if invertible else ():
        if _answers_at_once(steps, state, action):
            return failure(
                Code.NOT_THE_PLANT, state=names[state], action=demos.action_names[action]
            )
    return None


def _recorded_late(steps: _Steps, moved: list[int]) -> bool:
    """Whether s[t] = A s[t−1] + G a[t] + w[t] fits, under a policy that reads s[t−1]."""
    states, actions, last_states, last_actions, older = steps
    effects, reverse = states[:, moved], np.hstack([last_states, actions])
    instant = _added(actions, effects, np.hstack([last_states, last_actions, older]))
    lagged = _added(last_actions, effects, reverse)
    if not (_plain(instant) and _plain(_added(last_states, actions, states))) or _plain(lagged):
        return False
    pushes = least_squares(reverse, effects, rcond=1e-10)[states.shape[1] :]
    fresh = residualise(effects, orthonormal(np.hstack([last_states, last_actions])))
    along = effects @ np.linalg.pinv(fresh.T @ fresh, 1e-8) @ pushes.T
    t = [_push(steps, column, action) for action, column in enumerate(along.T)]
    return bool(np.sum(t) / np.sqrt(len(t)) > -_PLAIN_T)


def _answers_at_once(steps: _Steps, state: int, action: int) -> bool:
    """Whether s[t] = g a[t] + w[t] fits, with a wandering action and white w."""
    effect, cause = steps.states[:, state], steps.actions[:, action]
    past = orthonormal(np.hstack(steps[2:]))
    expected = cause - residualise(cause, past)
    if min(effect.var(), expected.var()) < NEGLIGIBLE:
        return False
    wanders = score_test(past, effect)
    gain = expected @ effect / (expected @ cause)
    noise = effect - gain * cause
    if wanders.p_value > thresholds.LEVEL or noise.std() < thresholds.EXACT_LAW:
        return False
    left = score_test(residualise(past, orthonormal(expected[:, None])), noise)
    if left.p_value < thresholds.LEVEL and left.effect_size > 0.1 * wanders.effect_size:
        return False
    if np.sign(gain) * _push(steps, effect, action) < -_PLAIN_T:
        return False
    # Under a loop gain L this is L / (1 − L). It is −1 if w is only the expert's own noise.
    loop = gain * np.mean(noise * cause) / noise.var()
    margin = _PLAIN_T * abs(gain) / (noise.std() * np.linalg.norm(expected))
    return bool(abs(loop + 1) > margin + 0.02 or loop + margin > thresholds.TIGHTEST_LOOP)


def _push(steps: _Steps, effect: np.ndarray, action: int) -> float:
    """The t statistic of the last action's effect, given the rest of the last step."""
    others = np.hstack([steps.last_states, np.delete(steps.last_actions, action, axis=1)])
    cause, effect = residualise(np.c_[steps.last_actions[:, action], effect], orthonormal(others)).T
    if cause.var() < NEGLIGIBLE:
        return 0.0
    left = effect - cause * (cause @ effect) / (cause @ cause)
    return float(cause @ effect / (np.linalg.norm(cause * left) + NEGLIGIBLE * effect.std()))


def _added(columns: np.ndarray, targets: np.ndarray, given: np.ndarray) -> Significance:
    """What `columns` add to `given`, for the target to which they add most."""
    basis = orthonormal(given)
    new, left = residualise(columns, basis), residualise(targets, basis)
    motion = np.diff(targets, axis=0).var(0)
    noisy = left.var(0) > np.maximum(thresholds.EXACT_DYNAMICS * motion, NEGLIGIBLE)
    tests = (score_test(new, each) for each in left.T[noisy])
    return min(tests, key=lambda test: test.p_value, default=NO_EFFECT)


def _plain(test: Significance) -> bool:
    return test.p_value < thresholds.PLAIN_LEVEL and test.effect_size > thresholds.FAINT_SHARE
