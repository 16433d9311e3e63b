"""Posterior draws without the digits that are far below their Monte Carlo error.

A wide fit has millions of draws. On a grid they compress to a quarter of their size.
"""

import numpy as np

# Rounding to this share of a standard deviation adds a fifty-thousandth to the variance.
_STEP = 1 / 64
_FEWEST_COLUMNS, _SPREAD_DRAWS, _CARRIERS = 30, 400, 32


def worth_rounding(draws: np.ndarray) -> bool:
    """For (chain, draw, ...) draws."""
    return draws[0, 0].size > _FEWEST_COLUMNS and draws.shape[1] >= _SPREAD_DRAWS


def rounded(draws: np.ndarray, spread: np.ndarray | float = np.inf) -> np.ndarray:
    """(chain, draw, ...) draws on a grid that is fine beside their own spread, and beside this."""
    spread = np.minimum(spread, _some(draws).std(0))
    moving = np.isfinite(spread) & (spread > 0)
    step = np.ldexp(1.0, np.frexp(np.where(moving, spread, 1) * _STEP)[1] - 1)
    values = draws / step
    np.rint(values, out=values, where=moving)
    values *= step
    # A few draws take up what rounding took from the sum, so that the mean stays as it was.
    values[:, :_CARRIERS] += np.where(moving, draws.sum(1) - values.sum(1), 0)[:, None] / _CARRIERS
    return values


def rounded_unknown(draws: np.ndarray) -> np.ndarray:
    """One that is always positive, such as a scale, stays so however skewed it is."""
    least = draws.min((0, 1))
    return rounded(draws, np.where(least > 0, least, np.inf))


def rounded_weights(draws: np.ndarray, products: np.ndarray) -> np.ndarray:
    """(chain, draw, action, column) weights on columns that have these mean `products`.

    Weights on columns that are nearly alike are loose, but their errors cancel. So the grid is
    also fine beside the spread of the function that they make.
    """
    moves = _some(draws) - _some(draws).mean(0)
    variances = np.maximum((moves @ products * moves).sum(-1).mean(0), 0)
    sizes = np.maximum(np.diag(products), np.finfo(float).tiny ** 0.5)
    return rounded(draws, np.sqrt(variances[:, None] / (len(products) * sizes)))


def _some(draws: np.ndarray) -> np.ndarray:
    return draws[0, :: draws.shape[1] // _SPREAD_DRAWS]
