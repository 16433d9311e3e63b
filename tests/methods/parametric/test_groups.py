"""Parameters that differ between demonstrators."""

import numpy as np
import pytest
from statsmodels.regression.mixed_linear_model import MixedLM

import causalseq as cs
from analyses import drivers
from tests.codes import cause, remarks
from tests.methods.parametric.examples import (
    DRIVER,
    DRIVERS,
    POSITIVE,
    REAL,
    choices,
    choosing,
    draws,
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
