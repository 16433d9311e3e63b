"""Ridge regression on moment conditions, with a prior whose shape and scale the data choose."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.special


class _Axes(NamedTuple):
    """One shape of prior, along the axes where it and the moments are both uncorrelated."""

    left: np.ndarray
    noise: np.ndarray
    variances: np.ndarray
    gains: np.ndarray
    back: np.ndarray


class Ridge:
    """Bayesian inference of `weights` from `moments = jacobian @ weights + noise`.

    The prior is a mixture: `scale * shape @ normal`, for each of `scales` and `shapes`. `scores`
    are the (block, moment) terms of the noise.
    """

    def __init__(
        self,
        jacobian: np.ndarray,
        shapes: Sequence[np.ndarray],
        scales: np.ndarray,
        scores: np.ndarray,
        log_prior: np.ndarray | float = 0.0,
    ) -> None:
        self._jacobian, self._shapes, self._scales = jacobian, shapes, scales[:, None]
        self._log_prior, self._parts = log_prior, []
        floor = 0.5 * (scores**2).sum() / max(scores.shape[1], 1) + 1e-14
        for shape in shapes:
            left, strengths, right = np.linalg.svd(jacobian @ shape, full_matrices=False)
            # A direction that rests on a few blocks has too few scores to show its own noise.
            noise = np.maximum(((scores @ left) ** 2).sum(0), floor)
            variances = noise + (self._scales * strengths) ** 2
            gains = self._scales**2 * strengths / variances
            self._parts.append(_Axes(left, noise, variances, gains, right @ shape.T))

    def plausibility(self, moments: np.ndarray) -> np.ndarray:
        """The posterior probability of each (shape, scale)."""
        evidence = []
        for axes in self._parts:
            shrinkage = axes.noise / axes.variances
            explained = (moments @ axes.left) ** 2 / axes.noise * (1 - shrinkage)
            evidence.append((np.log(shrinkage) + explained).sum(1) / 2)
        return scipy.special.softmax(self._log_prior + np.array(evidence))

    def mean(self, moments: np.ndarray) -> np.ndarray:
        pairs = zip(self.plausibility(moments), self._parts, strict=True)
        means = [(chances @ a.gains * (moments @ a.left)) @ a.back for chances, a in pairs]
        return np.sum(means, axis=0)

    def errors(
        self,
        plausibility: np.ndarray,
        noise: np.ndarray,
        offsets: np.ndarray | float,
        random: np.random.Generator,
    ) -> np.ndarray:
        """Draws of truth less estimate, from draws of the `noise` and of `offsets` to the truth."""
        chosen = random.choice(plausibility.size, len(noise), p=plausibility.ravel())
        shapes, scales = np.unravel_index(chosen, plausibility.shape)
        errors = np.zeros((len(noise), self._jacobian.shape[1])) + offsets
        for index, (left, _, _, gains, back) in enumerate(self._parts):
            at, shape = shapes == index, self._shapes[index]
            normal = random.standard_normal((at.sum(), shape.shape[1]))
            errors[at] += self._scales[scales[at]] * normal @ shape.T
            moments = errors[at] @ self._jacobian.T + noise[at]
            errors[at] -= (gains[scales[at]] * (moments @ left)) @ back
        return errors
