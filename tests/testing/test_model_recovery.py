import re

import jax.numpy as jnp
import numpy as np
import pytest

import causalseq as cs
from causalseq.testing import check_recovery
from models import gusts
from tests.graph.worked import worked
from tests.scm.examples import BANDIT

LASTING, FRESH = gusts.model(), gusts.model(lasting=False)
CURVED = FRESH.do(pi=lambda v: v["gain"] * jnp.tanh(2 * v["s[t]"]))


def regression(on):
    def method(demos):
        gain = np.linalg.lstsq(on(demos.states), demos.actions)[0]
        return lambda states: on(states) @ gain

    return method


def test_a_failure_is_shrunk_to_a_small_log_that_shows_it():
    assert (check_recovery(LASTING, cs.DoubIL(), models=2)["verdict"] == "identified").all()
    with pytest.raises(AssertionError) as caught:
        check_recovery(LASTING, regression(lambda s: s))
    call = re.search(r"is (model\..*)\.$", str(caught.value))[1]
    assert len(re.findall(r"\d", call)) <= 9
    demos = eval(call, {"model": LASTING})
    gain = float(re.search(r"gain=([-\d.]+)", call)[1])
    assert demos.steps <= 2500
    assert abs(cs.fit(demos, cs.BC()).policy.gain.item() - gain) > 0.4


def test_a_nonlinear_expert_needs_its_curve():
    table = check_recovery(CURVED, regression(lambda s: np.tanh(2 * s)), models=2)
    assert (table["error"] < table["allowed"]).all()
    with pytest.raises(AssertionError, match="from the expert"):
        check_recovery(CURVED, regression(lambda s: s), models=1)
    assert list(check_recovery(CURVED, cs.DoubIL(), models=1)["verdict"]) == ["contradicted"]


def test_a_policy_with_memory_is_held_to_what_its_history_could_reveal():
    assert check_recovery(worked("bandit"), cs.Auto(), models=1, rows=5000)["error"][0] < 0.05
    (row,) = check_recovery(BANDIT, cs.Auto(), models=1, rows=5000).itertuples()
    assert row.verdict == "identified"
    assert 0.1 < row.error < row.allowed < 0.35
