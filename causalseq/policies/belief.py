"""Policies that act on an exact belief about what the expert sees."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from numpy.typing import ArrayLike

from causalseq.data import Demonstrations
from causalseq.policies.agents import LONGEST_HISTORY, Agents
from causalseq.policies.base import Agent, Controller
from causalseq.policies.choice import Labels, as_read, likeliest
from causalseq.policies.filters import Filter, filter_step
from causalseq.policies.window import MemoryPolicy


@dataclass(frozen=True, eq=False, repr=False)
class BeliefPolicy(MemoryPolicy):
    """Draws a hypothesis from its belief, and acts as the expert would if that were true.

    Greedily, it takes the likeliest discrete action or the mean continuous one.
    """

    state_names: tuple[str, ...]
    _actions: int | None
    _filter: Filter
    _first_memory: Any

    def start(self, seed: int = 0, greedy: bool = False) -> Agent:
        memory, step = self._controller(greedy)
        generator = np.random.default_rng(seed)

        def agent(observation: ArrayLike) -> Any:
            nonlocal memory
            state = self._checked(np.ravel(observation))
            memory, action = _seeded(step, memory, state, generator.integers(2**31))
            return int(action) if self._actions else np.array(action, dtype=float)

        return agent

    def predict(self, demos: Demonstrations) -> np.ndarray:
        at = demos.episode, demos.step
        logs = []
        for rows in (self._aligned(demos).states, demos.actions):
            grid = np.full((demos.episodes, int(demos.step.max()) + 1, rows.shape[1]), np.nan)
            grid[at] = rows
            logs.append((np.nan_to_num(grid), ~np.isnan(grid).any(axis=-1)))
        expected = np.asarray(_expected(self._filter, self._first_memory, *logs), dtype=float)
        return np.where(logs[0][1][..., None], expected, np.nan)[at]

    def _opening(self, states: np.ndarray) -> np.ndarray:
        """The mean action, or the chances, at each of `(n, state)` first states of an episode."""
        padded = np.resize(states, (_padded(len(states)), states.shape[1]))
        return np.asarray(_first(self._filter, self._first_memory, padded), float)[: len(states)]

    def _agents(self, count: int) -> Agents:
        return BeliefAgents(self, count, tuple(range(self._actions or 0)))

    def _controller(self, greedy: bool = False) -> Controller:
        choose = _CHOICES[bool(self._actions), bool(greedy)]
        return Controller(self._first_memory, Partial(filter_step, Partial(choose), self._filter))

    def __repr__(self) -> str:
        return f"BeliefPolicy(state: {', '.join(self.state_names)})"


class BeliefAgents(Agents):
    """Their filters run side by side, in the precision in which the policy was made."""

    remembers = LONGEST_HISTORY

    def __init__(self, policy: BeliefPolicy, count: int, labels: Labels) -> None:
        self.policy, self.labels, self.size = policy, labels, _padded(count)
        self.memory = jax.tree.map(
            lambda x: np.broadcast_to(x, (self.size, *np.shape(x))), policy._first_memory
        )
        self.x64 = policy._first_memory.weights.dtype == np.float64
        self.states = np.zeros((self.size, len(policy.state_names)))
        self.actions: Any = None
        self.started = np.zeros(self.size, bool)

    def act(self, who: np.ndarray, states: np.ndarray) -> Any:
        # A step enters the memory only now, as `recall` may yet have changed its action.
        due, present = np.isin(np.arange(self.size), who) & self.started, self.states.copy()
        present[who] = states
        with jax.enable_x64(self.x64):
            if self.actions is None:
                self.actions = 0 * self.policy._opening(present)[:, : 1 if self.labels else None]
            last = (self.states, self.actions, due)
            self.memory, expected = _onward(self.policy._filter, self.memory, *last, present)
            expected = np.asarray(expected, float)[who]
        self.states, self.started[who] = present, True
        self.actions[who] = expected.argmax(1)[:, None] if self.labels else expected
        return likeliest(expected, self.labels) if self.labels else expected

    def recall(self, who: np.ndarray, actions: np.ndarray) -> None:
        read = as_read(actions, self.labels or None)
        self.actions[who] = read.argmax(1)[:, None] if self.labels else read


def _padded(count: int) -> int:
    """So that few sizes are compiled."""
    return 4 ** math.ceil(math.log(max(count, 1), 4))


def _draw(chances: jax.Array, key: jax.Array) -> jax.Array:
    below = jnp.cumsum(chances)
    return jnp.sum(below < _uniform(key) * below[-1])


def _uniform(key: jax.Array) -> jax.Array:
    """MurmurHash3's finaliser of the key. JAX's own hash would take a third of a rollout's time."""
    word = jax.random.key_data(key)[0] ^ jax.random.key_data(key)[-1] ^ np.uint32(0x9E3779B9)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        word = (word ^ (word >> shift)) * np.uint32(factor)
    return ((word >> 9) + 0.5) / 2**23


_CHOICES = {  # by whether the action is discrete, and whether the policy is greedy
    (True, True): lambda weights, actions, key: jnp.argmax(_mixed(weights, actions)),
    (True, False): lambda weights, actions, key: _draw(_mixed(weights, actions), key),
    (False, True): lambda weights, actions, key: _mixed(weights, actions),
    (False, False): lambda weights, actions, key: actions[_draw(weights, key)],
}


def _mixed(weights: jax.Array, actions: jax.Array) -> jax.Array:
    return jnp.sum(weights[:, None] * actions, axis=0)


@jax.jit
def _seeded(step: Any, memory: Any, state: Any, seed: Any) -> tuple[Any, Any]:
    return step(memory, state, jax.random.key(seed))


@jax.jit
def _expected(tracker: Filter, memory: Any, states: Any, actions: Any) -> jax.Array:
    def step(memory: Any, logged: Any) -> tuple[Any, jax.Array]:
        return tracker.update(memory, *logged), _mixed(*tracker.propose(memory, logged[0]))

    return jax.vmap(lambda *logged: jax.lax.scan(step, memory, logged)[1])(states, actions)


@jax.jit
def _first(tracker: Filter, memory: Any, states: Any) -> jax.Array:
    return jax.vmap(lambda state: _mixed(*tracker.propose(memory, (state, True))))(states)


@jax.jit
def _onward(tracker: Filter, *agents: Any) -> tuple[Any, jax.Array]:
    def one(memory: Any, last: Any, action: Any, due: Any, state: Any) -> tuple[Any, jax.Array]:
        updated = tracker.update(memory, (last, True), (action, True))
        memory = jax.tree.map(lambda new, old: jnp.where(due, new, old), updated, memory)
        return memory, _mixed(*tracker.propose(memory, (state, True)))

    return jax.vmap(one)(*agents)
