"""The last stage of a fit by instruments: the network's linear part, in closed form.

The optimal instruments are the filtered states as the first stage predicts them. The curvature is
left as training made it, since the instruments see too little of it for an exact solution to help.
"""

import numpy as np

from causalseq.methods.networks.critic import Critic, leading
from causalseq.methods.networks.final_layer import (
    DRAWS,
    LastLayer,
    LayerMove,
    by_regression,
    prior_scales,
    unchanged,
)
from causalseq.methods.networks.first_stage import FirstStage
from causalseq.stats.clusters import block_scores, multipliers
from causalseq.stats.shrinkage import Ridge

# The curvature errs as plain regression's would, unless controls leave less of the noise than this.
_USUALLY_LEFT = 0.25


def by_moments(
    layer: LastLayer,
    stage: FirstStage,
    critic: Critic,
    outputs: np.ndarray,
    cloned: np.ndarray,
    noise_left: np.ndarray | float,
) -> LayerMove:
    """Solve the linear part on efficient moments, with a prior on how wrong cloning is.

    It starts from cloning's, and leaves it only as far as the instruments demand.

    Args:
        noise_left: The share of each action's noise under which the curvature was trained.
    """
    sample, rows, blocks = layer.sample, critic.rows, critic.blocks
    weights = multipliers(blocks, DRAWS, sample.random)
    # Noise can bias only the part of the state that the instruments do not predict.
    seen = critic.features.T @ layer.features[rows] @ layer.linear / len(rows)
    predicted, axes = np.linalg.eigh(seen.T @ seen)
    unpredicted = np.maximum(1 - predicted, 1e-4)
    shape = layer.linear @ axes * np.sqrt(unpredicted / unpredicted.sum())

    table = stage.filtered(outputs, np.hstack([layer.features, sample.actions - outputs])[rows])
    features, residuals = np.hsplit(table, [layer.features.shape[1]])
    optimal = np.hstack([stage.expected(features @ layer.linear), stage.foreseen(None)])
    instruments = leading(optimal, stage.given, stage.instruments[rows])
    jacobian = instruments.T @ features / len(rows)

    move = layer.weights_of(cloned - outputs, layer.linear)
    errors = by_regression(layer, outputs, rows, blocks, unchanged, weights).errors
    quieter = np.sqrt(np.minimum(noise_left / _USUALLY_LEFT, 1))
    errors -= np.reshape(1 - quieter, (-1, 1)) * layer.curved_part(errors)
    for action, residual in enumerate(residuals.T):
        # A bias may be anything from a trace of the noise to more than the action's own spread.
        scores, scales = block_scores(blocks, instruments, residual), prior_scales(residual, 3)
        ridge = Ridge(jacobian, [shape], scales, scores, -np.log1p((2 * scales) ** 2))
        moments = scores.sum(0) - jacobian @ move[:, action]
        move[:, action] += ridge.mean(moments)
        noise = weights @ (scores - scores.mean(0))
        errors[:, action] = ridge.errors(
            ridge.plausibility(moments), noise, errors[:, action], sample.random
        )
    return LayerMove(layer.levelled(move, outputs), errors)
