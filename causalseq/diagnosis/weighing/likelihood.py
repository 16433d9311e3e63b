"""An explanation of a log, fitted by exact likelihood."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis.explanation import Explanation
from causalseq.diagnosis.weighing.openings import has_gaps, steps_to_condition_on
from causalseq.errors import TooFewSteps
from causalseq.stats.arma import Runs
from causalseq.stats.clusters import ClusteredWeights, Partition, student_draws
from causalseq.stats.least_squares import Units, standardised, whitener, with_constant
from causalseq.stats.prediction_error import Equation, maximised
from causalseq.stats.route import values_of
from causalseq.stats.significance import NO_EFFECT, Significance, bonferroni

_GROUPS = 1000
# Episodes that give this many times the variance that steps do are not alike.
_DIFFERENT, _FEWEST_EPISODES = 1.4, 8


class Design:
    """The rows and standardised regressors of an explanation's habits, whatever its noise.

    The states are turned into uncorrelated columns within their rank, unless not to `rotate`.

    A likelihood takes the noise at the start of a run to be unrelated to the state there. That is
    false if the log is `running`: cut from a longer run, or broken by many gaps. The first steps
    of each run are then conditioned on.
    """

    def __init__(
        self,
        demos: Demonstrations,
        explanation: Explanation,
        running: bool = False,
        rotate: bool = True,
    ) -> None:
        self.demos = demos
        habits = explanation.habits
        inputs = values_of(demos, habits.state_terms(demos))
        last = values_of(demos, habits.action_terms(demos))
        self.rows = np.flatnonzero(demos.usable & ~np.isnan(inputs.sum(1) + last.sum(1)))
        if len(self.rows) < (needed := inputs.shape[1] + explanation.noise.size + 4):
            raise TooFewSteps(needed, len(self.rows))
        inputs, last = inputs[self.rows], last[self.rows]
        self.runs = Runs(demos.episode[self.rows], demos.step[self.rows])
        self.running = running or has_gaps(demos)
        if self.running:
            # An expert who reads the past has already lost some first steps.
            lost = max(*habits.delays, 0, habits.inertia)
            given = min(steps_to_condition_on(demos) - lost, self._steps_to_spare(inputs.shape[1]))
            self.runs = Runs(demos.episode[self.rows], demos.step[self.rows], max(given, 0))
        scored = self.runs.scored
        self.centre = inputs.mean(0)
        self.basis = _basis(inputs[scored]) if rotate else np.diag(Units.of(inputs).gain)
        states = (inputs - self.centre) @ self.basis
        actions = demos.actions[demos.usable]
        self.level, self.spread = actions.mean(0), Units.of(actions, keep_constants=True).spread
        self.tables = []
        for action, values in enumerate(((demos.actions[self.rows] - self.level) / self.spread).T):
            own = states
            if habits.inertia:
                own = np.column_stack([states, last[:, action]])
                own = (own - own.mean(0)) @ _basis(own[scored])
            self.tables.append(np.asfortranarray(np.column_stack([with_constant(own), values])))

    @property
    def targets(self) -> np.ndarray:
        """The standardised actions."""
        return np.column_stack([table[:, -1] for table in self.tables])

    def _steps_to_spare(self, width: int) -> int:
        """How many first steps can go, and leave a few rows for each unknown."""
        positions = np.sort(self.runs.position)
        return int(positions[max(len(positions) - 4 * (width + 4), 0)])

    def weights(self, slopes: np.ndarray, shift: bool = True) -> np.ndarray:
        """(..., action, state + 1) in the log's units. A change of slopes takes no `shift`."""
        scaled = slopes * self.spread[:, None]
        gain = scaled[..., :-1] @ self.basis.T
        intercept = scaled[..., -1] + shift * self.level - gain @ self.centre
        return np.concatenate([gain, intercept[..., None]], axis=-1)

    def fit(
        self,
        explanation: Explanation,
        starts: Sequence[np.ndarray] = (),
        known: Fitted | None = None,
        needed: Sequence[float] = (),
    ) -> Fitted:
        """Maximise each action's likelihood from the best of some (action, parameter) starts.

        A `known` fit of this explanation stands, unless a start is already better. An action's fit
        is abandoned if it cannot reach its `needed` deviance.
        """
        noise, equations = explanation.noise, []
        for action, table in enumerate(self.tables):
            points = [start[action] for start in starts] or [np.zeros(noise.size)]
            options = [Equation(noise, point, self.runs, table) for point in points]
            best = min(options, key=lambda e: np.nan_to_num(e.deviance, nan=np.inf))
            stands = known is not None and not best.deviance < known.equations[action].deviance
            equations.append(
                known.equations[action]
                if known and stands
                else maximised(best, *needed[action : action + 1])
            )
        if known and tuple(equations) == known.equations:
            return known
        return Fitted(explanation, self, tuple(equations))


@dataclass(frozen=True, eq=False)
class Fitted:
    """An explanation at its maximum likelihood, with one equation for each action."""

    explanation: Explanation
    design: Design
    equations: tuple[Equation, ...]

    @property
    def parameters(self) -> np.ndarray:
        return np.array([equation.parameters for equation in self.equations])

    @property
    def weights(self) -> np.ndarray:
        return self.design.weights(np.array([e.slopes for e in self.equations]))

    @property
    def biased_by_cuts(self) -> bool:
        """Whether the log is running, and its noise outlasts the steps that are conditioned on."""
        noise, design = self.explanation.noise, self.design
        remembers = noise.order or noise.offset or noise.autoregressive > design.runs.given
        return design.running and bool(remembers)

    @cached_property
    def deviances(self) -> np.ndarray:
        """Each row of the log's part of the deviance; NaN where the explanation does not reach."""
        deviances = np.full(len(self.design.demos.step), np.nan)
        deviances[self.design.rows] = sum(e.deviances() for e in self.equations)
        return deviances

    @cached_property
    def whiteness(self) -> Significance:
        """The score test that no recent state, action or innovation predicts an innovation."""
        demos, rows, runs = self.design.demos, self.design.rows, self.design.runs
        states, actions = standardised(demos.states[rows]), standardised(demos.actions[rows])
        both = np.hstack([states, actions])
        depth = int(np.clip(len(rows) // (20 * both.shape[1]), 1, 2))
        recent = np.hstack([states, *(runs.earlier(both, lag) for lag in range(1, depth + 1))])
        reach = min(self.explanation.noise.size + 8, max(len(rows) // 30, 1))
        tests = []
        for equation in self.equations:
            shocks = equation.innovations / equation.shock
            own = np.column_stack([runs.earlier(shocks, lag) for lag in range(1, reach + 1)])
            tests += [equation.predictability(recent), equation.predictability(own)]
        return bonferroni(tests) or NO_EFFECT

    def estimate(self, partition: Partition) -> ClusteredWeights:
        blocks = np.searchsorted(partition.edges, self.design.rows, side="right") - 1
        influence = self._summed(blocks, len(partition.edges) - 1)
        slopes = influence[:, :, : len(self.equations[0].slopes)]
        return ClusteredWeights(self.weights, self.design.weights(slopes, shift=False), partition)

    def draws(self, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Gaussian-approximation draws of the weights, the noise's parameters and shock sizes."""
        design, width = self.design, len(self.equations[0].slopes)
        _, episodes = np.unique(design.demos.episode[design.rows], return_inverse=True)
        influence = self._all_summed(episodes % _GROUPS)
        # Innovations are uncorrelated, so any grouping serves, and more groups are steadier. But
        # an offset is drawn by episode, and experts who differ show only between episodes.
        if not self.explanation.noise.offset:
            finer = self._all_summed(np.arange(len(episodes)) % _GROUPS)
            coarse, fine = ((s[..., :width] ** 2).sum(0) for s in (influence, finer))
            differ = np.mean(coarse / np.where(fine > 0, fine, np.inf)) > _DIFFERENT
            influence = influence if differ and len(influence) >= _FEWEST_EPISODES else finer
        centre = np.array([[*e.slopes, *e.parameters, np.log(e.shock)] for e in self.equations])
        slopes, parameters, log_shock = np.split(
            student_draws(centre, influence, seed), [width, -1], axis=-1
        )
        return design.weights(slopes), parameters, np.exp(log_shock[..., 0]) * design.spread

    @cached_property
    def _by_row(self) -> list[np.ndarray]:
        return [equation.influence() for equation in self.equations]

    def _all_summed(self, groups: np.ndarray) -> np.ndarray:
        """`_summed`, and then those of the log of the shocks' size."""
        log_shocks = [np.bincount(groups, e.excess()) / (2 * e.runs.count) for e in self.equations]
        return np.dstack([self._summed(groups, groups.max() + 1), np.transpose(log_shocks)])

    def _summed(self, groups: np.ndarray, count: int) -> np.ndarray:
        """(group, action, slope + parameter) sums of the rows' influence."""
        sums = [[np.bincount(groups, c, count) for c in rows.T] for rows in self._by_row]
        return np.moveaxis(np.array(sums), -1, 0)


def _basis(values: np.ndarray) -> np.ndarray:
    """The map from centred columns to uncorrelated ones of unit variance, within their rank."""
    unit = standardised(values)
    return whitener(unit.T @ unit / len(unit)) / Units.of(values).divisor[:, None]
