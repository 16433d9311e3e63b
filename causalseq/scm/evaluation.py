"""The returns of a policy. This is the only place where rewards are read."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from causalseq.errors import InputError, whole_number
from causalseq.policies.base import Controller, Policy
from causalseq.progress import track
from causalseq.scm.environment import Expert, Simulator, simulator_of
from causalseq.scm.gym_view import checked_action, reward_in
from causalseq.scm.intervention import controller_for
from causalseq.scm.noise import KEY_WORDS, as_key, stream
from causalseq.scm.simulation import World, begin, checked_sizes, draw_noise, next_step
from causalseq.scm.system import Values

Actor = Callable[[Any, Any], Any]
_EXPERTS_AT_ONCE = 16


def evaluate(
    policy: Any,
    env: Any,
    episodes: int = 100,
    steps: int = 200,
    seed: int = 0,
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
    noise = _noise(simulator, policy, episodes, steps, seed)
    if isinstance(policy, Policy):
        policy = controller_for(simulator.system, simulator.site, policy, greedy)
    if isinstance(policy, Controller) or (
        isinstance(policy, Expert) and policy.understands(simulator)
    ):
        return np.asarray(_returns(simulator, policy, *noise), dtype=float)
    actors = [_actor(policy, episode_seed, greedy) for episode_seed in _seeds(seed, episodes)]
    return _stepwise_returns(simulator, actors, *noise)


def value_gaps(
    experts: Controller | Sequence[Any],
    policy: Any,
    env: Any,
    episodes: int = 100,
    steps: int = 200,
    seed: int = 0,
) -> np.ndarray:
    """J(expert) − J(policy) for each of many experts, all under the same noise.

    Args:
        experts: One `Controller` whose arrays all have a leading axis over the experts, or a
            sequence of whatever `evaluate` takes.
    """
    value = evaluate(policy, env, episodes, steps, seed).mean()
    simulator = simulator_of(env)
    if isinstance(experts, Controller):
        if simulator is not None:
            noise = _noise(simulator, experts, episodes, steps, seed)
            return np.asarray(_many_returns(simulator, experts, *noise), float).mean(1) - value
        batch, count = experts, len(jax.tree.leaves(experts)[0])
        experts = [jax.tree.map(lambda leaf, i=i: leaf[i], batch) for i in range(count)]
    rounds = track(experts, "Evaluating the posterior's experts", len(experts))
    return np.array([evaluate(one, env, episodes, steps, seed).mean() for one in rounds]) - value


def _noise(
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
def _returns(
    simulator: Simulator, actor: Controller | Expert, starts: Values, noise: Values, own: Any
) -> jax.Array:
    def step(carry: Any, drawn: Any) -> tuple[Any, None]:
        (world, memory, total), (noise, words) = carry, drawn
        world, observation = simulator.perceive(world, noise)
        if isinstance(actor, Expert):
            action = actor.decide(world, {actor._system.decision: words})
        else:
            memory, action = actor.step(memory, observation, as_key(words))
        world = simulator.act(world, action, noise)
        return (next_step(world), memory, _added(total, reward_in(simulator, world))), None

    def episode(starts: Values, noise: Values, own: Any) -> jax.Array:
        memory = actor.memory if isinstance(actor, Controller) else ()
        carry = begin(simulator.system, starts), memory, jnp.zeros(())
        return jax.lax.scan(step, carry, (noise, own))[0][-1]

    return jax.vmap(episode)(starts, noise, own)


@jax.jit
def _many_returns(simulator: Simulator, experts: Controller, *noise: Any) -> jax.Array:
    def returns(expert: Controller) -> jax.Array:
        return _returns(simulator, expert, *noise)

    return jax.lax.map(returns, experts, batch_size=_EXPERTS_AT_ONCE)


def _added(total: Any, reward: Any) -> jax.Array:
    # A run that blows up costs infinitely much, and the NaN that follows must not hide that.
    return jnp.where(jnp.isinf(total), total, total + reward)


def _stepwise_returns(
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


def _gymnasium_returns(
    policy: Any, env: Any, episodes: int, steps: int, seed: int, greedy: bool
) -> np.ndarray:
    if not all(hasattr(env, name) for name in ("reset", "step", "action_space")):
        raise InputError(
            f"env must be model.env, model.disturbed_env or a Gymnasium environment, not a "
            f"{type(env).__name__}."
        )
    from causalseq.scm.spaces import as_action, as_observation

    seeds, steps = _seeds(seed, episodes), whole_number("steps", steps)
    fitted = isinstance(policy, Policy | Controller)
    returns = np.zeros(len(seeds))
    for episode, episode_seed in enumerate(track(seeds, "Evaluating")):
        # Both might hand their seed to the same kind of generator, so the two must differ.
        actor = _actor(policy, episode_seed + 1, greedy)
        observation, info = env.reset(seed=episode_seed)
        for _ in range(steps):
            seen = as_observation(env.observation_space, observation) if fitted else observation
            action = as_action(env.action_space, actor(seen, info))
            observation, reward, terminated, truncated, info = env.step(action)
            returns[episode] += float(reward)
            if terminated or truncated:
                break
    return returns


def _seeds(seed: int, episodes: int) -> list[int]:
    count = whole_number("episodes", episodes, most=10_000_000)
    return (stream("episode", whole_number("seed", seed, least=0), (count,)) >> 2).tolist()


def _actor(policy: Any, seed: int, greedy: bool) -> Actor:
    """`action = actor(observation, info)`, for one episode."""
    if isinstance(policy, Controller):
        return _controller_actor(policy, seed)
    if hasattr(policy, "start"):
        agent = policy.start(seed=seed, greedy=greedy)
        return lambda observation, info: agent(observation)
    if not callable(policy):
        raise InputError(
            "evaluate takes a Policy (such as fit.policy), an expert(observation, info) or a "
            f"function of the observation, not a {type(policy).__name__}."
        )
    return policy if _takes_info(policy) else lambda observation, info: policy(observation)


def _takes_info(function: Any) -> bool:
    try:
        signature = inspect.signature(function)
    except ValueError:  # built-in functions have none
        return False
    try:
        signature.bind(None)
    except TypeError:
        return True
    return "info" in signature.parameters


def _controller_actor(controller: Controller, seed: int) -> Actor:
    memory, generator = controller.memory, np.random.default_rng(seed)

    def act(observation: Any, info: Any) -> Any:
        nonlocal memory
        words = generator.integers(2**32, size=KEY_WORDS, dtype=np.uint32)
        memory, action = _control(controller.step, memory, observation, words)
        return action

    return act


@jax.jit
def _control(step: Any, memory: Any, observation: Any, words: Any) -> Any:
    return step(memory, observation, as_key(words))
