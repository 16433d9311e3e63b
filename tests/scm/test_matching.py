import gymnasium as gym
import numpy as np
import pytest

import causalseq as cs
from causalseq.policies.linear import LinearPolicy
from models.lqg import model

LINE = gym.spaces.Box(-np.inf, np.inf, (1,), float)


class Reach(gym.Env):
    """Its parts are not in the order of the alphabet. The best action is goal − position."""

    observation_space, action_space = gym.spaces.Dict([("position", LINE), ("goal", LINE)]), LINE

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.goal = self.np_random.normal(size=(2, 1))
        return {"goal": self.goal, "position": self.position}, {}

    def step(self, action):
        self.position = self.position + action
        cost = float(np.abs(self.position - self.goal)[0])
        return {"goal": self.goal, "position": self.position}, -cost, False, False, {}


def linear(**gains):
    return LinearPolicy(tuple(gains), np.array([list(gains.values())]), np.zeros(1))


@pytest.mark.parametrize(
    "gains",
    [
        {"position": -1, "goal": 1},
        {"goal": 1, "position": -1},
        {"observations.goal": 1, "observations.position": -1},
        {"s0": -1, "s1": 1},
        {"position": -1, "target": 1},
    ],
    ids=" ".join,
)
def test_a_policy_reads_a_dictionary_by_name_or_else_in_its_order(gains):
    np.testing.assert_allclose(cs.evaluate(linear(**gains), Reach(), 3, 3), 0, atol=1e-12)


def test_names_that_half_match_in_another_order_are_refused():
    with pytest.raises(cs.InputError, match="only some of what the environment observes"):
        cs.evaluate(linear(goal=1, place=-1), Reach())


def test_a_learner_that_acts_takes_the_environments_order():
    states = np.random.default_rng(0).normal(size=(10, 5, 2))
    demos = cs.Demonstrations.from_arrays(states, states @ [1, -1], state=["goal", "position"])
    fit = cs.fit(
        demos,
        cs.DAgger(rounds=2),
        policy=cs.Linear(),
        env=Reach(),
        expert=lambda seen, info: seen["goal"] - seen["position"],
    )
    assert fit.policy.state_names == ("position", "goal")
    np.testing.assert_allclose(fit.policy.predict(demos), demos.actions, atol=1e-3)


def test_a_model_and_a_policy_are_matched_by_name():
    env = model().env
    policies = linear(s0=-2.6, s1=-1.0), linear(s1=-1.0, s0=-2.6)
    np.testing.assert_allclose(*(cs.evaluate(each, env, 3, 20) for each in policies), rtol=1e-5)


def test_evaluate_refuses_a_vector_environment_by_name():
    with pytest.raises(cs.InputError, match="SyncVectorEnv is a vector"):
        cs.evaluate(linear(position=-1, goal=1), gym.vector.SyncVectorEnv([Reach] * 2))
