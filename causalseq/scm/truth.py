"""The expert's noise-free action, against which a learned policy is measured."""

from __future__ import annotations

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import distributions as dist

from causalseq.graph import Graph
from causalseq.scm.simulation import World, advance, begin, draw_noise, next_step, started
from causalseq.scm.system import Steered, System, Values, name_of


def noise_free(system: System, values: Values, step: Any) -> jax.Array:
    """The decision's mean given its parents, or for discrete actions each one's probability."""
    decision = system[system.decision]
    outcome = system.outcome(decision, values)
    if not isinstance(outcome, dist.Distribution):
        expected = _certain(system, outcome)
    elif system.actions:
        options = jnp.arange(system.actions)
        chances = jax.vmap(lambda option: outcome.log_prob(decision.cast(option)).sum())(options)
        expected = jnp.where(options < len(decision.levels or options), jnp.exp(chances), 0.0)
    else:
        expected = jnp.ravel(outcome.mean).astype(float)
    if decision.initial is None:
        return expected
    start = decision.initial.name
    return started(decision, expected, step, {start: _certain(system, values[start])})


def expert_actions(
    graph: Graph, system: System, arrays: dict[str, np.ndarray], seed: int
) -> np.ndarray:
    """(rows, action): the noise-free action at each row of the run that `seed` gave as `arrays`.

    Policy error compares two policies at the same states. So where the log holds a noisy reading
    of the state, the expert is asked about the reading.
    """
    sensors = tuple(
        (subject, name) for name in system.state if (subject := graph.variables[name].measures)
    )
    decision, drawn = system[system.decision], arrays[system.decision]
    episodes, steps = drawn.shape[:2]
    if decision.mechanism is Steered or not (sensors or decision.words):
        rows = drawn.reshape(episodes * steps, -1)
        return np.eye(system.actions)[rows[:, 0].astype(int)] if system.actions else rows * 1.0
    noise = draw_noise(system, episodes, steps, seed)
    actions = _replayed(system, *noise, sensors, episodes, steps)
    return np.asarray(actions, dtype=float).reshape(episodes * steps, -1)


@partial(jax.jit, static_argnames=("sensors", "episodes", "steps"))
def _replayed(
    system: System, starts: Values, noise: Values, sensors: Any, episodes: int, steps: int
) -> jax.Array:
    def step(world: World, noise: Values) -> tuple[World, jax.Array]:
        world = advance(system, system.timed, world, noise)
        seen = dict(world.values)
        for subject, sensor in sensors:
            for key in (key for key in world.values if name_of(key) == subject):
                seen[key] = world.values.get(sensor + key.removeprefix(subject), seen[key])
        return next_step(world), noise_free(system, seen, world.step)

    def episode(starts: Values, noise: Values) -> jax.Array:
        return jax.lax.scan(step, begin(system, starts), noise, length=steps)[1]

    return jax.vmap(episode, axis_size=episodes)(starts, noise)


def _certain(system: System, value: Any) -> jax.Array:
    flat = jnp.ravel(jnp.asarray(value)).astype(float)
    return (flat == jnp.arange(system.actions)).astype(float) if system.actions else flat
