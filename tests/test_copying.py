import pickle
import threading

import gymnasium as gym
import numpy as np
import pytest

import causalseq as cs
from causalseq.copying import exact_copies, pickled
from tests.methods.interaction.worlds import Corridor, corridor_log


class Rebuilt(Corridor, gym.utils.EzPickle):
    """Like a MuJoCo environment, it is pickled as its constructor's arguments."""

    def __init__(self):
        Corridor.__init__(self)
        gym.utils.EzPickle.__init__(self)


class Forgetful(Corridor):
    def __reduce__(self):
        return Forgetful, ()


class Holder:
    def __init__(self, inner):
        self.inner = inner


def changed(kind):
    env = kind()
    env.secret = 1
    return env


def patched():
    env = Corridor()
    reset, step = env.reset, env.step
    env.reset = lambda **options: (reset(**options)[0], {"secret": 1})
    env.step = lambda action: (*step(action)[:4], {"secret": 1})
    return env


@pytest.mark.parametrize(
    "env",
    [gym.wrappers.TimeLimit(changed(Rebuilt), 50), changed(Forgetful), patched()],
    ids=["rebuilt", "forgetful", "patched"],
)
def test_a_learner_meets_what_was_changed_after_construction(env):
    def expert(observation, info):
        return 1 + info["secret"]

    fit = cs.fit(corridor_log(), cs.DAgger(rounds=2), policy=cs.Tabular(), env=env, expert=expert)
    assert fit.policy(np.arange(1, 5)[:, None])[:, 0].tolist() == [2, 2, 2, 2]


def test_changes_reach_copies_and_other_processes_wherever_the_environment_is_held():
    held = Holder(changed(Rebuilt))
    copies = [*exact_copies(held, 2), pickle.loads(pickled(held))]
    assert [each.inner.secret for each in copies] == [1, 1, 1]
    assert len({id(each.inner) for each in (held, *copies)}) == 4


def test_what_can_only_be_rebuilt_is_sent_with_a_warning():
    env = changed(Rebuilt)
    env.lock = threading.Lock()
    assert exact_copies(env, 1) == []
    with pytest.warns(UserWarning, match="may forget"):
        assert pickle.loads(pickled(env)).secret == 0


def test_a_changed_mujoco_environment_and_its_copy_move_alike():
    pytest.importorskip("mujoco")
    env = gym.make("InvertedPendulum-v5")
    env.unwrapped.model.opt.gravity[2] = 30
    ends = []
    for each in (env, *exact_copies(env, 1), gym.make("InvertedPendulum-v5")):
        each.reset(seed=0)
        ends.append([each.step(np.ones(1))[0] for _ in range(5)][-1].tolist())
    assert ends[0] == ends[1] != ends[2]
    env.unwrapped.positions = env.unwrapped.data.qpos
    assert exact_copies(env, 1) == []
