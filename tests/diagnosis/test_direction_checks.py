"""Logs that fit a wrong policy as well as the right one, and their look-alikes that do not."""

import numpy as np
import pytest
from scipy.signal import lfilter

import causalseq as cs
from tests import plant
from tests.codes import cause

SCALAR = (np.array([[0.9]]), np.array([[0.2]]), np.array([[-2.0]]))


def wandering(random, size=2000):
    return lfilter([0.6], [1, -0.8], random.normal(size=size))[None]


@pytest.mark.parametrize("weights", [(1,), (1, 1)])
@pytest.mark.parametrize("world", [{}, {"process": 0.05}, {"plant": SCALAR, "process": 0.1}])
def test_a_state_recorded_after_the_action_is_named_and_its_advice_mends_it(weights, world):
    states, actions = plant.simulate(weights=weights, **world)
    late = cs.Demonstrations.from_arrays(states[:, 1:], actions[:, :-1])
    fit = cs.fit(late)
    assert (fit.verdict, cause(fit)) == ("unidentified", "state_before_action")
    mended = cs.fit(plant.reread(late, [f"{name}[t-1]" for name in late.state_names]))
    np.testing.assert_allclose(mended.policy.gain, world.get("plant", [plant.K])[-1], rtol=0.15)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_plant_that_answers_within_a_step_is_not_taken_for_the_policy(sign):
    random = np.random.default_rng(0)
    goal, jolts = wandering(random), 0.06 * random.normal(size=(1, 2000))
    actions = (goal - jolts) / 2  # which solves a = goal − s, s = a + jolt
    fit = cs.fit(cs.Demonstrations.from_arrays(actions + jolts, sign * actions))
    assert fit.policy.gain.item() == pytest.approx(sign, abs=0.1)  # the true gain is its negative
    assert (fit.verdict, cause(fit)) == ("unidentified", "not_the_plant")


@pytest.mark.parametrize(
    ("noise", "roles"), [(0.0, {}), (0.5, {}), (0.03, {"exogenous": "s0"})], ids=str
)
def test_an_open_loop_is_believed_if_exact_or_plainly_noisy_or_declared(noise, roles):
    random = np.random.default_rng(0)
    states = wandering(random, 6000)
    actions = 2 * states + 2 * noise * random.normal(size=states.shape)
    assert cs.fit(cs.Demonstrations.from_arrays(states, actions, **roles)).verdict == "identified"


@pytest.mark.parametrize("weights", [(0.1,), (1,), (0.1, 0.1), (1, 1)])
def test_a_loop_that_pushes_back_is_believed(weights):
    assert cs.fit(plant.log(weights=weights, plant=SCALAR, process=0.1)).verdict == "identified"


@pytest.mark.parametrize(
    ("action", "state", "gain"),
    [(48, 12, 2.943), (49, 15, 2.314), (52, 17, -2.370)]
    + [(action, state, None) for action, state in ((44, 1), (47, 10), (43, 3), (45, 4))],
)
def test_tennessee_eastman_loops_are_identified_only_with_a_fixed_set_point(
    shared, action, state, gain
):
    table = np.loadtxt(shared / "data/tennessee_eastman/d00_rows.dat")
    fit = cs.fit(
        cs.Demonstrations.from_arrays(table[None, :, state - 1], table[None, :, action - 1])
    )
    if gain is None:
        assert cause(fit) == "not_the_plant"
    else:
        assert fit.policy.gain.item() == pytest.approx(gain, rel=0.01)
