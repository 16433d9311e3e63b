"""An explanation of a log, fitted by exact likelihood."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalseq.data import Demonstrations
from causalseq.errors import InputError
from causalseq.inference.arma import Runs
from causalseq.inference.cells import Partition
from causalseq.inference.estimate import Estimate, student_draws
from causalseq.inference.explanation import Explanation
from causalseq.inference.likelihood import Equation, maximised
from causalseq.inference.moments import spreads, standardised, whitener
from causalseq.inference.routes import Term, values_of

_GROUPS = 1000


class Regression:
    """The rows and standardised regressors of an explanation, whatever its noise.

    The states are turned into uncorrelated columns within their rank, unless not to `rotate`.
    """

    def __init__(
        self, demos: Demonstrations, explanation: Explanation, rotate: bool = True
    ) -> None:
        self.demos = demos
        delays = explanation.delays or [0] * len(demos.state_names)
        inputs = values_of(demos, list(map(Term, demos.state_names, delays)))
        last = values_of(
            demos, [Term(name, 1) for name in demos.action_names * explanation.inertia]
        )
        self.rows = np.flatnonzero(demos.usable & ~np.isnan(inputs.sum(1) + last.sum(1)))
        if len(self.rows) < inputs.shape[1] + explanation.noise.size + 4:
            raise InputError(
                f"{len(self.rows)} complete steps are too few to fit {explanation} with "
                f"{inputs.shape[1]} state columns. Give more steps."
            )
        self.runs = Runs(demos.episode[self.rows], demos.step[self.rows])
        inputs, last = inputs[self.rows], last[self.rows]
        self.centre = inputs.mean(0)
        self.basis = _basis(inputs) if rotate else np.diag(1 / spreads(inputs))
        states = (inputs - self.centre) @ self.basis
        actions = demos.actions[demos.usable]
        self.level, self.spread = actions.mean(0), (actions - actions[0]).std(0)
        self.spread[self.spread == 0] = 1
        self.tables = []
        for action, values in enumerate(((demos.actions[self.rows] - self.level) / self.spread).T):
            own = states
            if explanation.inertia:
                own = np.column_stack([states, last[:, action]])
                own = (own - own.mean(0)) @ _basis(own)
            self.tables.append(np.asfortranarray(np.column_stack([own, np.ones(len(own)), values])))

    @property
    def broken(self) -> bool:
        """Whether gaps are common enough to bias a likelihood.

        It restarts the noise after each gap, as if that noise had not already moved the state.
        """
        starts = np.flatnonzero(self.runs.position == 0)
        gaps = np.count_nonzero(self.runs.episode_start[starts] != starts)
        return bool(gaps > max(2, len(self.rows) / 500))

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
    regression: Regression
    equations: tuple[Equation, ...]

    @property
    def parameters(self) -> np.ndarray:
        return np.array([equation.parameters for equation in self.equations])

    @property
    def weights(self) -> np.ndarray:
        return self.regression.weights(np.array([e.slopes for e in self.equations]))

    @cached_property
    def deviances(self) -> np.ndarray:
        """Each row of the log's part of the deviance; NaN where the explanation does not reach."""
        deviances = np.full(len(self.regression.demos.step), np.nan)
        deviances[self.regression.rows] = sum(
            np.zeros(len(e.table)) if e.noise_free else e.deviances() for e in self.equations
        ) + sum(2 * np.log(e.shock) for e in self.equations if e.noise_free)
        return deviances

    @cached_property
    def p_value(self) -> float:
        """That no recent state, action or innovation predicts an innovation, as none should."""
        demos, rows, runs = self.regression.demos, self.regression.rows, self.regression.runs
        states, actions = standardised(demos.states[rows]), standardised(demos.actions[rows])
        both = np.hstack([states, actions])
        depth = int(np.clip(len(rows) // (20 * both.shape[1]), 1, 2))
        recent = np.hstack([states, *(runs.earlier(both, lag) for lag in range(1, depth + 1))])
        reach = min(self.explanation.noise.size + 8, max(len(rows) // 30, 1))
        p_values = []
        for equation in self.equations:
            shocks = equation.innovations / equation.shock
            own = np.column_stack([runs.earlier(shocks, lag) for lag in range(1, reach + 1)])
            p_values += [equation.surprise(recent), equation.surprise(own)]
        return min(1.0, min(p_values) * len(p_values))

    def estimate(self, partition: Partition) -> Estimate:
        cells = np.searchsorted(partition.edges, self.regression.rows, side="right") - 1
        shares = self._shares(cells, len(partition.edges) - 1)
        slopes = shares[:, :, : len(self.equations[0].slopes)]
        return Estimate(self.weights, self.regression.weights(slopes, shift=False), partition)

    def draws(self, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Gaussian-approximation draws of the weights, the noise's parameters and shock sizes."""
        regression = self.regression
        # Innovations are uncorrelated, so any grouping serves. An offset is drawn by episode.
        _, episodes = np.unique(regression.demos.episode[regression.rows], return_inverse=True)
        groups = (episodes if self.explanation.noise.offset else np.arange(len(episodes))) % _GROUPS
        count = groups.max() + 1
        log_shocks = [
            np.bincount(groups, (e.innovations / e.shock) ** 2 - 1) / (2 * len(groups))
            for e in self.equations
        ]
        shares = np.dstack([self._shares(groups, count), np.transpose(log_shocks)])
        centre = np.array([[*e.slopes, *e.parameters, np.log(e.shock)] for e in self.equations])
        slopes, parameters, log_shock = np.split(
            student_draws(centre, shares, seed), [len(self.equations[0].slopes), -1], axis=-1
        )
        return regression.weights(slopes), parameters, np.exp(log_shock[..., 0]) * regression.spread

    def _shares(self, groups: np.ndarray, count: int) -> np.ndarray:
        """(group, action, slope + parameter) sums of the rows' influence."""
        sums = [[np.bincount(groups, c, count) for c in e.influence().T] for e in self.equations]
        return np.moveaxis(np.array(sums), -1, 0)


def _basis(values: np.ndarray) -> np.ndarray:
    """The map from centred columns to uncorrelated ones of unit variance, within their rank."""
    unit = standardised(values)
    return whitener(unit.T @ unit / len(unit)) / spreads(values)[:, None]
