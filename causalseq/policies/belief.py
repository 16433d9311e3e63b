"""Policies that act on an exact belief about what the expert sees."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from numpy.typing import ArrayLike

from causalseq.data import Demonstrations
from causalseq.policies.base import Agent, Controller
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

    def _controller(self, greedy: bool = False) -> Controller:
        choose = _CHOICES[bool(self._actions), bool(greedy)]
        return Controller(self._first_memory, Partial(filter_step, Partial(choose), self._filter))

    def __repr__(self) -> str:
        return f"BeliefPolicy(state: {', '.join(self.state_names)})"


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
