"""A linear policy with its sampling uncertainty."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from causalseq.inference.cells import Partition

DRAWS = 4000


@dataclass(frozen=True)
class Estimate:
    """`weights` is (action, state + 1), with the intercept last.

    `influence` is (cell, action, state + 1): each cell's share of the estimation error.
    """

    weights: np.ndarray
    influence: np.ndarray
    partition: Partition

    @property
    def gain(self) -> np.ndarray:
        return self.weights[:, :-1]

    @property
    def intercept(self) -> np.ndarray:
        return self.weights[:, -1]

    def shares(self) -> np.ndarray:
        """The influence of each cluster that has any rows in use."""
        shares = self.partition.by_cluster(self.influence)
        used = np.abs(shares).sum((1, 2)) > 0
        return shares[used] if used.sum() > 1 else shares

    def draws(self, seed: int) -> np.ndarray:
        """(draw, action, state + 1) from the posterior of the weights."""
        return student_draws(self.weights, self.shares(), seed)


def student_draws(centre: np.ndarray, shares: np.ndarray, seed: int) -> np.ndarray:
    """Student's t draws whose scale is the sandwich covariance of independent `shares`.

    This is the posterior, under flat priors, of a normal model for the shares. Draws come in
    mirrored pairs, so that their mean is `centre` exactly.
    """
    random = np.random.default_rng(seed)
    count = len(shares)
    root = shares.reshape(count, -1)
    if count > root.shape[1]:
        root = np.linalg.qr(root).R
    scale = np.sqrt(count / random.chisquare(max(count - 1, 1), (DRAWS // 2, 1)))
    moves = scale * random.standard_normal((DRAWS // 2, len(root))) @ root
    return centre + np.concatenate([moves, -moves]).reshape(DRAWS, *centre.shape)
