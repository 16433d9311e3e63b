"""A law's posterior against quadrature, and what it says when it cannot be trusted."""

from pathlib import Path

import arviz_stats
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats
from scipy.special import softmax

import causalseq as cs
from tests import plant
from tests.codes import cause, failed, remarks
from tests.methods.parametric.examples import (
    POSITIVE,
    PROPORTIONAL,
    REAL,
    draws,
    saturating,
    scatter,
)

SENSED = Path(__file__).parents[3] / "graphs" / "noisy_sensor.dag"


@pytest.mark.parametrize("sampler", [None, "nuts"])
def test_a_skewed_posterior_matches_quadrature(sampler):
    demos = scatter(lambda x: np.tanh(8 * x), noise=0.7, episodes=4, steps=50)
    law = cs.Parametric(lambda s, p: jnp.tanh(p["k"] * s["x"]), {"k": POSITIVE}, sampler=sampler)
    fit = cs.fit(demos, cs.BC(), policy=law)
    grid = np.linspace(-3, 6, 2000)
    squares = ((demos.actions - np.tanh(np.exp(grid) * demos.states)) ** 2).sum(0)
    weights = softmax(stats.norm.logpdf(grid) - demos.steps / 2 * np.log(squares))
    mean = weights @ grid
    spread = np.sqrt(weights @ (grid - mean) ** 2)
    assert abs(grid[weights.argmax()] - mean) > 0.15 * spread  # so a plain normal would fail
    logs = np.log(draws(fit, "k"))
    assert abs(logs.mean() - mean) < 0.1 * spread
    assert logs.std() == pytest.approx(spread, rel=0.1)
    assert ("sample_stats" in fit.posterior.children) == bool(sampler)


def test_a_curved_ridge_asks_for_nuts_and_names_its_parameters():
    law = cs.Parametric(lambda s, p: (p["a"] + p["b"]) * s["x"], {"a": POSITIVE, "b": POSITIVE})
    fit = cs.fit(scatter(lambda x: 3 * x), cs.BC(), policy=law)
    assert (fit.verdict, cause(fit)) == ("weak", "approximation")
    assert "tied_parameters" in remarks(fit)


def test_a_parameter_that_the_log_cannot_show_keeps_its_prior():
    def law(s, p):
        return jnp.minimum(p["gain"] * s["x"], p["ceiling"])

    priors = {"gain": REAL, "ceiling": dist.Normal(100, 5)}
    fit = cs.fit(scatter(lambda x: x), cs.BC(), policy=cs.Parametric(law, priors))
    assert "left_at_prior" in remarks(fit)
    assert draws(fit, "ceiling").std() == pytest.approx(5, rel=0.1)


def test_several_starts_find_the_peak_that_one_would_miss():
    law = cs.Parametric(lambda s, p: jnp.sin(p["pace"] * s["x"]), {"pace": dist.Uniform(0, 12)})
    fit = cs.fit(scatter(lambda x: np.sin(1.5 * x)), cs.BC(), policy=law)
    assert fit.policy.parameters["pace"] == pytest.approx(1.5, abs=0.1)


def test_a_second_peak_is_not_identified():
    law = cs.Parametric(saturating, {"height": REAL, "slope": REAL})
    fit = cs.fit(scatter(lambda x: 2 * np.tanh(x)), cs.BC(), policy=law)
    assert (fit.verdict, cause(fit)) == ("weak", "single_mode")


def test_loo_counts_the_parameters_and_prefers_the_true_law():
    demos = scatter(lambda x: 2 * np.tanh(x), episodes=40, steps=10)
    laws = {
        "true": cs.Parametric(saturating, {"height": POSITIVE, "slope": POSITIVE}),
        "line": cs.Parametric(lambda s, p: p["slope"] * s["x"], {"slope": REAL}),
    }
    fits = {name: cs.fit(demos, cs.BC(), policy=law) for name, law in laws.items()}
    assert arviz_stats.compare({k: x.posterior for k, x in fits.items()}).index[0] == "true"
    fit = fits["true"]
    assert 2 < arviz_stats.loo(fit.posterior).p < 4.5
    height, slope, scale = (draws(fit, name)[0] for name in ("height", "slope", "noise_scale"))
    steps = stats.norm.logpdf(demos.actions, height * np.tanh(slope * demos.states), scale)
    pointwise = fit.posterior["log_likelihood"]["log"].values[0, 0]
    np.testing.assert_allclose(pointwise, steps.reshape(40, 10).sum(1), atol=1e-6)


@pytest.mark.parametrize("prior", [dist.Normal(0.5, 0.03), dist.Uniform(0, 0.9)], ids=type)
def test_a_prior_that_the_log_rejects_is_contradicted(prior):
    law = cs.Parametric(lambda s, p: p["gain"] * s["x"], {"gain": prior})
    assert cause(cs.fit(scatter(lambda x: x), cs.BC(), policy=law)) == "priors_agree"


def test_episodes_that_differ_a_little_widen_the_interval_as_clustered_errors_do():
    gains = np.random.default_rng(3).normal(1, 0.03, (10, 1))
    demos = scatter(lambda x: gains * x, noise=0.1, steps=400)
    fit = cs.fit(demos, cs.BC(), policy=PROPORTIONAL)
    assert fit.verdict == "identified"
    assert draws(fit, "gain").std() == pytest.approx(1.1 * stats.sem(gains)[0], rel=0.25)


def test_a_curved_law_of_noisy_readings_is_weak():
    law = cs.Parametric(lambda s, p: p["k"] * jnp.tanh(s["p"] + s["v"]), {"k": REAL})
    fit = cs.fit(plant.log(sensor=0.1), cs.DoubIL(), policy=law, graph=cs.Graph.read(SENSED))
    assert "exact_states" in failed(fit)
