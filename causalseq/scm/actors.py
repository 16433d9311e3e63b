"""Whatever `evaluate` takes as a policy, in one form that Python calls step by step."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from causalseq.errors import InputError, whole_number
from causalseq.scm.noise import stream

Actor = Callable[[Any, Any], Any]


def as_actor(policy: Any, seed: int, greedy: bool) -> Actor:
    """`action = actor(observation, info)`, for one episode."""
    if hasattr(policy, "start"):
        agent = policy.start(seed=seed, greedy=greedy)
        return lambda observation, info: agent(observation)
    if not callable(policy):
        raise InputError(
            "evaluate takes a Policy (such as fit.policy), an expert(observation, info) or a "
            f"function of the observation, not a {type(policy).__name__}."
        )
    return policy if _takes_info(policy) else lambda observation, info: policy(observation)


def accepts(function: Any, *arguments: Any, **named: Any) -> bool:
    try:
        inspect.signature(function).bind(*arguments, **named)
    except TypeError:
        return False
    except ValueError:  # a built-in has no signature to check
        pass
    return True


def _takes_info(function: Any) -> bool:
    try:
        return not accepts(function, None) or "info" in inspect.signature(function).parameters
    except ValueError:
        return False


def episode_seeds(seed: int, episodes: int) -> list[int]:
    """A seed for each episode. More episodes extend the same list."""
    count = whole_number("episodes", episodes, most=10_000_000)
    return (stream("episode", whole_number("seed", seed, least=0), (count,)) >> 2).tolist()
