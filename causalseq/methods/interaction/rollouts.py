"""A learner's episodes, and how a model's simulator makes them in compiled code."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp

from causalseq.methods.interaction.learners import Learner, static
from causalseq.scm.environment import Expert, Simulator


class Episodes(NamedTuple):
    """All that a learner is told, shaped (episode, step, ...) and coded.

    Attributes:
        states: What it observed.
        inputs: What its policy read.
        actions: What it did.
        live: Whether the episode was still under way.
        ended: Whether it had come to an end state, or been lost. One that is neither was cut off.
        labels: What the expert would have done, if there is one to ask.
    """

    states: Any
    inputs: Any
    actions: Any
    live: Any
    ended: Any
    labels: Any = None


class Exploration(NamedTuple):
    """How each episode strays from the policy's likeliest actions.

    Attributes:
        noise: The scale of Gumbel noise on logits, where 1 samples the policy, or of normal noise
            on actions. It broadcasts against (episode, step, action).
        blind: The chance that a step ignores the policy. It broadcasts against the same.
    """

    noise: Any
    blind: Any = 0.0


class Trainee(Protocol):
    """The state of a method, as a pytree."""

    @property
    def learner(self) -> Learner:
        """The policy that acts."""

    def exploration(self, episodes: int) -> Exploration:
        """How it acts in the next round."""

    def updated(self, episodes: Episodes, key: jax.Array, done: Any) -> Self:
        """The state after a round. `done` is the share of all rounds that came before it."""


def straying(trainee: Trainee, key: jax.Array, episodes: int, steps: int) -> tuple[Any, Any]:
    """For each episode and step, the weight of the policy's outputs and the noise on them."""
    learner, (noise, blind) = trainee.learner, trainee.exploration(episodes)
    uniform = jax.random.uniform(key, (episodes, steps, learner.sizes[1] + 1), minval=1e-12)
    heeded, uniform = uniform[..., :1] >= blind, uniform[..., 1:]
    drawn = -jnp.log(-jnp.log(uniform)) if learner.discrete else jax.scipy.special.ndtri(uniform)
    return heeded, jnp.where(heeded, noise, 1) * drawn


def act(learner: Learner, memory: Any, state: Any, last: Any, first: Any, stray: Any) -> Any:
    """The next memory, the inputs and the coded action, at one step of one episode."""
    memory, inputs, outputs = learner.step(memory, state, last, first)
    action = stray[0] * outputs + stray[1]
    if learner.discrete:
        action = jax.nn.one_hot(action.argmax(), len(action))
    return memory, inputs, action


def tidied(learner: Learner, episodes: Episodes) -> Episodes:
    """End an episode where it runs out of reach. After its end, repeat its last live step."""
    within = (jnp.abs(episodes.inputs) < learner.reach).all(-1)
    if episodes.labels is not None:
        within &= jnp.isfinite(episodes.labels).all(-1)
    lost = jnp.cumsum(episodes.live & ~within, axis=1) > 0
    live = episodes.live & ~lost
    source = jnp.minimum(jnp.arange(live.shape[1]), jnp.maximum(live.sum(1, keepdims=True) - 1, 0))

    def held(values: Any) -> Any:
        values = jnp.take_along_axis(values, source[..., None], axis=1, mode="clip")
        return jnp.where(live[:, :1, None], values, 0)

    states, inputs, actions, labels = jax.tree.map(held, (*episodes[:3], episodes.labels))
    return Episodes(states, inputs, actions, live, (episodes.ended | lost) & live[:, :1], labels)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Simulation:
    """Episodes in a model.

    Attributes:
        expert: Labels each step, with noise of its own; or None.
        units: The states' centre and gain, and the actions' centre and spread.
        viewed: Whether to return, for an expert in Python, the observations and their `info`.
    """

    simulator: Simulator
    expert: Expert | None
    units: tuple[Any, ...]
    episodes: int = static()
    steps: int = static()
    viewed: bool = static(default=False)

    def run(self, trainee: Trainee, key: jax.Array) -> tuple[Episodes, Any]:
        learner, simulator, expert = trainee.learner, self.simulator, self.expert
        centre, gain, level, spread = self.units

        def step(carry: Any, drawn: Any) -> tuple[Any, Any]:
            (world, observation, memory, last), (first, stray, keys) = carry, drawn
            state = (observation - centre) * gain
            memory, inputs, action = act(learner, memory, state, last, first, stray)
            label = view = None
            if expert is not None:
                label = expert.label(world, keys[0])
                label = jax.nn.one_hot(label, len(level)) if learner.discrete else label
                label = (label - level) / spread
            if self.viewed:
                view = observation, Expert(simulator.system).view(world)
            taken = action.argmax() if learner.discrete else level + spread * action
            carry = *simulator.step(world, taken, keys[1]), memory, action
            return carry, (state, inputs, action, label, view)

        def episode(keys: Any, stray: Any) -> Any:
            start = *simulator.reset(keys[0, 0]), learner.begin(), jnp.zeros(len(level))
            return jax.lax.scan(step, start, (jnp.arange(self.steps) == 0, stray, keys[1:]))[1]

        keys = jax.random.split(key, (self.episodes, self.steps + 1, 2))
        stray = straying(trainee, keys[0, 0, 1], self.episodes, self.steps)
        states, inputs, actions, labels, views = jax.vmap(episode)(keys, stray)
        live = jnp.ones((self.episodes, self.steps), bool)
        return Episodes(states, inputs, actions, live, ~live, labels), views
