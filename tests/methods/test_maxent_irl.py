import numpy as np
import numpyro.distributions as dist
import pytest
from jax import numpy as jnp
from scipy.special import logsumexp, softmax

import causalseq as cs
from models import cliff, lqg
from tests import plant
from tests.methods.interaction.worlds import Corridor, corridor_log, ring_log


def test_it_climbs_out_of_states_that_the_log_lacks(tmp_path):
    demos, env = ring_log(32), cliff.model(recovery=10).env
    cs.fit(demos, cs.MaxEntIRL(), env=env).save(tmp_path)
    fit, states = cs.load(tmp_path), np.arange(15)
    right = fit.policy.probabilities(states[:, None])[states, states % 4]
    assert right.min() > 0.999
    assert fit.reward(states[:5]).min() > fit.reward(states[5:]).max()
    with pytest.raises(cs.InputError, match="actions among"):
        fit.reward([0], [7])


def test_it_recovers_the_reward_of_a_soft_optimal_expert():
    random = np.random.default_rng(0)
    dynamics, reward = random.dirichlet(np.full(8, 0.3), (8, 3)), 1.5 * random.normal(size=8)
    values = np.zeros(8)
    for _ in range(500):
        values = logsumexp(worth := reward[:, None] + 0.97 * dynamics @ values, axis=1)
    policy = softmax(worth, axis=1)
    model = cs.Model(
        cs.Graph.parse("s[t-1] -> s[t] <- a[t-1]; s[t] -> a[t]"),
        {
            "s": lambda v: dist.Categorical(jnp.array(dynamics)[v["s[t-1]"], v["a[t-1]"]]),
            "a": lambda v: dist.Categorical(jnp.array(policy)[v["s[t]"]]),
        },
    )
    fit, states = cs.fit(model.demonstrate(500, 32), cs.MaxEntIRL(), env=model.env), np.arange(8)
    np.testing.assert_allclose(fit.policy.probabilities(states[:, None]), policy, atol=0.06)
    assert np.corrcoef(fit.reward(states), reward)[0, 1] > 0.9


def test_a_network_reward_prefers_the_experts_actions():
    demos = plant.log(0, [1], steps=40)
    fit = cs.fit(demos, cs.MaxEntIRL(episodes=32), env=lqg.model().env)
    np.testing.assert_allclose(fit.policy.gain, plant.K, rtol=0.25)
    # A tilt in the action can be traded for one in the next state, so only the bend is fixed.
    less, theirs, more = (fit.reward(demos.states, demos.actions + k).mean() for k in (-5, 0, 5))
    assert theirs > (less + more) / 2 + 0.5


def test_it_ends_episodes_as_the_expert_does(from_nothing):
    fit = cs.fit(corridor_log(), cs.MaxEntIRL(rounds=5), env=Corridor())
    assert cs.evaluate(fit.policy, Corridor(), 50, 10).mean() > 0.95
