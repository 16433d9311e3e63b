"""A model's simulator behind Gymnasium's interface. It works without Gymnasium, bar the spaces."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from causalseq.errors import InputError
from causalseq.scm.environment import Expert, Simulator
from causalseq.scm.simulation import World, begin, next_step
from causalseq.scm.system import Values

if TYPE_CHECKING:
    from gymnasium import Env, spaces
else:
    try:
        from gymnasium import Env, spaces
    except ImportError:
        Env, spaces = object, None


class ModelEnv(Env):
    """`model.env` or `model.disturbed_env`. An episode never ends of itself.

    `info` holds what the expert sees. It is there for `model.expert`, and learners leave it alone.
    """

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self._world: World | None = None
        self.np_random = np.random.default_rng(0)
        if spaces is not None:
            self.observation_space = _box(simulator.observation_size)
            size = simulator.action_size
            self.action_space = spaces.Discrete(size) if simulator.discrete else _box(size)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if spaces is not None:
            super().reset(seed=seed)
        elif seed is not None:
            self.np_random = np.random.default_rng(seed)
        system = self._simulator.system
        noise = self._noise((*system.constants, *system.timed))
        self._world, observation, view = _reset(self._simulator, noise)
        return np.array(observation, dtype=np.float32), self._info(view)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._world is None:
            raise InputError("Call reset() before the first step().")
        simulator = self._simulator
        action, noise = checked_action(simulator, action), self._noise(simulator.system.timed)
        self._world, observation, reward, view = _step(simulator, self._world, action, noise)
        observation = np.array(observation, dtype=np.float32)
        return observation, float(reward), False, False, self._info(view)

    def _noise(self, variables: Any) -> Values:
        return {
            variable.name: self.np_random.integers(2**32, size=variable.words, dtype=np.uint32)
            for variable in variables
            if variable.words
        }

    def _info(self, view: Values) -> dict[str, Any]:
        system = self._simulator.system
        info = jax.tree.map(np.array, view)
        for words in self._noise([system[system.decision]]).values():
            info["expert_noise"] = words
        return info

    def __repr__(self) -> str:
        return f"ModelEnv(acting at {self._simulator.site!r})"

    __str__ = __repr__


def checked_action(simulator: Simulator, action: Any) -> np.ndarray:
    """One action as compiled code takes it, refused unless it lies in the action space."""
    size = simulator.action_size
    try:
        array = np.asarray(action, dtype=float).ravel()
    except (TypeError, ValueError):
        array = np.empty(0)
    if simulator.discrete and array.size == 1 and array[0] in range(size):
        return np.asarray(array[0], dtype=np.int32)
    if not simulator.discrete and array.size == size:
        return array
    wanted = f"a whole number from 0 to {size - 1}" if simulator.discrete else f"of size {size}"
    raise InputError(f"An action in this environment is {wanted}, not {action!r}.")


def reward_in(simulator: Simulator, world: World) -> jax.Array:
    """The reward of a world that has just been acted in; 0 if the model has none."""
    system = simulator.system
    if system.reward is None:
        return jnp.zeros(())
    return world.values[system[system.reward].key].reshape(()).astype(float)


def _box(size: int) -> Any:
    return spaces.Box(-np.inf, np.inf, (size,), np.float32)


@jax.jit
def _reset(simulator: Simulator, noise: Values) -> tuple[World, jax.Array, Values]:
    world, observation = simulator.perceive(begin(simulator.system, noise), noise)
    return world, observation, Expert(simulator.system).view(world)


@jax.jit
def _step(simulator: Simulator, world: World, action: Any, noise: Values) -> tuple[Any, ...]:
    acted = simulator.act(world, action, noise)
    world, observation = simulator.perceive(next_step(acted), noise)
    return world, observation, reward_in(simulator, acted), Expert(simulator.system).view(world)
