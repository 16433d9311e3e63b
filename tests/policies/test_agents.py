"""A policy acts in four ways, and they must agree: agent, controller, `predict` and in training."""

import json
from dataclasses import replace

import jax
import numpy as np
import pytest

import causalseq as cs
from causalseq.policies.storage import pack, unpack
from causalseq.stats.logistic import softmax
from tests.policies import fitted

every_kind = pytest.mark.parametrize(("shape", "discrete"), fitted.KINDS, ids=str)


def own_episode(policy, states, discrete):
    agent = policy.start(greedy=True)
    actions = np.array([agent(state) for state in states])
    labels = fitted.LABELS if discrete else False
    return actions, cs.Demonstrations.from_arrays([states], [actions], discrete=labels)


@every_kind
def test_agent_controller_and_predict_agree(shape, discrete):
    demos = fitted.log(discrete)
    policy, states = fitted.policy(shape, demos), demos.states[:12]
    actions, episode = own_episode(policy, states, discrete)
    predicted = policy.predict(episode)
    predicted = np.take(fitted.LABELS, predicted.argmax(1)) if discrete else predicted
    np.testing.assert_allclose(predicted, actions, rtol=1e-9)

    @jax.jit
    def run(controller, key):
        return jax.lax.scan(lambda m, s: controller.step(m, s, key), controller.memory, states)[1]

    compiled = run(policy._controller(greedy=True), jax.random.key(0))
    np.testing.assert_allclose(compiled, actions, rtol=1e-3)


@pytest.mark.parametrize("shape", fitted.CLASSES, ids=str)
def test_the_policy_is_the_learner_that_was_trained(shape):
    demos = fitted.log(discrete=True)
    learner, coding = fitted.learner_and_coding(shape, demos)
    states = coding.states.standard(demos.states[:12])
    lasts = np.vstack([np.zeros(3), coding.targets()[:11]])

    @jax.jit
    def run(learner):
        def step(memory, now):
            memory, *seen = learner.step(memory, *now)
            return memory, seen

        inputs, outputs = jax.lax.scan(step, learner.begin(), (states, lasts, np.arange(12) == 0))[
            1
        ]
        return outputs, learner.apply(inputs[None])[0][0]

    for outputs in run(learner):
        expected = learner.policy(coding).predict(demos)[:12]
        np.testing.assert_allclose(softmax(np.array(outputs)), expected, atol=1e-5)


@every_kind
def test_a_stored_policy_acts_the_same(shape, discrete):
    demos, arrays = fitted.log(discrete, ["left", "<b>", "=1+1"]), {}
    policy = fitted.policy(shape, demos)
    restored = unpack(json.loads(json.dumps(pack(policy, "policy", arrays))), arrays)
    ours, theirs = policy.start(seed=3), restored.start(seed=3)
    for state in demos.states:
        np.testing.assert_array_equal(ours(state), theirs(state))


@every_kind
def test_episodes_do_not_leak_and_a_missing_state_gives_nan(shape, discrete):
    demos = fitted.log(discrete)
    policy = fitted.policy(shape, demos)
    whole = policy.predict(demos)
    states = demos.states.copy()
    states[5, 0] = np.nan
    holed = policy.predict(replace(demos, states=states))
    assert np.flatnonzero(np.isnan(holed).any(1)).tolist() == [5]
    np.testing.assert_allclose(holed[12:], whole[12:])
    np.testing.assert_allclose(holed[:5], whole[:5])


def test_agents_and_controllers_sample_the_probabilities():
    demos = fitted.log(discrete=True)
    policy, state = fitted.policy(cs.Linear(), demos), demos.states[0]
    agent, step = policy.start(seed=1), policy._controller().step
    keys = jax.random.split(jax.random.key(0), 4000)
    compiled = jax.jit(jax.vmap(lambda key: step((), state, key)[1]))(keys)
    for drawn in (np.array([agent(state) for _ in range(4000)]), np.array(compiled)):
        shares = (drawn[:, None] == fitted.LABELS).mean(0)
        np.testing.assert_allclose(shares, policy.probabilities([state])[0], atol=0.03)


def test_bad_input_is_refused_and_leaves_the_memory_alone():
    demos = fitted.log(discrete=False)
    for shape in (cs.Recurrent(4), cs.Linear(history=2)):
        policy = fitted.policy(shape, demos)
        with pytest.raises(cs.InputError, match=r"policy\.start\(\)"):
            policy(demos.states)
        agent, untroubled = policy.start(), policy.start()
        with pytest.raises(cs.InputError, match="takes 2 numbers"):
            agent([1.0])
        with pytest.raises(cs.InputError, match="NaN"):
            agent([1.0, np.nan])
        np.testing.assert_array_equal(agent([100, 101]), untroubled([100, 101]))
    with pytest.raises(cs.InputError, match="width"):
        cs.Recurrent(width=0)
