import numpy as np
import pytest

import causalseq as cs
from models import lqg
from tests import plant


@pytest.fixture(scope="module")
def inertial():
    """a[t] = -s[t] + 0.5 s[t-1] + 0.9 a[t-1] + noise."""
    random = np.random.default_rng(0)
    states, actions = random.normal(size=(20, 100)), np.zeros((20, 100))
    for t in range(1, 100):
        actions[:, t] = -states[:, t] + 0.5 * states[:, t - 1] + 0.9 * actions[:, t - 1]
        actions[:, t] += 0.1 * random.normal(size=20)
    return cs.Demonstrations.from_arrays(states, actions, state="s", action="a")


def test_a_window_recovers_an_expert_with_memory(inertial, tmp_path):
    fit = cs.fit(inertial, cs.BC(), policy=cs.Linear(history=1))
    assert fit.policy.inner.state_names == ("s", "s[t-1]", "a[t-1]")
    np.testing.assert_allclose(fit.policy.inner.gain, [[-1, 0.5, 0.9]], atol=0.01)
    assert fit.verdict == "identified"
    agent = fit.policy.start()
    first = agent([1.0])
    assert agent([2.0]) == pytest.approx(-2 + 0.5 + 0.9 * first, abs=0.03)

    fit.save(tmp_path)
    loaded = cs.load(tmp_path)
    np.testing.assert_allclose(
        loaded.error_of(loaded.policy), fit.posterior["posterior"].policy_error
    )
    rows = np.flatnonzero(inertial.step > 0)
    states, actions = inertial.states, inertial.actions
    forgetful = np.sqrt(np.mean((0.5 * states[rows - 1] + 0.9 * actions[rows - 1]) ** 2))
    assert loaded.error_of(lambda s: -s).mean() == pytest.approx(forgetful, rel=0.02)


def test_a_column_that_the_state_already_holds_is_not_repeated(inertial):
    frame = inertial.to_frame()
    demos = cs.Demonstrations.from_frame(
        frame, state=["s", "s[t-1]"], action="a", episode="episode"
    )
    fit = cs.fit(demos, cs.BC(), policy=cs.Linear(history=1))
    assert fit.policy.inner.state_names == ("s", "s[t-1]", "s[t-2]", "a[t-1]")
    np.testing.assert_allclose(fit.policy.inner.gain, [[-1, 0.5, 0, 0.9]], atol=0.015)


def test_draws_of_a_window_run_in_an_environment():
    model = lqg.model(order=0, process_noise=0.3)
    fit = cs.fit(plant.log(0, [1], process=0.3, steps=100), cs.BC(), policy=cs.Linear(history=1))
    cost = -cs.evaluate(model.expert, model.env, 20, 100).mean()
    assert 0 < np.abs(fit.value_gap(model.env)).mean() < 0.03 * cost


def test_a_history_longer_than_every_episode_is_refused(inertial):
    with pytest.raises(cs.InputError, match="shorter history"):
        cs.fit(inertial, cs.BC(), policy=cs.Linear(history=100))
