import numpy as np
import numpyro.distributions as dist
import pytest

import causalseq as cs
from causalseq.methods.interaction import arena
from causalseq.policies.recurrent import RecurrentPolicy
from models import bandit, cliff, lqg
from tests import plant
from tests.methods.contexts.worlds import Bandit, bandit_log, late_rate
from tests.methods.interaction.worlds import Point, ring_log


def test_it_reaches_the_truth_under_correlated_noise_and_compiles_once():
    model = lqg.model()
    options = {"env": model.disturbed_env, "expert": model.expert}
    fit = cs.fit(plant.log(episodes=10, steps=50), cs.DAgger(rounds=3), **options)
    np.testing.assert_allclose(fit.policy.gain, lqg.K, atol=1e-3)
    assert (fit.verdict, fit.posterior) == (None, None)
    compiled = arena._rounds._cache_size()
    cs.fit(plant.log(1, episodes=10, steps=50), cs.DAgger(rounds=3), **options, seed=1)
    assert arena._rounds._cache_size() == compiled


def test_with_memory_it_finds_the_hidden_context():
    model = bandit.model(arms=3, observation_error=0.1)
    fit = cs.fit(bandit_log(20, 20, 3), cs.DAgger(3), env=model.env, expert=model.expert)
    assert isinstance(fit.policy, RecurrentPolicy)  # chosen from the labels, with no graph
    assert late_rate(fit.policy, Bandit(3, 0.1), steps=20) == pytest.approx(0.9, abs=0.05)


def test_it_learns_states_that_the_log_lacks_from_any_callable():
    demos, model = ring_log(16), cliff.model(recovery=3)
    fit = cs.fit(
        demos,
        cs.DAgger(rounds=3, episodes=64),
        policy=cs.Tabular(),
        env=model.env,
        expert=lambda observation, info: int(observation[0]) % 4,
    )
    assert fit.policy(np.arange(8)[:, None])[:, 0].tolist() == [0, 1, 2, 3] * 2
    assert fit.diagnosis.measures["labels"] == 3 * 64 * 16


def test_a_table_that_fills_up_grows():
    model = cs.Model(
        cs.Graph.parse("s[t] -> a[t]"),
        {"s": lambda v: dist.Categorical(np.ones(50) / 50), "a": lambda v: v["s[t]"] % 2},
        actions=2,
    )
    demos = cs.Demonstrations.from_arrays(np.zeros((1, 4)), np.zeros((1, 4)), discrete=True)
    fit = cs.fit(demos, cs.DAgger(1), policy=cs.Tabular(), env=model.env, expert=model.expert)
    assert fit.policy(np.arange(50)[:, None])[:, 0].tolist() == [0, 1] * 25


def test_continuous_actions_in_gymnasium_keep_within_bounds():
    states = np.random.default_rng(0).normal(size=(4, 10))
    fit = cs.fit(
        cs.Demonstrations.from_arrays(states, states),  # a log that misleads
        cs.DAgger(rounds=2, episodes=8),
        policy=cs.Linear(history=1),
        env=Point(),
        expert=lambda observation, info: -2 * observation["x"],
    )
    np.testing.assert_allclose(fit.policy.inner.gain, [[-2, 0, 0]], atol=0.02)
