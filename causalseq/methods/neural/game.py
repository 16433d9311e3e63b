"""ResiduIL's game: `min over π, max over f of E[2(a − π(s))·f(z) − f(z)²]`.

In each round the critic plays its best response, which has a closed form. The policy then descends
the payoff plus its squared distance from where it stood: a regression on `π(s) + f(z)`. That sum
bounds the game's value from above, so an exact step never raises the value.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from causalseq.methods.neural.critic import Critic
from causalseq.methods.neural.network import Trainable
from causalseq.methods.neural.regression import squared_error
from causalseq.methods.neural.training import SLOW, Objective, rounds, sampled


def game_rounds(
    critic: Critic, network: Trainable, rows: np.ndarray, count: int
) -> Iterator[Trainable]:
    """The policy after each of `count` rounds on `rows`."""
    sample = critic.sample

    def batches(network: Trainable, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        targets = network.on(sample.states)
        level = (sample.actions - targets)[rows].mean(0)
        targets[critic.rows] += level + critic.response(critic.residuals(targets), rows)
        return sampled((sample.states, targets), rows, sample.random)

    return rounds(Objective(squared_error, batches), network, rows, [SLOW] * count, memory=0)
