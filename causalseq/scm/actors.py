"""Whatever `evaluate` takes as a policy, in one form that Python calls step by step."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from causalseq.errors import InputError, whole_number
from causalseq.policies.base import Controller
from causalseq.scm.noise import KEY_WORDS, as_key, stream

Actor = Callable[[Any, Any], Any]


def as_actor(policy: Any, seed: int, greedy: bool) -> Actor:
    """`action = actor(observation, info)`, for one episode."""
    if isinstance(policy, Controller):
        return _controller_actor(policy, seed)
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


def _controller_actor(controller: Controller, seed: int) -> Actor:
    memory, generator = controller.memory, np.random.default_rng(seed)

    def act(observation: Any, info: Any) -> Any:
        nonlocal memory
        words = generator.integers(2**32, size=KEY_WORDS, dtype=np.uint32)
        memory, action = _control(controller.step, memory, observation, words)
        return action

    return act


@jax.jit
def _control(step: Any, memory: Any, observation: Any, words: Any) -> Any:
    return step(memory, observation, as_key(words))


def episode_seeds(seed: int, episodes: int) -> list[int]:
    """A seed for each episode. More episodes extend the same list."""
    count = whole_number("episodes", episodes, most=10_000_000)
    return (stream("episode", whole_number("seed", seed, least=0), (count,)) >> 2).tolist()
