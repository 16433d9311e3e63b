"""The last layer in closed form: a correction to the policy, and draws of its error.

On fixed features a policy is linear, so its moments are `jacobian @ weights` plus noise. The
weights get a normal prior whose scale the data choose. Draws of the error run that estimator on a
perturbation: weights from the prior, and noise from a multiplier bootstrap of the blocks' scores.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from causalseq.policies.mlp import Network
from causalseq.stats.clusters import block_scores, multipliers
from causalseq.stats.least_squares import whitener, with_constant
from causalseq.stats.shrinkage import Ridge
from causalseq.training.sample import Sample

Cleaner = Callable[[int, np.ndarray], np.ndarray]
DRAWS = 2000


class LastLayer:
    """A network's features on the usable rows, and two sets of directions among their weights.

    Attributes:
        features: (row, feature) values of the state, the last hidden layer and a constant.
        linear: Directions that give uncorrelated linear functions of unit variance.
        curved: The hidden units less their linear parts, with variances that sum to one.
    """

    def __init__(self, sample: Sample, basis: Network) -> None:
        self.sample, self.basis = sample, basis
        self.features = with_constant(np.hstack([sample.states, basis.units(sample.states)]))
        used = self.features[sample.rows]
        self.products = products = used.T @ used / len(used)
        centred = np.eye(len(products))
        centred[-1] -= products[-1]
        states, units = np.split(centred[:, :-1], [sample.states.shape[1]], axis=1)
        self.linear = states @ whitener(states.T @ products @ states)
        curved = units - self.linear @ (self.linear.T @ products @ units)
        self.curved = curved / np.sqrt(max(np.trace(curved.T @ products @ curved), 1e-12))

    def weights_of(self, outputs: np.ndarray, directions: np.ndarray | None = None) -> np.ndarray:
        """(feature, action) weights that come nearest to `outputs`, within any `directions`."""
        if directions is None:
            directions = whitener(self.products + 1e-7 * np.eye(len(self.products)))
        rows = self.sample.rows
        return directions @ (directions.T @ (self.features[rows].T @ outputs[rows])) / len(rows)

    def mean_square(self, weights: np.ndarray) -> np.ndarray:
        """That of the function with each of these (..., feature) weights."""
        return (weights @ self.products * weights).sum(-1)

    def curved_part(self, weights: np.ndarray) -> np.ndarray:
        """These (..., feature) weights, less the level and the linear part of their function."""
        straight = np.column_stack([np.eye(len(self.products))[-1], self.linear])
        return weights - weights @ self.products @ straight @ straight.T

    def levelled(self, move: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """`move` with the constant that leaves the noise a mean of zero."""
        noise = self.sample.actions - outputs - self.features @ move
        return np.vstack([move[:-1], move[-1] + noise[self.sample.rows].mean(0)])


class LayerMove(NamedTuple):
    """A move of the layer: its (feature, action) `mean`, and (draw, action, feature) `errors`."""

    mean: np.ndarray
    errors: np.ndarray


def by_regression(
    layer: LastLayer,
    outputs: np.ndarray,
    rows: np.ndarray,
    blocks: np.ndarray,
    cleaned: Cleaner,
    weights: np.ndarray | None = None,
) -> LayerMove:
    """Solve the last layer where the state is its own instrument.

    Args:
        cleaned: Takes an action's index and columns on `rows`, and removes from them whatever
            confounds that action: nothing for cloning, what is given, or predictable noise.
        weights: The `multipliers`, if they must be shared.
    """
    sample, random = layer.sample, layer.sample.random
    weights = multipliers(blocks, DRAWS, random) if weights is None else weights
    residuals, own = (sample.actions - outputs)[rows], layer.weights_of(outputs)
    straight = np.column_stack([np.eye(len(own))[-1], layer.linear])
    moves, errors = [], []
    for action, residual in enumerate(residuals.T):
        table = cleaned(action, np.column_stack([layer.features[rows], residual]))
        features, residual = table[:, :-1], table[:, -1]
        products = features.T @ features / len(rows)
        by_block = block_scores(blocks, features, residual)
        lines = straight @ whitener(straight.T @ products @ straight)
        curved = layer.curved - lines @ (lines.T @ products @ layer.curved)
        move, error = np.zeros(len(own)), np.zeros((DRAWS, len(own)))
        # The linear part has a wide prior. The curved part's is as wide as the policy is curved.
        for shape, scales in ((straight, np.array([3.0])), (curved, prior_scales(residual, 25))):
            axes = shape @ whitener(shape.T @ products @ shape)
            scores, jacobian = by_block @ axes, axes.T @ products
            ridge = Ridge(jacobian, [shape], scales, scores)
            move += ridge.mean(scores.sum(0))
            chances = ridge.plausibility(scores.sum(0) + jacobian @ own[:, action])
            error += ridge.errors(chances, weights @ (scores - scores.mean(0)), 0.0, random)
        moves.append(move)
        errors.append(error)
    return LayerMove(np.array(moves).T, np.stack(errors, axis=1))


def prior_scales(noise: np.ndarray, largest: float) -> np.ndarray:
    """Sizes for a prior, from a trace of the noise upward."""
    return np.geomspace(0.01 * max(noise.std(), 1e-3), largest, 19)


def unchanged(action: int, columns: np.ndarray) -> np.ndarray:
    return columns
