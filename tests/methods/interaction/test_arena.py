import threading

import gymnasium as gym
import numpy as np
import pytest

import causalseq as cs
from causalseq.methods.interaction.rollouts import Episodes, tidied
from tests.methods.interaction.worlds import Corridor, Point, corridor_log
from tests.policies import fitted

CELLS = np.arange(1, 5)[:, None]
NUMBERS = np.ones((2, 5))


def contrary(observation, info):
    """Left from cells 1 and 2, which the log does not show. It needs `info`."""
    return info["best"] + (observation < 3)


def uncopyable():
    env = Corridor()
    env.lock = threading.Lock()
    return env


def vector():
    return gym.vector.SyncVectorEnv([Corridor] * 7)


def vector_with_listed_infos():
    return gym.wrappers.vector.DictInfoToList(vector())


@pytest.mark.parametrize("make", [Corridor, uncopyable, vector, vector_with_listed_infos])
def test_copies_a_lone_environment_and_a_vector_all_serve(make):
    fit = cs.fit(
        corridor_log(), cs.DAgger(rounds=2), policy=cs.Tabular(), env=make(), expert=contrary
    )
    assert fit.policy(CELLS)[:, 0].tolist() == [2, 2, 1, 1]
    assert fit.demos.action_labels == (1, 2)


@pytest.mark.parametrize(
    ("demos", "env", "expert", "message"),
    [
        (corridor_log(), "CartPole-v1", contrary, "Gymnasium environment, not a str"),
        (corridor_log(), Corridor(), 3, "expert= takes a function"),
        (corridor_log(), Corridor(), lambda o, i: 0, "whole number from 1 to 2"),
        (corridor_log(), Corridor(), lambda o, i: None, "returned None"),
        (corridor_log(), Point(), contrary, "log's is discrete"),
        (corridor_log(), gym.make("CartPole-v1"), contrary, "has 4 numbers"),
        (cs.Demonstrations.from_arrays(NUMBERS, NUMBERS), Corridor(), contrary, "discrete=True"),
        (
            cs.Demonstrations.from_arrays(NUMBERS, 7 * NUMBERS, discrete=True),
            Corridor(),
            contrary,
            "the log has 7",
        ),
        (
            cs.Demonstrations.from_arrays(*np.ones((2, 1, 10_001))),
            Point(),
            contrary,
            "Split the log",
        ),
    ],
)
def test_what_does_not_fit_is_refused(demos, env, expert, message):
    with pytest.raises(cs.InputError, match=message):
        cs.fit(demos, cs.DAgger(rounds=2), policy=cs.Tabular(), env=env, expert=expert)


def test_an_episode_that_runs_away_ends_at_its_last_sound_step():
    learner, _ = fitted.learner_and_coding(cs.Linear(), fitted.log(discrete=True))
    values = np.array([[1, 2, 1e9, np.nan], [1, 2, 3, 0], [np.nan, 1, 1, 1]])[..., None]
    live = np.array([[1, 1, 1, 1], [1, 1, 1, 0], [1, 1, 1, 1]], bool)
    episodes = tidied(learner, Episodes(values, values, values, live, np.zeros_like(live)))
    assert episodes.states[..., 0].tolist() == [[1, 2, 2, 2], [1, 2, 3, 3], [0, 0, 0, 0]]
    assert episodes.live.sum(1).tolist() == [2, 3, 0]
    assert episodes.ended.sum(1).tolist() == [2, 0, 0]  # the second was only cut off
