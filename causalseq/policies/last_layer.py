"""Posterior draws of a neural expert."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from causalseq.policies.base import Controller
from causalseq.policies.draws import ExpertDraws, thinned
from causalseq.policies.mlp import ROWS_AT_ONCE, MLPPolicy, NetworkPolicy, hidden

if TYPE_CHECKING:
    from causalseq.data import Demonstrations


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
            block = features(self.basis.layers, self.basis.states.standard(states[rows]))
            products += block.T @ block / len(states)
            cross += miss[rows].T @ block / len(states)
        moved = ((self.moves @ products - 2 * cross) * self.moves).sum(-1)
        return np.maximum((miss**2).mean(0) + moved, 0) + self.remainder

    def controllers(self, count: int) -> Controller:
        import jax

        moves = thinned(self.moves, count)
        units = self.basis.states.centre, self.basis.states.gain
        shared = jax.tree.map(
            lambda leaf: np.broadcast_to(leaf, (len(moves), *np.shape(leaf))),
            (self.centre._controller().step, self.basis.layers, units),
        )
        return Controller((), jax.tree_util.Partial(_step, *shared, moves))


def features(layers: Any, inputs: Any) -> Any:
    """What the last layer reads: the inputs, the last hidden layer and a constant."""
    units = hidden(layers, inputs)
    xp = units.__array_namespace__()
    return xp.concatenate([inputs, units, xp.ones_like(units[..., :1])], axis=-1)


def _step(
    centre: Any, layers: Any, units: Any, moves: Any, memory: Any, state: Any, key: Any
) -> tuple[Any, Any]:
    move = moves @ features(layers, (state - units[0]) * units[1])
    return memory, centre(memory, state, key)[1] + move
