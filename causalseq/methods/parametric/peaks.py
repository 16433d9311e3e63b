"""The peaks of a law's posterior, by Levenberg-Marquardt steps from several starts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causalseq.errors import UndefinedDensity
from causalseq.methods.parametric.target import Target
from causalseq.stats.hierarchy import Conditional, Point, Quadratic

_MOST_STEPS, _MOST_DAMPING, _SETTLED, _SETTLED_SPREAD = 100, 1e8, 1e-3, 0.02
_MOST_CENTRINGS, _CENTRED = 8, 0.01
_SCREENED, _STARTS, _APART, _HOPELESS, _PLAIN_GAIN = 64, 4, 4.0, 50.0, 10.0


@dataclass(frozen=True, eq=False)
class Peak:
    """`settled` is false if the climb ran out of steps."""

    target: Target
    quadratic: Quadratic
    settled: bool = True

    @property
    def point(self) -> Point:
        return self.quadratic.point

    @cached_property
    def given(self) -> Conditional:
        return self.quadratic.given(self.point.spreads)

    @cached_property
    def log_mass(self) -> float:
        """By Laplace's approximation, and but for a constant."""
        return self.target.log_density(self.point) + float(self.given.log_volume)

    def apart(self, point: Point) -> np.ndarray:
        """For each of the law's unknowns, whether the point lies well outside this peak."""
        own = slice(self.target.size)
        spread = np.linalg.norm(self.given.root[own], axis=1)
        return np.abs(point.shared[own] - self.point.shared[own]) > _APART * spread


def climb(target: Target, point: Point, known: Peak | None = None) -> Peak:
    """To the top; or to a `known` peak, as soon as it is plain that the climb ends there.

    The spreads go to the top of their marginal. With the groups, theirs would be at zero.
    """
    damping, height = 1e-4, target.log_density(point)
    for _ in range(_MOST_STEPS):
        if known and not known.apart(point).any():
            return known
        quadratic = target.quadratic(point)
        before, point = point, point._replace(spreads=quadratic.likeliest_spreads())
        quadratic, height = (
            replace(quadratic, point=point),
            height + point.log_prior() - before.log_prior(),
        )
        steady = np.allclose(point.spreads, before.spreads, _SETTLED_SPREAD, 0)
        if steady and _hoped(quadratic, quadratic.given(point.spreads).at()) < _SETTLED:
            break
        while damping < _MOST_DAMPING:
            trial = quadratic.damped(damping).given(point.spreads).at()
            if (gained := target.log_density(trial) - height) >= 0:
                break
            damping = max(8 * damping, 1e-6)
        else:  # at a kink
            break
        damping *= 0.1 if gained > _hoped(quadratic, trial) / 2 else 2
        point, height = trial, height + gained
        if steady and gained < _SETTLED / 100:
            break
    else:
        return Peak(target, quadratic, settled=False)
    return Peak(target, quadratic)


def peaks(target: Target, near: Point | None = None) -> list[Peak]:
    """Distinct ones, highest first: from `near`, and from the priors' most promising draws."""
    pooled, draws = target.pooled(), target.law.priors.draws[:_SCREENED]
    screened = sorted(map(pooled.start, draws), key=pooled.log_density, reverse=True)
    starts = [pooled.start(0 * draws[0]), *screened[:_STARTS]]
    found = _from_each(pooled, [pooled.start(near.shared), *starts] if near else starts)
    if not target.law.varying:
        return found
    hopeful = (
        each.point.shared for each in found[:2] if each.log_mass > found[0].log_mass - _HOPELESS
    )
    alike = target.start(draws[0])
    starts = [alike._replace(shared=np.append(x, alike.shared[len(x) :])) for x in hopeful]
    found = _from_each(target, [target.start(near.shared, near), *starts] if near else starts)
    return [_regrouped(found[0]), *found[1:]]


def centred(peak: Peak) -> Peak:
    """With each group summed out, where a peak holds it at its best.

    That would fit the noise to what the groups have already taken up, and bias the rest. So the
    expansion is averaged over each group's normal, by cubature, as in variational inference.
    """
    target, point, varying = peak.target, peak.point, len(peak.target.varying)
    for index in range(_MOST_CENTRINGS if varying else 0):
        moves = np.sqrt(varying) * np.moveaxis(peak.quadratic.given(point.spreads).roots, -1, 0)
        around = [point._replace(deviations=point.deviations + x) for x in (*moves, *-moves)]
        with np.errstate(all="ignore"):
            quadratic = target.quadratic(point, around)
        if not np.isfinite(quadratic.informations.sum() + quadratic.gradients.sum()):
            break
        spreads = quadratic.likeliest_spreads()
        peak = Peak(target, replace(quadratic, point=point._replace(spreads=spreads)))
        mean = peak.given.at()
        if _hoped(peak.quadratic, mean) < _CENTRED * np.sqrt(point.deviations.size):
            break
        share = 0.5 if index else 1  # since nothing checks that a step gains
        point = Point(*(old + share * (new - old) for old, new in zip(point, mean, strict=True)))
    return peak


def _regrouped(peak: Peak) -> Peak:
    """A group may have a local peak of its own. One pass over the log tries a move for them all."""
    target, point = peak.target, peak.point

    def heights(deviations: np.ndarray) -> np.ndarray:
        values = target.values(point._replace(deviations=deviations))
        return target.by_group(target.densities(target.outputs(values), point.shared))

    places = target.law.priors.draws[:_SCREENED, None, target.varying]
    trials = np.broadcast_to(
        places - point.shared[target.varying], (_SCREENED, *point.deviations.shape)
    )
    gains = np.array(list(map(heights, trials))) - heights(point.deviations)
    if not (stuck := gains.max(0) > _PLAIN_GAIN).any():
        return peak
    best = trials[gains.argmax(0), np.arange(len(stuck))]
    deviations = np.where(stuck[:, None], best, point.deviations)
    other = climb(target, Point(point.shared, deviations, np.abs(deviations).max(0)))
    return max(peak, other, key=lambda each: each.log_mass)


def _hoped(quadratic: Quadratic, trial: Point) -> float:
    fit, prior = quadratic.rises(trial)
    return float(fit.sum() + prior + trial.log_prior() - quadratic.point.log_prior())


def _from_each(target: Target, starts: list[Point]) -> list[Peak]:
    kept: list[Peak] = []
    for start in (each for each in starts if np.isfinite(target.log_density(each))):
        found, kept = [*kept, climb(target, start, kept[0] if kept else None)], []
        for peak in sorted(found, key=lambda each: -each.log_mass):
            if all(other.apart(peak.point).any() for other in kept):
                kept.append(peak)
    if not kept:
        raise UndefinedDensity
    return kept
