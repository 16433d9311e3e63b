"""The general tests that the checks are made from."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from causalseq.stats.least_squares import NEGLIGIBLE, any_whitener, residualise, whitener


class Significance(NamedTuple):
    """A test's result. `effect_size` is a share of variance, unless the test says otherwise."""

    statistic: float
    p_value: float
    effect_size: float


NO_EFFECT = Significance(0.0, 1.0, 0.0)
# Up to this many columns, fitting them leaves no mark on a test of the residuals.
FEW_FITTED = 12
_FEW, _MANY = 6, 24  # regressors
_WORTH_DOUBT, _MOST_INFLATED = 0.01, 2.5


def score_test(regressors: np.ndarray, errors: np.ndarray, used: int = 0) -> Significance:
    """The Lagrange multiplier test that `regressors` do not predict uncorrelated `errors`.

    It is robust to heteroskedasticity. Residualise both on whatever was fitted. If that `used`
    many columns, say so: the errors have then shrunk, and chance alone explains a fair share.
    """
    # Directions that the fit has nearly used up hold little but its rounding error.
    axes = any_whitener(regressors.T @ regressors / len(errors), floor=1e-7)
    scores = regressors * (errors / errors.std())[:, None]
    means = errors @ regressors @ axes / (len(errors) * errors.std())
    white = means @ any_whitener(axes.T @ (scores.T @ scores / len(scores)) @ axes)
    if not len(white):
        return NO_EFFECT
    statistic = float((len(errors) - used) * (white @ white))
    share = max(float(means @ means) - bool(used) * len(means) / max(len(errors) - used, 1), 0.0)
    return Significance(statistic, float(chdtrc(len(white), statistic)), share)


def against_placebos(
    regressors: np.ndarray, fitted: np.ndarray, errors: Sequence[np.ndarray], firsts: np.ndarray
) -> list[Significance]:
    """For each of `errors`, the `score_test` of what `regressors` add to many `fitted` columns.

    In closed loop, many slow regressors seem to predict the errors even if they come from another
    part of the log. So a result that this could account for is measured against such placebos,
    which begin at some of the runs' `firsts`. The fitted columns are orthonormal.
    """
    used, (rows, count) = fitted.shape[1], regressors.shape
    added = residualise(regressors, fitted)
    tests = [score_test(added, each, used) for each in errors]
    gross = _MOST_INFLATED * max(count, _MANY)
    doubted = [at for at, t in enumerate(tests) if t.p_value < _WORTH_DOUBT and t.statistic < gross]
    if count < _FEW or not doubted:
        return tests
    worst = errors[max(doubted, key=lambda at: tests[at].statistic)]
    parts = 3 if count >= _MANY else 7
    shifts = [firsts[len(firsts) * at // parts] or rows * at // parts for at in range(1, parts)]
    placebos = (residualise(np.roll(regressors, shift, axis=0), fitted) for shift in shifts)
    inflation = np.mean([score_test(each, worst, used).statistic for each in placebos]) / count
    for at in doubted if inflation > 1 else ():
        statistic = float(tests[at].statistic / inflation)
        p_value = float(fdtrc(count, len(shifts) * count, statistic / count))
        tests[at] = Significance(statistic, max(p_value, tests[at].p_value), tests[at].effect_size)
    return tests


def without_echo(errors: np.ndarray, fitted: np.ndarray, lags: int) -> np.ndarray:
    """Residuals on orthonormal `fitted` columns, less the autocorrelation that fitting gave them.

    As Durbin and Watson found, white errors leave residuals whose autocorrelation at lag j is
    −Σ ρ(j) / n, summed over the columns. A hundred smooth columns make that plainly significant.
    """
    (rows, width), flat = fitted.shape, fitted.ravel()
    echo = [flat[lag * width :] @ flat[: -lag * width] / rows**2 for lag in range(1, lags + 1)]
    return errors + np.convolve(errors, [0, *echo])[:rows]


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
