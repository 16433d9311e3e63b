"""Logs on which a plausible shortcut is confidently wrong."""

import numpy as np
import pytest

import causalseq as cs
from tests import plant
from tests.codes import failed

GAIN = np.array([[-0.8]])
SCALAR = {"plant": (np.array([[0.9]]), np.array([[0.5]]), GAIN), "process": 0.3}
FADING = {"weights": (1,), "feedback": 0.8}


def assert_right(fit):
    assert fit.verdict == "identified"
    assert plant.error(fit.policy, fit.demos, GAIN) < plant.bound(fit)


def cut(seed=0, episodes=200, steps=10, **settings):
    """Episodes that open in the middle of their noise."""
    log = plant.simulate(seed, episodes=episodes, steps=steps + 30, **SCALAR | settings)
    return cs.Demonstrations.from_arrays(*(array[:, 30:] for array in log))


@pytest.mark.parametrize(("settings", "method"), [({}, "DoubIL"), (FADING, "NoiseModel")])
def test_missing_rows_do_not_bias_auto(settings, method):
    whole = plant.log(**SCALAR, **settings)
    demos = plant.reread(whole, ["s0"], whole.to_frame().sample(frac=0.85, random_state=0))
    fit = cs.fit(demos)
    assert fit.method == method
    assert_right(fit)
    assert cs.fit(demos, cs.NoiseModel(1)).verdict != "identified"


@pytest.mark.parametrize(
    ("settings", "method"),
    [
        (FADING, "NoiseModel"),
        ({**FADING, "episodes": 600, "steps": 3}, "NoiseModel"),
        ({}, "DoubIL"),
        ({"weights": (1, 0.8), "feedback": 0.7}, "Adjustment"),
        ({"weights": (1,)}, "BC"),
    ],
)
def test_episodes_cut_from_a_longer_run_do_not_bias_auto(settings, method):
    fit = cs.fit(cut(**settings))
    assert fit.method == method
    assert_right(fit)


def test_a_named_noise_model_allows_for_cuts_or_is_not_trusted():
    assert_right(cs.fit(cut(**FADING), cs.NoiseModel(autoregressive=1)))
    assert cs.fit(cut(), cs.NoiseModel(lag=1)).verdict != "identified"
    single = cs.fit(plant.log(episodes=300, steps=1), cs.NoiseModel(lag=1))
    assert "episode_length" in failed(single)


def test_fading_noise_is_not_called_a_delay_that_fits_no_better():
    drift = np.array([[0.9, 0.1, 0], [0, 0.95, 0.1], [0.1, 0, 0.9]])
    push, gain = np.array([[0.3], [0.1], [0.2]]), np.array([[-1, -0.5, -0.7]])
    for seed in range(3):
        demos = cut(seed, **FADING, plant=(drift, push, gain), process=0)
        assert cs.fit(demos).verdict == "unidentified"


def test_experts_who_differ_widen_a_noise_models_intervals():
    gains = GAIN + np.linspace(-0.4, 0.4, 20)[:, None, None]
    drift, push, _ = SCALAR["plant"]
    logs = [
        plant.simulate(seed, (1, 0.5), episodes=1, process=0.3, plant=(drift, push, gain))
        for seed, gain in enumerate(gains)
    ]
    demos = cs.Demonstrations.from_arrays(*map(np.concatenate, zip(*logs, strict=True)))
    spread = cs.fit(demos, cs.NoiseModel(1)).posterior["posterior"]["coefficients"].std()
    assert spread > 0.8 * gains.std() / np.sqrt(len(gains))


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


def test_offsets_that_the_log_cannot_measure_are_not_trusted():
    lasting = {"weights": (1,), "offset": 1}
    few = [plant.log(seed, episodes=2, steps=500, **lasting, **SCALAR) for seed in range(3)]
    for demos in [*few, *(cut(seed, **lasting) for seed in range(3))]:
        if (fit := cs.fit(demos)).verdict == "identified":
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


def test_a_large_correction_that_the_data_reject_is_set_beside_cloning(shared):
    demos = cs.read(shared / "data" / "lerobot_v3_rebot")
    fit = cs.fit(demos, cs.NoiseModel(lag=1, autoregressive=1))
    states, actions = demos.states[demos.usable], demos.actions[demos.usable]
    own, cloned = (
        np.sqrt(((p(states) - actions) ** 2).sum(1).mean()) for p in (fit.policy, fit.bc)
    )
    errors = fit.audit["action_error"]
    assert own > 1.5 * cloned
    assert errors["NoiseModel"] > 1.5 * errors["clone"]
    first_screen = "".join(str(fit).splitlines(keepends=True)[:16])
    assert all(f" {errors[name]:.3g} " in first_screen for name in ("NoiseModel", "clone"))
