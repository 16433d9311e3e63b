"""Logs with so many gains that a panel of the actions is searched."""

import numpy as np
import pytest

import causalseq as cs
from analyses.fit_cost import simulated
from tests import plant
from tests.codes import cause


def fitted(log, *method):
    return cs.fit(cs.Demonstrations.from_arrays(log["states"], log["actions"]), *method)


def test_a_right_model_with_many_slow_states_is_identified():
    log = simulated(50, 6, "fading", slow=True, seed=103)
    fit = fitted(log)
    assert fit.verdict == "identified"
    assert plant.error(fit.policy, fit.demos, log["gain"]) < plant.bound(fit)


def test_each_action_keeps_its_own_delay_though_few_are_searched():
    random, delays = np.random.default_rng(0), [0, 3, 0, 1, 0, 2]
    states, gain = random.normal(size=(8, 100, 11)), random.normal(size=(6, 11))
    seen = [states[:, np.maximum(np.arange(100) - delay, 0)] for delay in delays]
    actions = np.einsum("aets,as->eta", seen, gain) + 0.3 * random.normal(size=(8, 100, 6))
    names = [f"s{column}" for column in range(11)]
    fit = cs.fit(cs.Demonstrations.from_arrays(states, actions, exogenous=names))
    assert fit.verdict == "identified"
    assert fit.policy.law.delays.max(1).tolist() == delays


def test_faint_noise_in_one_action_of_many_is_allowed_for():
    random = np.random.default_rng(0)
    states, noise = random.normal(size=(8, 100, 4)), random.normal(size=(8, 101, 16))
    noise[:, 1:, 5] += 0.2 * noise[:, :-1, 5]
    fit = fitted({"states": states, "actions": states @ np.ones((4, 16)) + noise[:, 1:]})
    assert (fit.verdict, fit.method) == ("identified", "NoiseModel")


def test_a_curve_in_one_action_is_caught_in_a_log_that_is_short_for_its_width():
    assert cause(fitted(simulated(20, 4, episodes=4, bend=3))) == "linearity"


@pytest.mark.filterwarnings("ignore:The verdict is")
def test_a_wide_run_is_small_and_reloads_whole(tmp_path):
    log = simulated(20, 6, "lasting", episodes=12)
    log["states"] += 1e6  # the intercepts must make up for any rounding of the gains
    fit = fitted(log, cs.DoubIL(lag=1))
    fit.save(tmp_path)
    draws, loaded = fit.posterior["posterior"], cs.load(tmp_path)
    assert next(tmp_path.glob("*/arrays.npz")).stat().st_size < draws["coefficients"].nbytes / 2
    assert loaded.posterior.identical(fit.posterior)
    assert loaded.error_of(fit.bc).identical(fit.error_of(fit.bc))
    np.testing.assert_allclose(draws["coefficients"].mean(("chain", "draw")), fit.policy.gain)
    # Each mirrored pair lay equally far from the policy before it was rounded.
    first, mirrored = draws["policy_error"].values.reshape(2, -1)
    assert first == pytest.approx(mirrored, rel=0.01)
