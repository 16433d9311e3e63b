import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import causalseq as cs
from causalseq.scm.environment import simulator_of
from causalseq.scm.evaluation import value_gaps
from models import brake_light, cliff, lqg, pendulum
from tests.scm.examples import BANDIT, LQG, REGULATOR, K, linear

SIZES = {"episodes": 4, "steps": 30}


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.parametrize("env", [LQG.disturbed_env, BANDIT.env], ids=["continuous", "discrete"])
def test_gymnasium_accepts_it(env):
    check_env(env, skip_render_check=True)


def test_the_expert_works_step_by_step_and_errs_as_declared():
    observation, info = BANDIT.env.reset(seed=1)
    total = 0.0
    for _ in range(500):
        observation, reward, *_, info = BANDIT.env.step(BANDIT.expert(observation, info))
        total += reward
    assert total / 500 == pytest.approx(0.8, abs=0.06)
    with pytest.raises(cs.InputError, match="also sees 'c'"):
        BANDIT.expert(observation, {})
    with pytest.raises(cs.InputError, match="from 0 to 2"):
        BANDIT.env.step(3)


def test_a_learner_gets_the_state_and_noise_free_labels_and_no_reward():
    simulator = simulator_of(LQG.disturbed_env)

    @jax.jit
    def one_step(key):
        keys = jax.random.split(key, 3)
        world, before = simulator.reset(keys[0])
        label = LQG.expert.label(world, keys[1])
        return before, label, *simulator.step(world, label, keys[2])

    before, label, world, after = jax.vmap(one_step)(jax.random.split(jax.random.key(0), 4000))
    np.testing.assert_allclose(label, before @ K.T, atol=1e-5)
    noise = (after - before @ lqg.A.T - label @ lqg.B.T)[:, 1] / 0.1
    assert noise.var() == pytest.approx(2, rel=0.1)
    assert not any(key.startswith("r[") for key in world.values)


def test_a_state_can_be_set_only_where_it_is_the_whole_memory():
    simulator, key, state = simulator_of(LQG.env), jax.random.key(0), np.array([1.0, 2.0])
    _, after = jax.jit(lambda: simulator.step(simulator.start_from(state, key), np.ones(1), key))()
    np.testing.assert_allclose(after, [1.205, 2.1], atol=1e-6)
    for env in (LQG.disturbed_env, BANDIT.env, brake_light.model().env):
        assert not simulator_of(env).settable


def test_every_kind_of_actor_meets_the_same_noise():
    expected = LQG.sample(**SIZES)["r"].sum("step")
    wrappers = (lambda s: K @ s, lambda s, info: LQG.expert(s, info), lambda s, k=K: k @ s)
    for actor in (linear(K), LQG.expert, *wrappers):
        np.testing.assert_allclose(cs.evaluate(actor, LQG.disturbed_env, **SIZES), expected, 1e-4)


def test_another_models_expert_can_act_here():
    expert = LQG.do(pi=linear(K / 2)).expert
    np.testing.assert_allclose(expert([1.0, 0.0]), K[:, 0] / 2, rtol=1e-6)
    returns = [cs.evaluate(actor, LQG.disturbed_env, **SIZES) for actor in (expert, linear(K / 2))]
    np.testing.assert_allclose(*returns, rtol=1e-5)


def test_the_undisturbed_value_is_the_riccati_cost():
    from scipy.linalg import solve_discrete_are

    cost = solve_discrete_are(np.array(lqg.A), np.array(lqg.B), np.eye(2), [[0.1]])
    assert cs.evaluate(linear(K), LQG.env, 4000).mean() == pytest.approx(-np.trace(cost), rel=0.06)
    assert (cs.evaluate(linear(-100 * K), LQG.env, 4000) == -np.inf).all()


@pytest.mark.parametrize("wrapped", [False, True])
def test_value_gaps_match_separate_evaluations(wrapped):
    env = gymnasium.Wrapper(LQG.disturbed_env) if wrapped else LQG.disturbed_env
    experts = [linear(K), linear(K / 2)]
    values = [cs.evaluate(expert, env, **SIZES).mean() for expert in experts]
    gaps = value_gaps(experts, experts[1], env, **{"seed": 0} | SIZES)
    np.testing.assert_allclose(gaps, [values[0] - values[1], 0], atol=1e-3)


def test_a_gymnasium_episode_may_end_early():
    returns = cs.evaluate(lambda observation: 0, gymnasium.make("CartPole-v1"), episodes=5)
    assert ((returns >= 8) & (returns <= 12)).all()


def test_a_slip_on_the_cliff_costs_its_recovery():
    model = cliff.model(recovery=3, slip=0.002)
    lost = 500 - cs.evaluate(model.expert, model.env, 400, 500).mean()
    assert lost == pytest.approx(500 * 0.002 * 3, rel=0.2)


def test_the_pendulum_stays_up_under_noise_of_the_stated_size():
    drawn = pendulum.model().sample(50, 200)
    assert np.std(drawn["a"].values - drawn["pi"].values) == pytest.approx(3, rel=0.03)
    assert np.abs(drawn["s"][..., 0]).max() < 1.5


@pytest.mark.parametrize(
    ("policy", "env", "message"),
    [
        (LQG.expert, LQG, "not a Model"),
        ("K", LQG.disturbed_env, "not a str"),
        (lambda s: s, LQG.disturbed_env, "of size 1"),
        (REGULATOR.expert, REGULATOR.env, "no reward"),
    ],
)
def test_evaluate_refuses(policy, env, message):
    with pytest.raises(cs.InputError, match=message):
        cs.evaluate(policy, env, **SIZES)
