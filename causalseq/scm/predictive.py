"""New episodes from a model, in the setting of the logged ones.

Each keeps what its logged twin did not choose: its first state, and the variables that no action
and no unknown moves. All else is drawn anew, its latent variables included.
"""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from causalseq.scm.entries import MaskedValues, first_given
from causalseq.scm.likelihood import Likelihood
from causalseq.scm.simulation import World, advance, draw_noise, next_step, opened
from causalseq.scm.system import ModelVariable, System, Values


def replicated(likelihood: Likelihood, parameters: Values, seed: int) -> np.ndarray:
    """(episode, step, action) actions, at these parameters."""
    episodes, steps = likelihood.acted.shape
    noise = draw_noise(likelihood.system, episodes, steps, seed)
    return np.array(_actions(likelihood, parameters, *noise), float).reshape(episodes, steps, -1)


@jax.jit
def _actions(
    likelihood: Likelihood, parameters: Values, starts: Values, noise: Values
) -> jax.Array:
    system = likelihood.system.fixing(parameters)
    simulated = _moved(system, {*likelihood.plan.scored, system.action})

    def through(variables: Any, world: World, noise: Values, logged: MaskedValues) -> World:
        for variable in variables:
            world = advance(system, [variable], world, noise)
            if variable.name in logged.keys() - simulated:
                world = _kept(world, variable, *logged[variable.name])
        return world

    def step(world: World, row: Any) -> tuple[World, jax.Array]:
        world = through(system.timed, world, *row)
        return next_step(world), world.values[system[system.action].key]

    def episode(own: Likelihood, starts: Values, noise: Values) -> jax.Array:
        first = first_given(system, jax.tree.map(lambda x: x[0], own.logged))
        constants = through(system.constants, World(1, {}, {}), starts, first).values
        return jax.lax.scan(step, opened(system, constants), (noise, own.logged))[1]

    return likelihood.each(episode, starts, noise)


def _kept(world: World, variable: ModelVariable, value: Any, known: Any) -> World:
    kept = jnp.where(known, variable.cast(value), world.values[variable.key])
    return world._replace(values=world.values | {variable.key: kept})


def _moved(system: System, names: set[str]) -> set[str]:
    """These variables and their descendants, at any lag."""
    variables = [variable.name for variable in (*system.constants, *system.timed)]
    return names | {name for name in variables if names & system.hidden_causes(name, ())}
