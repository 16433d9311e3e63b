"""Between Gymnasium's spaces and the flat vectors and indices that policies use."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from causalseq.data.arrays import part_names
from causalseq.errors import InputError


def as_observation(space: spaces.Space, observation: Any) -> np.ndarray:
    """A flat vector of floats. A discrete part is one column that holds its number."""
    if isinstance(space, spaces.Dict):
        return np.concatenate([as_observation(space[key], observation[key]) for key in space])
    if isinstance(space, spaces.Tuple):
        return np.concatenate(list(map(as_observation, space.spaces, observation)))
    if space.shape is None:
        raise InputError(
            f"A policy reads numbers, and the environment observes {space}. Leave that part out "
            "with gymnasium.wrappers.FilterObservation."
        )
    return np.array(observation, dtype=float).ravel()


def observation_names(space: spaces.Space, key: str = "") -> tuple[str, ...]:
    """Names for the numbers of `as_observation`, spelt as Minari spells its keys."""
    if isinstance(space, spaces.Dict):
        parts = list(space.spaces.items())
    elif isinstance(space, spaces.Tuple):
        parts = [(f"_index_{index}", part) for index, part in enumerate(space.spaces)]
    else:
        return part_names(key, math.prod(space.shape or ()))
    prefix = key and f"{key}."
    return tuple(name for own, part in parts for name in observation_names(part, f"{prefix}{own}"))


def as_action(space: spaces.Space, action: Any) -> Any:
    """The action as the environment takes it: within its bounds, and of its shape and type."""
    if isinstance(space, spaces.Discrete):
        value = np.ravel(action)
        if value.size == 1 and value[0] in range(space.start, space.start + space.n):
            return int(value[0])
    elif isinstance(space, spaces.Box):
        if np.size(action) == space.low.size:
            return np.clip(np.reshape(action, space.shape), space.low, space.high).astype(
                space.dtype
            )
    else:
        raise InputError(f"Actions must be a Box or Discrete, not {space}. Wrap the environment.")
    raise InputError(f"The action {action} does not fit the environment's action space, {space}.")
