import pickle

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

import causalseq as cs
from models import ice_cream, instrument, ledge, lqg
from tests.scm.examples import BANDIT, LOOP, LQG, REGULATOR, K, linear

WALK = {"s": lambda v: v["s[t-1]"] + v["a[t-1]"], "a": lambda v: dist.Normal(-v["s[t]"], 1.0)}


def test_moments_match_the_lyapunov_recursion_from_step_0():
    drawn = LQG.sample(40_000, 5)
    a, b = np.array(lqg.A), np.array(lqg.B)
    transition = np.block([[a + b @ K, b], [np.zeros((1, 3))]])  # of (s[t], u[t-1])
    shock, action = np.vstack([b, [[1]]]), np.append(K, 1)
    covariance = np.eye(3)
    for step in range(5):
        now = drawn.sel(step=step)
        np.testing.assert_allclose(np.cov(now["s"].T), covariance[:2, :2], atol=0.03)
        assert now["a"].var() == pytest.approx(action @ covariance @ action + 1, rel=0.03)
        covariance = transition @ covariance @ transition.T + shock @ shock.T


def test_autoregressive_noise_is_stationary_and_the_sensor_adds_its_own():
    drawn = lqg.model(autoregression=0.8, process_noise=0.05, sensor_noise=0.15).sample(20_000, 3)
    noise = (drawn["a"].values - drawn["pi"].values)[..., 0]
    expected = 0.8 ** np.abs(np.subtract.outer(range(3), range(3))) / 0.36
    np.testing.assert_allclose(np.cov(noise.T), expected, rtol=0.05)
    assert np.std(drawn["s"].values - drawn["x"].values) == pytest.approx(0.15, rel=0.02)


def test_each_family_is_drawn_from_its_distribution():
    covariance = np.array([[1.0, 0.6], [0.6, 2.0]])
    families = {
        "normal": dist.Normal(1.0, 2.0).expand([2]).to_event(),
        "joint": dist.MultivariateNormal(jnp.zeros(2), covariance),
        "flat": dist.Uniform(-1.0, 3.0),
        "coin": dist.Bernoulli(logits=1.0),
        "die": dist.Categorical(jnp.array([0.0, 0.3, 0.7, 0.0])),
        "other": dist.Exponential(2.0),
    }
    drawn = cs.Model(cs.Graph.parse(";".join(families)), families).sample(20_000, 1).sel(step=0)
    assert stats.kstest(drawn["normal"][:, 1], stats.norm(1, 2).cdf).pvalue > 0.001
    assert stats.kstest(drawn["flat"], stats.uniform(-1, 4).cdf).pvalue > 0.001
    assert stats.kstest(drawn["other"], stats.expon(scale=0.5).cdf).pvalue > 0.001
    np.testing.assert_allclose(np.cov(drawn["joint"].T), covariance, atol=0.06)
    assert drawn["coin"].mean() == pytest.approx(0.731, abs=0.01)
    np.testing.assert_allclose(np.bincount(drawn["die"]) / 20_000, [0, 0.3, 0.7], atol=0.01)


def test_conditioning_and_intervening_give_their_different_answers():
    model = ice_cream.model(effect=0.3)
    seen = model.sample(50_000, 1)
    slope = np.polyfit(seen["ice_cream"].values.ravel(), seen["swimsuits"].values.ravel(), 1)[0]
    assert slope == pytest.approx(0.3 + 0.75 * 0.5 * 16 / 5, abs=0.02)
    low, high = (model.do(ice_cream=x).sample(10, 1)["swimsuits"] for x in (10, 11))
    np.testing.assert_allclose(high - low, 0.3, atol=1e-4)
    assert model.do(ice_cream=1).graph.separated("ice_cream", "temperature")
    assert not model.graph.separated("ice_cream", "temperature")


def test_a_policy_replays_the_same_noise():
    factual = LQG.sample(4, 30)
    same, other = (LQG.do(pi=linear(gain)).sample(4, 30) for gain in (K, K / 2))
    np.testing.assert_allclose(same["s"], factual["s"], atol=1e-5)
    np.testing.assert_allclose(
        other["a"].values - other["s"].values @ K.T / 2,
        factual["a"].values - factual["pi"].values,
        atol=1e-5,
    )
    undisturbed = LQG.do(a=linear(K))
    np.testing.assert_allclose(*undisturbed.sample(4, 30)[["a", "pi"]].values(), atol=1e-5)
    assert undisturbed.graph.separated("a[t]", "u[t]")


def test_a_new_mechanism_keeps_the_parents_and_may_be_random():
    noisy = LQG.do(pi=lambda v: dist.Normal(-v["s[t]"][:1], 1.0))
    assert noisy.graph.variables["pi"].parents == LQG.graph.variables["pi"].parents
    assert not noisy.graph.variables["pi"].deterministic


def test_a_policy_with_memory_depends_on_the_whole_history_but_not_on_the_context():
    graph = BANDIT.do(a=BANDIT.belief_policy()).graph
    assert not graph.separated("a[t]", "s[t-5]", given=["s[t]", "s[t-1]", "a[t-1]", "c"])
    assert graph.separated("a[t]", "c", given=["s[t]", "a_memory[t]"])


def test_values_before_step_0_and_unstated_shapes():
    graph = cs.Graph.parse("x[t-1] -> x[t] <- k[t-2]; x[t-2] -> y[t]; z[t-1] -> z[t]")
    model = cs.Model(
        graph,
        {
            "k": 0.5,
            "x": lambda v: v["x[t-1]"] + v["k[t-2]"],
            "y": lambda v: v["x[t-2]"],
            "z": lambda v: jnp.ones((3, 3)) @ v["z[t-1]"] + 1,
        },
        initial={"x": 7},
    )
    drawn = model.sample(1, 4).sel(episode=0)
    np.testing.assert_array_equal(drawn["x"], [7, 7.5, 8, 8.5])
    np.testing.assert_array_equal(drawn["y"], [7, 7, 7, 7.5])
    np.testing.assert_array_equal(drawn["z"][:, 2], [1, 4, 13, 40])


def test_nothing_is_traced_again_for_a_new_seed_or_setting():
    traces = []

    def action(v):
        traces.append(1)
        return dist.Normal(v["gain"] * v["s[t]"], 1.0)

    model = cs.Model(LOOP, WALK | {"a": action}, priors={"gain": -1.0})
    first = model.sample(2, 5)
    traces.clear()
    assert model.sample(2, 5).equals(first)
    assert not model.sample(2, 5, seed=1).equals(first)
    assert not model.do(gain=-0.5).sample(2, 5)["a"].equals(first["a"])
    assert not traces


def test_episodes_share_one_draw_of_the_unknowns():
    drawn = REGULATOR.sample(4, 400)
    slopes = (drawn["a"] * drawn["s"]).sum("step") / (drawn["s"] ** 2).sum("step")
    np.testing.assert_allclose(slopes, float(drawn["gain"]), atol=0.15)


def test_a_log_holds_only_what_is_observed():
    assert list(LQG.demonstrate(4, 30).to_frame()) == ["episode", "step", "s0", "s1", "a"]
    assert instrument.model().demonstrate(5, 1).extra_names == ("z",)
    assert BANDIT.do(a=1).demonstrate(2, 3).action_labels == (0, 1, 2)
    assert np.abs(ledge.safe_demonstrations(ledge.model(), 2, 50).states[:, 0]).max() <= 2


def test_a_computed_integer_action_is_discrete():
    mechanisms = {"s": dist.Categorical(jnp.ones(3) / 3), "a": lambda v: 2 * v["s[t]"]}
    assert cs.Model(cs.Graph.parse("s[t] -> a[t]"), mechanisms).env.action_space.n == 5


def test_double_precision_gives_the_same_run():
    with jax.enable_x64(True):
        states = lqg.model().sample(4, 30)["s"]
    assert states.dtype == np.float64
    np.testing.assert_allclose(states, LQG.sample(4, 30)["s"], atol=1e-4)


def test_a_model_survives_pickling():
    assert pickle.loads(cloudpickle.dumps(LQG)).sample(4, 30).equals(LQG.sample(4, 30))


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"a": lambda v: v["s[t-1]"]}, {}, r"'a' reads 's\[t-1\]'.*add the edge"),
        ({"a": lambda v: v.get("s")}, {}, r"Did you mean 's\[t\]'"),
        ({"b": 1.0}, {}, "mechanisms names 'b'"),
        ({"s": lambda v: jnp.zeros(3)}, {"initial": {"s": jnp.zeros(2)}}, r"'s' returns shape"),
        ({"s": lambda v: jnp.append(v["s[t-1]"], 1.0)}, {}, "changes from step to step"),
        ({"a": lambda v: 1.0 if v["s[t]"] > 0 else 0.0}, {}, "'a' failed.*jnp.where"),
        ({"a": lambda v: None}, {}, "'a' failed.*return an array"),
        ({}, {"state": "x"}, "state names 'x'"),
        ({}, {"priors": {"s": 1.0}}, "priors cannot name 's'"),
        ({}, {"actions": 3}, "not one whole number"),
    ],
)
def test_a_faulty_declaration_is_refused(changes, options, message):
    with pytest.raises(cs.InputError, match=message):
        cs.Model(LOOP, WALK | changes, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cs.Model(LOOP, {"s": WALK["s"]}), "'a' has no mechanism"),
        (lambda: cs.Model(cs.Graph.parse("x <-> y"), {}), "latent parent"),
        (
            lambda: cs.Model(
                cs.Graph.parse("x -> y; y [deterministic]"), dict.fromkeys("xy", dist.Normal())
            ),
            "'y' as deterministic",
        ),
        (lambda: LQG.do(pii=0.0), "Did you mean 'pi'"),
        (lambda: LQG.do(a=jnp.zeros(3)), r"'a' shape \(3,\)"),
        (lambda: LQG.do(a=lambda v: jnp.zeros(3)), r"'a' shape \(3,\)"),
        (lambda: LQG.do(a="left"), "finite numbers"),
        (lambda: LQG.do(s=linear(K)), "cannot set 's'"),
        (lambda: BANDIT.do(c=3), "from 0 to 2"),
        (lambda: BANDIT.do(a=linear(K)), "takes 2 numbers a state"),
        (lambda: LQG.sample(10**6, 10**6), "the limit is"),
        (lambda: LQG.sample(0), "episodes must be"),
        (lambda: LQG.do(pi=linear(-1e6 * K)).demonstrate(4, 30), "no longer finite"),
        (lambda: ice_cream.model().env, "an action at each step"),
    ],
)
def test_misuse_is_refused(call, message):
    with pytest.raises(cs.InputError, match=message):
        call()
