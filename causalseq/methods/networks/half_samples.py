"""The error that the last layer cannot see, from refits to halves of the episodes.

A last layer takes its features for granted. To learn how far they would move with other episodes,
the whole training is repeated on each of two random halves. If a fit to m of the n rows has the
squared error of the whole fit times n / m, then

    E|π_m − π_n|² = (n / m − 1) · E|π_n − π|².

Only the curvature is compared, since the last layer solves the linear part exactly.
"""

import numpy as np

from causalseq.methods.networks.clone import NetworkFit
from causalseq.training.splits import blocks

# These three were set on other problems than those that the manual reports coverage on.
_USUAL = 4.0  # the remainder, over the last layer's own error in the curvature
_LOG_SPREAD = 0.53  # of the true remainder around its estimate
_UNSEEN = 6.0  # curvature below so many times the last layer's error is not learned at all
_ALIGNMENT = 0.7


def squared_errors(fit: NetworkFit) -> tuple[np.ndarray, np.ndarray]:
    """Each standardised action's: the last layer's, and the remainder. This trains two networks."""
    sample = fit.layer.sample
    training, held = sample.split(fit.rows)
    block = blocks(sample.demos)[training]
    first = np.isin(block, sample.random.permutation(np.unique(block))[::2])
    if min(first.mean(), 1 - first.mean()) < 0.25:  # a few long stretches hold most of the rows
        first = np.arange(len(training)) < len(training) / 2
    remainders = []
    for half in (training[first], training[~first]):
        rival = fit.refit(np.union1d(half, held)).on(sample.states)
        squares = sample.curvature(rival - fit.outputs) ** 2
        # Where the rival saw no states at all it may be wild, which says nothing of the whole fit.
        moved = np.minimum(squares[sample.rows], squares[half].max(0)).mean(0)
        remainders.append(moved / (len(fit.rows) / len(half) - 1))
    return fit.layer.mean_square(fit.moves).mean(0), np.mean(remainders, axis=0)


def with_remainder(fit: NetworkFit, cloned: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The draws' (draw, action, feature) moves, and their (draw, action) squared error beyond."""
    layer, moves, random = fit.layer, fit.moves, fit.layer.sample.random
    floor, remainder = squared_errors(fit)
    # Two refits are a noisy gauge, so it is shrunk halfway to what is usual.
    usual = _USUAL * layer.mean_square(layer.curved_part(moves)).mean(0)
    remainder = (remainder + usual) / 2 * random.lognormal(0, _LOG_SPREAD, (len(moves), 1))
    # Refits that all stay straight agree, whether the expert is straight or only nearly so.
    learned = layer.sample.curvature(fit.outputs)[layer.sample.rows].var(0).sum()
    unseen = max(_UNSEEN - learned / max(floor.sum(), 1e-30), 0)
    remainder += unseen * floor * random.uniform(size=(len(moves), 1)) ** 3

    # What is still to learn may be more of the correction that was made to cloning, or less of it.
    correction = layer.weights_of(fit.outputs - cloned).T
    size = layer.mean_square(correction)
    cosine = random.uniform(-_ALIGNMENT, _ALIGNMENT, (len(moves), 1))
    along = cosine * np.sqrt(remainder / np.maximum(size, np.maximum(remainder, 1e-30)))
    return moves + along[..., None] * correction, remainder - along**2 * size
