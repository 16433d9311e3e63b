"""A learner's episodes in Gymnasium, many at a time."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from gymnasium import Env, spaces
from gymnasium.vector import SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import iterate

from causalseq.copying import exact_copies
from causalseq.errors import InputError
from causalseq.methods.interaction.rollouts import Episodes, Trainee, act, chances, straying
from causalseq.policies.choice import numbered
from causalseq.scm.spaces import as_observation
from causalseq.training.coding import Coding
from causalseq.training.learners import Learner
from causalseq.training.playing import play

Seen = list[list[tuple[Any, Any]]]
_MOST_COPIES = 32


class Spaces(NamedTuple):
    """What an environment observes and takes.

    Attributes:
        width: The numbers in a flat observation.
        states: How many states there are, if they are labels.
        actions: The discrete actions, or the size of a continuous one.
        bounds: The least and the greatest continuous action.
    """

    width: int
    states: int | None
    actions: range | int
    bounds: tuple[Any, Any] = (-np.inf, np.inf)

    @classmethod
    def of(cls, env: Any) -> Spaces:
        single = "single_" if isinstance(env, VectorEnv) else ""
        seen, acted = (getattr(env, f"{single}{role}_space") for role in ("observation", "action"))
        if not (isinstance(seen, spaces.Space) and isinstance(acted, spaces.Space)):
            raise not_gymnasium("spaces must come from gymnasium.spaces")
        width = as_observation(seen, copy.deepcopy(seen).sample()).size
        states = int(seen.n) if isinstance(seen, spaces.Discrete) else None
        if isinstance(acted, spaces.Discrete):
            return cls(width, states, range(acted.start, acted.start + acted.n))
        if isinstance(acted, spaces.Box):
            return cls(width, states, acted.low.size, (acted.low.ravel(), acted.high.ravel()))
        raise InputError(f"Actions must be a Box or Discrete, not {acted}. Wrap the environment.")


@contextmanager
def vectorised(env: Any, episodes: int) -> Iterator[VectorEnv]:
    """The user's vector environment, or one of copies. What cannot be copied runs on its own."""
    if isinstance(env, VectorEnv):
        yield env
        return
    passes = -(-episodes // _MOST_COPIES)
    copies = exact_copies(env, -(-episodes // passes))
    try:
        yield SyncVectorEnv([partial(_Member, member) for member in copies or [env]])
    finally:
        for member in copies:
            getattr(member, "close", lambda: None)()


class _Member(Env):
    """One of the copies. It checks what comes back, and keeps the last `info` as it was given."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.info: Mapping[str, Any] = {}
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.metadata = {}  # a vector environment writes to it

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        result = self.env.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
            raise not_gymnasium("reset must return (observation, info)")
        observation, self.info = result
        shape = self.observation_space.shape
        if shape is not None and shape != np.shape(observation):
            raise InputError(
                f"The environment's observation has shape {np.shape(observation)}, but its "
                f"observation_space says {shape}. Make them agree."
            )
        return observation, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        if len(result := self.env.step(action)) != 5:
            raise not_gymnasium("step must return five values, with terminated and truncated")
        observation, _, terminated, truncated, self.info = result
        return observation, 0.0, terminated, truncated, {}


def not_gymnasium(fault: str) -> InputError:
    return InputError(
        f"The environment's {fault}, as in Gymnasium. Update or wrap one that was written for the "
        "older Gym."
    )


def run(
    envs: VectorEnv,
    coding: Coding,
    trainee: Trainee,
    sizes: tuple[int, int],
    random: np.random.Generator,
    viewed: bool,
) -> tuple[Episodes, Seen]:
    """`sizes` episodes and steps; if `viewed`, also each live step's observation and `info`."""
    episodes, steps = sizes
    passes = -(-episodes // envs.num_envs)
    drawn = chances(trainee.learner, random, passes * envs.num_envs, steps)
    stray = jax.tree.map(np.asarray, _straying(trainee, drawn))
    parts, seen = [], []
    for part in zip(*(np.split(array, passes) for array in stray), strict=True):
        views: Seen = [[] for _ in range(envs.num_envs)] if viewed else []
        parts.append(_one_pass(envs, coding, trainee.learner, part, random, views))
        seen += views
    joined = (np.concatenate(arrays)[:episodes] for arrays in zip(*parts, strict=True))
    return Episodes(*joined), seen[:episodes]


def _one_pass(
    envs: VectorEnv,
    coding: Coding,
    learner: Learner,
    stray: tuple[np.ndarray, ...],
    random: np.random.Generator,
    views: Seen,
) -> tuple[np.ndarray, ...]:
    count, steps = stray[0].shape[:2]
    learner = jax.device_put(learner)
    states, inputs, actions = (
        np.zeros((count, steps, size))
        for size in (learner.sizes[0], learner.width, learner.sizes[1])
    )
    live = np.zeros((count, steps), bool)
    memory = jax.tree.map(lambda leaf: np.tile(leaf, (count, 1)), learner.begin())
    last = np.zeros((count, learner.sizes[1]))

    def choose(step: int, observations: Any, infos: Any, going: np.ndarray) -> np.ndarray:
        nonlocal memory, last
        state = coding.states.standard(flattened(envs, observations))
        now = stray[0][:, step], stray[1][:, step]
        memory, inputs[:, step], last = _act(learner, memory, state, last, step == 0, now)
        states[:, step], actions[:, step], live[:, step] = state, last, going
        if views:
            each = iterate(envs.observation_space, copy.deepcopy(observations))
            for index, observation in enumerate(each):
                if going[index]:
                    info = _info(envs, infos, index)  # copied, as the environment may reuse it
                    views[index].append((observation, copy.deepcopy(info) if info else {}))
        return _decoded(envs.single_action_space, coding, actions[:, step])

    played = play(envs, choose, steps, int(random.integers(2**31 - count)))
    over = np.any([step.terminated for step in played], axis=0)
    return states, inputs, actions, live, ~live & over[:, None]


def flattened(envs: VectorEnv, observations: Any) -> np.ndarray:
    """A batch of observations as (environment, state)."""
    if isinstance(observations, np.ndarray):
        return observations.reshape(envs.num_envs, -1).astype(float)
    each = iterate(envs.observation_space, observations)
    return np.array([as_observation(envs.single_observation_space, one) for one in each])


def _decoded(space: Any, coding: Coding, actions: np.ndarray) -> np.ndarray:
    if coding.demos.action_labels is not None:
        return numbered(coding.demos.action_labels)[actions.argmax(1)].astype(space.dtype)
    values = coding.actions.natural(np.nan_to_num(actions))
    return np.clip(values.reshape(-1, *space.shape), space.low, space.high).astype(space.dtype)


def _info(envs: VectorEnv, infos: Any, index: int) -> Any:
    """One episode's `info`. Gymnasium stacks each entry, beside a mask of those that have it."""
    if isinstance(envs, SyncVectorEnv) and isinstance(member := envs.envs[index], _Member):
        return member.info
    if isinstance(infos, list):  # the wrapper DictInfoToList has unstacked them
        return infos[index]
    return {
        key: _info(envs, value, index) if isinstance(value, Mapping) else value[index]
        for key, value in infos.items()
        if f"_{key}" in infos and infos[f"_{key}"][index]
    }


_straying = jax.jit(straying)
_act = jax.jit(jax.vmap(act, in_axes=(None, 0, 0, 0, None, 0)))
