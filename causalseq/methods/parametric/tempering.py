"""Allow for what a law's likelihood leaves out: groups with more noise, and scores that cluster."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, ndtri, stdtrit

from causalseq.diagnosis import thresholds
from causalseq.diagnosis.tangent import groups_of
from causalseq.methods.parametric.likelihood import StepLikelihood
from causalseq.methods.parametric.noisy_actions import NoisyActions
from causalseq.methods.parametric.peaks import Peak, climb
from causalseq.stats.clusters import sums_by

_PLAIN_T, _FEWEST_CLUSTERS = 3.0, 3


def levelled(peak: Peak) -> Peak:
    """With each group's own size of noise, shrunk toward the rest, if those plainly differ."""
    target, likelihood = peak.target, peak.target.likelihood
    if not (target.law.varying and isinstance(likelihood, NoisyActions)):
        return peak
    outputs, levels = target.outputs(target.values(peak.point)), []
    for clusters, squares in likelihood.squared_errors(outputs, target.nuisance(peak.point.shared)):
        groups, count = target.owners[clusters], len(target.groups)
        steps, sums = (np.bincount(groups, x, count) for x in (None, squares - squares.mean()))
        variance = np.var(squares - (sums / np.maximum(steps, 1))[groups]) + 1e-300
        statistic = np.sum(sums**2 / np.maximum(steps, 1)) / variance
        level = np.ones(count)
        if chdtrc(count - 1, statistic) < thresholds.LEVEL and squares.mean() > 0.5:
            # The groups' inverse-gamma prior counts for this many steps, by its moments.
            prior = steps.sum() / (statistic - count + 1)
            level = np.sqrt(1 + sums / squares.mean() / (steps + prior))
        levels.append(level[target.owners])
    if np.ptp(levels) == 0:
        return peak
    likelihood = NoisyActions(likelihood.fitted, likelihood.clusters, np.array(levels))
    return climb(replace(target, likelihood=likelihood), peak.point)


def tempered(peak: Peak) -> Peak:
    """Widened, if the scores plainly vary more than the likelihood says that they do.

    The steps' do under shocks of varying size, or shocks that several actions share. The episodes'
    and the groups' do if those differ a little.
    """
    target, demos, root = peak.target, peak.target.demos, peak.given.root
    if not isinstance(target.likelihood, StepLikelihood):
        return peak
    directions = root[: target.size + len(target.likelihood.start)] @ root[: target.size].T
    scores, claimed = np.zeros((2, len(demos.step), target.size))
    for rows, own, roots in target.likelihood.terms(*target.linearised(peak.point)):
        scores[rows] += own @ directions
        claimed[rows] += ((roots @ directions) ** 2).sum(1)
    seen, total = (scores**2).sum(0), claimed.sum(0) + 1e-300
    ratios = np.where(seen - total > _PLAIN_T * np.sqrt((scores**4).sum(0)), seen / total, 1)
    scores -= claimed * scores.sum(0) / total  # which balances the priors' pull
    clusterings = demos.episode, groups_of(demos)[1][demos.episode] + 1
    temper = max(ratios.max(), *(_between(x, scores, claimed, ratios) for x in clusterings))
    return climb(replace(target, temper=float(temper)), peak.point) if temper > 1 else peak


def _between(
    clusters: np.ndarray, scores: np.ndarray, claimed: np.ndarray, known: np.ndarray
) -> float:
    """The clusters' largest ratio of variances that plainly exceeds the `known` one.

    It is raised to give a normal the 90% interval of Student's t.
    """
    sums, claims = sums_by(clusters, scores).T, sums_by(clusters, claimed).T
    total = claims.sum(1) + 1e-300
    count = np.maximum(total**2 / ((claims**2).sum(1) + 1e-300), 1.5)
    ratios = (sums**2).sum(1) / total * count / (count - 1)
    plain = chdtrc(count - 1, (count - 1) * ratios / known) * len(ratios) < thresholds.HINT_LEVEL
    widened = ratios * (stdtrit(count - 1, 0.95) / ndtri(0.95)) ** 2
    return float(np.max(widened[plain & (count >= _FEWEST_CLUSTERS)], initial=1.0))
