"""The exact likelihood of ARMA noise, by a banded Cholesky factor.

Noise such as `u[t] + u[t-1]` has a unit root, so it cannot be whitened by an inverted filter.
After Ansley's transformation, which applies the autoregression from step p on, its covariance is
banded. One factor then serves every unbroken run of steps.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

_FIRST_TRY, _UNCHANGED = 256, 1e-13


@dataclass(frozen=True)
class Noise:
    """A shape of noise: moving-average `order`, `autoregressive` order, and a per-episode offset.

    Its parameters, all unconstrained, are the inverse hyperbolic tangents of the partial
    autocorrelations, the moving-average weights, and the log of the offset's size in shocks.
    """

    order: int = 0
    autoregressive: int = 0
    offset: bool = False

    @property
    def size(self) -> int:
        return self.order + self.autoregressive + self.offset

    def nests(self, other: Noise) -> bool:
        return (
            self.order >= other.order
            and self.autoregressive >= other.autoregressive
            and self.offset >= other.offset
        )

    def split(self, parameters: np.ndarray) -> list[np.ndarray]:
        return np.split(parameters, [self.autoregressive, self.autoregressive + self.order], -1)

    def named(self, parameters: np.ndarray, shocks: np.ndarray) -> dict[str, Any]:
        """(..., action, parameter) draws and the shocks' sizes, as the posterior names them.

        Each comes with the names of its last dimensions.
        """
        partial, weights, offset = self.split(parameters)
        named: dict[str, Any] = {"noise_scale": (("action",), shocks)}
        if self.order:
            named["moving_average"] = (("action", "moving_average_lag"), weights)
        if self.autoregressive:
            named["autoregression"] = (("action", "autoregression_lag"), autoregression(partial))
        if self.offset:
            named["offset_scale"] = (("action",), np.exp(offset[..., 0]) * shocks)
        return named


class Runs:
    """The unbroken runs of steps among some rows of a log.

    A likelihood conditions on the first `given` steps of each run, and scores the `count` others.
    """

    def __init__(self, episode: np.ndarray, step: np.ndarray, given: int = 0) -> None:
        rows = np.arange(len(step))
        new_episode = np.diff(episode, prepend=-1) != 0
        starts = np.flatnonzero(new_episode | (np.diff(step, prepend=0) != 1))
        lengths = np.diff(starts, append=len(step))
        self.position = rows - np.repeat(starts, lengths)
        self.remaining = np.repeat(lengths, lengths) - self.position
        self.longest = int(lengths.max(initial=0))
        self.episode_start = np.maximum.accumulate(np.where(new_episode, rows, 0))
        self.given, self.scored = given, self.position >= given
        self.count = int(self.scored.sum())
        self._overhangs: dict[int, np.ndarray] = {}

    def earlier(self, values: np.ndarray, lag: int) -> np.ndarray:
        """`values` from `lag` steps before, and zero where the run does not reach."""
        shifted = np.roll(values, lag, axis=0)
        shifted[self.position < lag] = 0
        return shifted

    def overhang(self, width: int) -> np.ndarray:
        """Flat indices of the entries in a (row, width) band that reach past a run's end."""
        if width not in self._overhangs:
            self._overhangs[width] = np.flatnonzero(np.arange(width) >= self.remaining[:, None])
        return self._overhangs[width]


def whiten(
    noise: Noise, parameters: np.ndarray, runs: Runs, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's standardised one-step prediction errors, and each row's log scale.

    With shocks of size σ, a row's log density is `log N(error / σ) − log σ − log scale`.
    Both are zero on the rows that are not scored.
    """
    partial, weights, offset = noise.split(parameters)
    log_scale = np.zeros(len(values))
    if noise.offset:
        values = np.column_stack([values, np.ones(len(values))])
    if noise.order or noise.autoregressive:
        feedback = autoregression(partial)
        filtered = np.array(values, order="F")
        for lag, weight in enumerate(feedback, 1):
            settled = runs.position[lag:, None] >= len(feedback)
            filtered[lag:] -= weight * values[:-lag] * settled
        factor = _factor(feedback, weights, runs.longest)
        if factor is None:
            return np.full(filtered[:, : values.shape[1] - noise.offset].shape, np.nan), log_scale
        band = factor.T.take(runs.position, axis=0, mode="clip")
        band.flat[runs.overhang(len(factor))] = 0
        values = lapack.dtbtrs(band.T, filtered, uplo="L", overwrite_b=1)[0]
        log_scale = np.log(factor[0]).take(runs.position, mode="clip")
    if noise.offset:
        errors, loading = values[:, :-1], values[:, -1:]
        values, log_scale = _without_offset(errors, loading, offset[0], runs, log_scale)
    if runs.given:
        return values * runs.scored[:, None], log_scale * runs.scored
    return values, log_scale


def autoregression(partial: Any) -> Any:
    """Stationary coefficients from unconstrained ones, by Durbin–Levinson. For NumPy or JAX."""
    xp = partial.__array_namespace__()
    correlations = 0.99999 * xp.tanh(partial)
    weights = correlations[..., :0]
    for index in range(partial.shape[-1]):
        newest = correlations[..., index : index + 1]
        weights = xp.concatenate([weights - newest * weights[..., ::-1], newest], axis=-1)
    return weights


def _factor(feedback: np.ndarray, weights: np.ndarray, length: int) -> np.ndarray | None:
    """The band's Cholesky factor, up to where its columns stop changing; None if there is none."""
    size = length if length <= 2 * _FIRST_TRY else _FIRST_TRY
    while True:
        factor, failure = lapack.dpbtrf(_band(feedback, weights, size), lower=1)
        if failure:
            return None
        if size == length:
            return factor
        whole = factor[:, : -len(factor)]  # the last columns reach past the end
        if np.ptp(whole[:, -2 * len(factor) :], axis=1).max() < _UNCHANGED * whole[0, -1]:
            return whole
        size = length if length <= 6 * size else 4 * size


def _band(feedback: np.ndarray, weights: np.ndarray, length: int) -> np.ndarray:
    """The transformed noise's covariance, in LAPACK's lower band form."""
    p, moving = len(feedback), np.append(1.0, weights)
    width = max(len(moving), p)
    band = np.zeros((width, length), order="F")
    band[: len(moving)] = np.correlate(moving, moving, "full")[len(weights) :, None]
    if p:
        response = moving.copy()
        for k in range(1, len(moving)):
            response[k] += feedback[:k] @ response[k - 1 :: -1][:p]
        # The covariance of the noise now with the moving average k steps later.
        cross = np.zeros(width + 1)
        cross[: len(moving)] = np.correlate(moving, response, "full")[len(weights) :]
        yule_walker = np.eye(p + 1)
        for k in range(p + 1):
            np.subtract.at(yule_walker[k], np.abs(k - np.arange(1, p + 1)), feedback)
        own = np.linalg.solve(yule_walker, cross[: p + 1])
        for column in range(min(p, length)):
            band[:, column] = cross[:width]
            band[: p - column, column] = own[: p - column]
    return band


def _without_offset(
    errors: np.ndarray, loading: np.ndarray, log_size: float, runs: Runs, log_scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Subtract the offset as the episode's earlier steps estimate it."""

    def so_far(values: np.ndarray) -> np.ndarray:
        total = np.cumsum(values, axis=0) - values
        return total - total[runs.episode_start]

    variance = 1 / (np.exp(-2 * np.clip(log_size, -10, 10)) + so_far(loading**2))
    scale = np.sqrt(1 + loading**2 * variance)
    errors = (errors - loading * variance * so_far(loading * errors)) / scale
    return errors, log_scale + np.log(scale[:, 0])
