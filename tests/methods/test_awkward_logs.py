"""Logs on which a plausible shortcut is confidently wrong."""

import numpy as np
import pytest

import causalseq as cs
from tests import plant

GAIN = np.array([[-0.8]])
SCALAR = {"plant": (np.array([[0.9]]), np.array([[0.5]]), GAIN), "process": 0.3}
FADING = {"weights": (1,), "feedback": 0.8}


def assert_right(fit):
    assert fit.verdict == "identified"
    assert plant.error(fit.policy, fit.demos, GAIN) < plant.bound(fit)


@pytest.mark.parametrize(("settings", "method"), [({}, "DoubIL"), (FADING, "Adjustment")])
def test_missing_rows_take_auto_off_the_likelihood(settings, method):
    whole = plant.log(**SCALAR, **settings)
    demos = plant.reread(whole, ["s0"], whole.to_frame().sample(frac=0.85, random_state=0))
    fit = cs.fit(demos)
    assert fit.method == method
    assert_right(fit)
    assert cs.fit(demos, cs.NoiseModel(1)).verdict != "identified"


def test_a_recorded_gust_is_an_instrument_under_fading_noise():
    graph = cs.Graph.parse("""
        {s[t-1] a[t-1] gust[t]} -> s[t] -> a[t]; u[t-1] -> u[t] -> a[t]
        u [latent]; s [deterministic]
    """)
    for seed in range(4):
        gust, noise, state, action = np.random.default_rng(seed).normal(size=(4, 10, 200))
        for t in range(200):
            if t:
                noise[:, t] += 0.8 * noise[:, t - 1]
                state[:, t] = 0.9 * state[:, t - 1] + 0.5 * (action[:, t - 1] + gust[:, t])
            action[:, t] = -0.8 * state[:, t] + noise[:, t]
        demos = cs.Demonstrations.from_arrays(state, action, extra={"gust": gust})
        assert cs.fit(demos, graph=graph).policy.gain.item() == pytest.approx(-0.8, abs=0.25)


@pytest.mark.parametrize(("episodes", "steps", "skipped"), [(2, 500, 0), (200, 40, 30)])
def test_offsets_that_the_log_cannot_measure_are_not_trusted(episodes, steps, skipped):
    for seed in range(3):
        log = plant.simulate(seed, (1,), offset=1, episodes=episodes, steps=steps, **SCALAR)
        fit = cs.fit(cs.Demonstrations.from_arrays(*(array[:, skipped:] for array in log)))
        if fit.verdict == "identified":
            assert_right(fit)


def test_one_episode_has_no_offset_to_fit():
    with pytest.raises(cs.InputError, match="several"):
        cs.fit(plant.log(episodes=1), cs.NoiseModel(offset=True))


@pytest.mark.parametrize(
    ("steps", "method", "verdict"),
    [(3, cs.BC(), "contradicted"), (1, cs.BC(), "weak"), (1, cs.NoiseModel(1), "weak")],
)
def test_very_short_episodes_are_tested_as_far_as_they_reach(steps, method, verdict):
    assert cs.fit(plant.log(episodes=600, steps=steps, **SCALAR), method).verdict == verdict


def test_a_graph_without_time_is_contradicted_by_lasting_noise_alone():
    graph = cs.Graph.parse("s -> a")
    assert cs.fit(plant.log(**SCALAR), graph=graph).verdict == "contradicted"
    assert_right(cs.fit(plant.log(weights=(1,), **SCALAR), graph=graph))
