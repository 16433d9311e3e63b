"""What a law's peaks say of its parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.special import chdtrc

from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, failure, judged
from causalseq.diagnosis.findings import Note
from causalseq.methods.parametric.peaks import Peak
from causalseq.policies.shapes import labels_of

_FLAT = 1e-6


def prior_check(peak: Peak) -> Check | None:
    """A failure if the log rejects the values at which the priors hold the law: a score test."""
    quadratic, size = peak.quadratic, peak.target.size
    kept = np.where(np.arange(len(quadratic.pull)) < size, _FLAT, 1)
    freed = replace(quadratic, pull=kept * quadratic.pull, stiffness=kept * quadratic.stiffness)
    given = freed.given(peak.point.spreads)
    step, root = given.mean[:size], given.root[:size, :size]
    statistic = np.sum(np.linalg.solve(root, step) ** 2)
    if not peak.settled or (p_value := chdtrc(size, statistic)) >= thresholds.LEVEL:
        return None
    pulls = np.abs(quadratic.pull[:size]) * np.linalg.norm(root, axis=1)
    names = compress(labels_of(peak.target.law.priors.free_shapes), pulls >= pulls.max() / 2)
    return judged(Code.PRIORS_AGREE, False, statistic, p_value, names=list(names))


def mode_check(found: Sequence[Peak]) -> Check | None:
    """A failure if a second peak holds a fair share of the posterior."""
    best, priors = found[0], found[0].target.law.priors
    for other in found[1:]:
        if other.settled and 2 * (best.log_mass - other.log_mass) < thresholds.BIC_WINDOW:
            names = list(compress(labels_of(priors.free_shapes), best.apart(other.point)))
            return failure(Code.SINGLE_MODE, names=names)
    return None


def parameter_notes(peak: Peak) -> Iterator[Note]:
    """Name those that the log leaves at their priors, and those that it tells only together."""
    target, own = peak.target, slice(peak.target.size)
    root, labels = peak.given.root[own, own], labels_of(target.law.priors.free_shapes)
    covariance, precision = root @ root.T, np.linalg.inv(root).T @ np.linalg.inv(root)
    # The share of the prior's variance that is left, along each axis on which both are independent.
    prior_root = np.linalg.cholesky(peak.quadratic.stiffness[own, own])
    left, axes = np.linalg.eigh(prior_root.T @ covariance @ prior_root)
    parts = np.linalg.solve(prior_root.T, axes) ** 2 * left
    untold = parts[:, left > thresholds.UNTOLD_VARIANCE].sum(1) > np.diag(covariance) / 2
    alone = np.diag(peak.quadratic.stiffness)[own] / np.diag(precision) > thresholds.UNTOLD_VARIANCE
    inflated = np.diag(covariance) * np.diag(precision) > thresholds.TIED_INFLATION
    tied = (untold | inflated) & ~alone
    if tied.sum() < 2:
        alone, tied = alone | (tied & untold), 0 * tied
    # Far out in a prior's tail the likelihood may be flat too, but it was the log that led there.
    alone &= np.abs(peak.point.shared[own]) < thresholds.UNMOVED_POSITION
    if alone.any():
        yield Note("left_at_prior", names=list(compress(labels, alone)))
    if tied.any() and not target.law.formula.linear:  # the log's reader names collinear columns
        yield Note("tied_parameters", names=list(compress(labels, tied)))
