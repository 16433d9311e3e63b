import gymnasium as gym
import numpy as np
import pytest

import causalseq as cs
from tests import plant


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
    assert "expert= was not used" in offered.diagnosis.warnings[-1]


def test_deconfounded_does_not_trust_a_state_that_echoes_the_last_action():
    actions = np.cumsum(np.random.default_rng(0).random((30, 100, 1)) < 0.03, axis=1) % 2
    lights = np.roll(actions, 1, axis=1)
    lights[:, 0] = 0
    demos = cs.Demonstrations.from_arrays(lights, actions, discrete=True)
    assert cs.fit(demos, cs.Deconfounded()).verdict == "unidentified"
