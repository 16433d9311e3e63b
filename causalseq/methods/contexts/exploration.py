"""Episodes that show each context under the other contexts' actions."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from causalseq.data import Demonstrations
from causalseq.methods.interaction.arena import Arena
from causalseq.methods.interaction.scripted import staged
from causalseq.policies.choice import choose, numbered
from causalseq.policies.contextual import Contexts

_SWITCHING = 0.2  # the chance at each step of following another context's expert
_WILD = 0.2  # the share of uniform actions, or the noise as a share of the actions' spread


def explore(arena: Arena, contexts: Contexts, seed: int) -> Demonstrations:
    """Follow one guess at the context for a few steps, then another, as a learner in doubt does."""
    demos, shape = arena.demos, (arena.episodes, arena.steps)
    random = np.random.default_rng(seed)
    stretch = np.cumsum(random.random(shape) < _SWITCHING, axis=1, dtype=int)
    guesses = random.integers(len(contexts.log_prior), size=(arena.episodes, arena.steps + 1))
    if demos.action_labels is None:
        spread, first = _WILD * demos.actions[demos.usable].std(0), 0
        rule, luck = (
            Partial(_continuous, contexts),
            random.normal(size=(*shape, len(spread))) * spread,
        )
    else:
        first = numbered(demos.action_labels)[0]
        rule, luck = Partial(_discrete, contexts, first), random.random(shape)
    script = np.take_along_axis(guesses, stretch, axis=1), luck
    with staged(arena, arena.episodes) as run:
        arrays = run(rule, script, int(random.integers(2**30)))
    episode, step = np.indices(shape).reshape(2, -1)
    states, actions = (np.asarray(array, float).reshape(len(step), -1) for array in arrays)
    states, actions = (np.where(np.isfinite(x), x, np.nan) for x in (states, actions - first))
    return replace(demos, states=states, actions=actions, episode=episode, step=step)


def _continuous(contexts: Contexts, state: Any, cue: Any) -> Any:
    guess, noise = cue
    return contexts.actions(state)[guess] + noise


def _discrete(contexts: Contexts, first: Any, state: Any, cue: Any) -> Any:
    guess, uniform = cue
    chances = contexts.actions(jnp.pad(state, (len(state) + 1, 0)))[guess]  # it reads no last step
    return first + choose((1 - _WILD) * chances + _WILD / len(chances), uniform, False)
