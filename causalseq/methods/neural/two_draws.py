"""DoubIL's second stage: `E[(a − π(s′))·(a − π(s″))]` for independent draws from the first.

Up to a constant this is the mean square of `E[a | z] − E[π(s) | z]`. With one draw used twice it
would also hold the variance of `π(s)` given `z`, which flattens the policy.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np

from causalseq.methods.neural.critic import Critic
from causalseq.methods.neural.network import Trainable
from causalseq.methods.neural.training import BATCH, SLOW, STEPS, Objective, rounds

_DRAWS = 6

FirstStage = Callable[[np.ndarray], np.ndarray]
"""Draws one standardised state for each of some rows, given that row's instruments."""


def two_draw_loss(network: Trainable, first: Any, second: Any, actions: Any) -> Any:
    return ((actions - network(first)) * (actions - network(second))).mean()


def two_draw_rounds(
    draw: FirstStage, critic: Critic, network: Trainable, rows: np.ndarray, count: int
) -> Iterator[Trainable]:
    """The policy after each of `count` rounds on `rows`."""
    sample = critic.sample

    def batches(network: Trainable, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        # What is conditioned on may move the noise. That part of the action is not the policy's.
        actions, given = sample.actions.copy(), critic.given[:, 1:]
        noise = (actions - network.on(sample.states))[critic.rows]
        actions[critic.rows] -= given @ (given.T @ noise) / len(noise)
        chosen = sample.random.choice(rows, STEPS * BATCH)
        arrays = draw(chosen), draw(chosen), actions[chosen]
        return tuple(array.reshape(STEPS, BATCH, -1) for array in arrays)

    return rounds(Objective(two_draw_loss, batches), network, rows, [SLOW] * count)


def expected(
    function: Callable[[np.ndarray], np.ndarray], draw: FirstStage, rows: np.ndarray
) -> np.ndarray:
    """A function of the state, averaged over a few draws for each row."""
    return reduce(np.add, (function(draw(rows)) for _ in range(_DRAWS))) / _DRAWS


def in_blocks(
    compiled: Callable[..., Any], random: np.random.Generator, *arrays: np.ndarray
) -> np.ndarray:
    """`compiled(seed, *blocks)` over all rows, in blocks of one size so that it compiles once."""
    count, size = len(arrays[0]), 10 * BATCH
    blocks = np.resize(np.arange(count), (-(-count // size), size))
    drawn = [
        compiled(random.integers(2**31), *(array[block] for array in arrays)) for block in blocks
    ]
    return np.concatenate(drawn, dtype=float)[:count]
