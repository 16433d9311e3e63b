import numpy as np
import pytest
import statsmodels.api as sm

import causalseq as cs
from causalseq.stats import subsamples
from tests import plant
from tests.codes import cause, failed, remarks

FADING = {"weights": (1,), "feedback": 0.8}


@pytest.mark.parametrize(
    ("settings", "method", "lag"),
    [
        ({}, "NoiseModel", 1),
        ({"weights": [1] * 6}, "NoiseModel", 5),
        ({"weights": (0.4, 1, 0.2, 0.7), "process": 0.05}, "NoiseModel", 3),
        ({**FADING, "process": 0.05}, "NoiseModel", 0),
        ({"process": 0.05, "sensor": 0.15}, "NoiseModel", 1),
        ({**FADING, "process": 0.05, "sensor": 0.15}, "NoiseModel", 0),
        ({"weights": (1,), "offset": 0.7, "process": 0.05, "episodes": 40}, "NoiseModel", 0),
        ({**FADING, "process": 0.1, "settled": False}, "NoiseModel", 0),
        ({"episodes": 1, "steps": 3000}, "NoiseModel", 1),
    ],
)
def test_confounding_is_found_and_removed_and_its_graph_can_be_passed_back(settings, method, lag):
    demos = plant.log(**settings)
    fit = cs.fit(demos)
    assert (fit.verdict, fit.method, fit.lag) == ("identified", method, lag)
    assert plant.error(fit.policy, demos) < min(plant.bound(fit), plant.error(fit.bc, demos) / 3)
    again = cs.fit(demos, graph=cs.Graph.parse(str(fit.graph)))
    assert again.verdict == "identified"
    assert plant.error(again.policy, demos) < plant.bound(again)


def test_an_unconfounded_log_gets_cloning():
    demos = plant.log(weights=(1,))
    fit = cs.fit(demos)
    assert (fit.verdict, fit.method, fit.lag) == ("identified", "BC", 0)
    assert failed(fit) == []
    cloned = sm.OLS(demos.actions, sm.add_constant(demos.states)).fit().fittedvalues
    np.testing.assert_allclose(fit.policy(demos.states)[:, 0], cloned, atol=1e-9)


def test_two_actions_with_their_own_noise():
    drift = np.array([[0.9, 0.1, 0], [0, 0.95, 0.1], [0.1, 0, 0.9]])
    push, gain = np.array([[0.2, 0], [0, 0.1], [0.1, 0.2]]), np.array([[-1, 0.5, 0], [0, -1, -1.0]])
    demos = plant.log(weights=(1, 0.8, 0.6), process=0.05, plant=(drift, push, gain))
    fit = cs.fit(demos)
    assert (fit.verdict, fit.lag) == ("identified", 2)
    assert plant.error(fit.policy, demos, gain) < plant.error(fit.bc, demos, gain) / 5


def test_fading_noise_with_exact_dynamics_cannot_be_told():
    fit = cs.fit(plant.log(**FADING))
    assert fit.verdict == "unidentified"
    assert cause(fit) in {"process_noise", "no_rival"}


@pytest.mark.parametrize(
    ("settings", "state"),
    [
        ({"delay": 3}, ("p[t-3]", "v[t-3]")),
        ({"inertia": 0.5, "process": 0.05}, ("p", "v", "force[t-1]")),
        ({"inertia": 0.6, "plant": (plant.A, plant.B, 0.4 * plant.K)}, ("p", "v", "force[t-1]")),
    ],
)
def test_delay_and_inertia_are_named_and_mended(settings, state):
    demos = plant.log(weights=(1,), **settings)
    fit = cs.fit(demos, policy=cs.Linear())
    assert (fit.verdict, fit.diagnosis.suggested_state) == ("contradicted", state)
    assert state[-1] in str(fit)
    mended = cs.fit(plant.reread(demos, state))
    assert mended.verdict == "identified"
    np.testing.assert_allclose(
        mended.policy.gain[:, :2], settings.get("plant", [plant.K])[-1], atol=0.15
    )


def test_interest_rates_suggest_the_last_rate():
    demos = cs.Demonstrations.from_frame(
        sm.datasets.macrodata.load_pandas().data,
        state=["infl", "unemp"],
        action="tbilrate",
        time=["year", "quarter"],
    )
    assert cs.fit(demos).verdict != "identified"
    fit = cs.fit(demos, policy=cs.Linear())
    assert fit.verdict != "identified"
    assert fit.diagnosis.suggested_state == ("infl", "unemp", "tbilrate[t-1]")


def test_position_alone_is_not_markov():
    fit = cs.fit(plant.reread(plant.log(), ["p"]))
    assert fit.verdict != "identified"
    assert "markov" in failed(fit)
    assert "not_markov" in remarks(fit)


def test_a_nonlinear_expert_is_sent_to_mlp():
    fit = cs.fit(plant.log(bend=lambda state: 0.3 * np.tanh(5 * state)))
    assert (fit.verdict, cause(fit)) == ("contradicted", "linearity")


def test_a_short_log_is_never_trusted():
    verdicts = {cs.fit(plant.log(seed, episodes=3, steps=20)).verdict for seed in range(5)}
    assert "weak" in verdicts
    assert "identified" not in verdicts


def test_single_steps_cannot_show_confounding():
    assert cs.fit(plant.log(episodes=300, steps=1)).verdict == "unidentified"


@pytest.mark.parametrize("method", [cs.Auto(), cs.BC(), cs.DoubIL(), cs.NoiseModel()])
def test_a_noise_free_expert_is_recovered_exactly(method):
    demos = plant.log(weights=(0,), steps=40)
    fit = cs.fit(demos, method)
    assert fit.verdict == "identified"
    np.testing.assert_allclose(fit.policy.gain, plant.K)


def test_a_long_log_is_weighed_on_a_sample_and_fitted_whole(monkeypatch):
    monkeypatch.setattr(subsamples, "_AFFORDABLE", (3000, 3000))
    demos = plant.log(episodes=300)
    fit = cs.fit(demos)
    assert (fit.verdict, fit.lag) == ("identified", 1)
    assert plant.error(fit.policy, demos) < plant.bound(fit) < 0.045


@pytest.mark.parametrize(
    ("method", "settings", "code", "instead"),
    [
        (cs.BC(), {}, "lag_valid", "DoubIL(lag=1)"),
        (cs.DoubIL(1), {"weights": (1, 1, 1, 1)}, "lag_valid", "DoubIL(lag=3)"),
        (cs.DoubIL(10), {**FADING, "process": 0.05}, "lag_valid", "NoiseModel"),
        (cs.ResiduIL(), {**FADING, "process": 0.05}, "instruments_exist", "NoiseModel"),
        (cs.Adjustment(), {"process": 0.05, "sensor": 0.15}, "markov", "DoubIL"),
    ],
)
def test_a_named_method_that_the_data_reject_says_what_would_work(method, settings, code, instead):
    fit = cs.fit(plant.log(**settings), method)
    assert (fit.verdict, fit.method, cause(fit)) == ("contradicted", type(method).__name__, code)
    assert instead in fit.diagnosis.advice


def test_the_lag_comes_from_the_data():
    fit = cs.fit(plant.log(weights=(1, 1, 1, 1)), cs.DoubIL())
    assert (fit.verdict, fit.lag) == ("identified", 3)


def test_one_burst_does_not_hide_lasting_noise():
    states, actions = plant.simulate(weights=(1,), feedback=0.9, episodes=1, steps=3000)
    actions[0, 1500:1530] += 200
    demos = cs.Demonstrations.from_arrays(states, actions)
    graph = cs.Graph.parse("{s[t-1] a[t-1]} -> s[t]; {s[t] u[t] u[t-1]} -> a[t]; u [latent]")
    assert cs.fit(demos, cs.DoubIL(1), graph=graph).verdict == "contradicted"


def test_a_route_that_barely_moves_the_state_is_too_imprecise():
    fit = cs.fit(plant.log(**FADING, process=0.003), cs.Adjustment())
    assert (fit.verdict, cause(fit)) == ("weak", "precision")
    assert plant.bound(fit) > 0.5 * fit.demos.actions.std()
