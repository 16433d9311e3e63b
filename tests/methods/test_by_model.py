"""`fit(demos, model=model)`."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import causalseq as cs
from causalseq.comparing import simulated, true_error
from causalseq.diagnosis.model_checks import gap_check, simulation_check
from causalseq.diagnosis.verdict import verdict
from causalseq.policies.formula import Formula
from causalseq.policies.priors import Priors
from causalseq.results.description import as_json
from causalseq.scm.likelihood import Likelihood
from causalseq.scm.logs import alphabetical_actions, from_demonstrations
from causalseq.scm.model_policy import ModelPolicy
from models import gusts, lqg, two_loads
from tests.codes import cause, remarks
from tests.scm.examples import BANDIT

RIGHT, FRESH = gusts.model(), gusts.model(lasting=False)
SIZE = 20, 40


def log(model, seed=1, **values):
    return model.do(**{"gain": -2.0, "gust": 1.0} | values).demonstrate(*SIZE, seed)


@pytest.fixture(scope="module")
def fit():
    return cs.fit(log(RIGHT), model=RIGHT)


def test_the_manuals_first_model_recovers_its_gain_and_knows_its_error(fit):
    assert (fit.verdict, fit.method, fit.graph) == ("identified", "Model", RIGHT.graph)
    posterior, gain = fit.posterior["posterior"], fit.policy([[1.0]]).item()
    assert abs(gain + 2) < 3 * posterior["gain"].std() < 0.45 < abs(fit.bc.gain.item() + 2)
    assert gain == pytest.approx(as_json(fit)["parameters"]["gain"]["mean"])
    size = np.sqrt(np.mean(fit.demos.states**2))
    np.testing.assert_allclose(
        posterior["policy_error"], abs(posterior["gain"] - gain) * size, 1e-6
    )
    np.testing.assert_allclose(
        fit.error_of(lambda s: -2 * s), abs(posterior["gain"] + 2) * size, 1e-6
    )


def test_it_is_audited_on_held_out_episodes_reported_and_saved(fit, tmp_path):
    missed = np.sqrt(np.mean((fit.policy.predict(fit.demos) - fit.demos.actions) ** 2))
    assert 0 < abs(fit.audit.loc["Model", "action_error"] - missed) < 0.03
    fit.save(tmp_path)
    opened = cs.load(tmp_path, like=RIGHT)
    assert (str(opened), opened.posterior.equals(fit.posterior)) == (str(fit), True)
    opened.report(tmp_path / "report.html")
    assert "s[t] _||_ a[t-2] | a[t-1], s[t-1]" in (tmp_path / "report.html").read_text()
    for other in (None, two_loads.model(), RIGHT.do(pi=lambda v: 2 * v["gain"] * v["s[t]"])):
        with pytest.raises(cs.InputError, match="model"):
            cs.load(tmp_path, like=other)


def test_gaps_in_a_log_with_a_lasting_latent_variable_make_it_weak():
    demos = log(RIGHT)
    holed = replace(demos, actions=np.where(demos.step[:, None] % 10 == 5, np.nan, demos.actions))
    loaded = two_loads.model().do(u=lambda v: dist.Normal(0.0, v["scale"]))
    checks = [
        gap_check(Likelihood.of(model._system, from_demonstrations(model._system, each)))
        for model, each in ((RIGHT, holed), (loaded, holed), (RIGHT, demos), (FRESH, holed))
    ]
    assert [check and check.statistic for check in checks] == [80, 80, None, None]
    assert verdict(checks[:1]) == "weak"


def test_episodes_that_end_at_a_bound_do_not_contradict_simulated_ones_that_go_on():
    walks = np.random.default_rng(0).normal(size=(101, 200, 60)).cumsum(2)
    acted = np.maximum.accumulate(np.abs(walks[0]), axis=1) < 6
    logged, *simulated = walks[:, acted, None]
    outcomes = (simulation_check(k * logged, np.array(simulated), acted).outcome for k in (1, 1.5))
    assert list(outcomes) == ["passed", "failed"]


@pytest.mark.parametrize(
    ("family", "typical"),
    [
        (dist.Gamma(2.0), 2),
        (dist.HalfCauchy(3.0), 3),
        (dist.TransformedDistribution(dist.Normal(), dist.transforms.SigmoidTransform()), 0.5),
    ],
)
def test_a_sampled_latent_variable_takes_a_typical_value_in_the_policy(family, typical):
    mechanisms = {"s": dist.Normal(), "g": family, "a": lambda v: dist.Normal(v["g"] * v["s[t]"])}
    model = cs.Model(cs.Graph.parse("{s[t] g} -> a[t]; g [latent]"), mechanisms)
    assert ModelPolicy(("s",), model, {})([[1.0]]).item() == pytest.approx(typical, rel=0.1)


def test_numpy_constants_serve_simulations_policies_and_laws_in_any_order():
    gains, start = np.array([0.1, 0.3]), dist.Normal(np.zeros(2), 1.0)
    mechanisms = {"s": start, "a": lambda v: dist.Normal(gains * v["s[t]"], 0.1)}
    model = cs.Model(cs.Graph.parse("s[t] -> a[t]"), mechanisms)
    demos = model.demonstrate(2, 10)
    assert ModelPolicy(demos.state_names, model, {})([[1.0, 1.0]]).tolist() == [[0.1, 0.3]]
    priors = Priors({"k": dist.Normal()})
    law = Formula.of(lambda s, p: gains * p["k"], priors, demos)
    assert law(np.ones((1, 1)), np.ones((1, 2))).tolist() == [[0.1, 0.3]]
    assert model.demonstrate(3, 10).steps == 30


@pytest.mark.parametrize(
    ("demos", "code"),
    [
        (lambda: log(FRESH), None),
        (lambda: log(RIGHT), "model_memory"),
        (
            lambda: log(FRESH, pi=lambda v: -2 * v["s[t]"] + 2 * jnp.tanh(3 * v["s[t]"]) ** 2),
            "model_form",
        ),
        (lambda: log(FRESH, a=lambda v: dist.StudentT(2.0, v["pi[t]"], 0.5)), "model_noise"),
        (lambda: log(FRESH, s=lambda v: dist.Normal(v["s[t-1]"], 0.5)), "model_simulations"),
    ],
    ids=["right", "confounded", "curved", "heavy tails", "wrong plant"],
)
def test_each_fault_of_a_model_is_named(demos, code):
    assert cause(cs.fit(demos(), model=FRESH)) == code


def test_a_prior_that_the_log_rejects_is_named():
    assert (
        cause(cs.fit(log(FRESH, gain=-4.0), model=FRESH.do(gain=dist.Uniform(-3.0, 0.0))))
        == "priors_agree"
    )


def test_parameters_with_a_twin_leave_the_policy_unidentified():
    graph = "{s[t] pi[t-1]} -> pi[t] -> a[t]; pi [latent, deterministic]"
    mechanisms = {
        "s": dist.Normal(),
        "pi": lambda v: v["k"] * v["s[t]"] + 0.5 * v["pi[t-1]"],
        "a": lambda v: dist.Normal(v["pi[t]"] ** 2),  # the log cannot show the sign of k
    }
    model = cs.Model(cs.Graph.parse(graph), mechanisms, priors={"k": dist.Normal()}, decision="pi")
    fit = cs.fit(model.do(k=1.0).demonstrate(5, 40), model=model)
    assert (fit.verdict, cause(fit)) == ("unidentified", "policy_told")
    assert "start_it" in remarks(fit)


def test_with_a_hidden_context_the_policy_is_the_on_policy_filter():
    model, values = two_loads.model(), {"gain": -1.0, "trim": -1.5, "memory": 0.7, "scale": 0.5}
    demos = model.do(**values).demonstrate(3, 20)
    policy = ModelPolicy(("s",), model, values)
    s, a = demos.states.reshape(3, 20), demos.actions.reshape(3, 20)
    moves = stats.norm(0.8 * s[:, :-1] + 0.3 * a[:, :-1], 0.3)
    odds = np.cumsum(moves.logpdf(s[:, 1:] - 0.2) - moves.logpdf(s[:, 1:]), axis=1)
    expected = -s - 1.5 / (1 + np.exp(-np.pad(odds, ((0, 0), (1, 0)))))
    np.testing.assert_allclose(policy.predict(demos).reshape(3, 20), expected, atol=1e-6)
    with pytest.raises(cs.InputError, match="memory"):
        policy([[1.0]])
    agent, agents = policy.start(greedy=True), policy._agents(2)
    for state in s[0, :4, None]:
        np.testing.assert_allclose(agents.act(np.array([1]), state[None])[0], agent(state))


def test_the_policy_reads_a_noisy_sensor_as_the_expert_reads_the_state():
    model = lqg.model(sensor_noise=0.3, process_noise=0.1)
    _, demos, truth = simulated(model, 2, 10, 0)
    policy = ModelPolicy(demos.state_names, model, {})
    np.testing.assert_allclose(policy(np.eye(2)).T, lqg.K, rtol=1e-6)
    assert true_error(policy, demos, truth) < 1e-5


def test_what_a_model_cannot_fit_is_refused_before_sampling():
    demos = log(RIGHT)
    with pytest.raises(cs.InputError, match="'policy'"):
        cs.fit(demos, model=RIGHT, policy=cs.Linear())
    with pytest.raises(cs.InputError, match="model="):
        cs.fit(demos, RIGHT)
    with pytest.raises(cs.InputError, match="no unknown"):
        cs.fit(BANDIT.demonstrate(3, 10), model=BANDIT)
    mechanisms = {
        "s": dist.Normal(),
        "w": dist.Normal(),
        "a": lambda v: dist.Normal(v["k"] * v["w[t]"]),
    }
    model = cs.Model(cs.Graph.parse("{s[t] w[t]} -> a[t]"), mechanisms, priors={"k": dist.Normal()})
    with pytest.raises(cs.InputError, match="reads 'w'"):
        cs.fit(model.demonstrate(3, 10), model=model)


def test_a_logged_reward_is_read_and_words_in_no_chosen_order_are_pointed_out():
    mechanisms = {"s": dist.Normal(), "a": dist.Bernoulli(0.5), "r": lambda v: 2.0 * v["a[t]"]}
    model = cs.Model(cs.Graph.parse("s[t]; a[t] -> r[t]"), mechanisms, reward="r")
    frame = pd.DataFrame({"s": [0.1, 0.2, 0.4], "a": ["soft", "hard", "soft"], "r": [0, 2, 0]})
    unsaid, said = (
        cs.Demonstrations.from_frame(frame, state="s", action="a", extra="r", discrete=order)
        for order in (True, ["soft", "hard"])
    )
    assert (alphabetical_actions(unsaid), alphabetical_actions(said)) == (["hard", "soft"], [])
    logged = from_demonstrations(model._system, said)
    assert (logged["a"].tolist(), logged["r"].tolist()) == ([[0, 1, 0]], [[0, 2, 0]])
