"""The error that the last layer cannot see, read from the learning curve.

A last layer takes its features for granted, so its own error is a floor. How far the fit moved
between a part of the log and all of it gives a ceiling: what would remain if error fell only
slowly with the log's length. While features are still being learned it falls much faster, and the
two lie far apart. So each draw lies between them on a log scale, most often near the middle.
"""

import numpy as np

from causalseq.methods.networks.clone import NetworkFit

_SLOWEST_POWER = 0.25  # a parametric fit's squared error falls with the power 1
_ALIGNMENT = 0.7


def floor_and_ceiling(fit: NetworkFit) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on the expected squared error of each standardised action. This trains a network."""
    sample = fit.layer.sample
    training, held = sample.split(fit.rows)
    part = training[np.arange(len(training)) * 40 // len(training) % 4 == 0]
    rival = fit.refit(np.union1d(part, held)).on(sample.states)
    # Where the rival saw no states at all it may be wild, which says nothing of the curve.
    squares = (rival - fit.outputs) ** 2
    moved = np.minimum(squares[sample.rows], squares[part].max(0)).mean(0)
    ceiling = moved / ((len(fit.rows) / len(part)) ** _SLOWEST_POWER - 1)
    floor = fit.layer.mean_square(fit.moves).mean(0)
    return floor, np.maximum(ceiling, floor)


def with_remainder(fit: NetworkFit, cloned: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The draws' (draw, action, feature) moves, and their (draw, action) squared error beyond."""
    layer, moves, random = fit.layer, fit.moves, fit.layer.sample.random
    floor, ceiling = floor_and_ceiling(fit)
    # What the instruments still predict of the residual is error for certain, and not all of it.
    violation = fit.measures.get("game_value", 0.0)
    least, most = np.maximum(floor, violation), np.maximum(ceiling, 4 * violation)
    place = random.beta(2, 2, (len(moves), 1))
    remainder = np.maximum(least ** (1 - place) * most**place - floor, 0)

    # What is still to learn may be more of the correction that was made to cloning, or less of it.
    correction = layer.weights_of(fit.outputs - cloned).T
    size = layer.mean_square(correction)
    cosine = random.uniform(-_ALIGNMENT, _ALIGNMENT, (len(moves), 1))
    along = cosine * np.sqrt(remainder / np.maximum(size, np.maximum(remainder, 1e-30)))
    return moves + along[..., None] * correction, remainder - along**2 * size
