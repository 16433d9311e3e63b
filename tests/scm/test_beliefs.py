import itertools

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

import causalseq as cs
from tests.scm.examples import BANDIT, LQG


@pytest.mark.parametrize("on_policy", [True, False])
def test_bandit_beliefs_match_bayes_rule(on_policy):
    drawn = BANDIT.sample(2, 3)
    states, actions = ([x[0], x[1, :2]] for x in (drawn["s"].values, drawn["a"].values))
    demos = cs.Demonstrations.from_arrays(states, actions, discrete=True)
    beliefs = BANDIT.belief(demos, on_policy)
    assert beliefs.dims == ("episode", "step", "c")
    assert beliefs[1, 2].isnull().all()
    for episode, (seen, pulls) in enumerate(zip(states, actions, strict=True)):
        weights = np.ones(3)
        for step in range(len(seen)):
            if step:
                right = np.arange(3) == pulls[step - 1]
                weights *= np.where(right == seen[step], 0.7, 0.3)
                weights *= 1 if on_policy else np.where(right, 0.8, 0.1)
            np.testing.assert_allclose(beliefs[episode, step], weights / weights.sum(), rtol=1e-4)


def test_a_changing_latent_variable_is_summed_out_as_enumeration_would():
    stay, start, shown = np.array([0.9, 0.4]), np.array([0.2, 0.7]), np.array([0.1, 0.5, 0.8])
    graph = "c -> x[t] <- x[t-1]; {x[t] x[t-1]} -> s[t] -> a[t] <- c; c [latent]; x [latent]"
    model = cs.Model(
        cs.Graph.parse(graph),
        {
            "c": dist.Bernoulli(0.3),
            "x": lambda v: dist.Bernoulli(jnp.abs(1 - v["x[t-1]"] - jnp.array(stay)[v["c"]])),
            "s": lambda v: dist.Bernoulli(jnp.array(shown)[v["x[t]"] + v["x[t-1]"]]),
            "a": lambda v: dist.Normal(1.0 * v["c"] + v["s[t]"], 1.0),
        },
        initial={"x": lambda v: dist.Bernoulli(jnp.array(start)[v["c"]])},
    )
    states, actions = np.array([1, 0, 0, 1, 1]), np.array([0.5, np.nan, 1.2, 2.0, 0.0])
    weights = np.zeros(2)
    for c, *x in itertools.product((0, 1), repeat=6):
        x, before = np.array(x), np.array([x[0], *x[:-1]])
        chance = (0.3 if c else 0.7) * (start[c] if x[0] else 1 - start[c])
        chance *= np.where(x == before, stay[c], 1 - stay[c])[1:].prod()
        chance *= np.where(states, shown[x + before], 1 - shown[x + before]).prod()
        weights[c] += chance * np.exp(-np.nansum((actions - c - states)[:-1] ** 2) / 2)
    beliefs = model.belief(cs.Demonstrations.from_arrays([states], [actions]), on_policy=False)
    np.testing.assert_allclose(beliefs[0, -1], weights / weights.sum(), rtol=1e-4)


def test_a_noiseless_signal_rules_contexts_out():
    def state(velocity, v):
        return jnp.array([velocity, velocity > jnp.linspace(-1.5, 1.5, 7)[v["c"]]])

    model = cs.Model(
        cs.Graph.parse("s[t-1] -> s[t] <- a[t-1]; c -> s[t] -> a[t]; c [latent]"),
        {
            "c": lambda v: dist.Categorical(jnp.ones(7) / 7),
            "s": lambda v: state(v["s[t-1]"][0] + 0.1 * v["a[t-1]"], v),
            "a": lambda v: dist.Normal(0.0, 1.0),
        },
        initial={"s": lambda v: state(0.0, v)},
    )
    velocity = np.array([0.0, 0.7, 1.2])
    states = np.stack([velocity, velocity > 1.0], axis=1)
    demos = cs.Demonstrations.from_arrays([states, states[::-1]], [[7.0, 5.0, 0.0]] * 2)
    beliefs = model.belief(demos)
    expected = [[0, 0, 0, 1 / 4, 1 / 4, 1 / 4, 1 / 4], [0] * 5 + [0.5, 0.5], [0] * 5 + [1, 0]]
    np.testing.assert_allclose(beliefs[0], expected, atol=1e-6)
    assert beliefs[1].isnull().all()  # no episode starts at speed 1.2


def test_the_policy_mixes_the_expert_over_its_belief():
    demos, policy = BANDIT.demonstrate(2, 3), BANDIT.belief_policy(on_policy=False)
    expected = 0.1 + 0.7 * BANDIT.belief(demos, on_policy=False).values.reshape(-1, 3)
    np.testing.assert_allclose(policy.predict(demos), expected, rtol=1e-4)
    firsts = [policy.start(seed)([0]) for seed in range(300)]
    np.testing.assert_allclose(np.bincount(firsts) / 300, 1 / 3, atol=0.09)


def test_off_policy_latches_where_on_policy_learns():
    def late_rate(on_policy):
        learner = BANDIT.do(a=BANDIT.belief_policy(on_policy))
        return learner.sample(100, 500)["r"][:, 250:].mean()

    assert late_rate(True) == pytest.approx(0.8, abs=0.015)
    assert late_rate(False) < 0.55


def test_history_reveals_the_context_unless_the_signal_is_a_coin():
    assert BANDIT.reveals_context().confidence[-1] > 0.99
    assert BANDIT.do(observation_error=0.49).reveals_context()  # slowly, but in the end
    assert not BANDIT.do(observation_error=0.5).reveals_context()


def test_a_pause_too_long_to_hold_is_refused():
    frame = pd.DataFrame({"t": [0, 1, 2, 10**9], "s": 0, "a": 1})
    demos = cs.Demonstrations.from_frame(frame, state="s", action="a", time="t", discrete=True)
    with pytest.raises(cs.InputError, match="Split the long episodes"):
        BANDIT.belief(demos)


def test_a_belief_needs_a_context_and_known_parameters():
    with pytest.raises(cs.InputError, match="needs a context"):
        LQG.belief_policy()
    with pytest.raises(cs.InputError, match=r"do\(observation_error="):
        BANDIT.do(observation_error=dist.Uniform()).belief_policy()
