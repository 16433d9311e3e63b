"""The output-error method in closed loop: the linear policy that replays the log best.

    minimise  Σ |ŝ[t] − s[t]|²,  where ŝ is the replay under the policy

The noise-free expert's replay is the mean of the logged path given the disturbances, so this needs
no model of the action's noise, and no lag at which it ends. It needs a plant, and windows that are
long beside the noise, which has already moved the state where each opens. It tests nothing, so it
is only a candidate for a log that nothing explains.
"""

from functools import lru_cache

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import OptimizeResult, least_squares
from scipy.special import expit

from causalseq.data import Demonstrations
from causalseq.errors import TooFewSteps
from causalseq.policies.dynamic import DynamicAgents, DynamicPolicy
from causalseq.replay.learned_plant import learned_plant
from causalseq.replay.roles import Roles
from causalseq.replay.rollout import Loop
from causalseq.replay.windows import STEPS, Windows
from causalseq.stats.clusters import student_draws
from causalseq.stats.habits import Habits, Law
from causalseq.stats.least_squares import Units, whitener
from causalseq.stats.subsamples import study_sample
from causalseq.stats.two_stage import ordinary_least_squares

MOST_UNKNOWNS = 30
_MOST_CELLS, _MOST_TRIES, _TOLERANCE, _NUDGE = 200_000, 10, 2e-3, 1e-5
# A move of one standard deviation in the action must earn this share of the first squared error.
# That holds still the directions of which a replay shows nothing.
_PULL = 0.01
# The logit of inertia starts at zero, moves this far for one such move, and stays within these.
_INERTIA_SCALE, _INERTIA_LOGITS = 5, (-4, 3)


def unknowns(demos: Demonstrations, habits: Habits) -> int:
    states = len(demos.state_names) * (1 + habits.derivative)
    return len(demos.action_names) * (states + 1 + habits.inertia)


class OutputError:
    """A Gauss-Newton fit from the clone. It takes delays as given, and fits no integral."""

    def __init__(self, demos: Demonstrations, habits: Habits, limits: np.ndarray) -> None:
        demos = study_sample(demos, _MOST_CELLS // unknowns(demos, habits))
        roles, self.windows = Roles.of(demos), Windows.of(demos, STEPS)
        self.loop = Loop(demos, roles, learned_plant(demos, roles))
        self.habits, self.limits = habits, limits
        states, actions = demos.states[demos.usable], demos.actions[demos.usable]
        self.centre, self.spread = states.mean(0), Units.of(actions).spread
        gain = ordinary_least_squares(demos).point()[:, :-1]
        self.start = np.hstack([gain, *[0 * gain] * habits.derivative, actions.mean(0)[:, None]])
        self.basis = self._basis(states)
        self.shape = len(gain), len(self.basis) + habits.inertia
        if len(self.windows) < 2:
            raise TooFewSteps(2 * STEPS, demos.steps)
        self.found = self._solved()

    @property
    def law(self) -> Law:
        return self._law(self.found.x)

    def draws(self, seed: int) -> Law:
        """(chain, draw) draws, from the scores of the windows."""
        found, count = self.found, len(self.found.x)
        scores = found.jac[:-count] * found.fun[:-count, None]
        scores = scores.reshape(len(self.windows), -1, count).sum(1)
        episodes = np.unique(self.loop.demos.episode[self.windows.first], return_inverse=True)[1]
        if episodes.max() >= count + 3:
            scores = np.add.reduceat(scores, np.flatnonzero(np.diff(episodes, prepend=-1)))
        influence = np.linalg.solve(found.jac.T @ found.jac, (scores.mean(0) - scores).T).T
        return self._law(student_draws(found.x, influence, seed)[None])

    def _solved(self) -> OptimizeResult:
        count, replayed = int(np.prod(self.shape)), lru_cache(1)(self._replayed)
        pull = np.sqrt(_PULL * np.sum(replayed((0.0,) * count)[0] ** 2)) + _NUDGE
        return least_squares(
            lambda x: np.append(replayed(tuple(x))[0], pull * x),
            np.zeros(count),
            lambda x: np.vstack([replayed(tuple(x))[1], pull * np.eye(count)]),
            ftol=_TOLERANCE,
            max_nfev=_MOST_TRIES,
        )

    def _replayed(self, position: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
        """The deviations and their derivatives, from one replay of every nudged policy at once."""
        loop, count = self.loop, len(position)
        laws = self._law(np.add(position, _NUDGE * np.eye(count + 1, count, -1)))
        lanes = np.repeat(np.arange(count + 1), len(self.windows))
        policy = DynamicPolicy(loop.demos.state_names, laws[0], self.limits)
        agents = DynamicAgents(policy, len(lanes), laws[lanes])
        copies = self.windows[np.tile(np.arange(len(self.windows)), count + 1)]
        paths = loop.replay(agents, copies).deviations[..., loop.scored] / loop.spread[loop.scored]
        paths = paths.reshape(count + 1, -1)
        return paths[0], (paths[1:] - paths[0]).T / _NUDGE

    def _law(self, positions: np.ndarray) -> Law:
        moves = positions.reshape(*positions.shape[:-1], *self.shape)
        slopes = self.start + self.spread[:, None] * (moves[..., : len(self.basis)] @ self.basis)
        logits = np.clip(_INERTIA_SCALE * moves[..., -1], *_INERTIA_LOGITS)
        return Law.of(slopes, expit(logits) * self.habits.inertia, self.habits, self.centre)

    def _basis(self, states: np.ndarray) -> np.ndarray:
        """(move, slope): changes that each move the action by one, and are nearly uncorrelated."""
        parts = [states, *[np.diff(states, axis=0)] * self.habits.derivative]
        return block_diag(*map(_whitening, parts), 1.0)


def _whitening(values: np.ndarray) -> np.ndarray:
    units = Units.of(values)
    standard = units.standard(values)
    return (whitener(standard.T @ standard / len(values), 1e-6) * units.gain[:, None]).T
