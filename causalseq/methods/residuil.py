"""ResiduIL: leave no residual that a critic can predict from the instruments.

After Swamy, Choudhury, Bagnell and Wu (2022). For an instrument z, policy and critic play

    min over π, max over f   E[2(a − π(s))·f(z) − f(z)²].

The critic's best response is f(z) = E[a − π(s) | z], and the game's value ε is its mean square. The
gap in return is at most c√ε κT².

For a linear policy the equilibrium is two-stage least squares: see `instrumental`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from causalseq.methods.instrumental import Instrumental, Lags
from causalseq.methods.method import Problem
from causalseq.methods.moment_fit import Moments
from causalseq.methods.networks.clone import NetworkFit
from causalseq.methods.networks.critic import Critic
from causalseq.policies.policy_class import Trainable
from causalseq.training.regression import squared_error
from causalseq.training.trainer import FAST, Objective, rounds, sampled

_MOMENTUM = 0.8


@dataclass(frozen=True)
class ResiduIL(Instrumental):
    """Instrumental-variable imitation as the game `min_π max_f E[2(a − π(s))·f(z) − f(z)²]`.

    With a linear policy and critic the equilibrium is two-stage least squares, solved exactly.

    Args:
        lag: As for `DoubIL`.
    """

    lag: Lags = None

    def _descend(self, problem: Problem, moments: Moments) -> NetworkFit:
        game = partial(game_rounds, moments.critic)
        return moments.solved(moments.descended(moments.controlled(), game))


def game_rounds(
    critic: Critic, network: Trainable, rows: np.ndarray, count: int
) -> Iterator[Trainable]:
    """The policy after each of `count` rounds on `rows`.

    In each the critic plays its best response, by least squares on its features. The policy then
    descends the payoff plus its squared distance from where it stood: a regression on π(s) + f(z).
    That sum bounds the game's value from above, so an exact step never raises the value.
    Such steps are short where the instruments are weak, so each carries on part of the one before.
    """
    sample, before = critic.sample, network.on(critic.sample.states)

    def batches(network: Trainable, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        nonlocal before
        outputs = network.on(sample.states)
        targets, before = outputs + _MOMENTUM * (outputs - before), outputs
        level = (sample.actions - targets)[rows].mean(0)
        targets[critic.rows] += level + critic.shrunk_response(critic.residuals(targets), rows)
        return sampled((sample.states, targets), rows, sample.random)

    return rounds(Objective(squared_error, batches), network, rows, [FAST] * count, memory=0)
