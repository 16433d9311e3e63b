"""Single transitions: all that the learner's episodes and the expert's are compared by."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from causalseq.methods.interaction.rollouts import Episodes
from causalseq.training.coding import Coding

_SAMPLE = 2**15


class Moves(NamedTuple):
    """Coded transitions.

    An episode that ends early repeats its last move, marked as `ended`, for the time that is left.
    So neither surviving nor ending is worth anything in itself, only ending as the expert does.

    Attributes:
        following: The next state; this one again where that is not `known`.
    """

    states: Any
    actions: Any
    following: Any
    known: Any
    ended: Any

    @classmethod
    def of_episodes(cls, episodes: Episodes, bounds: tuple[Any, Any]) -> Moves:
        """The moves, flat, with the actions as the environment took them."""
        states, live = episodes.states, episodes.live
        following = jnp.concatenate([states[:, 1:], states[:, -1:]], axis=1)
        known = jnp.pad(live[:, 1:], ((0, 0), (0, 1)))
        parts = states, jnp.clip(episodes.actions, *bounds), following, known, episodes.ended
        return cls(*(part.reshape(-1, *part.shape[2:]) for part in parts))

    @classmethod
    def of_log(cls, coding: Coding, steps: int, bounds: tuple[Any, Any]) -> Moves:
        """An even sample of one size, so that logs of any size share a compilation."""
        demos = coding.demos
        rows = np.flatnonzero(demos.usable)
        lasts = rows[np.append(np.diff(demos.episode[rows]) > 0, True)]
        weights = np.concatenate([np.ones(len(rows)), steps - 1 - demos.step[lasts]]).cumsum()
        offsets = np.random.default_rng(0).random(_SAMPLE)
        picks = weights.searchsorted((np.arange(_SAMPLE) + offsets) * weights[-1] / _SAMPLE)
        chosen, ended = np.concatenate([rows, lasts])[picks], picks >= len(rows)
        after = demos.earlier(-1)[chosen]
        known = (after >= 0) & demos.usable[after]
        states, following = (
            coding.states.standard(demos.states[at])
            for at in (chosen, np.where(known, after, chosen))
        )
        return cls(states, np.clip(coding.targets()[chosen], *bounds), following, known, ended)
