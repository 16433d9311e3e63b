"""The log likelihood of each episode, for leave-one-out cross-validation."""

from dataclasses import replace

import numpy as np

from causalseq.methods.parametric.importance import Sample
from causalseq.methods.parametric.likelihood import StepLikelihood
from causalseq.methods.parametric.peaks import Peak
from causalseq.stats.hierarchy import Point


def pointwise(peak: Peak, sample: Sample) -> np.ndarray | None:
    """(chain, draw, cluster); None for moment conditions, which give the log no probability.

    A group's own parameters lean so hard on each of its episodes that no reweighting could leave
    one out. So they are summed out, given the group's other episodes:

        p(y | x, others) = p(y | x, d) p(d | x, others) / p(d | x, others, y)
    """
    target = peak.target
    if not isinstance(target.likelihood, StepLikelihood):
        return None
    densities = sample.densities.copy()
    if len(varying := target.varying):
        expansion = replace(target, temper=1.0).expansion(peak.point)  # as the densities are
        gradients, informations = (each[:, varying] for each in expansion)
        own = informations[..., varying]
        whole, centre = target.by_group(own)[target.owners], peak.point.by_group(varying)
        for draw in np.ndindex(densities.shape[:2]):
            point = Point(*(part[draw] for part in sample.points))
            moves = (point.by_group(varying) - centre)[target.owners]
            slopes = gradients - (informations @ moves[..., None])[..., 0]
            total = (target.by_group(slopes) - point.deviations / point.spreads**2)[target.owners]
            precision = whole + np.diag(point.spreads**-2.0)
            densities[draw] += _normal(total - slopes, precision - own) - _normal(total, precision)
    return target.likelihood.pointwise(densities)


def _normal(slopes: np.ndarray, precisions: np.ndarray) -> np.ndarray:
    """A normal's log density where it has these slopes, but for a constant."""
    squares = (slopes * np.linalg.solve(precisions, slopes[..., None])[..., 0]).sum(-1)
    return (np.linalg.slogdet(precisions)[1] - squares) / 2
