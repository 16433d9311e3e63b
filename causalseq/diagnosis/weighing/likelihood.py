"""An explanation of a log, fitted by exact likelihood."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from causalseq.diagnosis import thresholds
from causalseq.diagnosis.explanation import Explanation
from causalseq.diagnosis.weighing.design import Design, Inputs
from causalseq.errors import TooFewSteps
from causalseq.stats.arma import Blur, Noise, whiten
from causalseq.stats.clusters import DRAWS, ClusteredWeights, Partition, student_draws, sums_by
from causalseq.stats.habits import Habits, Law, smoothed
from causalseq.stats.least_squares import orthonormal, standardised
from causalseq.stats.prediction_error import Equation, maximised
from causalseq.stats.route import terms, values_of
from causalseq.stats.significance import NO_EFFECT, Significance, bonferroni

_EXOGENOUS_LAGS = (0, 1, 2, 3, 5, 9, 17, 33)
_SLOW_RATES, _MOST_SLOW = (0.9, 0.98), 6
_BEYOND_DOUBT = 1e-20
_GROUPS, _SENSOR_GROUPS = 1000, 20
# Episodes that give this many times the variance that steps do are not alike.
_DIFFERENT, _FEWEST_EPISODES = 1.4, 8


class Draws(NamedTuple):
    """Of the `law`, the `noise`'s parameters and the `shocks`' size, by (..., draw, action)."""

    law: Law
    noise: np.ndarray
    shocks: np.ndarray


class Tests(NamedTuple):
    """Score tests of one action's innovations.

    Attributes:
        whiteness: Against the recent states and actions, the recent innovations, and long sums.
        timing: In a wide log, the χ² statistic for the same response a little later or sooner.
    """

    whiteness: list[Significance]
    timing: float


@dataclass(frozen=True, eq=False)
class Fitted:
    """An explanation at its maximum likelihood, with one equation for each action."""

    explanation: Explanation
    design: Design
    equations: tuple[Equation, ...]

    def inputs(self, action: int) -> Inputs:
        return self.design.inputs(action, self.explanation.habits_of(action))

    def rows(self, action: int) -> np.ndarray:
        """The rows of the log that an action's equation has."""
        return self.design.rows[self.inputs(action).rows]

    def on(self, design: Design) -> Fitted:
        """The same explanation on another design, fitted from these parameters."""
        habits = self.explanation.habits_of
        starts = (
            replace(equation, regression=design.regression(action, habits(action)))
            for action, equation in enumerate(self.equations)
        )
        # Newton's steps soon mend a sample's estimate, and those of long noise are dear.
        rationed = self.design.rations(self.explanation.noise)
        equations = (maximised(x, steps=range(3)) if rationed else maximised(x) for x in starts)
        return Fitted(self.explanation, design, tuple(map(design.done_with, equations)))

    def without(self, withheld: np.ndarray) -> Fitted:
        """Fitted anew, with these rows of the log unscored. They still fill the expert's memory."""
        equations = []
        for action, equation in enumerate(self.equations):
            scored = equation.regression.scored & ~withheld[self.rows(action)]
            if scored.sum() < (needed := len(equation.slopes) + len(equation.parameters) + 2):
                raise TooFewSteps(needed, int(scored.sum()))
            regression = replace(equation.regression, scored=scored)
            start = replace(equation, regression=regression)
            costly = self.design.wide or self.design.sample
            refitted = (
                maximised(start, roughly=True, steps=range(2)) if costly else maximised(start)
            )
            equations.append(self.design.done_with(refitted))
        return replace(self, equations=tuple(equations))

    def bare(self) -> Fitted:
        """Without the arrays that the search cached, which are many times the size of the log."""
        return Fitted(self.explanation, replace(self.design), tuple(map(replace, self.equations)))

    @cached_property
    def law(self) -> Law:
        return self.drawn(self.unknowns).law

    @property
    def weights(self) -> np.ndarray:
        return self.law.weights

    @cached_property
    def unknowns(self) -> np.ndarray:
        """Each action's slopes, parameters and log shock, end to end."""
        parts: list[Any] = []
        for action, equation in enumerate(self.equations):
            slopes = equation.slopes.copy()
            if self.inputs(action).floats:  # the intercept stands for the mean first integral
                slopes[-1] = _level_terms(equation)[0]
            parts += [slopes, equation.parameters, [np.log(equation.shock)]]
        return np.concatenate(parts)

    def split(self, unknowns: np.ndarray) -> list[list[np.ndarray]]:
        """For each action, the (..., slope), (..., parameter) and (..., 1) parts of `unknowns`."""
        sizes = [size for e in self.equations for size in (len(e.slopes), len(e.parameters), 1)]
        ends = np.cumsum([0, *sizes])
        parts = [unknowns[..., start:end] for start, end in pairwise(ends)]
        return [parts[first : first + 3] for first in range(0, len(parts), 3)]

    def drawn(self, unknowns: np.ndarray) -> Draws:
        """What some (..., unknown) values stand for."""
        laws, noises, shocks = [], [], []
        for action, (slopes, parameters, log_shock) in enumerate(self.split(unknowns)):
            inertia = self.equations[action].inertia_at(parameters)
            laws.append(
                self.design.law(action, self.explanation.habits_of(action), slopes, inertia)
            )
            noises.append(parameters[..., : self.explanation.noise.size])
            shocks.append(np.exp(log_shock[..., 0]) * self.design.units.spread[action])
        stack = partial(np.stack, axis=unknowns.ndim - 1)
        return Draws(Law.joined(laws, stack), stack(noises), stack(shocks))

    def draws(self, seed: int, pairs: int = DRAWS // 2) -> Draws:
        """From the Gaussian approximation."""
        influence = self.influence
        if self.design.sensor is not None:
            influence = np.vstack([influence, self.sensor_influence[0]])
        return self.drawn(student_draws(self.unknowns, influence, seed, pairs))

    @property
    def biased_by_cuts(self) -> bool:
        """Whether the log is running, and its noise outlasts the steps that are conditioned on."""
        noise, design = self.explanation.noise, self.design
        remembers = noise.order or noise.offset or noise.autoregressive > design.given
        return design.running and bool(remembers)

    @property
    def noise_free(self) -> bool:
        return all(equation.noise_free for equation in self.equations)

    @cached_property
    def residual_share(self) -> float:
        """The largest root mean square of an action less the policy's, in that action's spread."""
        shares = []
        for action, equation in enumerate(self.equations):
            regression, none = equation.regression, np.zeros(0)
            unknown = regression.unknown(equation.inertia)  # what the expert's past explains
            residuals = whiten(
                Noise(),
                none,
                regression.runs,
                equation.residuals(),
                blur=Blur(regression.blur.variances),
                unknown=unknown,
            )[0]
            if self.design.sides is not None:
                residuals = residuals * (self.design.sides[self.rows(action), action, None] == 0)
            shares.append(np.sqrt(np.mean(residuals**2)))
        return float(max(shares))

    @cached_property
    def deviances(self) -> np.ndarray:
        """(row of the log, action) parts of the deviance; NaN where a row is not scored."""
        deviances = np.full(self.design.demos.actions.shape, np.nan)
        for action, equation in enumerate(self.equations):
            deviances[self.rows(action), action] = equation.deviances()
        return deviances

    @cached_property
    def inflation(self) -> float:
        """How much shocks that come in bursts exaggerate a Gaussian likelihood ratio."""
        products = []
        for equation in self.equations:
            runs, scored = equation.regression.runs, equation.regression.scored
            squares = (equation.innovations / equation.shock) ** 2
            products.append((squares * runs.earlier(squares, 1))[runs.earlier(scored, 1)])
        paired = np.concatenate(products)
        return max(1.0, float(paired.mean())) if len(paired) else 1.0

    def recent(self, action: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The states, the actions and the innovations that an action's innovation might follow."""
        design, rows = self.design, self.inputs(action).rows
        width = design.states.shape[1] + design.all_targets.shape[1]
        depth = int(np.clip(len(rows) // (20 * width), 1, 2))
        delay = max(self.explanation.habits_of(action).delays, default=0)
        states, actions = design.shared(("recent", depth, delay), lambda: self._past(depth, delay))
        kept = rows if len(rows) < len(states) else slice(None)
        return states[kept], actions[kept], self._recent_shocks(action)

    def _past(self, depth: int, delay: int) -> tuple[np.ndarray, np.ndarray]:
        design, states = self.design, standardised(self.design.states)
        lags = sorted({*range(depth + 1), *range(max(delay - 1, 0), delay + depth + 1)})
        known = [design.runs.earlier(states, lag) for lag in lags]
        if design.demos.exogenous_names:  # what mimics a habit cannot mimic its answer to these
            values = values_of(design.demos, terms(design.demos.exogenous_names, [0]))[design.rows]
            values = standardised(np.where(np.isnan(values), np.nanmean(values, axis=0), values))
            known += [design.runs.earlier(values, lag) for lag in _EXOGENOUS_LAGS[: depth * 4]]
        actions = [design.runs.earlier(design.all_targets, lag) for lag in range(1, depth + 1)]
        return np.hstack(known), np.hstack(actions)

    def _recent_shocks(self, action: int) -> np.ndarray:
        equation = self.equations[action]
        shocks, runs = equation.innovations / equation.shock, equation.regression.runs
        reach = min(self.explanation.noise.size + 8, max(len(shocks) // 30, 1))
        return np.column_stack([runs.earlier(shocks, lag) for lag in range(1, reach + 1)])

    def slow(self, action: int) -> np.ndarray:
        """Long sums of the states, by which an integral that leaks or stops at a limit shows."""
        design, runs = self.design, self.design.runs
        states = design.kept(
            "slow", lambda: orthonormal(standardised(design.states))[:, -_MOST_SLOW:].copy()
        )
        sums = [smoothed(states, rate, runs, np.zeros(1)) for rate in _SLOW_RATES]
        if design.sides is not None and self.explanation.habits_of(action).integral:
            side = design.sides[design.rows, action, None]
            sums.append(runs.earlier(runs.summed(np.hstack([side, states * (side != 0)])), 1))
        return np.hstack(sums)[self.inputs(action).rows]

    def own(self, action: int) -> np.ndarray:
        """The policy's standardised, unclipped action at the design's rows, or else NaN."""
        own, equation = np.full(len(self.design.rows), np.nan), self.equations[action]
        own[self.inputs(action).rows] = equation.regression.action - equation.residuals()[:, 0]
        return own

    def shown(self, action: int, values: np.ndarray) -> np.ndarray:
        """Functions of the states that the expert answers, as they would show in its action."""
        habits = self.explanation.habits_of(action)
        return self.design.smoothed(action, habits, values, self.equations[action].inertia)

    def late(self, action: int) -> np.ndarray:
        return self.design.late(action, self.explanation.habits_of(action))

    def inside(self, action: int) -> np.ndarray:
        """(row, 1): whether a change in the policy would show, or be lost beyond a limit."""
        own, (low, high) = (
            self.own(action)[self.inputs(action).rows, None],
            self.design.limits(action),
        )
        return (own > low) & (own < high)

    @cached_property
    def whiteness(self) -> Significance:
        """The score test that no recent state, action or innovation predicts an innovation."""
        tests: list[Significance] = []
        for action in self.design.actions:
            tests += self.tests(action).whiteness
            if self.design.by_panel and any(map(_gross, tests)):  # the rest could only confirm it
                break
        return bonferroni(tests) or NO_EFFECT

    @property
    def white(self) -> bool:
        return self.whiteness.p_value >= thresholds.LEVEL

    @property
    def beyond_mending(self) -> bool:
        return not self.white and self.whiteness.effect_size > thresholds.BEYOND_MENDING

    @property
    def beyond_noise(self) -> bool:
        """Whether it is, and by much more than the innovations' own past could account for."""
        serial = max(self.tests(action).whiteness[1].effect_size for action in self.design.actions)
        return self.beyond_mending and serial < self.whiteness.effect_size / 2

    def tests(self, action: int) -> Tests:
        equation = self.equations[action]

        def made() -> Tests:
            states, actions, own = self.recent(action)
            tests = [
                equation.predictability(np.hstack([states, actions])),
                equation.autocorrelation(own),
                equation.predictability(equation.whitened(self.slow(action))[0], weigh=False),
            ]
            timing = self._timing(action) if self.design.wide else 0.0
            self.design.done_with(equation)
            return Tests(tests, timing)

        return self.design.kept(("tests", equation), made)

    def serial_test(self, action: int) -> Significance:
        """The cheapest of those tests: that the action's own innovations do not predict it."""
        test = self.equations[action].autocorrelation(self._recent_shocks(action))
        self.design.done_with(self.equations[action])
        return test

    def _timing(self, action: int) -> float:
        equation = self.equations[action]
        own, runs = (
            equation.regression.action - equation.residuals()[:, 0],
            equation.regression.runs,
        )
        changes = [(np.roll(own, 1) - own) * (runs.position > 0)]
        if self.explanation.habits_of(action).delays:
            changes.append((np.roll(own, -1) - own) * (runs.remaining > 1))
        white = equation.whitened(np.column_stack(changes))[0]
        return max(equation.predictability(each[:, None], False).statistic for each in white.T)

    def estimate(self, partition: Partition) -> ClusteredWeights:
        """For an explanation without habits."""
        blocks = np.searchsorted(partition.edges, np.arange(partition.edges[-1]), side="right") - 1
        changes = [
            self.design.law(action, Habits(), slopes, 0.0, change=True).weights
            for action, (slopes, _, _) in enumerate(self.split(self._summed(blocks)[0]))
        ]
        return ClusteredWeights(self.weights, np.stack(changes, axis=1), partition)

    @cached_property
    def sensor_influence(self) -> tuple[np.ndarray, np.ndarray]:
        """How each stretch of the log, through the plant, moves the unknowns and the sensor."""
        design, sensor = self.design, self.design.sensor
        assert sensor is not None
        stretches = np.arange(len(design.rows)) * _SENSOR_GROUPS // len(design.rows)
        moves, plants = [], sensor.moved(stretches)
        own = [self.law[action].actions(design.states, design.runs) for action in design.actions]
        for plant in plants:
            states, parts = design.state_units.natural(plant.smoothed), []
            for action, equation in enumerate(self.equations):
                shift = own[action] - self.law[action].actions(states, design.runs)
                shift = shift[self.inputs(action).rows, None] / design.units.spread[action]
                score = equation.sensitivity.T @ equation.whitened(shift)[0][:, 0]
                parts += [equation.inverse @ score, [0.0]]
            moves.append(np.concatenate(parts))
        return np.array(moves), np.array([plant.scales - sensor.scales for plant in plants])

    @cached_property
    def influence(self) -> np.ndarray:
        """(group, unknown) independent terms of the estimate's error."""
        demos, rows = self.design.demos, self.design.rows
        episodes, steps = np.zeros((2, len(demos.step)), int)
        episodes[rows] = np.unique(demos.episode[rows], return_inverse=True)[1]
        steps[rows] = np.arange(len(rows)) % _GROUPS
        coarse, finer = self._summed(episodes % _GROUPS, steps, key="influence")
        # Innovations are uncorrelated, so any grouping serves, and more groups are steadier. But
        # an offset is drawn by episode, and experts who differ show only between episodes.
        if self.explanation.noise.offset:
            return coarse
        between, within = (
            np.hstack([(slopes**2).sum(0) for slopes, _, _ in self.split(each)])
            for each in (coarse, finer)
        )
        differ = np.mean(between / np.where(within > 0, within, np.inf)) > _DIFFERENT
        return coarse if differ and len(coarse) >= _FEWEST_EPISODES else finer

    def _summed(self, *groupings: np.ndarray, key: str = "") -> list[np.ndarray]:
        """(group, unknown) sums of the rows' influence, given the group of each row of the log.

        Under a `key`, they are kept for rivals that differ only in another action.
        """

        def sums(action: int) -> list[np.ndarray]:
            equation, rows = self.equations[action], self.rows(action)
            table = equation.influence()
            if self.inputs(action).floats:
                table[:, len(equation.slopes) - 1] = _level_terms(equation)[1]
            self.design.done_with(equation)
            return [sums_by(groups[rows], table, groups.max() + 1) for groups in groupings]

        by_action = (
            self.design.kept((key, equation), partial(sums, action)) if key else sums(action)
            for action, equation in enumerate(self.equations)
        )
        return [np.hstack(parts) for parts in zip(*by_action, strict=True)]


def _gross(test: Significance) -> bool:
    return test.p_value < _BEYOND_DOUBT and test.effect_size > thresholds.BEYOND_MENDING


def _level_terms(equation: Equation) -> tuple[float, np.ndarray]:
    """The mean residual, and each row's influence on it. Clipped steps count for what they show."""
    residuals, variances = equation.residuals()[:, 0], equation.regression.blur.variances
    weights = np.ones(len(residuals)) / (1 if variances is None else 1 + variances)
    mean = float(np.average(residuals, weights=weights))
    return mean, (residuals - mean) * weights / weights.sum()
