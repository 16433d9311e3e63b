"""The error that the last layer cannot see, read from the learning curve.

A last layer takes its features for granted, and so misses whatever they have yet to learn. If
squared error falls as a power of the log's length, then how far the fit moved between a quarter of
the log and all of it says how much error remains. The power is unknown, so each draw has its own.
"""

from __future__ import annotations

import numpy as np

from causalseq.methods.neural.learner import Solution

# From a rough function of many variables to a parametric one.
_POWERS = (0.35, 1.0)
_ALIGNMENT = 0.7


def with_remainder(solution: Solution, cloned: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The draws' (draw, action, feature) moves, and their (draw, action) squared error beyond."""
    layer, moves = solution.layer, solution.moves
    sample, count = layer.sample, len(solution.moves)
    training, held = sample.split(solution.rows)
    part = training[np.arange(len(training)) * 40 // len(training) % 4 == 0]
    rival = solution.refit(np.union1d(part, held)).on(sample.states)
    # Where the rival saw no states at all it may be wild, which says nothing of the curve.
    squares = (rival - solution.outputs) ** 2
    moved = np.minimum(squares[sample.rows], squares[part].max(0)).mean(0)
    powers = sample.random.uniform(*_POWERS, (count, 1))
    total = moved / ((len(solution.rows) / len(part)) ** powers - 1)
    total = np.maximum(total, solution.measures.get("game_value", 0.0))
    remainder = np.maximum(total - layer.mean_square(moves).mean(0), 0)

    # What is still to learn may be more of the correction that was made to cloning, or less of it.
    correction = layer.weights_of(solution.outputs - cloned).T
    size = layer.mean_square(correction)
    cosine = sample.random.uniform(-_ALIGNMENT, _ALIGNMENT, (count, 1))
    along = cosine * np.sqrt(remainder / np.maximum(size, np.maximum(remainder, 1e-30)))
    return moves + along[..., None] * correction, remainder - along**2 * size
