"""The general tests that the checks are made from."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from causalseq.stats.least_squares import NEGLIGIBLE, orthonormal, whitener


class Significance(NamedTuple):
    """A test's result. `effect_size` is a share of variance, unless the test says otherwise."""

    statistic: float
    p_value: float
    effect_size: float


NO_EFFECT = Significance(0.0, 1.0, 0.0)


def score_test(regressors: np.ndarray, errors: np.ndarray) -> Significance:
    """The Lagrange multiplier test that `regressors` do not predict uncorrelated `errors`.

    It is robust to heteroskedasticity. Residualise both on whatever was fitted.
    """
    # Directions that the fit has nearly used up hold little but its rounding error.
    scores = orthonormal(regressors, floor=1e-7) * (errors / errors.std())[:, None]
    means = scores.mean(0)
    white = means @ whitener(scores.T @ scores / len(scores))
    if not len(white):
        return NO_EFFECT
    statistic = float(len(scores) * (white @ white))
    return Significance(statistic, float(chdtrc(len(white), statistic)), float(means @ means))


def hotelling(scores: np.ndarray, effect_size: float) -> Significance | None:
    """Hotelling's T², as an F statistic, that independent (block, moment) scores have mean zero.

    None if there are too few blocks.
    """
    count = len(scores)
    if count < 2 * scores.shape[1] + 4 or not scores.size:
        return None
    if not scores.any():
        return NO_EFFECT
    scores = scores / np.abs(scores).max()
    white = scores.mean(0) @ whitener(np.atleast_2d(np.cov(scores.T)))
    if not (rank := len(white)):  # every block has the same score, which is not zero
        return Significance(float(count) / NEGLIGIBLE, 0.0, effect_size)
    statistic = float(count * (white @ white) * (count - rank) / (rank * (count - 1)))
    return Significance(statistic, float(fdtrc(rank, count - rank, statistic)), effect_size)


def bonferroni(tests: Iterable[Significance | None]) -> Significance | None:
    """The most significant of the tests that could be computed, corrected for their number."""
    known = [test for test in tests if test is not None]
    worst = min(known, key=lambda test: test.p_value, default=None)
    return worst and worst._replace(p_value=min(1.0, worst.p_value * len(known)))
