import subprocess
import sys

import jax
import numpy as np
import pytest
from scipy.special import expit

import causalseq as cs
from causalseq.policies.last_layer import LastLayerDraws
from causalseq.policies.mlp import MLPPolicy
from causalseq.stats.least_squares import Units

RANDOM = np.random.default_rng(0)
STATES = RANDOM.normal(5, 3, (2500, 2))
SHAPES = (2, 4), (4, 4), (6, 3)
LAYERS = tuple((RANDOM.normal(size=shape), RANDOM.normal(size=shape[1])) for shape in SHAPES)
POLICY = MLPPolicy(("x", "v"), Units.of(STATES), Units(np.ones(3), np.full(3, 2.0)), LAYERS)


def test_the_policy_is_a_silu_network_plus_a_linear_part():
    inputs = units = (STATES - STATES.mean(0)) / STATES.std(0)
    for weights, bias in LAYERS[:-1]:
        units = units @ weights + bias
        units = units * expit(units)
    expected = 1 + 2 * (np.hstack([inputs, units]) @ LAYERS[-1][0] + LAYERS[-1][1])
    assert POLICY(STATES) == pytest.approx(expected)
    assert POLICY.start()(STATES[7]) == pytest.approx(expected[7])
    step = jax.jit(lambda step, state: step((), state, None)[1])
    assert np.asarray(step(POLICY._controller().step, STATES[7])) == pytest.approx(
        expected[7], 1e-4
    )


def test_no_states_missing_states_and_huge_states():
    assert POLICY(np.empty((0, 2))).shape == (0, 3)
    assert np.isnan(POLICY([[np.nan, 1.0]])).all()
    assert np.isfinite(POLICY([[1e12, -1e12]])).all()


def test_the_draws_errors_are_those_of_their_policies():
    moves, remainder = RANDOM.normal(size=(1, 4, 3, 7)), np.full((1, 4, 3), 0.5)
    draws = LastLayerDraws(POLICY, POLICY, moves, remainder)
    demos = cs.Demonstrations.from_arrays([STATES], [POLICY(STATES)])
    rival = np.sin(demos.actions)
    actions = np.array([draws.policy((0, draw), demos.state_names)(STATES) for draw in range(4)])
    expected = ((actions - rival) ** 2).mean(1) + 0.5
    assert draws.squared_errors(demos, rival)[0] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("options", [{"width": 0}, {"depth": 1.5}, {"width": 10**6}])
def test_a_shape_that_cannot_be_trained_is_refused(options):
    with pytest.raises(cs.InputError, match=next(iter(options))):
        cs.MLP(**options)


def test_acting_and_scoring_need_no_jax():
    code = "import sys, causalseq.policies.last_layer; sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
