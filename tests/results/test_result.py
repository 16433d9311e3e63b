import arviz_stats
import numpy as np
import pytest
import xarray as xr

import causalseq as cs
from tests import plant


@pytest.fixture(scope="module")
def fit():
    return cs.fit(plant.log(steps=50), cs.DoubIL(1))


def test_error_of_is_each_draws_distance(fit):
    def bent(states):
        return np.sin(states[:, 0]) + 3

    draws, states = fit.posterior["posterior"], fit.demos.states
    experts = draws["coefficients"].values[0, :5, 0] @ states.T + draws["intercepts"].values[0, :5]
    direct = np.sqrt(((experts - bent(states)) ** 2).mean(1))
    assert fit.error_of(bent).dims == ("chain", "draw")
    np.testing.assert_allclose(fit.error_of(bent)[0, :5], direct)
    np.testing.assert_allclose(fit.error_of(lambda s: fit.bc(s)), draws["bc_error"])
    np.testing.assert_allclose(fit.error_of(fit.policy), draws["policy_error"])


@pytest.mark.parametrize("wrong", [lambda s: s, lambda s: s[:, :1] * np.nan, 3])
def test_error_of_refuses_what_is_no_policy(fit, wrong):
    with pytest.raises(cs.InputError):
        fit.error_of(wrong)


def test_a_policy_for_other_columns_is_refused(fit):
    states, actions = plant.simulate(steps=20)
    others = {
        "takes 1": plant.reread(fit.demos, ["p"]),
        "gives 2": cs.Demonstrations.from_arrays(states, np.dstack([actions, -actions])),
    }
    for message, demos in others.items():
        with pytest.raises(cs.InputError, match=message):
            fit.error_of(cs.fit(demos, cs.BC()).policy)


@pytest.mark.parametrize("policy", [cs.Linear(), cs.Linear(history=2)])
def test_a_log_with_the_policys_columns_is_matched_by_name(fit, policy):
    clone, swapped = cs.fit(fit.demos, cs.BC(), policy=policy), plant.reread(fit.demos, ["v", "p"])
    np.testing.assert_allclose(clone.policy.predict(swapped), clone.policy.predict(fit.demos))
    other = cs.fit(swapped, cs.BC(), policy=policy).policy
    np.testing.assert_allclose(fit.error_of(other), fit.error_of(clone.policy))


def test_the_posterior_goes_to_netcdf_and_back(fit, tmp_path):
    fit.posterior.to_netcdf(tmp_path / "posterior.nc")
    with xr.open_datatree(tmp_path / "posterior.nc") as opened:
        assert opened.equals(fit.posterior)


def test_value_gap_is_small_for_the_fit_and_large_for_no_control(fit):
    from models.lqg import model

    env = model().env
    idle = float(fit.value_gap(env, lambda states: 0 * fit.policy(states)).mean())
    assert fit.value_gap(env).dims == ("chain", "draw")
    assert abs(float(fit.value_gap(env).mean())) < 0.01 * idle


def test_arviz_takes_the_posterior(fit):
    table = arviz_stats.summary(fit.posterior, kind="stats", ci_prob=0.9, round_to="none")
    assert table.loc["coefficients[force, p]", "mean"] == pytest.approx(fit.policy.gain[0, 0])
    assert "not a Markov chain" in fit.posterior["posterior"].attrs["kind"]


def test_every_output_leads_with_a_doubtful_verdict():
    doubtful = cs.fit(plant.log(), cs.BC())
    assert str(doubtful).startswith("Verdict: contradicted")
    whole = " ".join(str(doubtful.diagnosis).split())
    assert whole.startswith("Verdict: contradicted")
    assert all(check.detail in whole for check in doubtful.diagnosis.checks)
    assert set(doubtful.summary().iloc[:, 0]) == {"contradicted"}
    assert doubtful.posterior["posterior"].attrs["verdict"] == "contradicted"


def test_an_agent_acts_as_the_policy_does(fit):
    np.testing.assert_array_equal(fit.policy.start()([0.5, -1]), fit.policy([[0.5, -1]])[0])
    with pytest.raises(cs.InputError, match="p, v"):
        fit.policy([[1, 2, 3]])
