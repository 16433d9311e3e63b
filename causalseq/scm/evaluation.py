"""The returns of a policy. Rewards are read only to evaluate, never to fit."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from causalseq.errors import InputError, whole_number
from causalseq.policies.base import Controller, Policy
from causalseq.progress import track
from causalseq.scm.actors import Actor, as_actor, episode_seeds
from causalseq.scm.environment import Expert, simulator_of
from causalseq.scm.intervention import controller_for
from causalseq.scm.matching import observed_places
from causalseq.scm.returns import batched_returns, compiled_returns, noise_for, stepwise_returns
from causalseq.training.playing import play


def evaluate(
    policy: Any,
    env: Any,
    episodes: int = 100,
    steps: int = 200,
    seed: int = 0,
    *,
    greedy: bool = False,
) -> np.ndarray:
    """The sum of rewards in each of `episodes` episodes.

    Policies that are evaluated with one seed meet the same noise.

    Args:
        policy: A `Policy`, an expert `expert(observation, info)`, or a function of one observation.
        env: `model.env`, `model.disturbed_env` or any Gymnasium environment.
        episodes: How many episodes to run.
        steps: The length of an episode, unless a Gymnasium environment ends it sooner.
        seed: Seeds the environment and the policy.
        greedy: Whether a stochastic `Policy` takes its likeliest action.
    """
    simulator = simulator_of(env)
    if simulator is None:
        return _gymnasium_returns(policy, env, episodes, steps, seed, greedy)
    noise = noise_for(simulator, policy, episodes, steps, seed)
    if isinstance(policy, Policy):
        policy = controller_for(simulator.system, simulator.site, policy, greedy)
    if isinstance(policy, Controller) or (
        isinstance(policy, Expert) and policy.understands(simulator)
    ):
        return np.asarray(compiled_returns(simulator, policy, *noise), dtype=float)
    actors = [
        as_actor(policy, episode_seed, greedy) for episode_seed in episode_seeds(seed, episodes)
    ]
    return stepwise_returns(simulator, actors, *noise)


def value_gaps(
    experts: Sequence[Policy], policy: Any, env: Any, episodes: int, steps: int, seed: int
) -> np.ndarray:
    """J(expert) − J(policy) for each of many experts of one class, all under the same noise."""
    value = evaluate(policy, env, episodes, steps, seed).mean()
    if (simulator := simulator_of(env)) is not None:
        controllers = [controller_for(simulator.system, simulator.site, each) for each in experts]
        shapes = [str(jax.tree.map(np.shape, each.memory)) for each in controllers]
        returns = np.empty(len(experts))
        for shape in set(shapes):  # experts with different delays remember different amounts
            alike = [index for index, own in enumerate(shapes) if own == shape]
            batch = jax.tree.map(lambda *x: np.stack(x), *(controllers[at] for at in alike))
            noise = noise_for(simulator, batch, episodes, steps, seed)
            returns[alike] = np.asarray(batched_returns(simulator, batch, *noise), float).mean(1)
        return returns - value
    values = []
    for expert in track(experts, "Evaluating the posterior's experts"):
        values.append(evaluate(expert, env, episodes, steps, seed).mean())
    return np.array(values) - value


def _gymnasium_returns(
    policy: Any, env: Any, episodes: int, steps: int, seed: int, greedy: bool
) -> np.ndarray:
    if not all(hasattr(env, name) for name in ("reset", "step", "action_space")):
        raise InputError(
            f"env must be model.env, model.disturbed_env or a Gymnasium environment, not a "
            f"{type(env).__name__}."
        )
    if hasattr(env, "single_action_space"):
        raise InputError(
            f"evaluate plays one episode at a time, and a {type(env).__name__} is a vector of "
            "environments. Pass a single one."
        )
    from causalseq.scm.spaces import as_action, as_observation

    seeds, steps = episode_seeds(seed, episodes), whole_number("steps", steps)
    fitted = isinstance(policy, Policy)
    places = observed_places(policy.state_names, env) if fitted else None

    def act(actor: Actor, step: int, observation: Any, info: Any, going: Any) -> Any:
        if fitted:
            observation = as_observation(env.observation_space, observation)[places or slice(None)]
        return as_action(env.action_space, actor(observation, info))

    returns = np.zeros(len(seeds))
    for episode, episode_seed in enumerate(track(seeds, "Evaluating")):
        # Both might hand their seed to the same kind of generator, so the two must differ.
        actor = as_actor(policy, episode_seed + 1, greedy)
        played = play(env, partial(act, actor), steps, episode_seed)
        returns[episode] = sum(float(step.reward) for step in played)
    return returns
