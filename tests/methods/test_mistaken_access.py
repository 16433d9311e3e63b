from types import SimpleNamespace

import gymnasium as gym
import pytest

import causalseq as cs
from tests import plant
from tests.codes import remarks
from tests.methods.interaction.worlds import Corridor, corridor_log


@pytest.mark.parametrize(
    ("access", "message"),
    [
        ({"env": gym.make("Pendulum-v1"), "expert": lambda observation: 0}, "observation, info"),
        ({"env": gym.Env, "expert": lambda observation, info: 0}, "instance"),
    ],
)
def test_access_of_the_wrong_shape_is_refused(access, message):
    with pytest.raises(cs.InputError, match=message):
        cs.fit(plant.log(steps=10), cs.DAgger(), **access)


def test_an_expert_that_cannot_be_asked_changes_nothing_but_a_warning():
    demos = plant.log(steps=30)
    alone, offered = cs.fit(demos), cs.fit(demos, expert=lambda observation, info: 0)
    assert offered.diagnosis.reason == alone.diagnosis.reason
    assert remarks(offered) - remarks(alone) == {"unused_expert"}


class Unseeded(Corridor):
    def reset(self):
        return 1


class Bare(Corridor):
    def reset(self, seed=None):
        return super().reset(seed=seed)[0]


class FourValues(Corridor):
    def step(self, action):
        return super().step(action)[:4]


class Misshapen(Corridor):
    def reset(self, seed=None):
        return [1, 1], {}


class Foreign(Corridor):
    action_space = SimpleNamespace(n=2)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Unseeded, "reset must take seed="),
        (Bare, r"reset must return \(observation, info\)"),
        (FourValues, "step must return five values"),
        (Misshapen, r"has shape \(2,\)"),
        (Foreign, "gymnasium.spaces"),
    ],
)
def test_an_environment_that_is_not_gymnasiums_is_refused(env, message):
    with pytest.raises(cs.InputError, match=message):
        cs.fit(corridor_log(), cs.MaxEntIRL(), env=env())


@pytest.mark.parametrize(("env", "message"), [("lqg", "not a str"), (Corridor(), "has 1 number")])
def test_auto_refuses_a_wrong_environment_that_it_would_not_have_used(env, message):
    graph = cs.Graph.parse("s[t] -> a[t]; s[t] <- x[t] -> a[t]; x [latent]")
    with pytest.raises(cs.InputError, match=message):
        cs.fit(plant.log(steps=10), graph=graph, env=env)
