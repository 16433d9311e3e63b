"""Clipped actions, as noisy readings of what the action would have been.

A clipped step says only that the unclipped action x lay beyond the limit. If the steps before give
x ~ N(μ, s²), then with α = (limit − μ) / s, λ = φ(α) / (1 − Φ(α)) and δ = λ(λ − α), the truncated
normal has mean μ + sλ and variance s²(1 − δ). A reading of μ + sλ / δ, with noise of variance
s²(1 − δ) / δ, leads a Kalman filter to those same moments, and gives the same score. So with these
stand-ins the likelihood stays Gaussian and banded. This is assumed-density filtering.
"""

import numpy as np
from scipy.special import erfcx

_SURE = 1e-6


def no_limits(actions: int) -> np.ndarray:
    """(2, action) lowest and highest values that clip nothing."""
    return np.outer([-np.inf, np.inf], np.ones(actions))


def stand_ins(
    mean: np.ndarray, spread: np.ndarray, limit: np.ndarray, side: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The readings, and their noise's variances."""
    alpha = side * (limit - mean) / spread
    hazard = np.sqrt(2 / np.pi) / erfcx(np.maximum(alpha, -20) / np.sqrt(2))
    delta = np.clip(hazard * (hazard - alpha), _SURE, 1 - _SURE)
    return mean + side * spread * hazard / delta, spread**2 * (1 - delta) / delta
