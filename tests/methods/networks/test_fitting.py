"""Networks through `fit`, on logs of one shape so that few losses are compiled."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

import causalseq as cs
from causalseq.training import adam
from models import pendulum as pendulum_model
from tests.codes import failed, remarks
from tests.methods.networks.logs import error, expert, instrumented, pendulum

INSTRUMENT = "z -> x -> y; x <- u -> y; u [latent]"


def fit(demos, method, **options):
    return cs.fit(demos, method, policy=cs.MLP(), **options)


def within(draws, truth, tail=0.005):
    low, high = np.quantile(draws, [tail, 1 - tail])
    return low < truth < high


@pytest.fixture(scope="module")
def game():
    return fit(pendulum(), cs.ResiduIL())


@pytest.mark.parametrize("method", [cs.DoubIL(), cs.Auto(), None], ids=["DoubIL", "Auto", "game"])
def test_deconfounding_halves_the_error_and_the_posterior_knows_it(method, game):
    demos = pendulum()
    result = game if method is None else fit(demos, method)
    assert (result.verdict, result.lag) == ("identified", 1)
    assert error(result.policy, demos) < 0.5 * error(result.bc, demos)
    assert within(result.posterior["posterior"]["bc_error"], error(result.bc, demos))
    assert within(result.posterior["posterior"]["policy_error"], error(result.policy, demos))
    assert result.error_of(expert).mean() < 0.6 * result.error_of(result.bc).mean()


def test_the_games_value_falls_from_that_of_cloning(game):
    measures = game.diagnosis.measures
    demos, before = pendulum(), pendulum().earlier(1)
    rows = np.flatnonzero(before >= 0)
    powers = np.polynomial.polynomial.polyvander2d(*demos.states[before[rows]].T, (3, 3))

    def violation(policy):
        """The mean square of the best cubic critic in the last state."""
        residuals = (demos.actions - policy(demos.states))[rows]
        return np.mean((powers @ np.linalg.lstsq(powers, residuals)[0]) ** 2)

    assert measures["cloned_value"] == pytest.approx(violation(game.bc), rel=0.3)
    assert violation(game.policy) < 0.2 * violation(game.bc)
    assert measures["game_value"] < 0.1 * measures["cloned_value"]
    assert 1 <= measures["kappa"] < 3


def test_a_simulator_is_a_nearly_exact_first_stage():
    demos = pendulum()
    result = fit(demos, cs.DoubIL(), env=pendulum_model.model().env)
    assert "unused_env" not in remarks(result)
    assert error(result.policy, demos) < 0.5 * error(result.bc, demos)
    assert result.diagnosis.measures["delta"] < 0.1 * result.diagnosis.measures["cloned_value"]
    assert "first_stage_density" not in failed(result)


def test_cloning_a_confounded_log_is_contradicted():
    assert fit(pendulum(), cs.BC()).verdict == "contradicted"


def test_auto_clones_a_log_with_white_noise():
    demos = pendulum(order=0)
    result = fit(demos, cs.Auto())
    assert (result.method, result.verdict, result.lag) == ("BC", "identified", 0)
    assert error(result.policy, demos) < 0.3


def test_a_noise_free_expert_is_not_called_confounded():
    demos = pendulum(size=0.0, steps=70)
    result = fit(demos, cs.Auto())
    assert (result.method, result.verdict) == ("BC", "identified")
    assert error(result.policy, demos) < 0.02 * demos.actions.std()


def test_a_network_is_near_least_squares_on_a_short_log_of_a_linear_expert():
    random = np.random.default_rng(0)
    states, gain = random.normal(size=(10, 100, 20)), random.normal(size=(20, 1))
    demos = cs.Demonstrations.from_arrays(states, states @ gain + random.normal(size=(10, 100, 1)))
    exact = np.linalg.lstsq(np.c_[demos.states, np.ones(1000)], demos.actions)[0]
    linear, network = (
        error(policy, demos, lambda states: states @ gain)
        for policy in (lambda states: states @ exact[:-1] + exact[-1], fit(demos, cs.BC()).policy)
    )
    assert network < 1.5 * linear


def test_a_longer_lag_is_found():
    demos = pendulum(order=2)
    result = fit(demos, cs.ResiduIL())
    assert result.lag == 2
    assert error(result.policy, demos) < 0.6 * error(result.bc, demos)


@pytest.mark.parametrize(
    "method", [cs.NoiseModel(sampler="nuts"), cs.NoiseModel(sensor_noise=True)]
)
def test_what_only_a_linear_noise_model_can_do_is_refused(method):
    with pytest.raises(cs.InputError, match="linear polic"):
        fit(pendulum(), method)


def test_fading_noise_under_exact_curved_dynamics_is_unidentified():
    result = fit(pendulum(order=0, feedback=0.6), cs.NoiseModel(lag=0, autoregressive=1))
    assert result.verdict == "unidentified"


def test_fading_noise_under_exact_curved_dynamics_is_not_taken_for_inertia():
    assert fit(pendulum(order=0, feedback=0.8), cs.Auto()).verdict == "unidentified"


def test_the_noise_model_allows_for_episodes_cut_from_a_longer_run():
    whole = pendulum(order=0, episodes=600, steps=40, feedback=0.7, jolts=0.1, size=2.0)
    states, actions = (x.reshape(600, 40, -1)[:, -10:] for x in (whole.states, whole.actions))
    upright = np.abs(states).max((1, 2)) < 8
    demos = cs.Demonstrations.from_arrays(states[upright], actions[upright])
    result = fit(demos, cs.NoiseModel(lag=0, autoregressive=1))
    # Scoring each episode's first steps as well would leave over a third of cloning's error.
    assert error(result.policy, demos) < 0.28 * error(result.bc, demos)


def test_adjustment_removes_autoregressive_noise():
    demos = pendulum(order=0, feedback=0.8, jolts=0.15)
    result = fit(demos, cs.Adjustment())
    assert error(result.policy, demos) < 0.7 * error(result.bc, demos)
    assert within(result.posterior["posterior"]["bc_error"], error(result.bc, demos))


@pytest.mark.parametrize("method", [cs.DoubIL(), cs.ResiduIL()], ids=["DoubIL", "ResiduIL"])
def test_the_methods_own_loss_mends_what_a_control_function_cannot(method):
    demos = instrumented(lambda z, u: z * (1 + 0.5 * u))
    result = fit(demos, method, graph=cs.Graph.parse(INSTRUMENT))
    # Without the descent, all of cloning's error is left.
    assert error(result.policy, demos, np.abs) < 0.4 * error(result.bc, demos, np.abs)
    assert result.diagnosis.measures["kept_control_function"] == 0
    assert result.diagnosis.measures["kept_rounds"] > 0


def test_under_additive_noise_the_fit_says_that_the_control_function_did_the_work(game):
    measures = game.diagnosis.measures
    assert (measures["kept_control_function"], measures["kept_rounds"]) == (1, 0)
    assert "stages" in remarks(game)


def test_an_irrelevant_instrument_is_weak_and_falls_back_to_cloning():
    demos = instrumented(lambda z, u: u + np.random.default_rng(1).normal(size=u.shape))
    result = fit(demos, cs.ResiduIL(), graph=cs.Graph.parse(INSTRUMENT))
    assert result.verdict == "weak"
    assert "held_out_strength" in failed(result)
    assert error(result.policy, demos, result.bc) < 0.3 * error(result.bc, demos, np.abs)


def test_an_instrument_with_no_linear_effect_still_identifies():
    demos = instrumented(lambda z, u: z**2 / 2 - 1.5 + u)
    result = fit(demos, cs.ResiduIL(), graph=cs.Graph.parse(INSTRUMENT))
    assert result.verdict == "identified"
    assert error(result.policy, demos, np.abs) < 0.4 * error(result.bc, demos, np.abs)
    # The controls leave almost no noise, and the interval must know that.
    assert within(
        result.posterior["posterior"]["policy_error"], error(result.policy, demos, np.abs)
    )


def test_exogenous_instruments_are_not_taken_for_the_last_state():
    random = np.random.default_rng(0)
    noise, wind = lfilter([0.436], [1, -0.9], random.normal(size=(2, 20, 250, 1)), axis=2)
    pushes = 0.5 * noise + 0.4 * wind + 0.2 * random.normal(size=noise.shape)
    states = lfilter([0, 1], [1, -0.55], pushes, axis=1)
    demos = cs.Demonstrations.from_arrays(
        states, noise - 0.5 * states, extra={"w": wind}, exogenous="w"
    )
    result = fit(demos, cs.ResiduIL())
    errors = [
        error(each, demos, lambda states: -0.5 * states) for each in (result.policy, result.bc)
    ]
    assert errors[0] < 0.4 * errors[1]


def test_instruments_with_separate_conditions_are_refused():
    u, z2, *own = np.random.default_rng(0).normal(size=(6, 300, 1, 1))
    w = z2 + u + own[0]
    z1 = w + own[1]
    states = np.concatenate([z1 + u + own[2], z2 + u + own[3]], axis=2)
    extra = {"z1": z1, "z2": z2, "w": w}
    demos = cs.Demonstrations.from_arrays(states, u, state=["x1", "x2"], action="y", extra=extra)
    graph = "z2 -> w -> z1 -> x1 -> y; z2 -> x2 -> y; u -> {w x1 x2 y}; u [latent]"
    with pytest.raises(cs.InputError, match="conditioning set"):
        fit(demos, cs.ResiduIL(), graph=cs.Graph.parse(graph))


def test_units_do_not_matter(game):
    demos, scale, shift = pendulum(), np.array([2.0**-10, 2.0**10]), np.array([5.4e6, 0])
    moved = replace(demos, states=demos.states * scale + shift, actions=1e3 * demos.actions - 7)
    actions = (fit(moved, cs.ResiduIL()).policy(moved.states) + 7) / 1e3
    # Training amplifies rounding, but not to the size of the fit's own error.
    assert error(game.policy, demos, lambda _: actions) < error(game.policy, demos)
    assert error(lambda _: actions, demos) < 1.5 * error(game.policy, demos)


def test_units_that_add_no_rounding_change_nothing(game):
    demos, scale = pendulum(), np.array([2.0**-10, 2.0**10])
    moved = replace(demos, states=demos.states * scale, actions=1024 * demos.actions)
    actions = fit(moved, cs.ResiduIL()).policy(moved.states) / 1024
    assert error(game.policy, demos, lambda _: actions) < 0.1 * error(game.policy, demos)


def test_gaps_and_a_constant_state_give_a_finite_policy():
    demos = pendulum(episodes=10, steps=100)
    states, actions = demos.states.copy(), demos.actions.copy()
    states[:, 0], states[5::97, 1], actions[11::89] = 3.3, np.nan, np.nan
    for method in (cs.ResiduIL(lag=1), cs.NoiseModel(lag=1)):
        result = fit(replace(demos, states=states, actions=actions), method)
        assert np.isfinite(result.posterior["posterior"]["policy_error"]).all()
        assert result.policy([[3.3, 0.5]]) == result.policy([[-9.0, 0.5]])


def test_another_length_of_log_and_another_seed_trace_nothing(game):
    traced = adam._round._cache_size()
    fit(pendulum(episodes=11, steps=130), cs.ResiduIL(), seed=3)
    assert adam._round._cache_size() == traced


def test_a_saved_run_acts_and_scores_identically(game, tmp_path):
    game.save(tmp_path / "run")
    loaded, states = cs.load(tmp_path / "run"), pendulum().states
    assert np.array_equal(loaded.policy(states), game.policy(states))
    assert np.array_equal(loaded.error_of(expert), game.error_of(expert))
    assert str(loaded) == str(game)


def test_the_value_gap_is_drawn_from_the_posterior(game):
    gaps = game.value_gap(
        pendulum_model.model().env, lambda state: np.zeros(1), episodes=2, steps=30
    )
    assert gaps.shape == (1, 200)
    assert gaps.min() > 10
    assert gaps.std() > 0
