"""A log as the latent-context model sees it: rows, and one site for each thing to explain."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from causalseq.data import Demonstrations
from causalseq.policies.contextual import transitions
from causalseq.policies.factors import Features
from causalseq.stats.least_squares import orthonormal, residualise, standardised

EXACT = 1e-7  # a smaller share of a column's variance is rounding
FEW_LEVELS = 16
_MOST_LEVELS = 1000
Role = Literal["first_state", "next_state", "expert"]


@dataclass(frozen=True, eq=False)
class Site:
    """A column to explain on some rows, and the columns that may explain it."""

    role: Role
    target: int
    parents: tuple[int, ...]
    rows: np.ndarray


@dataclass(frozen=True, eq=False)
class Log:
    """The demonstrations, followed by any episodes in which the learner explored.

    Attributes:
        rows: (last state, last action, state, action), NaN where unknown.
        shown: How many of the episodes are the expert's.
        levels: For each discrete column of `rows`, its sorted values.
    """

    rows: np.ndarray
    episode: np.ndarray
    step: np.ndarray
    shown: int
    states: int
    levels: dict[int, np.ndarray]

    @classmethod
    def of(cls, demos: Demonstrations, explored: Demonstrations | None = None) -> Log:
        parts = [demos] if explored is None else [demos, explored]
        rows = np.concatenate([transitions(part) for part in parts])
        episode = np.concatenate([p.episode + i * demos.episodes for i, p in enumerate(parts)])
        states, width = len(demos.state_names), rows.shape[1] // 2
        levels = {}
        for column in range(states):
            if (found := _levels(rows[:, width + column], demos.discrete)) is not None:
                levels[column] = levels[width + column] = found
        if demos.action_labels is not None:
            levels[states] = levels[width + states] = np.arange(float(len(demos.action_labels)))
        step = np.concatenate([part.step for part in parts])
        return cls(rows, episode, step, demos.episodes, states, levels)

    @property
    def episodes(self) -> int:
        return int(self.episode[-1]) + 1

    @property
    def width(self) -> int:
        """The columns of one step: its state and its action."""
        return self.rows.shape[1] // 2

    @property
    def discrete(self) -> bool:
        return self.states in self.levels

    @property
    def all_discrete(self) -> bool:
        return len(self.levels) == 2 * self.width

    @cached_property
    def sites(self) -> tuple[Site, ...]:
        """The chain rule over a step: continuous states, discrete states, and then the actions."""
        last = tuple(range(self.width))
        state = tuple(
            sorted(range(self.width, self.width + self.states), key=self.levels.__contains__)
        )
        action = tuple(range(self.width + self.states, 2 * self.width))
        opening, later = self.known(state, self.step == 0), self.known(last + state)
        # The last step soaks up noise that lasts, which would otherwise pass for a context. If
        # there is no noise at all, it would soak up the context.
        seen = state if self.discrete or self._exact(last + state, action) else last + state
        acted = self.known(seen + action, self.episode < self.shown)
        sites = [Site("expert", c, seen + action[:i], acted) for i, c in enumerate(action)]
        for i, column in enumerate(state):
            sites.append(Site("first_state", column, state[:i], opening))
            sites.append(Site("next_state", column, last + state[:i], later))
        return tuple(site for site in sites if len(site.rows))

    def _exact(self, inputs: tuple[int, ...], outputs: tuple[int, ...]) -> bool:
        """Whether the expert's `outputs` are a linear function of its `inputs`."""
        values = self.rows[self.known(inputs + outputs, self.episode < self.shown)]
        before, after = np.split(standardised(values[:, inputs + outputs]), [len(inputs)], axis=1)
        return bool(residualise(after, orthonormal(before)).var(0).max() < EXACT)

    def known(self, columns: tuple[int, ...], among: np.ndarray | bool = True) -> np.ndarray:
        """The rows that have all these columns."""
        return np.flatnonzero(among & ~np.isnan(self.rows[:, columns]).any(1))

    def codes(self, column: int, rows: np.ndarray) -> np.ndarray:
        """A discrete column as the numbers of its levels."""
        levels = self.levels[column]
        return np.searchsorted((levels[1:] + levels[:-1]) / 2, self.rows[rows, column])

    def features(self, site: Site) -> Features:
        entries: list[tuple[int, float, float, bool]] = []
        for column in site.parents:
            values = self.rows[site.rows, column]
            if 2 < len(self.levels.get(column, ())) <= 4 * FEW_LEVELS:
                entries += [(column, level, 0.0, True) for level in self.levels[column]]
            elif np.ptp(values) > 0:
                entries.append((column, values.mean(), 1 / values.std(), False))
        columns, centre, gain, indicator = np.reshape(entries, (-1, 4)).T
        return Features(columns.astype(int), centre, gain, indicator.astype(bool))


def _levels(values: np.ndarray, discrete_actions: bool) -> np.ndarray | None:
    """The values of a state column that takes few, or that numbers the states of a finite world."""
    values = values[~np.isnan(values)]
    levels = np.unique(values)
    levels = levels[np.append(True, np.diff(levels) > 2e-7 * np.abs(levels[1:]))]
    numbered = discrete_actions and (levels == np.round(levels)).all()
    most = min(_MOST_LEVELS if numbered else FEW_LEVELS, max(len(values) // 4, 1))
    return levels if len(levels) <= most and (len(levels) > 1 or np.ptp(values) == 0) else None
