"""Each policy's errors, summed by cluster, and intervals for the differences between policies."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.replay.contenders import Contender
from causalseq.replay.rollout import Loop
from causalseq.replay.windows import Windows

Measure = Literal["replay_error", "action_error"]
_RESAMPLES, _MOST_RESAMPLED, _FEWEST_CLUSTERS = 2000, 500, 3
_TINY, _HUGE = 1e-100, 1e100  # their squares and ratios are still numbers


class Score(NamedTuple):
    """Sums by cluster: squared `misses` and their `rows`, and the `states`' squared deviations."""

    misses: np.ndarray
    rows: np.ndarray
    states: np.ndarray
    diverged: float


class Interval(NamedTuple):
    """A figure and the ends of its 90% interval, which are NaN if the clusters are too few."""

    value: float
    low: float
    high: float


class Scores:
    """The policies that have been tried on one log.

    Args:
        loop: None if the log cannot be replayed.
        clusters: Each row's, counted from 0. Rows of different clusters are taken as independent.
    """

    def __init__(
        self,
        demos: Demonstrations,
        loop: Loop | None,
        windows: Windows,
        clusters: np.ndarray,
        seed: int,
    ) -> None:
        self.demos, self.loop, self.windows, self.seed = demos, loop, windows, seed
        self.clusters = clusters % _MOST_RESAMPLED
        self.count = int(self.clusters.max()) + 1
        self.steps = np.bincount(self.clusters[windows.first], windows.steps, self.count)
        self.sums: dict[object, Score] = {}

    def add(self, name: object, policy: Contender) -> None:
        demos, windows, rows = self.demos, self.windows, np.flatnonzero(self.demos.usable)
        misses = policy.along(demos, rows) - demos.actions[rows]
        scored = ~np.isnan(misses).any(axis=1)
        misses, clusters = np.clip(misses[scored], -_HUGE, _HUGE), self.clusters[rows[scored]]
        squares = np.square(np.sign(misses) if demos.discrete else misses).sum(1)
        states, diverged = np.zeros((self.count, len(demos.state_names))), 0.0
        if self.loop is not None:
            paths = self.loop.replay(policy.agents(windows.first), windows)
            np.add.at(states, self.clusters[windows.first], np.square(paths.deviations).sum(1))
            diverged = float(paths.diverged.mean())
        counts = np.bincount(clusters, minlength=self.count)
        self.sums[name] = Score(
            np.bincount(clusters, squares, self.count), counts, states, diverged
        )

    def error(self, name: object, measure: Measure) -> float:
        return float(self._errors(name, measure, np.ones(self.count)))

    def by_state(self, name: object) -> np.ndarray:
        return np.sqrt(self.sums[name].states.sum(0) / self.steps.sum())

    def difference(self, name: object, other: object, measure: Measure) -> Interval:
        return self._interval(np.subtract, name, other, measure)

    def change(self, name: object, other: object, measure: Measure) -> Interval:
        """The difference, as a share of the other's error."""
        ends = self._interval(lambda a, b: np.log((a + _TINY) / (b + _TINY)), name, other, measure)
        return Interval(*np.expm1(ends).tolist())

    def clearly_better(self, name: object, other: object, measure: Measure) -> bool:
        value, _, high = self.change(name, other, measure)
        return high < 0 and value < -thresholds.CLEAR_GAIN

    def _interval(self, contrast: Any, name: object, other: object, measure: Measure) -> Interval:
        """By a Bayesian bootstrap of the clusters, widened for their number as Student's t is."""
        value = float(contrast(self.error(name, measure), self.error(other, measure)))
        count = np.count_nonzero(self.steps if measure == "replay_error" else self.sums[other].rows)
        if count < _FEWEST_CLUSTERS:
            return Interval(value, np.nan, np.nan)
        drawn = contrast(*(self._errors(each, measure, self._weights) for each in (name, other)))
        widening = np.sqrt((count + 1) / (count - 1)) * stdtrit(count - 1, 0.95) / ndtri(0.95)
        low, high = value + widening * (np.quantile(drawn, [0.05, 0.95]) - value)
        return Interval(value, float(low), float(high))

    @cached_property
    def _weights(self) -> np.ndarray:
        return np.random.default_rng(self.seed).exponential(size=(_RESAMPLES, self.count))

    @np.errstate(invalid="ignore")  # the last action has no error in episodes of one step
    def _errors(self, name: object, measure: Measure, weights: np.ndarray) -> np.ndarray:
        score = self.sums[name]
        if measure == "action_error":
            mean = weights @ score.misses / (weights @ score.rows)
            return mean if self.demos.discrete else np.sqrt(mean)
        assert self.loop is not None
        columns = self.loop.scored
        squares = np.mean(score.states[:, columns] / self.loop.spread[columns] ** 2, axis=1)
        return np.sqrt(weights @ squares / (weights @ self.steps))
