"""Any policy, from any library, in one form. What it returns is checked here."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from causalseq.data import Demonstrations
from causalseq.errors import InputError
from causalseq.policies.agents import Agents, Separate
from causalseq.policies.base import Policy
from causalseq.policies.choice import likeliest


class Contender(ABC):
    """Its actions are laid out like the log's: numbers, or the index of a label."""

    @abstractmethod
    def agents(self, rows: np.ndarray) -> Agents:
        """One to act from each of these rows of the log."""

    @abstractmethod
    def along(self, demos: Demonstrations, rows: np.ndarray) -> np.ndarray:
        """Its actions at these usable rows, given the logged history. NaN where it has none."""


def contender(name: object, policy: Any, demos: Demonstrations) -> Contender:
    if isinstance(policy, type) or not (callable(policy) or hasattr(policy, "start")):
        hint = " Pass its .policy." if isinstance(getattr(policy, "policy", None), Policy) else ""
        raise InputError(
            f"{name!r} is a {type(policy).__name__}, and no policy. Give a fitted policy, a "
            f"function of (n, state) arrays, or an object whose start() gives an agent.{hint}"
        )
    return _Given(name, policy, demos)


class _Given(Contender):
    def __init__(self, name: object, policy: Any, demos: Demonstrations) -> None:
        self.name, self.policy, self.labels = name, policy, demos.action_labels
        self.width, names = len(demos.action_names), demos.state_names
        wanted = policy.state_names if isinstance(policy, Policy) else names
        by_name = set(wanted) <= set(names)
        if not by_name and len(wanted) != len(names):
            lacking = next(column for column in wanted if column not in names)
            raise InputError(f"{name!r} reads {lacking!r}, which is not in this log's state.")
        self.columns = [names.index(column) for column in (wanted if by_name else names)]

    def agents(self, rows: np.ndarray) -> Agents:
        if isinstance(self.policy, Policy):
            return _Checked(self, self.policy._agents(len(rows)))
        starts = hasattr(self.policy, "start")
        return _Checked(self, Separate(self._starter) if starts else Agents(self.policy))

    @cached_property
    def _starter(self) -> Callable[[], Any]:
        first, second = self.policy.start(), self.policy.start()
        if not callable(first):
            raise InputError(
                f"The start() of {self.name!r} returned {type(first).__name__}. It must return an "
                "agent, which is called with one state at a time."
            )
        # Many agents act at once, so one that start() resets and returns again must be copied.
        return (lambda: deepcopy(self.policy).start()) if first == second else self.policy.start

    def along(self, demos: Demonstrations, rows: np.ndarray) -> np.ndarray:
        if isinstance(self.policy, Policy):
            names = tuple(demos.state_names[column] for column in self.columns)
            shown = replace(demos, states=demos.states[:, self.columns], state_names=names)
            actions = self.policy.predict(shown)[rows]
            if labels := getattr(getattr(self.policy, "window", self.policy), "labels", None):
                actions = likeliest(actions, labels)
            actions = self.checked(actions, len(rows))
        elif hasattr(self.policy, "start"):
            actions = np.full(demos.actions.shape, np.nan)
            known = ~np.isnan(demos.states).any(axis=1)
            known[rows[-1] + 1 :] = False
            wanted = np.flatnonzero(known & np.isin(demos.episode, demos.episode[rows]))
            wanted = wanted[(demos.earlier(-1)[wanted] >= 0) | demos.usable[wanted]]
            for own in np.split(wanted, np.flatnonzero(np.diff(demos.episode[wanted])) + 1):
                actions[own] = self.agents(own[:1]).act(np.zeros(len(own), int), demos.states[own])
            actions = actions[rows]
        else:
            actions = self.agents(rows).act(np.arange(len(rows)), demos.states[rows])
        if not np.isfinite(actions).all():
            row = rows[np.isfinite(actions).all(axis=1).argmin()]
            raise InputError(
                f"{self.name!r} gave NaN or infinity at step {demos.step[row]} of episode "
                f"{demos.episode_labels[demos.episode[row]]!r}, on the log's own states."
            )
        return actions

    def checked(self, returned: Any, count: int) -> np.ndarray:
        try:
            actions = np.array(returned, dtype=object if self.labels else float)
        except (TypeError, ValueError):
            raise InputError(f"{self.name!r} must return numbers, one row a state.") from None
        widths = [self.width, *([len(self.labels)] if self.labels else [])]
        if actions.shape not in [(count, w) for w in widths] + [(count,)] * (self.width == 1):
            raise InputError(
                f"{self.name!r} returned shape {actions.shape} for {count:,} states, and must "
                f"return {(count, self.width)}. An agent goes in an object whose start() gives it."
            )
        actions = actions.reshape(count, -1)
        if self.labels is None:
            return actions
        if actions.shape[1] > 1:  # probabilities
            return actions.astype(float).argmax(1)[:, None] * 1.0
        # A label that this log never shows is an action of its own, which is always a miss.
        same = actions == np.array(self.labels, dtype=object)
        if not (isinstance(self.policy, Policy) or same.any(axis=1).all()):
            raise InputError(f"{self.name!r} returned an action that is none of {self.labels}.")
        return np.where(same.any(axis=1), same.argmax(1), -1.0)[:, None]


class _Checked(Agents):
    def __init__(self, given: _Given, inner: Agents) -> None:
        self.given, self.inner, self.opaque = given, inner, inner.opaque
        self.remembers = inner.remembers

    def act(self, who: np.ndarray, states: np.ndarray) -> np.ndarray:
        return self.given.checked(self.inner.act(who, states[:, self.given.columns]), len(who))

    def recall(self, who: np.ndarray, actions: np.ndarray) -> None:
        self.inner.recall(who, self._as_logged(actions))

    def impose(self, who: np.ndarray, actions: np.ndarray) -> None:
        self.inner.impose(who, self._as_logged(actions))

    def _as_logged(self, actions: np.ndarray) -> np.ndarray:
        labels = self.given.labels
        return actions if labels is None else np.array(labels, dtype=object)[actions.astype(int)]


class CrossFitted(Contender):
    """One contender for each fold, which acts in the rows that the fold holds out."""

    def __init__(self, by_fold: list[Contender], fold_of: np.ndarray) -> None:
        self.by_fold, self.fold_of = by_fold, fold_of

    def agents(self, rows: np.ndarray) -> Agents:
        return _ByFold([each.agents(rows) for each in self.by_fold], self.fold_of[rows])

    def along(self, demos: Demonstrations, rows: np.ndarray) -> np.ndarray:
        actions = np.empty((len(rows), demos.actions.shape[1]))
        for each, own in _parts(self.by_fold, self.fold_of[rows]):
            actions[own] = each.along(demos, rows[own])
        return actions


class _ByFold(Agents):
    def __init__(self, by_fold: list[Agents], folds: np.ndarray) -> None:
        self.by_fold, self.folds = by_fold, folds
        self.remembers = max(each.remembers for each in by_fold)
        self.opaque = any(each.opaque for each in by_fold)

    def act(self, who: np.ndarray, states: np.ndarray) -> np.ndarray:
        parts = _parts(self.by_fold, self.folds[who])
        actions = np.concatenate([each.act(who[own], states[own]) for each, own in parts])
        return actions[np.argsort(np.concatenate([own for _, own in parts]))]

    def recall(self, who: np.ndarray, actions: np.ndarray) -> None:
        for each, own in _parts(self.by_fold, self.folds[who]):
            each.recall(who[own], actions[own])

    def impose(self, who: np.ndarray, actions: np.ndarray) -> None:
        for each, own in _parts(self.by_fold, self.folds[who]):
            each.impose(who[own], actions[own])


def _parts(by_fold: list[Any], folds: np.ndarray) -> list[tuple[Any, np.ndarray]]:
    """Each fold's member, with the places in `folds` that are its own, if it has any."""
    parts = ((each, np.flatnonzero(folds == fold)) for fold, each in enumerate(by_fold))
    return [(each, own) for each, own in parts if len(own)]
