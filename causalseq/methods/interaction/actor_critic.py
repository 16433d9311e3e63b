"""Improve a policy under a learned reward, by proximal policy optimisation."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from causalseq.methods.interaction.rollouts import Episodes, Exploration
from causalseq.policies.mlp import MLP, forward
from causalseq.training.adam import descended, resting
from causalseq.training.learners import Learner, fresh_layers, static

_DISCOUNT = 0.9
# The reward changes every round, so the critic lags. A short trace would leave an action's later
# effects to it, and in a balancing task those are the opposite of the immediate ones.
_TRACE = 0.9
# While a learner searches among choices for what it cannot see, its later rewards are mostly luck.
_SEARCHING_TRACE = 0.6
_CLIP = 0.2
_LEAST_SPREAD = 0.03
_CRITIC, _CRITIC_RATE, _SPREAD_RATE = MLP(width=32, depth=1), 1e-2, 1e-2
_EPOCHS = 4
_RATE = 0.3  # as a share of the learner's rate on labels, which are far less noisy


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class ActorCritic:
    """A learner, the logarithm of its noise if actions are continuous, and its value function.

    Attributes:
        soft: Whether the objective is the reward plus the policy's entropy, both in nats.
            Otherwise the reward's scale is arbitrary, and a little entropy keeps it exploring.
    """

    learner: Learner
    log_spread: Any
    critic: Any
    moments: Any
    soft: bool = static()

    @classmethod
    def of(
        cls, learner: Learner, spread: np.ndarray, soft: bool, random: np.random.Generator
    ) -> ActorCritic:
        probe = np.zeros((1, 1, learner.width))
        features = jax.eval_shape(type(learner).apply, learner, probe)[1].shape[-1]
        critic, log_spread = fresh_layers(features + 1, 1, _CRITIC, random), np.log(spread)
        return cls(
            learner, log_spread, critic, resting((learner.weights, log_spread, critic)), soft
        )

    def exploration(self) -> Exploration:
        return Exploration(1.0 if self.learner.discrete else jnp.exp(self.log_spread))

    def draws(self, random: np.random.Generator, episodes: int) -> np.ndarray:
        """The episodes of each minibatch. Passes through a memory are costly, so it gets fewer."""
        epochs, parts = 1 if self.learner.recurrent else _EPOCHS, min(4, episodes)
        order = [random.permutation(episodes)[: episodes // parts * parts] for _ in range(epochs)]
        return np.reshape(order, (epochs * parts, -1))

    def improved(self, episodes: Episodes, rewards: Any, draws: Any, rate: Any) -> ActorCritic:
        """`rewards` are (episode, step), and go on after an episode has ended."""
        weights = self.learner.weights, self.log_spread, self.critic
        before, _, values = self._judge(weights, episodes)
        if self.soft:
            rewards -= jnp.where(episodes.live, before, 0)
        counted = episodes.live | episodes.ended
        searches = self.learner.discrete and self.learner.recurrent
        trace = _SEARCHING_TRACE if searches else _TRACE
        advantages, returns = _advantages(normalised(rewards, counted), values, episodes, trace)
        batch = episodes, before, normalised(advantages, episodes.live), returns

        def loss(weights: Any, episodes: Episodes, before: Any, gain: Any, returns: Any) -> Any:
            now, entropy, values = self._judge(weights, episodes)
            ratio = jnp.exp(jnp.minimum(now - before, 5))
            gained = jnp.minimum(ratio * gain, jnp.clip(ratio, 1 - _CLIP, 1 + _CLIP) * gain)
            bonus = entropy * (0 if self.soft else 0.03 if self.learner.discrete else 0.01)
            return mean((values - returns) ** 2 / 2 - gained - bonus, episodes.live)

        def step(carry: Any, picks: Any) -> tuple[Any, None]:
            weights, moments = carry
            gradient = jax.grad(loss)(weights, *jax.tree.map(lambda x: x[picks], batch))
            rates = rate * _RATE * self.learner.rate, rate * _SPREAD_RATE, rate * _CRITIC_RATE
            return descended(weights, moments, gradient, rates), None

        ((own, log_spread, critic), moments), _ = jax.lax.scan(step, (weights, self.moments), draws)
        log_spread = jnp.clip(log_spread, math.log(_LEAST_SPREAD), 0)
        learner = replace(self.learner, weights=own)
        return ActorCritic(learner, log_spread, critic, moments, self.soft)

    def _judge(self, weights: Any, episodes: Episodes) -> tuple[Any, Any, Any]:
        """At each step, the action's log probability, the policy's entropy, and the value."""
        own, log_spread, critic = weights
        outputs, features = replace(self.learner, weights=own).apply(episodes.inputs)
        steps = outputs.shape[1]
        ending = jnp.broadcast_to(_DISCOUNT ** np.arange(steps, 0, -1), outputs.shape[:2])
        values = forward(critic, jnp.concatenate([features, ending[..., None]], -1))[..., 0]
        if self.learner.discrete:
            logs = jax.nn.log_softmax(outputs)
            return (logs * episodes.actions).sum(-1), -(jnp.exp(logs) * logs).sum(-1), values
        misses = (episodes.actions - outputs) * jnp.exp(-log_spread)
        return -(misses**2 / 2 + log_spread).sum(-1), log_spread.mean(), values


def mean(values: Any, counted: Any) -> Any:
    return jnp.where(counted, values, 0).sum() / jnp.maximum(counted.sum(), 1)


def normalised(values: Any, counted: Any) -> Any:
    centred = values - mean(values, counted)
    return jnp.where(counted, centred, 0) / jnp.sqrt(mean(centred**2, counted) + 1e-8)


def _advantages(rewards: Any, values: Any, episodes: Episodes, trace: float) -> tuple[Any, Any]:
    """Generalised advantage estimates, and the returns that they imply, in units near one."""

    def step(later: Any, now: Any) -> tuple[Any, Any]:
        reward, value, live = now
        returned = (1 - _DISCOUNT) ** 0.5 * reward + _DISCOUNT * later
        return jnp.where(live, value + trace * (returned - value), returned), returned

    stepwise = rewards.T, values.T, episodes.live.T
    returns = jax.lax.scan(step, jnp.zeros(len(rewards)), stepwise, reverse=True)[1].T
    return returns - values, returns
