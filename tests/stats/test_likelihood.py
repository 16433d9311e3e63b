import jax
import numpy as np
import pytest
from scipy import linalg, stats
from statsmodels.tsa.arima.model import ARIMA
from statsmodels.tsa.arima_process import arma_acovf

import causalseq as cs
from causalseq.methods.noise_program import Padded, step_densities
from causalseq.stats.arma import Noise, Runs, autoregression, whiten
from tests import plant

NOISES = [Noise(), Noise(3), Noise(0, 2), Noise(2, 1), Noise(1, 3), Noise(2, 1, offset=True)]


def covariance(noise, parameters, steps):
    partial, weights, offset = noise.split(parameters)
    lags = arma_acovf(np.append(1, -autoregression(partial)), np.append(1, weights), steps)
    return linalg.toeplitz(lags) + np.exp(2 * offset).sum()


def assert_dense(noise, parameters, series, given=0):
    def density(x):
        root = linalg.cholesky(covariance(noise, parameters, len(x)), lower=True)
        white = linalg.solve_triangular(root, x, lower=True)
        return (stats.norm.logpdf(white) - np.log(np.diag(root)))[given:].sum()

    lengths = [len(x) for x in series]
    steps = np.concatenate([np.arange(length) for length in lengths])
    runs = Runs(np.repeat(range(len(series)), lengths), steps, given)
    errors, log_scale = whiten(noise, parameters, runs, np.concatenate(series)[:, None])
    found = stats.norm.logpdf(errors[steps >= given]).sum() - log_scale.sum()
    assert found == pytest.approx(sum(map(density, series)), rel=1e-9)


@pytest.mark.parametrize("given", [0, 2])
@pytest.mark.parametrize("noise", NOISES)
def test_the_banded_likelihood_is_the_dense_normal_density(noise, given):
    random = np.random.default_rng(0)
    parameters, lengths = random.normal(size=noise.size), [9, 1, 2, 14]
    series = [random.normal(size=length) for length in lengths]
    assert_dense(noise, parameters, series, given)


@pytest.mark.parametrize("weight", [0.5, 0.97, 1.0, 2.0])
def test_a_long_run_keeps_its_density_whether_or_not_the_factor_settles(weight):
    series = [np.random.default_rng(0).normal(size=length) for length in (600, 5)]
    assert_dense(Noise(1, 1), np.array([0.4, weight]), series)


@pytest.mark.parametrize("noise", [Noise(2), Noise(1, 2, offset=True)])
def test_the_kalman_likelihood_is_the_dense_normal_density(noise):
    random = np.random.default_rng(1)
    point, states, actions = random.normal(size=noise.size), *random.normal(size=(2, 12, 1, 1))
    parameters = dict(
        zip(("partial", "weights", "log_offset"), noise.split(point[None]), strict=True)
    )
    parameters |= {"slopes": np.array([[0.7, 0.2]]), "log_shock": np.log([1.5])}
    with jax.enable_x64(True):
        log = Padded(states, actions, np.ones((12, 1), bool))
        found = float(jax.jit(step_densities, static_argnums=0)(noise, parameters, log).sum())
    dense = stats.multivariate_normal(cov=1.5**2 * covariance(noise, point, 12))
    assert found == pytest.approx(dense.logpdf((actions - 0.7 * states - 0.2).ravel()))


@pytest.mark.parametrize(
    ("order", "settings"),
    [((0, 0, 2), {"weights": (1, 0.7, 0.4)}), ((1, 0, 0), {"weights": (1,), "feedback": 0.6})],
)
def test_the_noise_model_agrees_with_statsmodels(order, settings):
    demos = plant.log(episodes=1, steps=1500, process=0.1, **settings)
    other = ARIMA(demos.actions, demos.states, order).fit()
    fit = cs.fit(demos, cs.NoiseModel(lag=order[2], autoregressive=order[0]))
    table = fit.summary()
    names = ["intercepts[force]", "coefficients[force, p]", "coefficients[force, v]"]
    names += [name for name in table.index if name.startswith(("moving", "auto"))]
    errors = other.bse[:-1]
    assert (abs(table.loc[names, "mean"] - other.params[:-1]) < 0.15 * errors).all()
    np.testing.assert_allclose(table.loc[names, "sd"], errors, rtol=0.2)
    assert table.loc["noise_scale[force]", "mean"] ** 2 == pytest.approx(other.params[-1], 0.01)
