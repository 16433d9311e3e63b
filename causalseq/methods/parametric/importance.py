"""A law's posterior from the normal hierarchy at its peak, corrected by importance sampling.

A draw's log weight is how far the exact posterior lies above the quadratic one. Summed over
hundreds of groups that would leave one draw with all the weight, however good each group's normal.
Then the weights correct the population's parameters alone: each is divided by that of a twin, which
has the same groups and noise about a population at its centre. The twins test the groups.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, judged
from causalseq.methods.parametric.peaks import Peak
from causalseq.stats.hierarchy import Conditional, Point

_DRAWS, _MOST_WORK = (400, 800), 2e8
_MOST_ROUNDS, _GOOD_ENOUGH, _TAILS, _AT_ONCE = 4, 0.7, 7, 100


class Sample(NamedTuple):
    """(chain, draw, ...) `points` and the clusters' `densities` there, with the sampler's check."""

    points: Point
    densities: np.ndarray
    check: Check
    statistics: Mapping[str, Any] = {}


class _Round(NamedTuple):
    moves: np.ndarray
    points: Point
    densities: np.ndarray
    weights: np.ndarray
    group_efficiency: float

    @property
    def efficiency(self) -> float:
        return float(_efficiency(self.weights))

    def moments(self) -> tuple[np.ndarray, ...]:
        """The moves' mean, and their principal variances and axes, with the heaviest flattened."""
        weights = np.minimum(self.weights, len(self.weights) ** -0.5) + 1e-300
        covariance = np.cov(self.moves.T, aweights=weights, ddof=0)
        centre = np.average(self.moves, axis=0, weights=weights)
        return centre, *np.linalg.eigh(np.atleast_2d(covariance))


def approximate(peak: Peak, seed: int) -> Sample:
    """If the normal's weights are uneven, Student's t is fitted to the weighted draws in turn."""
    random, size = np.random.default_rng(seed), peak.target.size
    pairs = int(np.clip(_MOST_WORK // len(peak.target.likelihood.rows), *_DRAWS)) // 2
    moves = _mirrored(random, pairs, size)
    best = latest = _weighed(peak, moves, np.zeros(len(moves)), random)
    for _ in range(_MOST_ROUNDS - 1):
        if best.efficiency > _GOOD_ENOUGH or not latest.efficiency:
            break
        centre, sizes, axes = latest.moments()
        widths = np.tile(np.sqrt(_TAILS / random.chisquare(_TAILS, (pairs, 1))), (2, 1))
        standard = widths * _mirrored(random, pairs, size)
        moves = centre + standard @ (axes * np.sqrt(np.maximum(sizes, 1))).T
        proposed = -(_TAILS + size) / 2 * np.log1p((standard**2).sum(1) / _TAILS)
        latest = _weighed(peak, moves, -(moves**2).sum(1) / 2 - proposed, random)
        gain, best = (
            latest.efficiency - best.efficiency,
            max(best, latest, key=lambda x: x.efficiency),
        )
        if gain < 0.1 and best.efficiency > 2 * thresholds.LEAST_EFFICIENCY:
            break
    # Along a curved ridge, only draws from near the peak have weight, and the rest goes unseen.
    chance = (1 - np.sqrt(min(size / (len(moves) * best.efficiency + 1), 1))) ** 2
    curved = best.moments()[1].min() < thresholds.NARROWEST_CORRECTION * chance
    weighs = best.efficiency >= thresholds.LEAST_EFFICIENCY and not curved
    check = judged(
        Code.APPROXIMATION,
        weighs and best.group_efficiency >= thresholds.LEAST_GROUP_EFFICIENCY,
        best.efficiency,
        curved=curved,
        groups=best.group_efficiency if len(peak.target.varying) else None,
    )
    kept = random.permutation(_resampled(best, weighs))[None]
    return Sample(Point(*(part[kept] for part in best.points)), best.densities[kept], check)


def _weighed(peak: Peak, moves: np.ndarray, ratios: np.ndarray, random: Any) -> _Round:
    """`moves` are the population's standard normals, and `ratios` their own log weights."""
    quadratic, pairs = peak.quadratic, len(moves) // 2
    shared = np.hstack([moves, _mirrored(random, pairs, len(peak.target.scales))])
    own = _mirrored(random, pairs, *peak.point.deviations.shape)
    strata = (np.arange(pairs) + 0.5) / pairs
    uniforms = random.permuted(np.outer(strata, np.ones(len(quadratic.varying))), axis=0)
    spreads, proposed = quadratic.spread_draws(np.tile(uniforms, (2, 1)))

    def remainders(normals: np.ndarray) -> list[np.ndarray]:
        blocks = np.split(np.arange(len(moves)), range(_AT_ONCE, len(moves), _AT_ONCE))
        parts = (
            _remainders(peak, quadratic.given(spreads[at]), normals[at], own[at]) for at in blocks
        )
        return list(map(np.concatenate, zip(*parts, strict=True)))

    shared_draws, deviations, densities, by_group, prior, marginal = remainders(shared)
    log_weights, groups = by_group.sum(1) + prior + marginal + ratios - proposed, 1.0
    if _efficiency(_normalised(log_weights)) < _GOOD_ENOUGH and own.size + shared.size > moves.size:
        *_, by_group, prior, _ = remainders(shared * (np.arange(shared.shape[1]) >= moves.shape[1]))
        with np.errstate(invalid="ignore"):
            log_weights -= by_group.sum(1) + prior
    if own.size:
        groups = float(_efficiency(_normalised(by_group)).mean())
    points = Point(shared_draws, deviations, spreads)
    return _Round(moves, points, densities, _normalised(log_weights), groups)


def _remainders(
    peak: Peak, given: Conditional, shared: np.ndarray, own: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Draws, their densities, and what the quadratic misses of each group and of the prior."""
    target, points = peak.target, given.at(shared, own)
    values = target.values(points)
    outputs = map(target.outputs, values)
    if (values == values[0]).all():  # as for the twins of a pooled fit
        outputs = [next(outputs)] * len(values)  # type: ignore[assignment]
    densities = np.array(list(map(target.densities, outputs, points.shared)))
    fit, prior = peak.quadratic.rises(points)
    by_group = target.by_group(densities.T).T / target.temper - fit
    missed = target.log_prior(points.shared) - prior
    return points.shared, points.deviations, densities, by_group, missed, given.log_marginal


def _resampled(found: _Round, weighs: bool) -> np.ndarray:
    """Systematically, in the order of the weights. Those that cannot be trusted are flattened."""
    weights = found.weights
    if not weighs:
        weights = np.minimum(weights, np.quantile(weights, 0.9)) + 1e-300 * np.isfinite(
            found.densities[:, 0]
        )
    order, count = np.argsort(weights, kind="stable"), len(weights)
    below = np.cumsum(weights[order])
    return order[np.searchsorted(below, below[-1] * (np.arange(count) + 0.5) / count)]


def _mirrored(random: np.random.Generator, pairs: int, *shape: int) -> np.ndarray:
    normals = random.standard_normal((pairs, *shape))
    return np.concatenate([normals, -normals])


def _normalised(log_weights: np.ndarray) -> np.ndarray:
    finite = np.isfinite(log_weights)
    return softmax(np.where(finite, log_weights, -1e300), axis=0) * finite


def _efficiency(weights: np.ndarray) -> np.ndarray:
    """Kish's effective sample size, as a share of the draws."""
    return weights.sum(0) ** 2 / np.maximum(len(weights) * (weights**2).sum(0), 1e-300)
