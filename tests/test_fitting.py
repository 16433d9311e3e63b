import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import causalseq as cs
from tests import plant

METHODS = [cs.BC(), cs.DoubIL(1), cs.ResiduIL((1, 2)), cs.Adjustment(), cs.Auto()]
STATES, ACTIONS = plant.simulate(episodes=12, steps=50, process=0.05)
scales = st.sampled_from([1e-6, -0.3, 1.0, 40.0, 1e6])
shifts = st.sampled_from([0.0, -7.0, 5_400_000.0])


def actions_of(method, states=STATES, actions=ACTIONS):
    return cs.fit(cs.Demonstrations.from_arrays(states, actions), method).policy(states[0])


@cache
def plainly(method):
    return actions_of(method)


@settings(max_examples=20)
@given(
    st.sampled_from(METHODS), st.tuples(scales, scales, scales), st.tuples(shifts, shifts, shifts)
)
def test_units_do_not_change_the_policy(method, scale, shift):
    states, actions = (STATES + shift[:2]) * scale[:2], (ACTIONS + shift[2]) * scale[2]
    found = actions_of(method, states, actions) / scale[2] - shift[2]
    np.testing.assert_allclose(found, plainly(method), atol=1e-4)


@settings(max_examples=10)
@given(st.sampled_from(METHODS), st.permutations(range(12)), st.integers(0, 99))
def test_the_order_of_rows_and_episodes_does_not_change_the_policy(method, order, seed):
    demos = cs.Demonstrations.from_arrays(STATES[order], ACTIONS[order], state=["p", "v"])
    shuffled = plant.reread(demos, ["p", "v"], demos.to_frame().sample(frac=1, random_state=seed))
    np.testing.assert_allclose(
        cs.fit(shuffled, method).policy(STATES[0]), plainly(method), atol=1e-6
    )


@pytest.mark.parametrize("method", METHODS)
def test_redundant_columns_are_fitted_within_rank_and_named(method):
    wide = np.dstack([STATES, np.full(STATES.shape[:2], 0.1), STATES @ [2.0, -1.0]])
    names = ["p", "v", "still", "mix"]
    fit = cs.fit(cs.Demonstrations.from_arrays(wide, ACTIONS, state=names), method)
    np.testing.assert_allclose(fit.policy(wide[0]), plainly(method), atol=1e-4)
    assert all(name in " ".join(fit.diagnosis.warnings) for name in ("still", "mix"))
    assert np.isfinite(fit.summary()[["mean", "low", "high"]]).all(axis=None)


@pytest.mark.parametrize("method", METHODS)
def test_constant_actions_and_constant_states_give_finite_policies(method):
    np.testing.assert_allclose(actions_of(method, actions=np.full_like(ACTIONS, 3.0)), 3.0)
    found = actions_of(method, states=np.ones_like(STATES))
    np.testing.assert_allclose(found, ACTIONS.mean(), atol=0.1)


@pytest.mark.parametrize("method", METHODS)
def test_ragged_episodes_are_accepted(method):
    lengths = [50, 1, 2, 37, 1, 50, 44, 3, 50, 50, 20, 50]
    cut = [[array[i, :n] for i, n in enumerate(lengths)] for array in (STATES, ACTIONS)]
    fit = cs.fit(cs.Demonstrations.from_arrays(*cut), method)
    np.testing.assert_allclose(fit.policy.gain, plant.K, atol=1.2)


def test_a_seed_repeats_the_draws():
    first, again, other = (cs.fit(plant.log(steps=30), cs.DoubIL(1), seed=s) for s in (1, 1, 2))
    assert first.posterior.identical(again.posterior)
    assert not first.posterior.identical(other.posterior)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda demos: cs.fit(demos.to_frame()), "Demonstrations"),
        (lambda demos: cs.fit(demos, cs.DoubIL), r"DoubIL\(\)"),
        (lambda demos: cs.fit(demos, "DoubIL"), "method"),
        (lambda demos: cs.fit(demos, policy="linear"), "policy"),
        (lambda demos: cs.fit(demos, graph="s -> a"), "Graph.parse"),
        (lambda demos: cs.fit(demos, seed=-1), "seed"),
        (lambda demos: cs.fit(demos, cs.DoubIL(lag=0)), "at least 1|from 1"),
        (lambda demos: cs.fit(demos, cs.DoubIL(lag=1.5)), "whole number"),
        (lambda demos: cs.fit(demos, cs.DoubIL(lag=30)), "nearer lag"),
        (lambda demos: cs.fit(demos, cs.GAIL()), "env="),
        (lambda demos: cs.fit(demos, cs.DAgger(), env=object()), "expert="),
        (lambda demos: cs.fit(plant.log(episodes=1, steps=3)), "more steps"),
    ],
)
def test_bad_arguments_are_refused_with_the_fix(call, message):
    with pytest.raises(cs.InputError, match=message):
        call(plant.log(steps=20))


@pytest.mark.parametrize("method", [cs.DoubIL(), cs.ResiduIL(), cs.NoiseModel(), cs.Adjustment()])
def test_additive_noise_methods_refuse_discrete_actions(method):
    demos = cs.Demonstrations.from_arrays(STATES, (ACTIONS > 0).astype(int), discrete=True)
    with pytest.raises(cs.InputError, match="discrete"):
        cs.fit(demos, method)


def test_a_linear_fit_never_imports_jax():
    script = (
        "import sys, causalseq as cs; from tests.plant import log; print(cs.fit(log(steps=30)));"
        "assert not {'jax', 'matplotlib', 'arviz_stats'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
