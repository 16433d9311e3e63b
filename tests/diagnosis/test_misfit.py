"""A departure from the model widens the error's bound if it is small, and fails if it is not."""

import numpy as np
import pytest

import causalseq as cs
from tests import plant
from tests.codes import cause

STATES, SHOCKS = np.random.default_rng(0).normal(size=(2, 250, 200))


def error(fit, truth):
    return np.sqrt(np.mean((fit.policy.predict(fit.demos).ravel() - truth.ravel()) ** 2))


@pytest.mark.parametrize("method", [cs.Auto(), cs.BC()])
@pytest.mark.parametrize("bend", [0.0, 0.04, 0.5])
def test_the_bound_includes_a_slight_curve(method, bend):
    truth = STATES + bend * np.tanh(STATES) ** 2 / 0.3
    fit = cs.fit(cs.Demonstrations.from_arrays(STATES, truth + SHOCKS), method)
    if bend > 0.1:
        assert (fit.verdict, cause(fit)) == ("contradicted", "linearity")
        return
    bound = fit.posterior["posterior"]["policy_error"].quantile(0.95)
    assert (fit.verdict, "misfit" in fit.posterior["posterior"]) == ("identified", bool(bend))
    assert error(fit, truth) < bound < max(2.5 * error(fit, truth), 0.02)


@pytest.mark.parametrize("bend", [0.05, 0.5])
def test_a_curve_is_seen_through_a_delay(bend):
    late = np.hstack([STATES[:40, :1].repeat(3, 1), STATES[:40, :-3]])
    truth = late + bend * np.tanh(late) ** 2 / 0.3
    fit = cs.fit(cs.Demonstrations.from_arrays(STATES[:40], truth + 0.3 * SHOCKS[:40]))
    assert cause(fit) == ("linearity" if bend > 0.1 else None)
    assert bend > 0.1 or error(fit, truth) < plant.bound(fit)


@pytest.mark.parametrize("echo", [0.03, 0.5])
def test_a_faint_habit_that_is_ruled_out_is_in_the_bound(echo):
    truth = STATES + echo * np.roll(STATES, 2, axis=1)
    demos = cs.Demonstrations.from_arrays(STATES, truth + SHOCKS)
    fit = cs.fit(demos, cs.NoiseModel(lag=0))
    assert cause(fit) == ("innovations" if echo > 0.1 else None)
    assert echo > 0.1 or error(fit, truth) < plant.bound(fit) < 0.1


@pytest.mark.parametrize("method", [cs.Auto(), cs.BC(), cs.DoubIL(1)])
@pytest.mark.parametrize(
    ("actuator", "verdict", "code"),
    [
        (np.sign, "unidentified", "graded_action"),
        (lambda a: a * (np.abs(a) > 0.3), "contradicted", "dead_band"),
    ],
)
def test_an_actuator_that_no_fit_allows_for_is_never_identified(method, actuator, verdict, code):
    actions = actuator(STATES[:20] + SHOCKS[:20])
    fit = cs.fit(cs.Demonstrations.from_arrays(STATES[:20], actions), method)
    assert (fit.verdict, cause(fit)) == (verdict, code)


@pytest.mark.parametrize("size", [0.45, 1, 30])
def test_rounded_actions_are_neither_clipped_nor_in_a_dead_band(size):
    actions = np.round(size * (STATES[:20] + SHOCKS[:20]))
    fit = cs.fit(cs.Demonstrations.from_arrays(STATES[:20], actions))
    assert (fit.verdict, fit.method) == ("identified", "BC")


def test_a_limit_on_one_side_is_fitted_there_alone():
    actions = np.maximum(STATES[:20] + SHOCKS[:20], 0)
    fit = cs.fit(cs.Demonstrations.from_arrays(STATES[:20], actions))
    assert (fit.verdict, fit.policy.limits.ravel().tolist()) == ("identified", [0, np.inf])
    assert fit.policy.gain.item() == pytest.approx(1, abs=0.06)
    assert not fit.diagnosis.warnings


def test_limits_that_are_logged_with_a_little_noise_are_still_fitted():
    actions = np.clip(STATES[:20] + SHOCKS[:20], -1.5, 1.5) + 0.003 * SHOCKS[20:40]
    fit = cs.fit(cs.Demonstrations.from_arrays(STATES[:20], actions))
    np.testing.assert_allclose(fit.policy.limits.ravel(), [-1.5, 1.5], atol=0.005)
    assert fit.policy.gain.item() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(("limit", "code"), [(4.0, None), (2.0, "limits")])
def test_clipping_that_is_not_fitted_is_judged_by_its_size(limit, code):
    actions = np.clip(STATES + SHOCKS, -limit, limit)
    fit = cs.fit(cs.Demonstrations.from_arrays(STATES, actions), cs.BC())
    assert cause(fit) == code
    assert code or error(fit, np.clip(STATES, -limit, limit)) < plant.bound(fit)


def test_heavy_clipping_needs_normal_shocks():
    skewed = np.random.default_rng(1).exponential(size=(30, 200)) - 1
    actions = np.maximum(0.4 * STATES[:30] + skewed, 0)
    assert cause(cs.fit(cs.Demonstrations.from_arrays(STATES[:30], actions))) == "normal_shocks"
