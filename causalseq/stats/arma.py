"""The exact likelihood of ARMA noise, by a banded Cholesky factor.

Noise such as `u[t] + u[t-1]` has a unit root, so it cannot be whitened by an inverted filter.
After Ansley's transformation, which applies the autoregression from step p on, its covariance is
banded. One factor then serves every unbroken run of steps.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from causalseq.stats import banded

# At a unit root the factor never settles, but after n steps it is within 1/n of where it would.
_FIRST_TRY, _LAST_TRY, _UNCHANGED = 256, 16_384, 1e-13
_CACHED_CELLS, _MOST_PADDED = 16_000, 2
_DIFFUSE = 8.0  # the log of the size, in shocks, of an effect about which nothing is known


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
        first, second = self.autoregressive, self.autoregressive + self.order
        return [parameters[..., :first], parameters[..., first:second], parameters[..., second:]]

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
    """The unbroken runs of steps among some rows of a log. All but `firsts` have a value a row."""

    def __init__(self, episode: np.ndarray, step: np.ndarray) -> None:
        rows = np.arange(len(step))
        new_episode = np.diff(episode, prepend=-1) != 0
        starts = np.flatnonzero(new_episode | (np.diff(step, prepend=0) != 1))
        lengths = np.diff(starts, append=len(step))
        self.firsts, self.start = starts, np.repeat(starts, lengths)
        self.position = rows - self.start
        self.remaining = np.repeat(lengths, lengths) - self.position
        self.longest = int(lengths.max(initial=0))
        self.episode_start = np.maximum.accumulate(np.where(new_episode, rows, 0))
        self._openings: dict[int, tuple[np.ndarray, Runs]] = {}
        self._overhangs: dict[int, np.ndarray] = {}

    def earlier(self, values: np.ndarray, lag: int) -> np.ndarray:
        """`values` from `lag` steps before, and zero where the run does not reach."""
        shifted = np.roll(values, lag, axis=0)
        shifted[self.position < lag] = 0
        return shifted

    def summed(self, values: np.ndarray) -> np.ndarray:
        """The sum of `values` over the run so far, this row included."""
        total = np.cumsum(values, axis=0)
        return total - (total - values)[self.start]

    def opening(self, steps: int) -> tuple[np.ndarray, Runs]:
        """The rows of each run's first steps, and their own runs."""
        if steps not in self._openings:
            rows = np.flatnonzero(self.position < steps)
            self._openings[steps] = rows, Runs(self.start[rows], self.position[rows])
        return self._openings[steps]

    def solved(self, factor: np.ndarray, values: np.ndarray) -> np.ndarray:
        """As `banded.solved`, for each run of each column. The `values` may be overwritten."""
        rows, width = values.shape
        cells = len(self.firsts) * self.longest
        if cells == rows:
            series = np.ascontiguousarray(values.T).reshape(-1, self.longest)
            return banded.solved(factor, series).reshape(width, rows).T
        if cells <= _MOST_PADDED * rows:
            padded = np.zeros((width, cells))
            padded[:, self._cells] = values.T
            series = banded.solved(factor, padded.reshape(-1, self.longest))
            return series.reshape(width, cells).take(self._cells, axis=1).T
        band = self.by_row(factor)
        band.flat[self.overhang(len(factor))] = 0
        return lapack.dtbtrs(band.T, values, uplo="L", overwrite_b=1)[0]

    @cached_property
    def _cells(self) -> np.ndarray:
        """Where each row lies if every run is padded to the longest."""
        return (np.cumsum(self.position == 0) - 1) * self.longest + self.position

    def by_row(self, by_position: np.ndarray) -> np.ndarray:
        """(row, ...) from (..., position) values, the last of which holds from then on."""
        return by_position.T.take(self.position, axis=0, mode="clip")

    def overhang(self, width: int) -> np.ndarray:
        """Flat indices of the entries in a (row, width) band that reach past a run's end."""
        if width not in self._overhangs:
            self._overhangs[width] = np.flatnonzero(np.arange(width) >= self.remaining[:, None])
        return self._overhangs[width]


class Blur(NamedTuple):
    """Further noise whose size, in shocks, is known.

    Attributes:
        variances: Of white noise at each row. It stands for what clipping hides.
        weights: Of a moving average of other shocks. It stands for what a sensor hides.
    """

    variances: np.ndarray | None = None
    weights: np.ndarray | None = None


def whiten(
    noise: Noise,
    parameters: np.ndarray,
    runs: Runs,
    values: np.ndarray,
    blur: Blur = Blur(),  # noqa: B008 (it is immutable)
    unknown: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's standardised one-step prediction errors, and each row's log scale.

    With shocks of size σ, a row's log density is `log N(error / σ) − log σ − log scale`. Any
    multiple of the (row, shape) `unknown` shapes may have been added to each run.
    """
    partial, weights, offset = noise.split(parameters)
    width, log_scale = values.shape[1], np.zeros(len(values))
    if not values.size:  # LAPACK writes out of bounds if given no columns
        return values, log_scale
    effects = [(offset[0], runs.episode_start)] if noise.offset else []
    if noise.offset:
        values = np.column_stack([values, np.ones(len(values))])
    if unknown is not None:
        values = np.hstack([values, unknown])
        effects += [(_DIFFUSE, runs.start)] * unknown.shape[1]
    if noise.order or noise.autoregressive or any(part is not None for part in blur):
        feedback = autoregression(partial)
        filtered = np.array(values, order="F")
        for lag, weight in enumerate(feedback, 1):
            weights_by_row = weight * (runs.position[lag:, None] >= len(feedback))
            for part in _column_blocks(values):
                filtered[lag:, part] -= values[:-lag, part] * weights_by_row
        # A pure autoregression is white by now, but for the first p steps of each run.
        pure = not noise.order and all(part is None for part in blur)
        rows, own = runs.opening(len(feedback)) if pure else (slice(None), runs)
        factor = _factor_of(feedback, np.append(1.0, weights), blur, own)
        if factor is None:
            return np.full((len(values), width), np.nan), log_scale
        if blur.variances is not None:
            values = lapack.dtbtrs(factor, filtered, uplo="L", overwrite_b=1)[0]
            log_scale = np.log(factor[0])
        else:
            values, log_scale[rows] = filtered, own.by_row(np.log(factor[0]))
            if pure:
                values[rows] = own.solved(factor, filtered[rows])
            else:
                values = own.solved(factor, filtered)
    for log_size, starts in reversed(effects):
        values, log_scale = _without_effect(values, log_size, starts, log_scale)
    return values, log_scale


def _column_blocks(values: np.ndarray) -> list[slice]:
    """Few enough columns at a time that what is made from them stays in the processor's cache."""
    width = max(_CACHED_CELLS // len(values), 1)
    return [slice(first, first + width) for first in range(0, values.shape[1], width)]


def unblurred(
    noise: Noise, parameters: np.ndarray, runs: Runs, series: np.ndarray, blur: Blur
) -> np.ndarray:
    """The expectation of a series without the blur's white noise: y − V Cov(y)⁻¹ y."""
    partial, weights, _ = noise.split(parameters[: noise.size])
    feedback = autoregression(partial)
    factor = _factor_of(feedback, np.append(1.0, weights), blur, runs)
    if blur.variances is None or factor is None:
        return series
    own = parameters[: noise.order + noise.autoregressive]
    errors = whiten(replace(noise, offset=False), own, runs, series[:, None], blur)[0]
    pulled = lapack.dtbtrs(factor, errors, uplo="L", trans="T")[0][:, 0]
    carried = pulled * (runs.position >= len(feedback))
    for lag, weight in enumerate(feedback, 1):
        pulled[:-lag] -= weight * carried[lag:]
    return series - blur.variances * pulled


def autoregression(partial: Any) -> Any:
    """Stationary coefficients from unconstrained ones, by Durbin–Levinson. For NumPy or JAX."""
    xp = partial.__array_namespace__()
    correlations = 0.99999 * xp.tanh(partial)
    weights = correlations[..., :0]
    for index in range(partial.shape[-1]):
        newest = correlations[..., index : index + 1]
        weights = xp.concatenate([weights - newest * weights[..., ::-1], newest], axis=-1)
    return weights


def _factor_of(
    feedback: np.ndarray, moving: np.ndarray, blur: Blur, runs: Runs
) -> np.ndarray | None:
    """The Cholesky factor, in LAPACK's lower band form; None if there is none.

    It serves any one run or, if the blur's variances make them differ, has all the rows.
    """
    first = _band(feedback, moving)
    if blur.weights is not None:
        other = _band(feedback, np.convolve(np.append(1, -feedback), blur.weights))
        width = max(len(first), len(other))
        first = np.sum([np.pad(x, ((0, width - len(x)), (0, 0))) for x in (first, other)], axis=0)
    if blur.variances is None:
        return _factor(first, runs.longest)
    band = runs.by_row(first)
    # Ansley's transformation carries each row's white noise to the next p rows.
    carried = np.outer(runs.position >= len(feedback), np.append(1, -feedback))
    carried[:, 0] = 1
    for near, far in combinations_with_replacement(range(len(feedback) + 1), 2):
        later = np.roll(carried[:, far], near - far)
        band[:, far - near] += carried[:, near] * later * runs.earlier(blur.variances, near)
    band.flat[runs.overhang(band.shape[1])] = 0
    factor, failure = lapack.dpbtrf(band.T, lower=1, overwrite_ab=1)
    return None if failure else factor


def _factor(first: np.ndarray, length: int) -> np.ndarray | None:
    """One run's factor, up to where its columns stop changing, from the band's `first` columns."""
    size = length if length <= 2 * _FIRST_TRY else _FIRST_TRY
    while True:
        factor, failure = lapack.dpbtrf(first.take(np.arange(size), 1, mode="clip"), lower=1)
        if failure:
            return None
        if size == length:
            return factor
        whole = factor[:, : -len(factor)]  # the last columns reach past the end
        change = np.ptp(whole[:, -2 * len(factor) :], axis=1).max()
        if size >= _LAST_TRY or change < _UNCHANGED * whole[0, -1]:
            return whole
        size = length if length <= 6 * size else 4 * size


def _band(feedback: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """The first p + 1 columns of the transformed noise's covariance. The rest repeat the last."""
    p, order = len(feedback), len(moving) - 1
    width = max(order, p) + 1
    band = np.zeros((width, p + 1))
    band[: order + 1] = np.correlate(moving, moving, "full")[order:, None]
    if p:
        response = moving.copy()
        for k in range(1, len(moving)):
            response[k] += feedback[:k] @ response[k - 1 :: -1][:p]
        # The covariance of the noise now with the moving average k steps later.
        cross = np.zeros(width)
        cross[: order + 1] = np.correlate(moving, response, "full")[order:]
        yule_walker = np.eye(p + 1)
        for k in range(p + 1):
            np.subtract.at(yule_walker[k], np.abs(k - np.arange(1, p + 1)), feedback)
        own = np.linalg.solve(yule_walker, cross[: p + 1])
        for column in range(p):
            band[:, column] = cross
            band[: p - column, column] = own[: p - column]
    return band


def _without_effect(
    values: np.ndarray, log_size: float, starts: np.ndarray, log_scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Subtract a random multiple of the last column, as the rows since `starts` estimate it."""

    def so_far(values: np.ndarray) -> np.ndarray:
        total = np.cumsum(values, axis=0) - values
        return total - total.take(starts, axis=0)

    errors, loading = values[:, :-1], values[:, -1:]
    variance = 1 / (np.exp(-2 * np.clip(log_size, -10, 10)) + so_far(loading**2))
    scale = np.sqrt(1 + loading**2 * variance)
    left, shares = np.empty(errors.shape, order="F"), loading * variance
    for part in _column_blocks(errors):
        left[:, part] = (errors[:, part] - shares * so_far(loading * errors[:, part])) / scale
    return left, log_scale + np.log(scale[:, 0])
