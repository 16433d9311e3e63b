"""Parameters that differ between demonstrators."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats
from statsmodels.regression.mixed_linear_model import MixedLM

import causalseq as cs
from analyses import drivers
from causalseq.results.evidence import evidence
from tests.codes import cause, remarks
from tests.methods.parametric.examples import (
    DRIVER,
    DRIVERS,
    POSITIVE,
    PROPORTIONAL,
    REAL,
    choices,
    choosing,
    draws,
    grouped,
    misses,
    scatter,
    unlike_drivers,
)


def test_each_drivers_headway_is_recovered():
    fit, headways = unlike_drivers()
    assert cause(fit) == "precision"  # eight drivers say little of their population
    assert misses(fit, drivers.TRUTH | {"headway_spread": 0.25}) < 3
    own = [fit.policy.of(f"d{at}").parameters["headway"] for at in range(len(headways))]
    assert np.median(np.abs(np.log(own / headways))) < 0.06
    np.testing.assert_allclose(draws(fit, "headway_by_group").mean(0), own, rtol=0.02)
    with pytest.raises(cs.InputError, match="no group 'd99'"):
        fit.policy.of("d99")


def test_a_pooled_fit_of_unlike_drivers_says_what_differs():
    fit = cs.fit(unlike_drivers()[0].demos, cs.NoiseModel(lag=0, autoregressive=1), policy=DRIVER)
    assert fit.verdict == "contradicted"
    assert "groups_differ" in remarks(fit)


def test_varying_gains_are_a_linear_mixed_model():
    gains, levels = np.random.default_rng(5).normal([[[1]], [[0]]], 0.5, (2, 19, 1))
    demos = scatter(lambda x: gains * x + levels, noise=1, episodes=19, steps=50)
    fit = cs.fit(demos, cs.BC(), policy=cs.Linear(varying=True))
    inputs = np.c_[demos.states, np.ones(demos.steps)]
    theirs = MixedLM(demos.actions, inputs, demos.episode, inputs).fit(method="powell")
    gain = draws(fit, "coefficients")
    assert gain.mean() == pytest.approx(theirs.fe_params[0], abs=0.15 * gain.std())
    assert gain.std() == pytest.approx(theirs.bse_fe[0], rel=0.2)
    spread = np.median(draws(fit, "coefficients_spread"))
    assert spread == pytest.approx(np.sqrt(theirs.cov_re[0, 0]), rel=0.15)
    own = [fit.policy.of(label).gain[0, 0] for label in demos.episode_labels]
    shrunk = [theirs.fe_params[0] + each.iloc[0] for each in theirs.random_effects.values()]
    np.testing.assert_allclose(own, shrunk, atol=0.05)
    assert "groups_differ" in remarks(cs.fit(demos, cs.BC()))


def test_choosers_differ_too():
    slopes = np.exp(np.linspace(-1, 1, 12))
    law = cs.Parametric(choosing, {"slope": POSITIVE, "bias": REAL}, varying="slope")
    fit = cs.fit(choices(slopes, steps=300), policy=law)
    assert fit.verdict == "identified"
    assert np.corrcoef(draws(fit, "slope_by_group").mean(0), slopes)[0, 1] > 0.9
    assert evidence(fit).bc is None  # the fit is the clone, so its plots draw no other


def test_hundreds_of_short_groups_keep_the_verdict():
    """Each driver's first gap reflects their own headway."""
    crowd = drivers.drive(drivers.made_up_leaders(300, 60, 1), 101, 0.25, trips=1)[0]
    fit = cs.fit(crowd, policy=DRIVERS)
    assert (fit.verdict, fit.method) == ("identified", "NoiseModel")
    assert misses(fit, drivers.TRUTH | {"headway_spread": 0.25}) < 3
    # The population is known no better than a mean of 300 draws from it.
    assert np.log(draws(fit, "headway")).std() > 0.25 / np.sqrt(300)


def test_instruments_that_are_spread_over_many_groups_are_weak():
    demos = drivers.drive(drivers.made_up_leaders(50, 150), 100, 0.25, trips=1)[0]
    fit = cs.fit(demos, cs.DoubIL(), policy=DRIVERS)
    assert misses(fit, drivers.TRUTH) > 3
    assert (fit.verdict, cause(fit)) == ("weak", "instrument_strength")


def test_groups_that_differ_only_as_their_episodes_do_leave_a_linear_fit_identified():
    gains = np.random.default_rng(3).normal(1, 0.3, (60, 1))
    logs = (
        grouped(scatter(lambda x, own=own: own * x, episodes=60), 6)
        for own in (gains, np.repeat(gains[:10], 6, axis=0))
    )
    causes = [cause(cs.fit(demos, cs.BC())) for demos in logs]
    assert causes == [None, "groups_alike"]


def test_a_group_is_not_left_at_a_local_peak():
    paces = np.append(np.linspace(2.8, 3.2, 11), 7)[:, None]
    law = cs.Parametric(
        lambda s, p: jnp.sin(p["pace"] * s["x"]), {"pace": dist.Normal(4, 2)}, "pace"
    )
    fit = cs.fit(scatter(lambda x: np.sin(paces * x), episodes=12), cs.BC(), policy=law)
    assert fit.policy.of(11).parameters["pace"] == pytest.approx(7, abs=0.2)


def test_a_noisier_group_has_a_wider_interval():
    gains, noise = np.linspace(0, 2, 12)[:, None], np.repeat([0.1, 0.4], [9, 3])[:, None]
    demos = scatter(lambda x: gains * x, noise, episodes=12, steps=200)
    fit = cs.fit(demos, cs.BC(), policy=replace(PROPORTIONAL, varying="gain"))
    expected = noise[:, 0] / np.linalg.norm(demos.states.reshape(12, -1), axis=1)
    np.testing.assert_allclose(draws(fit, "gain_by_group").std(0), expected, rtol=0.25)


def test_loo_sums_out_each_group_even_where_the_likelihood_is_tempered():
    random = np.random.default_rng(2)
    gains = random.normal(1, 0.3, (12, 1))
    demos = scatter(lambda x: x * (gains + 0.3 * random.choice([-1, 1], x.shape)), 0, episodes=12)
    fit = cs.fit(demos, cs.BC(), policy=replace(PROPORTIONAL, varying="gain"))
    assert "is divided by" in fit.posterior["posterior"].attrs["kind"]
    gain, spread, scale = (draws(fit, k)[0] for k in ("gain", "gain_spread", "noise_scale"))
    marginals = [
        stats.multivariate_normal(
            gain * x, spread**2 * np.outer(x, x) + scale**2 * np.eye(40)
        ).logpdf(u)
        for x, u in zip(demos.states.reshape(12, -1), demos.actions.reshape(12, -1), strict=True)
    ]
    np.testing.assert_allclose(fit.posterior["log_likelihood"]["log"][0, 0], marginals, atol=0.3)


def test_a_level_that_belongs_to_the_group_does_not_pass_for_an_offset_in_each_episode():
    levels = np.repeat(np.random.default_rng(1).normal(0, 0.3, (8, 1)), 3, axis=0)
    law = cs.Parametric(lambda s, p: p["gain"] * s["x"] + p["level"], {"gain": REAL, "level": REAL})
    demos = grouped(scatter(lambda x: x + levels, episodes=24), 3)
    assert cause(cs.fit(demos, cs.NoiseModel(lag=0, offset=True), policy=law)) == "groups_alike"


def test_the_residuals_that_are_plotted_are_each_groups_own():
    fit = unlike_drivers()[0]
    plotted = evidence(fit).autocorrelations[0].values[:, 0]
    np.testing.assert_allclose(plotted, 0.9 ** np.arange(1, 21), atol=0.1)
