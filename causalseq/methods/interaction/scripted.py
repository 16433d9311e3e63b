"""Whole episodes in an environment, under a rule without memory that follows a script.

Only states and actions come back: no reward, and no `info`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import numpy as np

from causalseq.methods.interaction.arena import Arena
from causalseq.scm.environment import Simulator, simulator_of
from causalseq.training.playing import play
from causalseq.training.rollout import rollout

# A rule is a `jax.tree_util.Partial` from a state, and one step's part of the script, to an action.
# A script holds arrays shaped (episode, step, ...), and so do the states and actions of a run.
Run = Callable[[Any, Any, int], tuple[Any, Any]]


@contextmanager
def staged(arena: Arena, episodes: int) -> Iterator[Run]:
    """`states, actions = run(rule, script, seed)`. Both are NaN once an episode has ended."""
    if (simulator := simulator_of(arena.env)) is not None:
        yield partial(simulated, simulator)
        return
    from causalseq.methods.interaction.vector import vectorised  # Gymnasium is optional

    with vectorised(arena.env, episodes) as envs:
        yield partial(_played, envs, arena)


@jax.jit
def simulated(simulator: Simulator, rule: Any, script: Any, seed: Any) -> tuple[Any, Any]:
    def agent(memory: Any, world: Any, state: Any, cue: Any) -> tuple[Any, Any, Any]:
        action = rule(state, cue)
        return memory, action, (state, action.reshape(-1))

    episodes, steps = jax.tree.leaves(script)[0].shape[:2]
    keys = jax.random.split(jax.random.key(seed), (episodes, steps + 1))
    return rollout(simulator, agent, (), (*jax.vmap(simulator.noise_from)(keys), script))[0]


def _played(envs: Any, arena: Arena, rule: Any, script: Any, seed: int) -> tuple[Any, Any]:
    from causalseq.methods.interaction.vector import flattened

    count, space, demos = envs.num_envs, envs.single_action_space, arena.demos
    episodes, steps = jax.tree.leaves(script)[0].shape[:2]
    rule, passes = jax.device_put(rule), -(-episodes // count)
    states, actions = (
        np.full((passes * count, steps, len(names)), np.nan)
        for names in (demos.state_names, demos.action_names)
    )

    def act(members: np.ndarray, step: int, observations: Any, infos: Any, going: Any) -> Any:
        state = flattened(envs, observations)
        cues = jax.tree.map(lambda leaf: leaf[members % episodes, step], script)
        chosen = np.asarray(_batched(rule, state, cues)).reshape(count, -1)
        action = np.clip(np.nan_to_num(chosen), *arena.bounds)
        states[members[going], step], actions[members[going], step] = state[going], action[going]
        return action.reshape(count, *space.shape).astype(space.dtype)

    for members in np.arange(passes * count).reshape(passes, count):
        list(play(envs, partial(act, members), steps, seed + int(members[0])))
    return states[:episodes], actions[:episodes]


@jax.jit
def _batched(rule: Any, states: Any, cues: Any) -> Any:
    return jax.vmap(rule)(states, cues)
