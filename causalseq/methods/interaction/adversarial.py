"""A policy against a judge that scores its moves beside the expert's: GAIL, and maximum entropy."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from causalseq.methods.interaction.actor_critic import ActorCritic, mean
from causalseq.methods.interaction.moves import Moves
from causalseq.methods.interaction.rollouts import Episodes, Exploration
from causalseq.methods.interaction.session import Session
from causalseq.policies.mlp import MLP, forward
from causalseq.policies.reward import NetworkReward, drawn_in
from causalseq.training.adam import descended, resting
from causalseq.training.coding import Coding
from causalseq.training.learners import Learner, fresh_layers

_NETWORK = MLP(width=32, depth=2)
_UPDATES, _ROWS, _RATE = 10, 256, 5e-3  # of the judge, in each round
_BLUR = 0.1  # in standard deviations
_NATS = 10  # what one unit of a reward network's output is worth


@dataclass(frozen=True, eq=False)
class Judge(ABC):
    """Gives a higher score to a move that is more like the expert's."""

    weights: Any

    soft: ClassVar[bool]

    @classmethod
    @abstractmethod
    def fresh(cls, state: int, action: int, random: np.random.Generator) -> Judge:
        """A judge of states and actions of these sizes, that scores everything zero."""

    @abstractmethod
    def scores(self, learner: Learner, moves: Moves) -> Any:
        """The reward of each move."""

    @abstractmethod
    def losses(self, learner: Learner, moves: Moves, sides: Any) -> Any:
        """The loss of each move, whose side is 1 if it is the expert's and -1 if the learner's."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Discriminator(Judge):
    """The log odds that a move is the expert's.

    It sees no history, in which the expert's foreknowledge would give every episode away.
    """

    soft: ClassVar = False

    @classmethod
    def fresh(cls, state: int, action: int, random: np.random.Generator) -> Discriminator:
        return cls(fresh_layers(2 * state + action + 2, 1, _NETWORK, random))

    def scores(self, learner: Learner, moves: Moves) -> Any:
        now, later = learner.describe(moves.states), learner.describe(moves.following)
        inputs = jnp.column_stack([now, drawn_in(moves.actions), later, ~moves.known, moves.ended])
        return forward(self.weights, inputs)[:, 0]

    def losses(self, learner: Learner, moves: Moves, sides: Any) -> Any:
        logits = self.scores(learner, moves)
        # Without the penalty, moves that are easy to tell apart would drown out all others.
        return jax.nn.softplus(-sides * logits) + 0.05 * logits**2


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class RewardModel(Judge):
    """A reward for the state, plus one for the action that is used only where it is needed.

    The likelihood's gradient is the expert's mean gradient of the reward, less the learner's.
    """

    soft: ClassVar = True

    @classmethod
    def fresh(cls, state: int, action: int, random: np.random.Generator) -> RewardModel:
        own = fresh_layers(state, 2, _NETWORK, random)  # the second is for an episode that ended
        return cls((own, fresh_layers(state + action, 1, _NETWORK, random)))

    def scores(self, learner: Learner, moves: Moves) -> Any:
        return _NATS * sum(self._parts(learner, moves))

    def losses(self, learner: Learner, moves: Moves, sides: Any) -> Any:
        own, extra = self._parts(learner, moves)
        # The penalty keeps the reward finite where only one of the two ever goes.
        return -sides * (own + extra) + 0.1 * (own**2 + 2 * extra**2)

    def reward(self, learner: Learner, coding: Coding) -> NetworkReward:
        (*parts,) = (
            (*layers[:-1], (_NATS * layers[-1][0], _NATS * layers[-1][1]))
            for layers in jax.tree.map(lambda leaf: np.array(leaf, float), self.weights)
        )
        index, demos = learner.index, coding.demos
        units = coding.states, coding.actions
        return NetworkReward(demos.state_names, demos.action_labels, index, *units, *parts)

    def _parts(self, learner: Learner, moves: Moves) -> tuple[Any, Any]:
        state = learner.describe(moves.states)
        own = forward(self.weights[0], state)
        extra = forward(self.weights[1], jnp.hstack([state, drawn_in(moves.actions)]))[:, 0]
        return jnp.where(moves.ended, own[:, 1], own[:, 0]), jnp.where(moves.ended, 0, extra)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Contest:
    """In each round the judge learns from the new episodes, and then the policy from the judge.

    Attributes:
        logged: The expert's moves.
        bounds: The least and the greatest coded action.
    """

    actor: ActorCritic
    judge: Any
    moments: Any
    logged: Moves
    bounds: tuple[Any, Any]

    @classmethod
    def of(cls, session: Session, learner: Learner, kind: type[Judge]) -> Contest:
        coding, arena = session.coding, session.arena
        random = np.random.default_rng([session.problem.seed, 1])
        state = jax.eval_shape(type(learner).describe, learner, np.zeros(coding.sizes[0])).size
        judge = kind.fresh(state, coding.sizes[1], random)
        low, high = map(coding.actions.standard, arena.bounds)
        # Explore about as widely as the expert's actions lie from where the learner starts.
        fitted = coding.actions.standard(learner.policy(coding).predict(coding.demos))
        misses = (fitted - coding.targets())[coding.demos.usable]
        spread = np.clip(np.sqrt(np.mean(misses**2, axis=0)), 0.1, 1)
        actor = ActorCritic.of(learner, spread, kind.soft, random)
        logged = Moves.of_log(coding, arena.steps, (low, high))
        return cls(actor, judge, resting(judge.weights), logged, (low, high))

    @property
    def learner(self) -> Learner:
        return self.actor.learner

    def reward(self, coding: Coding) -> NetworkReward:
        """The judge's, if it is a `RewardModel`."""
        return self.judge.reward(self.learner, coding)

    def exploration(self, episodes: int) -> Exploration:
        return self.actor.exploration()

    def draws(self, random: np.random.Generator, episodes: int, steps: int) -> Any:
        sizes = len(self.logged.ended), episodes * steps
        picks = tuple(random.integers(size, size=(_UPDATES, _ROWS)) for size in sizes)
        state, action = self.learner.sizes
        blur = _BLUR * random.standard_normal((_UPDATES, 2 * _ROWS, state + action), np.float32)
        return (*picks, blur), self.actor.draws(random, episodes)

    def updated(self, episodes: Episodes, draws: Any, done: Any) -> Contest:
        learner = self.learner.meet(episodes.states, episodes.live)
        moves = Moves.of_episodes(episodes, self.bounds)
        counted = (episodes.live | episodes.ended).ravel()
        sides, rate = np.repeat([1.0, -1.0], _ROWS), jnp.minimum(1, 1.5 * (1 - done))

        def loss(weights: Any, batch: Moves, counted: Any) -> Any:
            each = replace(self.judge, weights=weights).losses(learner, batch, sides)
            return each[:_ROWS].mean() + mean(each[_ROWS:], counted)

        def step(carry: Any, picks: Any) -> tuple[Any, None]:
            (weights, moments), (theirs, ours, blur) = carry, picks
            batch = jax.tree.map(
                lambda e, o: jnp.concatenate([e[theirs], o[ours]]), self.logged, moves
            )
            gradient = jax.grad(loss)(weights, _blurred(batch, blur, learner), counted[ours])
            return descended(weights, moments, gradient, _RATE * rate), None

        (weights, moments), _ = jax.lax.scan(step, (self.judge.weights, self.moments), draws[0])
        judge = replace(self.judge, weights=weights)
        rewards = judge.scores(learner, moves).reshape(episodes.live.shape)
        actor = replace(self.actor, learner=learner).improved(episodes, rewards, draws[1], rate)
        return replace(self, actor=actor, judge=judge, moments=moments)


def _blurred(moves: Moves, blur: Any, learner: Learner) -> Moves:
    """An expert without noise lies on a thin set, and so sharp a judge would show no way there."""
    state, action = jnp.split(blur, [learner.sizes[0]], axis=1)
    if not learner.tabular:
        moves = moves._replace(states=moves.states + state, following=moves.following + state)
    return moves if learner.discrete else moves._replace(actions=moves.actions + action)
