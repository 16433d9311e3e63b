"""A learner's episodes in Gymnasium, many at a time."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import iterate

from causalseq.errors import InputError
from causalseq.methods.interaction.coding import Coding
from causalseq.methods.interaction.learners import Learner
from causalseq.methods.interaction.rollouts import Episodes, Trainee, act, chances, straying
from causalseq.policies.choice import numbered
from causalseq.scm.spaces import as_observation

Seen = list[list[tuple[Any, Any]]]
_MOST_COPIES = 32


def sizes_of(env: Any) -> tuple[int, range | int, tuple[Any, Any], int | None]:
    """An observation's size; the discrete actions, or a continuous one's size; its bounds; and
    how many states there are, if they are labels."""
    single = "single_" if isinstance(env, VectorEnv) else ""
    seen, acted = (getattr(env, f"{single}{role}_space") for role in ("observation", "action"))
    width = as_observation(seen, copy.deepcopy(seen).sample()).size
    states = int(seen.n) if isinstance(seen, spaces.Discrete) else None
    if isinstance(acted, spaces.Discrete):
        return width, range(acted.start, acted.start + acted.n), (-np.inf, np.inf), states
    if isinstance(acted, spaces.Box):
        return width, acted.low.size, (acted.low.ravel(), acted.high.ravel()), states
    raise InputError(f"Actions must be a Box or Discrete, not {acted}. Wrap the environment.")


@contextmanager
def vectorised(env: Any, episodes: int) -> Iterator[VectorEnv]:
    """The user's vector environment, or one of copies. What cannot be copied runs on its own."""
    if isinstance(env, VectorEnv):
        yield env
        return
    passes = -(-episodes // _MOST_COPIES)
    try:
        copies = [copy.deepcopy(env) for _ in range(-(-episodes // passes))]
    except Exception:  # a lock, a pointer or a socket each refuses in its own way
        copies = []
    makers: list[Any] = [lambda member=member: member for member in copies or [env]]
    try:
        yield _Copies(makers, autoreset_mode=AutoresetMode.NEXT_STEP)
    finally:
        for member in copies:
            member.close()


class _Copies(SyncVectorEnv):
    """It keeps each copy's `info` as that copy gave it, and leaves closing them to their owner."""

    def _add_info(self, vector_infos: Any, env_info: Any, env_num: int) -> Any:
        return vector_infos | {env_num: env_info}

    def close_extras(self, **options: Any) -> None:
        pass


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
    live, ended = np.zeros((2, count, steps), bool)
    going, over = np.ones(count, bool), np.zeros(count, bool)
    memory = jax.tree.map(lambda leaf: np.tile(leaf, (count, 1)), learner.begin())
    last = np.zeros((count, learner.sizes[1]))
    observations, infos = envs.reset(seed=int(random.integers(2**31 - count)))
    for step in range(steps):
        state = coding.states.standard(_flat(envs, observations))
        now = stray[0][:, step], stray[1][:, step]
        memory, inputs[:, step], last = _act(learner, memory, state, last, step == 0, now)
        states[:, step], actions[:, step], live[:, step] = state, last, going
        if views:
            each = iterate(envs.observation_space, copy.deepcopy(observations))
            for index, observation in enumerate(each):
                if going[index]:
                    info = _info(envs, infos, index)  # copied, as the environment may reuse it
                    views[index].append((observation, copy.deepcopy(info) if info else {}))
        observations, _, terminated, truncated, infos = envs.step(
            _decoded(envs.single_action_space, coding, actions[:, step])
        )
        over |= going & terminated
        going &= ~(terminated | truncated)
        if not going.any():
            break
    ended[:] = ~live & over[:, None]
    return states, inputs, actions, live, ended


def _flat(envs: VectorEnv, observations: Any) -> np.ndarray:
    if isinstance(observations, np.ndarray):
        return observations.reshape(envs.num_envs, -1).astype(float)
    each = iterate(envs.observation_space, observations)
    return np.array([as_observation(envs.single_observation_space, one) for one in each])


def _decoded(space: Any, coding: Coding, actions: np.ndarray) -> np.ndarray:
    if coding.demos.action_labels is not None:
        return numbered(coding.demos.action_labels)[actions.argmax(1)].astype(space.dtype)
    values = coding.actions.centre + coding.actions.spread * np.nan_to_num(actions)
    return np.clip(values.reshape(-1, *space.shape), space.low, space.high).astype(space.dtype)


def _info(envs: VectorEnv, infos: Mapping[Any, Any], index: int) -> Any:
    """One episode's `info`. Gymnasium stacks each entry, beside a mask of those that have it."""
    if isinstance(envs, _Copies):
        return infos[index]
    return {
        key: _info(envs, value, index) if isinstance(value, Mapping) else value[index]
        for key, value in infos.items()
        if f"_{key}" in infos and infos[f"_{key}"][index]
    }


_straying = jax.jit(straying)
_act = jax.jit(jax.vmap(act, in_axes=(None, 0, 0, 0, None, 0)))
