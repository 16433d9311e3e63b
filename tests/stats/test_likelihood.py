import jax
import numpy as np
import pytest
from scipy import linalg, optimize, stats
from statsmodels.tools.numdiff import approx_hess
from statsmodels.tsa.arima.model import ARIMA
from statsmodels.tsa.arima_process import arma_acovf

import causalseq as cs
from analyses.habitual import simulated
from causalseq.methods.method import Problem
from causalseq.methods.noise_program import padded, step_densities
from causalseq.stats.arma import Blur, Noise, Runs, autoregression, unblurred, whiten
from causalseq.stats.prediction_error import Equation, Regression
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
    runs = Runs(np.repeat(range(len(series)), lengths), steps)
    errors, log_scale = whiten(noise, parameters, runs, np.concatenate(series)[:, None])
    found = stats.norm.logpdf(errors[steps >= given]).sum() - log_scale[steps >= given].sum()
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


@pytest.mark.parametrize("noise", NOISES[:-1])
def test_known_noise_and_unknown_shapes_add_their_dense_covariances(noise):
    random = np.random.default_rng(2)
    parameters, series = random.normal(size=noise.size), random.normal(size=(2, 11))
    blur = Blur(random.exponential(size=22) * (random.random(22) < 0.4), np.array([0.5, 0.3, -0.2]))
    runs = Runs(np.repeat([0, 1], 11), np.tile(np.arange(11), 2))
    blurs = linalg.toeplitz(np.pad(np.correlate(blur.weights, blur.weights, "full")[2:], (0, 8)))
    own = [
        covariance(noise, parameters, 11) + blurs + np.diag(v)
        for v in blur.variances.reshape(2, 11)
    ]
    expected = series.ravel() - blur.variances * linalg.solve(
        linalg.block_diag(*own), series.ravel()
    )
    np.testing.assert_allclose(unblurred(noise, parameters, runs, series.ravel(), blur), expected)

    shapes = np.column_stack([np.ones(11), 0.6 ** np.arange(11)])
    errors, log_scale = whiten(
        noise, parameters, runs, series.reshape(-1, 1), blur, np.tile(shapes, (2, 1))
    )
    root = linalg.block_diag(
        *(linalg.cholesky(c + np.exp(16) * shapes @ shapes.T, lower=True) for c in own)
    )
    np.testing.assert_allclose(errors[:, 0], linalg.solve(root, series.ravel()), atol=1e-5)
    np.testing.assert_allclose(log_scale, np.log(np.diag(root)), atol=1e-5)


@pytest.mark.parametrize(
    ("habits", "noise", "settings"),
    [
        ("", "lasting", {}),
        ("delay inertia integral derivative", "fading", {}),
        ("delay inertia integral", "lasting", {"skipped": 30}),
        ("inertia limits", "lasting", {}),
        ("delay", "fading", {"sensor": 0.2}),
    ],
    ids=str,
)
def test_the_program_has_the_banded_fits_likelihood(habits, noise, settings):
    demos, expert, _, (feedback, order) = simulated(habits, noise, 0, 3, 80, **settings)
    method = cs.NoiseModel(order, feedback, offset=not habits, sensor_noise="sensor" in settings)
    said = {name: has if name == "delay" else bool(has) for name, has in expert.habits.items()}
    fitted = method._linear(Problem(demos, cs.Dynamic(**said))).fitted
    equation, hidden = fitted.equations[0], sum(each.deviance for each in fitted.design.hidden)
    with jax.enable_x64(True):
        found = float(
            step_densities(fitted, [padded(fitted, 0)], jax.numpy.array(fitted.unknowns))[0].sum()
        )
    constant = equation.regression.count * (1 + np.log(2 * np.pi))
    # The filter takes clipped steps in turn, where the banded fit sweeps over them to a tolerance.
    tolerance = 1.0 if "limits" in habits else 1e-3
    assert -2 * found == pytest.approx(equation.deviance + hidden + constant, abs=tolerance)


def test_clipped_white_noise_gives_the_tobit_estimate():
    states, noise = np.random.default_rng(0).normal(size=(2, 1500))
    actions = np.clip(0.3 + 2 * states + noise, -1, 1.5)

    def deviance(point):
        normal = stats.norm(point[0] + point[1] * states, point[2])
        ends = np.where(actions > 0, normal.logsf(actions), normal.logcdf(actions))
        return -np.where(np.isin(actions, (-1, 1.5)), ends, normal.logpdf(actions)).sum()

    tobit = optimize.minimize(deviance, [0, 1, 1], method="Nelder-Mead").x
    errors = np.sqrt(np.diag(linalg.inv(approx_hess(tobit, deviance))))
    table = cs.fit(cs.Demonstrations.from_arrays([states], [actions])).summary()
    table = table.loc[["intercepts[a0]", "coefficients[a0, s0]", "noise_scale[a0]"]]
    assert (abs(table["mean"] - tobit) < 0.2 * errors).all()
    np.testing.assert_allclose(table["sd"], errors, rtol=0.12)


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


def test_large_columns_that_are_the_same_share_their_slope():
    column = 1e3 * np.random.default_rng(0).normal(size=100)
    runs = Runs(np.zeros(100, int), np.arange(100))
    regression = Regression.plain(runs, np.column_stack([column, column]), 2 * column, 0)
    assert Equation(Noise(), np.zeros(0), regression).slopes.sum() == pytest.approx(2)
