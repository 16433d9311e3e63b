"""Numerics that differ when there are many series, regressors or draws."""

import numpy as np
import pytest
from scipy.linalg import solve_triangular
from scipy.signal import lfilter

from causalseq.stats import banded
from causalseq.stats.arma import Runs
from causalseq.stats.least_squares import orthonormal, residualise
from causalseq.stats.rounding import rounded_weights
from causalseq.stats.significance import without_echo


@pytest.mark.parametrize("lengths", [[70, 70], [70, 45, 66], [70, 3, 3, 3]])
@pytest.mark.parametrize("width", [1, 40])
def test_each_run_is_solved_as_by_its_dense_factor(lengths, width):
    random = np.random.default_rng(0)
    factor = random.uniform(-0.2, 0.2, (4, 50)) + np.array([[1.2], [0], [0], [0]])
    whole = factor[:, np.minimum(np.arange(70), 49)]
    dense = sum(np.diag(whole[lag, : 70 - lag], -lag) for lag in range(4))
    parts = [random.normal(size=(length, width)) for length in lengths]
    runs = Runs(np.repeat(range(len(lengths)), lengths), np.hstack([*map(np.arange, lengths)]))
    expected = [solve_triangular(dense[: len(x), : len(x)], x, lower=True) for x in parts]
    np.testing.assert_allclose(runs.solved(factor, np.vstack(parts)), np.vstack(expected))


def test_the_steady_tail_of_a_long_run_is_solved_too():
    random = np.random.default_rng(0)
    factor = random.uniform(-0.2, 0.2, (4, 50)) + np.array([[1.2], [0], [0], [0]])
    answer = random.normal(size=9000)
    terms = factor[:, np.minimum(np.arange(9000), 49)] * answer
    series = sum(np.pad(terms[lag, : 9000 - lag], (lag, 0)) for lag in range(4))
    np.testing.assert_allclose(banded.solved(factor, series[None])[0], answer, atol=1e-12)


def test_residuals_lose_the_autocorrelation_that_smooth_regressors_give_them():
    random = np.random.default_rng(0)
    basis = orthonormal(lfilter([1], [1, -0.9], random.normal(size=(1000, 60)), axis=0))
    residuals = residualise(random.normal(size=(1000, 200)), basis).T
    raw = np.mean([each[1:] @ each[:-1] for each in residuals])
    mended = np.mean([without_echo(each, basis, 1)[1:] @ each[:-1] for each in residuals])
    assert raw == pytest.approx(-60 * 0.9, rel=0.15)
    assert abs(mended) < 10


def test_rounding_keeps_the_function_that_loose_weights_make():
    random = np.random.default_rng(0)
    columns = random.normal(size=(500, 1)) + 1e-3 * random.normal(size=(500, 8))
    products = columns.T @ columns / 500
    draws = random.multivariate_normal(np.ones(8), np.linalg.inv(products), (1, 1000, 5))
    rounded = rounded_weights(draws, products)
    assert 0 < ((rounded - draws) @ columns.T).std() < 0.01 * ((draws - 1) @ columns.T).std()
