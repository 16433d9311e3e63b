"""The compiled rollout: many episodes of an agent in a simulator."""

from collections.abc import Callable
from typing import Any, Protocol

import jax
import jax.numpy as jnp

# `memory, action, record = agent(memory, world, observation, cue)`, at one step of one episode.
CompiledAgent = Callable[[Any, Any, Any, Any], tuple[Any, Any, Any]]


class Steppable(Protocol):
    """A world that one episode can be stepped through, given its noise."""

    def begin(self, noise: Any) -> Any: ...

    def perceive(self, world: Any, noise: Any) -> tuple[Any, Any]: ...

    def act(self, world: Any, action: Any, noise: Any) -> Any: ...

    def following(self, world: Any) -> Any: ...


def rollout(
    simulator: Steppable,
    agent: CompiledAgent,
    memory: Any,
    draws: tuple[Any, Any, Any],
    tally: Callable[[Any, Any], Any] = lambda total, world: total,
) -> tuple[Any, jax.Array]:
    """The agent's (episode, step, ...) records, and each episode's total.

    Args:
        memory: The agent's, before an episode.
        draws: The noise of each episode's start, that of each of its steps, and the agent's cues.
        tally: Adds to the total once the agent has acted. Only evaluation passes one.
    """

    def step(carry: Any, drawn: Any) -> tuple[Any, Any]:
        (world, memory, total), (noise, cue) = carry, drawn
        world, observation = simulator.perceive(world, noise)
        memory, action, record = agent(memory, world, observation, cue)
        world = simulator.act(world, action, noise)
        return (simulator.following(world), memory, tally(total, world)), record

    def episode(start: Any, *stepwise: Any) -> tuple[Any, jax.Array]:
        carry = simulator.begin(start), memory, jnp.zeros(())
        (_, _, total), records = jax.lax.scan(step, carry, stepwise)
        return records, total

    return jax.vmap(episode)(*draws)
