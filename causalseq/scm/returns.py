"""The returns of many episodes in a model's own environment, which are stepped together."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from causalseq.errors import InputError
from causalseq.policies.base import Controller, Policy
from causalseq.progress import track
from causalseq.scm.actors import Actor
from causalseq.scm.environment import Expert, Simulator
from causalseq.scm.gym_view import checked_action, reward_in
from causalseq.scm.noise import KEY_WORDS, as_key, stream
from causalseq.scm.simulation import World, begin, checked_sizes, draw_noise, next_step
from causalseq.scm.system import Values
from causalseq.training.rollout import rollout

_EXPERTS_AT_ONCE = 16


def noise_for(
    simulator: Simulator, actor: Any, episodes: int, steps: int, seed: int
) -> tuple[Values, Values, np.ndarray]:
    """The noise of the constants, of the steps and of the actor: that of `model.do(...).sample`."""
    system = simulator.system
    if system.reward is None:
        raise InputError("The model has no reward to evaluate. Pass reward= to Model.")
    episodes, steps, seed = checked_sizes(system, episodes, steps, seed)
    name, words = simulator.site, KEY_WORDS
    if not isinstance(actor, Policy | Controller):
        owner = actor._system if isinstance(actor, Expert) else system
        name, words = owner.decision, owner[owner.decision].words
    return *draw_noise(system, episodes, steps, seed), stream(name, seed, (episodes, steps, words))


@jax.jit
def compiled_returns(
    simulator: Simulator, actor: Controller | Expert, starts: Values, noise: Values, own: Any
) -> jax.Array:
    """Each episode's return, for an actor that is itself compiled."""

    def agent(memory: Any, world: World, observation: Any, words: Any) -> tuple[Any, Any, None]:
        if isinstance(actor, Expert):
            return memory, actor.decide(world, {actor._system.decision: words}), None
        return *actor.step(memory, observation, as_key(words)), None

    def tally(total: Any, world: World) -> jax.Array:
        return _added(total, reward_in(simulator, world))

    memory = actor.memory if isinstance(actor, Controller) else ()
    return rollout(simulator, agent, memory, (starts, noise, own), tally)[1]


@jax.jit
def batched_returns(simulator: Simulator, experts: Controller, *noise: Any) -> jax.Array:
    """(expert, episode), for a controller whose arrays have a leading axis over experts."""

    def returns(expert: Controller) -> jax.Array:
        return compiled_returns(simulator, expert, *noise)

    return jax.lax.map(returns, experts, batch_size=_EXPERTS_AT_ONCE)


def _added(total: Any, reward: Any) -> jax.Array:
    # A run that blows up costs infinitely much, and the NaN that follows must not hide that.
    return jnp.where(jnp.isinf(total), total, total + reward)


def stepwise_returns(
    simulator: Simulator, actors: Sequence[Actor], starts: Values, noise: Values, own: np.ndarray
) -> np.ndarray:
    """Step all episodes together in compiled code, and ask each Python actor in between."""
    worlds, totals = _begin_all(simulator, starts, len(actors)), jnp.zeros(len(actors))
    for step in track(range(own.shape[1]), "Evaluating"):
        now = {name: words[:, step] for name, words in noise.items()}
        worlds, *seen = _perceive_all(simulator, worlds, now)
        observations, views = jax.tree.map(np.array, seen)
        views["expert_noise"] = own[:, step]
        infos = (jax.tree.map(lambda leaf, i=i: leaf[i], views) for i in range(len(actors)))
        actions = [
            checked_action(simulator, actor(observation, info))
            for actor, observation, info in zip(actors, observations, infos, strict=True)
        ]
        worlds, totals = _act_all(simulator, worlds, np.stack(actions), now, totals)
    return np.asarray(totals, dtype=float)


@partial(jax.jit, static_argnames="episodes")
def _begin_all(simulator: Simulator, starts: Values, episodes: int) -> World:
    return jax.vmap(partial(begin, simulator.system), axis_size=episodes)(starts)


@jax.jit
def _perceive_all(simulator: Simulator, worlds: World, noise: Values) -> tuple[World, Any, Values]:
    worlds, observations = jax.vmap(simulator.perceive)(worlds, noise)
    return worlds, observations, Expert(simulator.system).view(worlds)


@jax.jit
def _act_all(simulator: Simulator, worlds: World, actions: Any, noise: Values, totals: Any) -> Any:
    worlds = jax.vmap(simulator.act)(worlds, actions, noise)
    return next_step(worlds), _added(totals, jax.vmap(partial(reward_in, simulator))(worlds))
