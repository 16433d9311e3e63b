"""Replay, by abduction. The log fixes each disturbance, and the policy acts under those:

    w[t] = s[t+1] − f(s[t], a[t])              abduction
    ŝ[t+1] = f(ŝ[t], π(ŝ[..t])) + w[t]          action and prediction

Only the deviation ŝ − s is carried, so a policy that takes the logged actions has exactly none.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from causalseq.data import Demonstrations
from causalseq.errors import InputError
from causalseq.policies.agents import Agents
from causalseq.replay.plant import Plant, logged_inputs
from causalseq.replay.roles import Roles
from causalseq.replay.windows import Windows
from causalseq.stats.least_squares import Units

# In widths of a state's logged range: how far past it is outside, and where a replay is stopped.
_OUTSIDE, _LOST = 0.5, 5


class Paths(NamedTuple):
    """The (window, step, state) `deviations` after each step, zero past a window's end."""

    deviations: np.ndarray
    diverged: np.ndarray


class Loop:
    """A log and its plant, into which any policy can be put."""

    def __init__(self, demos: Demonstrations, roles: Roles, plant: Plant) -> None:
        self.demos, self.roles, self.plant = demos, roles, plant
        states = demos.states[demos.usable]
        self.spread = Units.of(states).spread
        self.low, self.high = states.min(0), states.max(0)
        self.extent = np.where(self.spread > 0, self.high - self.low, np.abs(self.high) + 1)
        self.inside = self.low - _OUTSIDE * self.extent, self.high + _OUTSIDE * self.extent
        names = demos.state_names + demos.action_names
        moving = [(at, t) for at, t in enumerate(plant.inputs) if t.column in names and t.lag >= 0]
        # Where in the plant's inputs, and in the state, each column's earlier deviation goes.
        self._read = _places([(at, names.index(t.column), t.lag) for at, t in moving])
        copies = roles.copies.items()
        self._copied = _places([(at, names.index(t.column), t.lag) for at, t in copies])

    @cached_property
    def logged(self) -> tuple[np.ndarray, np.ndarray]:
        """The plant's inputs and its prediction at each row."""
        inputs = logged_inputs(self.demos, self.plant.inputs)
        predicted = np.zeros((len(inputs), len(self.roles.own)))
        predicted[self.demos.usable] = self.plant.predict(inputs[self.demos.usable])
        if not np.isfinite(predicted).all():
            raise InputError("The plant gave NaN or infinity on the log's own states and actions.")
        return inputs, predicted

    @property
    def scored(self) -> np.ndarray:
        """The state columns that count toward the error over all states."""
        return np.flatnonzero(self.roles.moved & (self.spread > 0))

    def effect(self, rows: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """How the next state's own columns move if the actions at these rows change."""
        (inputs, predicted), (into, read, lags) = self.logged, self._read
        values, acted = inputs[rows], (read >= len(self.spread)) & (lags == 0)
        values[:, into[acted]] += changes[:, read[acted] - len(self.spread)]
        return np.nan_to_num(self.plant.predict(values) - predicted[rows], posinf=0, neginf=0)

    @np.errstate(all="ignore")  # a policy may overflow as it diverges
    def replay(self, agents: Agents, windows: Windows) -> Paths:
        """One agent acts in each window. One that is lost stays where it was stopped."""
        demos, own, width = self.demos, self.roles.own, len(self.spread)
        (inputs, predicted), (into, read, lags) = self.logged, self._read
        copy, source, late = self._copied
        before = int(max(lags.max(initial=0), late.max(initial=0)))
        shape = before + windows.longest + 1, len(windows), width + demos.actions.shape[1]
        deviations, lost = np.zeros(shape), np.zeros(len(windows), bool)
        low, high = self.low - _LOST * self.extent, self.high + _LOST * self.extent
        show_history(agents, demos, windows.first, agents.remembers)
        for step in range(windows.longest):
            now, going = before + step, step < windows.steps
            deviations[now + 1, going & lost] = deviations[now, going & lost]
            if not len(who := np.flatnonzero(going & ~lost)):
                continue
            rows = windows.first[who] + step
            own_lanes = slice(None) if len(who) == len(windows) else who  # a slice copies nothing
            states = demos.states[rows] + deviations[now, own_lanes, :width]
            actions = agents.act(who, states)
            deviations[now, own_lanes, width:] = actions - demos.actions[rows]
            values = inputs[rows]
            values[:, into] += deviations[now - lags, :, read].T[own_lanes]
            finite = np.isfinite(values.sum(1))
            values[~finite] = inputs[rows[~finite]]
            following = np.zeros((len(who), width))
            following[:, own] = self.plant.predict(values) - predicted[rows]
            following[np.ix_(~finite, own)] = np.inf
            following[:, copy] = deviations[now + 1 - late, :, source].T[own_lanes]
            logged = demos.states[rows + 1]
            kept = np.maximum(np.fmin(following, high - logged), low - logged)
            deviations[now + 1, own_lanes, :width] = kept
            lost[own_lanes] = (kept != following).any(axis=1)
        paths = np.ascontiguousarray(deviations[before + 1 :, :, :width].swapaxes(0, 1))
        last = paths[np.arange(len(windows)), windows.steps - 1]
        last = last + demos.states[windows.first + windows.steps]
        outside = (last < self.inside[0]) | (last > self.inside[1])
        return Paths(paths, lost | outside.any(axis=1))


def show_history(
    agents: Agents,
    demos: Demonstrations,
    rows: np.ndarray,
    most: int,
    shifts: np.ndarray | None = None,
) -> None:
    """Take each agent through its episode's steps before its row, with its states shifted."""
    if not most:
        return
    known = np.flatnonzero(~np.isnan(demos.states).any(axis=1))
    places = np.searchsorted(known, rows)
    behind = places - np.searchsorted(demos.episode[known], demos.episode[rows])
    for back in range(min(behind.max(initial=0), most), 0, -1):
        who = np.flatnonzero(behind >= back)
        shown = known[places[who] - back]
        agents.act(who, demos.states[shown] + (0 if shifts is None else shifts[who]))
        acted = demos.usable[shown]
        agents.recall(who[acted], demos.actions[shown[acted]])


def _places(triples: list[tuple[int, int, int]]) -> np.ndarray:
    return np.array(triples, dtype=int).reshape(-1, 3).T
