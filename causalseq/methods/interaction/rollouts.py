"""A learner's episodes, and how a model's simulator makes them in compiled code.

All random numbers are drawn by NumPy beforehand: JAX's generator would double the compilation.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np

from causalseq.scm.environment import Expert, Simulator
from causalseq.scm.simulation import World
from causalseq.training.learners import Learner, static
from causalseq.training.rollout import rollout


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

    def draws(self, random: np.random.Generator, episodes: int, steps: int) -> Any:
        """The random numbers that one update needs."""

    def updated(self, episodes: Episodes, draws: Any, done: Any) -> Self:
        """The state after a round. `done` is the share of all rounds that came before it."""


def chances(learner: Learner, random: np.random.Generator, episodes: int, steps: int) -> Any:
    """The random numbers that `straying` needs."""
    draw = random.gumbel if learner.discrete else random.normal
    return random.random((episodes, steps, 1)), draw(size=(episodes, steps, learner.sizes[1]))


def straying(trainee: Trainee, chances: Any) -> tuple[Any, Any]:
    """For each episode and step, the weight of the policy's outputs and the noise on them."""
    uniform, drawn = chances
    noise, blind = trainee.exploration(len(drawn))
    heeded = uniform >= blind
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
    steps = jnp.arange(within.shape[1])
    length = jnp.where(episodes.live & within, len(steps), steps).min(1, keepdims=True)
    lost = (episodes.live & (steps == length)).any(1, keepdims=True)
    live, source = steps < length, jnp.minimum(steps, jnp.maximum(length - 1, 0))

    def held(values: Any) -> Any:
        values = jnp.take_along_axis(values, source[..., None], axis=1, mode="clip")
        return jnp.where(length[..., None] > 0, values, 0)

    states, inputs, actions, labels = jax.tree.map(held, (*episodes[:3], episodes.labels))
    ended = (episodes.ended | lost) & ~live & (length > 0)
    return Episodes(states, inputs, actions, live, ended, labels)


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

    def draws(self, learner: Learner, random: np.random.Generator) -> Any:
        """The noise of one round: of the constants, the steps, the labels and the learner."""
        system, sizes = self.simulator.system, (self.episodes, self.steps)

        def words(variables: Any, *shape: int) -> dict[str, np.ndarray]:
            return {
                v.name: random.integers(2**32, size=(*shape, v.words), dtype=np.uint32)
                for v in variables
                if v.words
            }

        asked = [] if self.expert is None else [self.expert._decision]
        stepwise = words(system.timed, *sizes), words(asked, *sizes)
        return words(system.constants, self.episodes), *stepwise, chances(learner, random, *sizes)

    def run(self, trainee: Trainee, draws: Any) -> tuple[Episodes, Any]:
        learner, simulator, expert = trainee.learner, self.simulator, self.expert
        centre, gain, level, spread = self.units

        def agent(carried: Any, world: World, observation: Any, cue: Any) -> tuple[Any, Any, Any]:
            (memory, last), (first, asking, stray) = carried, cue
            state = (observation - centre) * gain
            memory, inputs, action = act(learner, memory, state, last, first, stray)
            label = view = None
            if expert is not None:
                label = expert.decide(world, asking)
                label = jax.nn.one_hot(label, len(level)) if learner.discrete else label
                label = (label - level) / spread
            if self.viewed:
                view = observation, Expert(simulator.system).view(world)
            taken = action.argmax() if learner.discrete else level + spread * action
            return (memory, action), taken, (state, inputs, action, label, view)

        starts, noise, asking, luck = draws
        first = np.tile(np.arange(self.steps) == 0, (self.episodes, 1))
        blank, cues = (
            (learner.begin(), jnp.zeros(len(level))),
            (first, asking, straying(trainee, luck)),
        )
        records, _ = rollout(simulator, agent, blank, (starts, noise, cues))
        states, inputs, actions, labels, views = records
        live = jnp.ones((self.episodes, self.steps), bool)
        return Episodes(states, inputs, actions, live, ~live, labels), views
