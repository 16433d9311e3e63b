"""One step of one episode, and the compiled loop that makes episodes of it."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from causalseq.errors import InputError, whole_number
from causalseq.scm.noise import as_key, from_seed, realise
from causalseq.scm.system import ModelVariable, Steered, System, Values, lag_of, name_of, node

MOST_NUMBERS = 1_000_000_000
_DIVERGED = 100.0


class World(NamedTuple):
    """All that the future of one episode depends on. `memory` is that of steering policies."""

    step: Any
    values: Values
    memory: Values


def begin(system: System, noise: Values) -> World:
    """The world before step 0: the constants drawn, and the past filled in."""
    values: Values = {}
    for variable in system.constants:
        values[variable.key] = _draw(system, variable, values, noise)
    return opened(system, values)


def opened(system: System, constants: Values) -> World:
    """The world before step 0 that has these constants."""
    past = {
        key: constants[origin] if origin else system[name_of(key)].zeros()
        for key, origin in system.origins.items()
    }
    memory = {
        variable.name: jax.tree.map(jnp.asarray, system.settings[variable.name].memory)
        for variable in system.timed
        if variable.mechanism is Steered
    }
    return World(jnp.zeros((), jnp.int32), constants | past, memory)


def advance(
    system: System,
    variables: Iterable[ModelVariable],
    world: World,
    noise: Values,
    forced: Values | None = None,
) -> World:
    """The world with the present values of `variables` added, or `forced` in their place."""
    values, memory = dict(world.values), dict(world.memory)
    for variable in variables:
        if variable.mechanism is Steered:
            memory[variable.name], value = system.settings[variable.name].step(
                memory[variable.name], system.observation(values), as_key(noise[variable.name])
            )
        else:
            value = _draw(system, variable, values, noise)
        value = started(variable, value, world.step, values)
        values[variable.key] = variable.cast((forced or {}).get(variable.name, value))
    return World(world.step, values, memory)


def started(variable: ModelVariable, value: Any, step: Any, values: Values) -> Any:
    """`value`, unless this is step 0 and the variable has an initial one."""
    if variable.initial is None or not variable.starts:
        return value
    return jnp.where(step == 0, values[variable.initial.name], value)


def shifted(values: Values) -> Values:
    """The values a step later: the present has become the past, and is itself not yet known."""
    return {
        key: values[node(name_of(key), lag_of(key) - 1)] if lag_of(key) else value
        for key, value in values.items()
        if not key.endswith("[t]")
    }


def next_step(world: World) -> World:
    return World(world.step + 1, shifted(world.values), world.memory)


def checked_sizes(system: System, episodes: int, steps: int, seed: int) -> tuple[int, int, int]:
    episodes, steps = whole_number("episodes", episodes), whole_number("steps", steps)
    numbers = episodes * steps * max(1, sum(variable.size for variable in system.timed))
    if numbers > MOST_NUMBERS:
        raise InputError(
            f"{episodes:,} episodes of {steps:,} steps hold {numbers:,} numbers, and the limit is "
            f"{MOST_NUMBERS:,}. Ask for fewer at a time, with a different seed for each batch."
        )
    return episodes, steps, whole_number("seed", seed, least=0)


def draw_noise(system: System, episodes: int, steps: int, seed: int) -> tuple[Values, Values]:
    """The noise of the constants, and that of the steps."""
    return (
        from_seed(system.constants, seed, episodes, steps),
        from_seed(system.timed, seed, episodes, steps),
    )


def simulate(system: System, episodes: int, steps: int, seed: int) -> dict[str, np.ndarray]:
    """Every variable by name, shaped (episode, step, ...); parameters have their own shape."""
    episodes, steps, seed = checked_sizes(system, episodes, steps, seed)
    drawn = _episodes(system, *draw_noise(system, episodes, steps, seed), episodes, steps)
    arrays = {}
    for variable in system.variables:
        array = np.array(drawn[variable.name])
        if variable.shared:
            array = array[0]
        elif not variable.timed:
            array = np.repeat(array[:, None], steps, axis=1)
        arrays[variable.name] = array
    return arrays


def diverges(values: np.ndarray) -> bool:
    """Whether (episode, step, ...) values grow far beyond those of the first ten steps."""
    sizes = np.abs(values.astype(float))
    return not sizes.max() <= _DIVERGED * (sizes[:, :10].max() or 1) < np.inf


@partial(jax.jit, static_argnames=("episodes", "steps"))
def _episodes(system: System, starts: Values, noise: Values, episodes: int, steps: int) -> Values:
    def step(world: World, noise: Values) -> tuple[World, Values]:
        world = advance(system, system.timed, world, noise)
        return next_step(world), {v.name: world.values[v.key] for v in system.timed}

    def episode(starts: Values, noise: Values) -> Values:
        world = begin(system, starts)
        constants = {v.name: world.values[v.name] for v in system.variables if not v.timed}
        return constants | jax.lax.scan(step, world, noise, length=steps)[1]

    return jax.vmap(episode, axis_size=episodes)(starts, noise)


def _draw(system: System, variable: ModelVariable, values: Values, noise: Values) -> jax.Array:
    if variable.mechanism is Steered:  # with no time index, the policy acts just once
        memory, step = system.settings[variable.name]
        key = as_key(noise[variable.name])
        return variable.cast(step(memory, system.observation(values), key)[1])
    outcome = system.outcome(variable, values)
    return variable.cast(realise(outcome, noise[variable.name]) if variable.words else outcome)
