"""A law under each estimator, against the truth and against the linear policy."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from statsmodels.discrete.discrete_model import Logit

import causalseq as cs
from analyses import drivers
from tests import plant
from tests.codes import cause
from tests.methods.parametric.examples import DRIVER, LEADERS, choices, choosing, draws, misses

WIDE = {"gains": dist.Normal(0, 100).expand([2]), "level": dist.Normal(0, 100)}
LINE = cs.Parametric(lambda s, p: p["gains"] @ jnp.array([s["p"], s["v"]]) + p["level"], WIDE)
FADING = {"weights": (1,), "feedback": 0.8, "process": 0.1}


def test_a_driver_is_recovered_where_least_squares_is_far_off():
    demos = drivers.drive(LEADERS, 0)[0]
    fit = cs.fit(demos, policy=DRIVER)
    assert (fit.verdict, fit.method) == ("identified", "NoiseModel")
    assert misses(fit, drivers.TRUTH | {"autoregression": 0.9}) < 3
    assert fit.bc.parameters["push"] < drivers.TRUTH["push"] - 5 * draws(fit, "push").std()
    states = demos.states
    expert = drivers.idm(dict(zip(drivers.STATE, states.T, strict=True)), drivers.TRUTH, np)
    cloned = np.sqrt(np.mean((fit.bc(states)[:, 0] - expert) ** 2))
    assert draws(fit, "bc_error").mean() == pytest.approx(cloned, rel=0.25)


def test_a_late_and_clipped_law_is_recovered_with_its_habits():
    truth, law = drivers.OPTIMAL_TRUTH, drivers.optimal_velocity
    demos = drivers.drive(LEADERS, 0, law=law, truth=truth, delay=3, limits=(-0.8, 0.6))[0]
    fit = cs.fit(demos, policy=cs.Dynamic(cs.Parametric(law, drivers.OPTIMAL_PRIORS)))
    assert fit.verdict == "identified"
    assert np.median(draws(fit, "delay")) == 3
    np.testing.assert_allclose(np.ravel(fit.policy.limits), [-0.8, 0.6])
    assert misses(fit, truth) < 3


@pytest.mark.parametrize(
    ("method", "noise"),
    [
        (cs.BC(), {"weights": (1,)}),
        (cs.NoiseModel(lag=1), {"weights": (1, 0.6)}),
        (cs.DoubIL(lag=1), {}),
        (cs.Adjustment(), FADING),
    ],
    ids=["BC", "NoiseModel", "DoubIL", "Adjustment"],
)
def test_a_linear_law_gives_the_linear_policy(method, noise):
    demos = plant.log(**noise, episodes=40, steps=60)
    own, linear = (cs.fit(demos, method, policy=each) for each in (LINE, cs.Linear()))
    theirs = draws(linear, "coefficients")[:, 0]
    assert own.verdict == linear.verdict == "identified"
    assert np.all(np.abs(draws(own, "gains").mean(0) - theirs.mean(0)) < 0.15 * theirs.std(0))
    np.testing.assert_allclose(draws(own, "gains").std(0), theirs.std(0), rtol=0.25)


def test_instruments_recover_a_curved_law_and_reject_a_straight_one():
    demos = plant.log(bend=np.tanh, weights=(0.5, 0.5), episodes=200, steps=40)
    curved = cs.Parametric(
        lambda s, p: p["gains"] @ jnp.tanh(jnp.array([s["p"], s["v"]])), {"gains": WIDE["gains"]}
    )
    fit = cs.fit(demos, cs.ResiduIL(lag=1), policy=curved)
    gains = draws(fit, "gains")
    assert fit.verdict == "identified"
    assert np.all(np.abs(gains.mean(0) - plant.K) < 3 * gains.std(0))
    assert np.any(np.abs(fit.bc.parameters["gains"] - plant.K) > 5 * gains.std(0))
    assert cs.fit(demos, cs.ResiduIL(lag=1), policy=LINE).verdict == "contradicted"


def test_a_law_of_the_wrong_shape_is_contradicted():
    demos = plant.log(bend=np.tanh, weights=(0.3,))
    assert cause(cs.fit(demos, cs.BC(), policy=LINE)) == "law_form"


def test_a_discrete_law_is_logistic_regression():
    demos, wide = choices([1.5] * 10), dist.Normal(0, 100)
    fit = cs.fit(demos, policy=cs.Parametric(choosing, {"slope": wide, "bias": wide}))
    go = demos.actions[:, 0] == demos.action_labels.index("go")
    theirs = Logit(go, np.c_[demos.states, np.ones(len(go))]).fit(disp=False)
    assert fit.verdict == "identified"
    np.testing.assert_allclose(list(fit.policy.parameters.values()), theirs.params, atol=2e-3)
    np.testing.assert_allclose([draws(fit, k).std() for k in ("slope", "bias")], theirs.bse, 0.1)
