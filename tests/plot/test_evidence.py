from dataclasses import replace

import numpy as np
import pytest

import causalseq as cs
from causalseq.policies.linear import LinearPolicy
from causalseq.results.evidence import autocorrelation, evidence
from tests.report import fits


class Curved(cs.Policy):
    state_names = ("gap", "speed")

    def __call__(self, states):
        return (states @ fits.GAIN + 5 * np.cos(states[:, 1]))[:, None]

    def _controller(self, greedy=False):
        raise NotImplementedError


def test_each_lag_gives_the_textbook_instrumental_estimate():
    fit = fits.identified()
    profile = evidence(fit).lag_profile
    states, actions = fit.demos.states.reshape(20, -1, 2), fit.demos.actions.reshape(20, -1)
    assert profile.lags.tolist() == list(range(11))
    for lag, gain in zip(profile.lags, profile.gains, strict=True):
        past = states[:, : states.shape[1] - lag].reshape(-1, 2)
        past = past - past.mean(0)
        expected = np.linalg.solve(
            past.T @ states[:, lag:].reshape(-1, 2), past.T @ actions[:, lag:].ravel()
        )
        np.testing.assert_allclose(gain[0], expected, rtol=1e-6)


def test_at_the_fits_own_lag_the_interval_is_its_posteriors():
    fit = fits.identified()
    margin = evidence(fit).lag_profile.margins[2]
    draws = fit.posterior["posterior"]["coefficients"].values
    np.testing.assert_allclose(
        np.quantile(draws, 0.95, axis=(0, 1)) - fit.policy.gain, margin, rtol=0.07
    )


def test_far_lags_are_weak_and_the_fits_own_is_among_them():
    profile = evidence(fits.weak()).lag_profile
    weak = dict(zip(profile.lags.tolist(), profile.weak, strict=True))
    assert (weak[0], weak[1], weak[40]) == (False, False, True)


def test_curvature_does_not_pass_for_a_drift_with_the_lag():
    profile = evidence(fits.bare(Curved(), fits.loop(order=0, curve=5.0))).lag_profile
    assert np.abs(profile.gains[:4] - profile.own).max() < 0.06


def test_the_true_policys_residuals_have_the_noises_autocorrelation():
    demos = fits.loop(episodes=60)
    found = autocorrelation(demos, demos.states @ fits.GAIN[:, None], 5)
    np.testing.assert_allclose(found.values[:, 0], [2 / 3, 1 / 3, 0, 0, 0], atol=0.04)
    bartlett = 1.96 * np.sqrt((1 + 2 * (4 / 9 + 1 / 9)) / (60 * 147))
    assert np.isnan(found.chance(2)[:2]).all()
    assert found.chance(2)[2, 0] == pytest.approx(bartlett, rel=0.03)


def test_no_pair_crosses_an_episodes_end_or_a_missing_step():
    actions = np.repeat(np.resize([1.0, -1.0], 30)[:, None], 4, axis=1)
    actions[:2, 1] = np.nan
    demos = cs.Demonstrations.from_arrays(np.zeros((30, 4)), actions)
    found = autocorrelation(demos, np.zeros((120, 1)), 4)
    np.testing.assert_allclose(found.values[:, 0], [1, 1, 1, np.nan])
    assert found.pairs.tolist() == [86, 58, 30, 0]


def test_rounding_error_has_no_autocorrelation():
    demos = fits.loop()
    exact = replace(demos, actions=(demos.states @ fits.GAIN[:, None]).astype("f4").astype(float))
    policy = LinearPolicy(demos.state_names, fits.GAIN[None], np.zeros(1))
    assert evidence(fits.bare(policy, exact)).persistent == []


def test_the_response_that_matters_comes_first_whatever_the_units():
    fit = fits.wide()
    assert evidence(fit).ranked[0] == (7, 19)
    units = np.where(np.arange(26) == 19, 1e6, 1)
    policy = replace(fit.policy, gain=fit.policy.gain / units)
    rescaled = fits.bare(policy, replace(fit.demos, states=fit.demos.states * units))
    assert evidence(rescaled).ranked[0] == (7, 19)


def test_a_long_log_is_sampled():
    found = evidence(fits.bare(fits.identified().policy, fits.loop(episodes=400)))
    assert found.sampled
    assert found.demos.steps < 30_000
