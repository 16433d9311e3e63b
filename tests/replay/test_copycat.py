import numpy as np
import pytest
from scipy.signal import lfilter

import causalseq as cs
from models import brake_light
from tests import plant
from tests.replay.auditing import Foreign, line, smooth


def stubborn():
    first = []
    return lambda state: (first.append(plant.K @ state), first[0])[1]


def test_it_is_the_inertia_however_the_policy_keeps_its_last_action():
    demos = plant.log(process=0.05, steps=60)
    habits = cs.Dynamic(inertia=0.7, delay=0, integral=False, derivative=False)
    policies = {
        "fitted": cs.fit(demos, cs.NoiseModel(lag=1), policy=habits).policy,
        "foreign": smooth(0.7),
        "foreign and late": smooth(0.7, delay=3),
        "only late": smooth(0.0, delay=3),
        "memoryless": line(plant.K),
        "stubborn": Foreign(stubborn),
    }
    found = cs.audit(demos, policies)["copycat"]
    np.testing.assert_allclose(found, [0.7, 0.7, 0.7, 0, 0, 1, 0, 1], atol=1e-9)


def test_a_state_column_that_holds_the_last_action_is_intervened_on():
    demos = plant.reread(plant.log(process=0.05, steps=60), ["p", "v", "force[t-1]"])
    unnamed = cs.Demonstrations.from_arrays(
        (demos.states * [1, 1, 2] + 5).reshape(20, 60, 3)[:, 1:],
        demos.actions.reshape(20, 60)[:, 1:],
    )
    for log, gain in ((demos, 0.6), (unnamed, 0.3)):
        table = cs.audit(log, {"it": line([[-1, -1, gain]])})
        assert table.loc["it", "copycat"] == pytest.approx(0.6)


def test_reading_the_last_action_off_two_speeds_is_copying_too():
    demos = plant.log(steps=60)
    lagged = plant.reread(demos, ["p", "v", "v[t-1]"])
    table = cs.audit(lagged, {"it": line([[0, 8.0, -8.0]]), "feedback": line([[-2, -3, 0]])})
    np.testing.assert_allclose(table["copycat"][:2], [0.8, 0], atol=1e-6)


def test_clones_with_memory_are_given_the_other_action():
    demos = plant.log(weights=[1], inertia=0.6, process=0.3, steps=100)
    shapes = {"window": cs.Linear(history=1), "recurrent": cs.Recurrent(width=8)}
    policies = {name: cs.fit(demos, cs.BC(), policy=shape).policy for name, shape in shapes.items()}
    np.testing.assert_allclose(cs.audit(demos, policies)["copycat"][:2], 0.6, atol=0.1)


def test_the_brake_light_clone_is_a_copycat_and_daggers_policy_is_not():
    model = brake_light.model()
    demos = model.demonstrate(50, 200)
    access = {"env": model.env, "expert": model.expert}
    policies = {
        "clone": cs.fit(demos, cs.BC()).policy,
        "DAgger": cs.fit(demos, cs.DAgger(), policy=cs.Tabular(), **access).policy,
    }
    policies |= {
        f"foreign {n}": Foreign(lambda p=p: p.start(greedy=True)) for n, p in policies.items()
    }
    table = cs.audit(model.demonstrate(20, 200, seed=1), policies)
    np.testing.assert_allclose(table["copycat"], [1, 0, 1, 0, 0, 1], atol=0.05)
    np.testing.assert_allclose(table["action_error"][:2], [0.02, 0.1], atol=0.015)
    assert list(table) == ["action_error", "copycat", "difference", "low", "high"]
    assert "no replay" in repr(table)


def test_a_memory_of_states_is_not_a_memory_of_actions():
    def averaging():
        seen = []
        return lambda state: (seen.append(state), plant.K @ np.mean(seen[-3:], axis=0))[1]

    table = cs.audit(plant.log(process=0.05, steps=60), {"it": Foreign(averaging)})
    assert table.loc["it", "copycat"] == 0


def test_holding_the_position_that_the_last_action_led_to_is_no_copying():
    targets = np.random.default_rng(0).normal(size=(8, 100))
    demos = cs.Demonstrations.from_arrays(lfilter([0, 0.8], [1, -0.2], targets), targets)
    table = cs.audit(demos, {"it": Foreign(lambda: lambda state: state)})
    assert table.loc["it", "copycat"] == pytest.approx(0, abs=1e-9)
