"""Posterior draws of a neural expert."""

from dataclasses import dataclass

import numpy as np

from causalseq.data import Demonstrations
from causalseq.policies.base import ExpertDraws, Policy
from causalseq.policies.corrected import CorrectedPolicy
from causalseq.policies.mlp import ROWS_AT_ONCE, MLPPolicy, NetworkPolicy, hidden
from causalseq.stats.least_squares import Units, with_constant


@dataclass(frozen=True, eq=False)
class LastLayerDraws(ExpertDraws):
    """Each draw is `centre`, plus a linear function of the `basis` network's features.

    Attributes:
        centre: The fitted policy.
        basis: The network whose features are the state, its last hidden layer and a constant.
        moves: (chain, draw, action, feature) weights, in the units of the log's actions.
        remainder: (chain, draw, action) mean squared distance of the expert from all such
            functions. It adds to the error of every policy.
    """

    centre: NetworkPolicy
    basis: MLPPolicy
    moves: np.ndarray
    remainder: np.ndarray

    def squared_errors(self, demos: Demonstrations, actions: np.ndarray) -> np.ndarray:
        states = demos.states[demos.usable]
        miss = actions[demos.usable] - self.centre(states)
        products, cross = 0.0, 0.0
        for start in range(0, len(states), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            block = self.features(states[rows])
            products += block.T @ block / len(states)
            cross += miss[rows].T @ block / len(states)
        moved = ((self.moves @ products - 2 * cross) * self.moves).sum(-1)
        return np.maximum((miss**2).mean(0) + moved, 0) + self.remainder

    def features(self, states: np.ndarray) -> np.ndarray:
        inputs = self.basis.states.standard(states)
        return with_constant(np.hstack([inputs, hidden(self.basis.layers, inputs)]))

    def policy(self, draw: tuple[int, int], state_names: tuple[str, ...]) -> Policy:
        move, size = self.moves[draw].T, len(self.centre.actions.centre)
        layers = (*self.basis.layers[:-1], (move[:-1], move[-1]))
        unscaled = Units(np.zeros(size), np.ones(size))
        correction = MLPPolicy(state_names, self.basis.states, unscaled, layers)
        return CorrectedPolicy(state_names, self.centre, correction)
