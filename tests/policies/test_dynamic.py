"""A policy with habits, against the class's equations written out apart from the library."""

from dataclasses import replace

import jax
import numpy as np
import pytest

import causalseq as cs
from analyses.habitual import Expert
from causalseq.policies.dynamic import DynamicPolicy
from causalseq.policies.dynamic_draws import DynamicDraws
from causalseq.stats.habits import OPENINGS, Law

STATES = 3 + np.random.default_rng(0).normal(size=(3, 25, 2))
LOG = cs.Demonstrations.from_arrays(STATES, np.zeros((3, 25, 2)))
EXPERTS = [
    Expert(np.array([1.0, -2.0]), 3, 0.7, np.array([0.1, 0.0]), np.array([0.5, 0.2]), 2.5, True),
    Expert(np.array([0.5, 0.3]), inertia=0.4),
]


def policy_of(experts):
    def law(expert):
        pair = np.ones(2)
        opening = OPENINGS.index("settled" if expert.primed else "rest")
        terms = expert.inertia, expert.integral * pair, 0.0, expert.derivative * pair, opening, 0.0
        return Law(*map(np.array, (expert.gain, 0.0, [expert.delay] * 2, *terms)))

    limits = np.outer([-1, 1], [expert.limit for expert in experts])
    return DynamicPolicy(LOG.state_names, Law.joined(list(map(law, experts))), limits)


def acted(policy, states):
    agent = policy.start()
    return np.array([agent(state) for state in states])


def test_predict_follows_the_equations_for_each_action():
    expected = np.stack([expert.along(STATES) for expert in EXPERTS], axis=-1)
    assert 0.1 < np.mean(np.abs(expected[..., 0]) == 2.5) < 0.9
    np.testing.assert_allclose(policy_of(EXPERTS).predict(LOG), expected.reshape(-1, 2))


@pytest.mark.parametrize("opening", range(len(OPENINGS)))
def test_agent_controller_and_predict_agree(opening):
    policy = policy_of(EXPERTS)
    law = replace(
        policy.law,
        opening=np.full(2, opening),
        delays=np.array([[3, 1], [0, 0]]),
        intercept=np.array([2.0, -1.0]),
        drift=np.array([-0.3, 0.0]),
        first=np.array([1.0, -2.0]) * (OPENINGS[opening] == "level"),
    )
    policy = replace(policy, law=law)
    actions = acted(policy, STATES[0])
    np.testing.assert_allclose(policy.predict(LOG)[:25], actions, atol=1e-12)
    memory, step = policy._controller()
    compiled = jax.lax.scan(lambda m, s: step(m, s, jax.random.key(0)), memory, STATES[0])[1]
    np.testing.assert_allclose(compiled, actions, atol=1e-4)


def test_called_on_states_it_gives_what_a_held_state_settles_on():
    policy = policy_of([replace(EXPERTS[0], integral=0.0), EXPERTS[1]])
    for state in ([0.2, 0.4], [9.0, 0.0]):  # within the limit, and beyond it
        held = acted(policy, [[0.0, 0.0]] + [state] * 80)[-1]
        np.testing.assert_allclose(policy([state])[0], held)
    np.testing.assert_array_equal(policy.gain, [expert.gain for expert in EXPERTS])


def test_an_absent_row_and_an_empty_one_both_hold_the_last_state():
    policy, frame = policy_of(EXPERTS), LOG.to_frame()
    columns = {"state": LOG.state_names, "action": LOG.action_names}
    columns |= {"episode": "episode", "time": "step"}
    held, emptied = frame.copy(), frame.copy()
    held.loc[[10, 11], ["s0", "s1"]] = frame.loc[9, ["s0", "s1"]].to_numpy(float)
    emptied.loc[[10, 11], ["s0", "s1"]] = np.nan
    whole, empty, absent = (
        policy.predict(cs.Demonstrations.from_frame(each, **columns))
        for each in (held, emptied, frame.drop([10, 11]))
    )
    assert np.isnan(empty[10:12]).all()
    for each in (empty, absent):
        np.testing.assert_allclose(each[~np.isnan(each[:, 0])], np.delete(whole, [10, 11], 0))


def test_the_distance_of_each_draw_is_that_of_its_own_policy():
    random, centre = np.random.default_rng(1), policy_of(EXPERTS)

    def drawn(index):
        law = centre.law
        return replace(
            law,
            gain=law.gain + 0.02 * random.normal(size=(2, 2)),
            inertia=law.inertia + 0.01 * random.normal(size=2),
            delays=law.delays + (index % 3 == 0),
        )

    draws = DynamicDraws(Law.joined([drawn(index) for index in range(12)])[None], centre.limits)
    own = [draws.policy((0, index), LOG.state_names).predict(LOG) for index in range(12)]
    simulated = np.mean((np.array(own) - centre.predict(LOG)) ** 2, axis=1)
    np.testing.assert_allclose(draws.squared_errors_of(LOG, centre)[0], simulated, rtol=0.1)


def test_the_step_response_is_that_of_the_equations():
    expert = replace(EXPERTS[0], limit=np.inf)
    states = np.zeros((1, 21, 2))
    states[0, 1:, 0] = 1
    response = policy_of([expert]).law.step_response(20)[0, 0]
    np.testing.assert_allclose(response, expert.along(states)[0, 1:])


@pytest.mark.parametrize(
    "settings",
    [
        {"delay": -1},
        {"delay": 2.5},
        {"inertia": 1.0},
        {"inertia": "yes"},
        {"integral": np.nan},
        {"limits": (1, -1)},
        {"limits": 3},
    ],
    ids=str,
)
def test_bad_habits_are_refused_by_name(settings):
    with pytest.raises(cs.InputError, match=next(iter(settings))):
        cs.Dynamic(**settings)


@pytest.mark.parametrize("inner", [cs.Linear(history=1), cs.Recurrent(), cs.Dynamic(), "mlp"])
def test_only_a_class_without_memory_is_wrapped(inner):
    with pytest.raises(cs.InputError, match="wraps"):
        cs.Dynamic(inner)


def test_a_network_takes_no_integral():
    with pytest.raises(cs.InputError, match="integral"):
        cs.Dynamic(cs.MLP(), integral=True)
