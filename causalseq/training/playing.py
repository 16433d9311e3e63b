"""The Gymnasium rollout: one episode of an environment, or one of each copy in a vector of them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np


class Played(NamedTuple):
    """A step's `reward`, and whether an episode that was under way reached an end state with it."""

    reward: Any
    terminated: Any


def play(env: Any, act: Callable[..., Any], steps: int, seed: int) -> Iterator[Played]:
    """Take `act(step, observation, info, going)` until no episode is `going`, or for `steps`."""
    observation, info = env.reset(seed=seed)
    going = np.ones(getattr(env, "num_envs", ()), bool)
    for step in range(steps):
        action = act(step, observation, info, going)
        observation, reward, terminated, truncated, info = env.step(action)
        yield Played(reward, np.logical_and(going, terminated))
        going = going & ~np.logical_or(terminated, truncated)
        if not going.any():
            return
