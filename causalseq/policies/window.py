"""A window of history in front of any policy without memory."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from causalseq.data import Demonstrations
from causalseq.errors import InputError
from causalseq.lags import lagged
from causalseq.policies.agents import Agents
from causalseq.policies.base import Agent, Controller, ExpertDraws, Policy, bound
from causalseq.policies.choice import Labels, action_values, as_read, numbered, one_state


class MemoryPolicy(Policy):
    """A policy whose action depends on the past, so that only an agent can act for it."""

    def __call__(self, states: ArrayLike) -> np.ndarray:
        raise InputError(
            "This policy has a memory, so a state alone does not fix its action. Act with "
            "agent = policy.start() and agent(observation), or run it along a log with "
            "policy.predict(demos)."
        )


@dataclass(frozen=True, eq=False)
class Window:
    """The state, and then the state and the action of each of the `history` steps before it.

    Attributes:
        rest: What stands for an action before the first. The first state stands for earlier ones.
        labels: The discrete actions, which enter one-hot; None if actions are continuous.
        columns: The parts of the window that are read: all but any that the state already holds.
        names: Their names, such as `gap[t-2]`.
    """

    history: int
    rest: np.ndarray
    labels: Labels | None
    columns: np.ndarray
    names: tuple[str, ...]

    @classmethod
    def of(cls, demos: Demonstrations, history: int, repeats: bool = False) -> Window:
        """The window over a log's columns. With `repeats`, a name may occur more than once."""
        labels = demos.action_labels
        if labels is None:
            actions, rest = demos.action_names, demos.actions[demos.usable].mean(0)
        else:
            actions = tuple(f"{demos.action_names[0]}={label}" for label in labels)
            rest = np.zeros(len(labels))
        names = list(demos.state_names)
        for lag in range(1, history + 1):
            names += [lagged(name, lag) for name in demos.state_names + actions]
        kept = range(len(names)) if repeats else sorted(np.unique(names, return_index=True)[1])
        return cls(history, rest, labels, np.array(kept), tuple(names[i] for i in kept))

    def over(self, demos: Demonstrations, filled: bool) -> np.ndarray:
        """The window at each row. What the log lacks is `filled` as an agent would, or is NaN."""
        actions = action_values(demos, self.labels)
        parts = [states := demos.states]
        for lag in range(1, self.history + 1):
            rows = demos.earlier(lag)
            older, acted = (
                np.where(rows[:, None] < 0, np.nan, values[rows])
                for values in (demos.states, actions)
            )
            if filled:
                older = states = np.where(np.isnan(older), states, older)
                acted = np.where(np.isnan(acted), self.rest, acted)
            parts += [older, acted]
        return np.hstack(parts)[:, self.columns]

    def widen(self, demos: Demonstrations, filled: bool = False) -> Demonstrations:
        """The log with the window as its state."""
        return replace(demos, states=self.over(demos, filled), state_names=self.names, recipe=None)

    def empty(self, width: int) -> np.ndarray:
        return np.zeros(width + self.history * (width + len(self.rest)))


@dataclass(frozen=True, eq=False)
class WindowPolicy(MemoryPolicy):
    """`inner` is a policy without memory, whose state is the `window`."""

    state_names: tuple[str, ...]
    window: Window
    inner: Policy

    def start(self, seed: int = 0, greedy: bool = False) -> Agent:
        window, act = self.window, self.inner.start(seed, greedy)
        recent, last, first = window.empty(len(self.state_names)), window.rest, True
        one_hot = dict(zip(window.labels or (), np.eye(len(last)), strict=False))

        def agent(observation: ArrayLike) -> Any:
            nonlocal recent, last, first
            recent, first = slide(recent, one_state(self, observation), last, first), False
            action = act(recent[window.columns])
            last = one_hot[action] if one_hot else action.copy()
            return action

        return agent

    def predict(self, demos: Demonstrations) -> np.ndarray:
        return self.inner.predict(self.window.widen(self._aligned(demos), filled=True))

    def _agents(self, count: int) -> Agents:
        return _WindowAgents(self, count)

    def _controller(self, greedy: bool = False) -> Controller:
        window, inner = self.window, self.inner._controller(greedy).step
        numbers = None if window.labels is None else numbered(window.labels)
        memory = window.empty(len(self.state_names)), window.rest, np.array(True)
        return Controller(memory, bound(_step, inner, window.columns, numbers))


class _WindowAgents(Agents):
    def __init__(self, policy: WindowPolicy, count: int) -> None:
        self.window, self.function = policy.window, policy.inner
        self.remembers = self.window.history
        self.recent = np.tile(self.window.empty(len(policy.state_names)), (count, 1))
        self.last, self.first = np.tile(self.window.rest, (count, 1)), np.ones((count, 1), bool)

    def act(self, who: np.ndarray, states: np.ndarray) -> np.ndarray:
        self.recent[who] = slide(self.recent[who], states, self.last[who], self.first[who])
        self.first[who] = False
        actions = self.function(self.recent[who][:, self.window.columns])
        self.recall(who, actions)
        return actions

    def recall(self, who: np.ndarray, actions: np.ndarray) -> None:
        self.last[who] = as_read(actions, self.window.labels)


@dataclass(frozen=True, eq=False)
class WindowDraws(ExpertDraws):
    """Draws of an expert that reads the window. Distances are over the rows with a whole one."""

    width: int
    window: Window
    inner: ExpertDraws

    def squared_errors(self, demos: Demonstrations, actions: np.ndarray) -> np.ndarray:
        return self.inner.squared_errors(self.window.widen(demos), actions)

    def policy(self, draw: tuple[int, int], state_names: tuple[str, ...]) -> Policy:
        return WindowPolicy(state_names, self.window, self.inner.policy(draw, self.window.names))


def slide(window: Any, state: Any, last: Any, first: Any) -> Any:
    """The window a step later, after the action `last`. For NumPy or JAX arrays."""
    xp, width = state.__array_namespace__(), state.shape[-1]
    size = window.shape[-1] - width
    past = xp.concat([window[..., :width], last, window[..., width:]], axis=-1)[..., :size]
    if first is not False:
        step = xp.concat([state, last], axis=-1)
        past = xp.where(first, xp.tile(step, size // step.shape[-1]), past)
    return xp.concat([state, past], axis=-1)


def _step(inner: Any, columns: Any, numbers: Any, memory: Any, state: Any, key: Any) -> Any:
    import jax.numpy as jnp

    recent, last, first = memory
    recent = slide(recent, jnp.asarray(state), last, first)
    _, action = inner((), recent[columns], key)
    last = action if numbers is None else action == numbers
    return (recent, last.astype(recent.dtype), jnp.array(False)), action
