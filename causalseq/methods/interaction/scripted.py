"""Whole episodes in an environment, under a rule without memory that follows a script.

Only states and actions come back: no reward, and no `info`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import numpy as np

from causalseq.methods.interaction.arena import Arena
from causalseq.scm.environment import Simulator, simulator_of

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
    def step(carry: Any, inputs: Any) -> tuple[Any, Any]:
        (world, state), (cue, key) = carry, inputs
        action = rule(state, cue)
        return simulator.step(world, action, key), (state, action.reshape(-1))

    def episode(cues: Any, keys: jax.Array) -> tuple[Any, Any]:
        return jax.lax.scan(step, simulator.reset(keys[0]), (cues, keys[1:]))[1]

    episodes, steps = jax.tree.leaves(script)[0].shape[:2]
    return jax.vmap(episode)(script, jax.random.split(jax.random.key(seed), (episodes, steps + 1)))


def _played(envs: Any, arena: Arena, rule: Any, script: Any, seed: int) -> tuple[Any, Any]:
    from causalseq.methods.interaction.vector import flattened

    count, space, demos = envs.num_envs, envs.single_action_space, arena.demos
    episodes, steps = jax.tree.leaves(script)[0].shape[:2]
    rule, passes = jax.device_put(rule), -(-episodes // count)
    states, actions = (
        np.full((passes * count, steps, len(names)), np.nan)
        for names in (demos.state_names, demos.action_names)
    )
    for members in np.arange(passes * count).reshape(passes, count):
        cues = jax.tree.map(lambda leaf, members=members: leaf[members % episodes], script)
        observations, going = envs.reset(seed=seed + int(members[0]))[0], np.ones(count, bool)
        for step in range(steps):
            state = flattened(envs, observations)
            chosen = _batched(rule, state, jax.tree.map(lambda leaf, t=step: leaf[:, t], cues))
            action = np.clip(np.nan_to_num(np.asarray(chosen).reshape(count, -1)), *arena.bounds)
            states[members[going], step] = state[going]
            actions[members[going], step] = action[going]
            taken = action.reshape(count, *space.shape).astype(space.dtype)
            observations, _, terminated, truncated, _ = envs.step(taken)
            going &= ~(terminated | truncated)
            if not going.any():
                break
    return states[:episodes], actions[:episodes]


@jax.jit
def _batched(rule: Any, states: Any, cues: Any) -> Any:
    return jax.vmap(rule)(states, cues)
