import gymnasium as gym
import jax
import numpy as np
import pytest

import causalseq as cs
from causalseq.methods.matching.targets import Frame, Replay, Target
from causalseq.policies.corrected import corrected
from causalseq.policies.linear import LinearPolicy
from causalseq.policies.mlp import MLPPolicy
from causalseq.stats.least_squares import Units
from models import ledge
from tests.codes import remarks
from tests.methods.contexts.worlds import bandit_log

SMALL = {"rounds": 12, "episodes": 40}


class Slope(gym.Env):
    """`x += 0.3 a`, pushed outward beyond ±2 and lost at ±5. Its rewards are NaN."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gym.spaces.Box(-50, 50, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-3, 3)
        return self.seen(), {}

    def step(self, action):
        self.x += 0.3 * (action[0] + 8 * self.seen()[1])
        return self.seen(), np.nan, abs(self.x) > 5, False, {}

    def seen(self):
        return np.array([self.x, self.x - min(max(self.x, -2), 2)])


def slope_log(episodes=60, steps=15):
    """An expert with gain −1 on the flat, under noise that lasts two steps."""
    random = np.random.default_rng(0)
    shocks = 0.3 * random.normal(size=(steps + 1, episodes))
    x, rows = random.uniform(-1.9, 1.9, episodes), []
    for shock in shocks[1:] + shocks[:-1]:
        rows.append([x, 0 * x, shock - x])
        x = x + 0.3 * (shock - x)
    rows = np.transpose(rows, (2, 0, 1))
    return cs.Demonstrations.from_arrays(rows[..., :2], rows[..., 2])


@pytest.fixture(scope="module")
def world():
    model = ledge.model()
    return model, ledge.safe_demonstrations(model)


def test_on_the_ledge_it_beats_both_of_its_halves(world):
    model, demos = world
    hybrid = cs.fit(demos, cs.HybridIV(**SMALL), env=model.env)
    plain = cs.fit(demos, cs.HybridIV(instruments=False, **SMALL), env=model.env)
    policies = hybrid.policy, plain.policy, cs.fit(demos, cs.DoubIL()).policy, model.expert
    *costs, best = (-cs.evaluate(policy, model.env, 1000).mean() for policy in policies)
    assert costs[0] < 1.08 * best
    assert costs[0] < min(costs[1:])
    assert (hybrid.verdict, hybrid.posterior, hybrid.lag) == (None, None, 1)
    # The expert's velocity gain is −3.44. Under white noise the learner keeps cloning's.
    assert hybrid.policy.gain[0, 1] == pytest.approx(-3.44, abs=0.3)
    assert plain.policy.gain[0, 1] == pytest.approx(plain.bc.gain[0, 1], abs=0.3)
    assert plain.verdict == "contradicted"


def test_in_gymnasium_it_learns_what_the_log_never_shows(monkeypatch):
    drawn, draw = [], Replay.draw
    monkeypatch.setattr(Replay, "draw", lambda *given: drawn.append(draw(*given)) or drawn[-1])
    method = cs.HybridIV(rounds=6, episodes=16)
    fit = cs.fit(slope_log(), method, env=Slope())
    assert fit.policy.gain[0, 0] == pytest.approx(-1, abs=0.1)
    assert fit.policy([[3.0, 1.0]]) + 8 < 0  # from the furthest start it turns back
    noise = np.concatenate([noise for noise, _ in drawn])  # it trains under noise that lasts
    assert np.mean(noise[:, 1:] * noise[:, :-1]) > 0.3 * noise.var()


def test_a_graph_without_instruments_stays_unidentified():
    graph = cs.Graph.parse("s[t-1] -> s[t] <- a[t-1]; s[t] -> a[t]; c -> {s[t] a[t]}; c [latent]")
    fit = cs.fit(slope_log(), cs.HybridIV(rounds=1, episodes=16), env=Slope(), graph=graph)
    assert fit.verdict == "unidentified"
    assert "ask_the_expert" in remarks(fit)


def test_replayed_noise_keeps_its_correlation_and_white_noise_does_not():
    demos = slope_log()
    replay = Replay(demos, LinearPolicy(demos.state_names, np.array([[-1.0, 0]]), np.zeros(1)), 15)
    for white, expected in ((False, 0.5), (True, 0.0)):
        noise = replay.draw(600, np.random.default_rng(0), white)[0][..., 0]
        assert np.mean(noise[:, 1:] * noise[:, :-1]) / noise.var() == pytest.approx(
            expected, abs=0.08
        )
        assert noise.var() == pytest.approx(0.18, rel=0.15)


def test_the_frame_whitens_any_units_and_finds_the_unseen_direction():
    free = np.random.default_rng(0).normal(size=(500, 2))
    logged = np.column_stack([5.4e6 + free[:, 0], 1e-6 * free[:, 1], free[:, 0], np.ones(500)])
    frame = Frame.of(logged, logged + np.array([0, 0, 2.0, 0]))
    white = frame.inputs(logged)[:, 1:]
    assert (frame.shown, white.shape[1]) == (2, 3)
    np.testing.assert_allclose(white.T @ white / 500, np.diag([1, 1, 0]), atol=1e-6)


def test_every_lost_episode_counts_though_the_moments_cannot_be_met():
    demos = slope_log()
    frame = Frame.of(demos.states, demos.states)
    target = Target.of(demos, frame, demos.actions + demos.states[:, :1], acts=True)
    logged, scheduled = demos.states.reshape(60, 15, 2), np.ones((60, 15), bool)
    stuck, ended = logged.copy(), logged.copy()
    stuck[:30, 1:, 0], ended[:30, 1:] = 100, np.nan
    others = np.zeros((60, 15, 1)), scheduled, np.zeros((2, 1))
    distance = jax.jit(Target.distance)
    whole, stuck, ended = (distance(target, s, *others) for s in (logged, stuck, ended))
    assert stuck > ended > whole + 100


def test_a_corrected_network_acts_and_saves_as_the_sum(tmp_path):
    random, units = np.random.default_rng(0), Units(np.zeros(2), np.ones(2))
    layers = [(random.normal(size=shape), np.zeros(shape[1])) for shape in ((2, 3), (5, 1))]
    network = MLPPolicy(("s0", "s1"), units, Units(np.zeros(1), np.ones(1)), layers)
    policy, state = corrected(network, np.array([[1.0, 2.0]]), np.ones(1)), np.array([0.5, 1.0])
    fit = cs.fit(slope_log(), cs.DoubIL(lag=1))
    cs.Fit(policy, "HybridIV", fit.demos, fit.diagnosis).save(tmp_path / "run")
    expected = network(state) + 3.5
    assert cs.load(tmp_path / "run").policy(state) == pytest.approx(expected)
    assert jax.jit(policy._controller().step)((), state, None)[1] == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: cs.fit(slope_log(), cs.HybridIV()), "env="),
        (lambda: cs.fit(bandit_log(), cs.HybridIV(), env=Slope()), "discrete action"),
        (lambda: cs.fit(slope_log(), cs.HybridIV(), env=Slope(), policy=cs.Recurrent()), "memory"),
        (lambda: cs.fit(slope_log(), cs.HybridIV(), env=gym.make("Pendulum-v1")), "3 numbers"),
        (lambda: cs.HybridIV(lag=1, instruments=False), "Drop one"),
        (lambda: cs.HybridIV(rounds=0), "rounds"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(cs.InputError, match=words):
        call()
