"""Experts with habits are recovered from the log alone."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import statsmodels.api as sm

import causalseq as cs
from analyses import habitual
from analyses.habitual import Expert, habits_of, simulated
from causalseq.results.description import as_json
from causalseq.stats import subsamples
from models import sluggish
from tests import plant
from tests.codes import cause, failed, remarks


def error(policy, demos, truth):
    return np.sqrt(((policy.predict(demos) - truth)[demos.usable] ** 2).sum(1).mean())


def assert_recovered(fit, expert, truth):
    assert (fit.verdict, habits_of(fit)) == ("identified", expert.habits)
    cloned = error(fit.bc, fit.demos, truth)
    assert error(fit.policy, fit.demos, truth) < min(plant.bound(fit), cloned / 3)


@cache
def several():
    """An expert with four habits, in a log whose steps last a tenth of a second."""
    demos, expert, truth, _ = simulated("delay inertia integral limits", "lasting", 3)
    return cs.fit(replace(demos, step_duration=0.1)), expert, truth


@pytest.mark.parametrize(
    ("habits", "noise", "settings"),
    [
        ("", "lasting", {}),
        ("delay", "white", {}),
        ("delay", "lasting", {}),
        ("inertia", "lasting", {}),
        ("delay inertia", "fading", {}),
        ("integral", "lasting", {}),
        ("derivative", "white", {}),
        ("limits", "lasting", {}),
        ("delay inertia", "fading", {"sensor": 0.1}),
        ("delay inertia", "lasting", {"skipped": 60}),
        ("delay limits", "fading", {"episodes": 1, "steps": 3000}),
    ],
    ids=str,
)
def test_habits_and_noise_are_found_together_and_their_graph_is_honoured(habits, noise, settings):
    demos, expert, truth, _ = simulated(habits, noise, 1, **settings)
    fit = cs.fit(demos)
    assert_recovered(fit, expert, truth)
    assert ("sensor_scale" in fit.posterior["posterior"]) == ("sensor" in settings)
    again = cs.fit(demos, graph=cs.Graph.parse(str(fit.graph)))
    assert (again.verdict, habits_of(again)) == ("identified", expert.habits)
    assert error(again.policy, demos, truth) < plant.bound(again)


def test_the_posterior_holds_the_habits_in_steps_and_in_time():
    fit, expert, truth = several()
    assert_recovered(fit, expert, truth)
    draws = fit.posterior["posterior"]
    dimensions = [draws[name].dims[2:] for name in ("delay", "inertia", "integral")]
    assert dimensions == [(), ("action",), ("action", "state")]
    expected = {
        "coefficients": expert.gain,
        "inertia": expert.inertia,
        "integral": expert.integral,
        "dead_time": 0.1 * expert.delay,
        "time_constant": -0.1 / np.log(expert.inertia),
        "integral_gain": expert.integral / 0.1,
    }
    for name, value in expected.items():
        mean, spread = draws[name].mean(("chain", "draw")), draws[name].std(("chain", "draw"))
        assert (abs(mean - value) <= 3 * spread + 1e-9).all(), name
    shown = {row["name"]: row["mean"] for row in json.loads(json.dumps(as_json(fit)))["habits"]}
    assert shown["dead_time"] == pytest.approx(0.1 * expert.delay)
    assert shown["upper_limit"] == expert.limit
    assert all(word in str(fit) for word in ("Kp", "Ki", "dead time", "time constant", "start()"))


def test_a_saved_policy_keeps_its_habits_and_shows_its_gain_as_a_linear_one_does(tmp_path):
    fit = several()[0]
    fit.save(tmp_path)
    loaded, manifest = cs.load(tmp_path), json.loads((tmp_path / "run.json").read_text())
    np.testing.assert_array_equal(loaded.policy.predict(fit.demos), fit.policy.predict(fit.demos))
    np.testing.assert_allclose(loaded.error_of(loaded.bc), fit.posterior["posterior"]["bc_error"])
    with np.load(tmp_path / manifest["contents"] / "arrays.npz") as arrays:
        saved = arrays[manifest["policy"]["fields"]["gain"]["array"]]
    np.testing.assert_array_equal(saved, fit.policy.gain)


def test_the_step_response_is_the_experts_within_its_band():
    fit, expert, _ = several()
    ax = cs.plot.step_response(fit, state="s2")
    (times, own), (_, cloned) = (line.get_data() for line in ax.lines)
    size, states = fit.demos.states[:, 2].std(), np.zeros((1, len(times), 3))
    states[0, times > -1e-9, 2] = size
    true = replace(expert, limit=np.inf).along(states)[0]
    np.testing.assert_allclose(own, true, atol=0.1 * true.max())
    np.testing.assert_allclose(cloned, fit.bc.gain[0, 2] * states[0, :, 2], atol=1e-9)
    assert ax.collections[0].get_paths()[0].contains_point((times[-3] + 0.05, true[-3]))


def test_each_action_has_its_own_habits():
    logs = [simulated(habits, "fading", seed) for seed, habits in ((4, "delay"), (5, "inertia"))]
    states = np.hstack([log[0].states for log in logs]).reshape(30, 200, -1)
    actions = np.hstack([log[0].actions for log in logs]).reshape(30, 200, -1)
    fit = cs.fit(cs.Demonstrations.from_arrays(states, actions))
    draws = fit.posterior["posterior"].median(("chain", "draw"))
    assert fit.verdict == "identified"
    assert draws["delays"].max("state").values.tolist() == [logs[0][1].delay, 0]
    np.testing.assert_allclose(draws["inertia"], [0, logs[1][1].inertia], atol=0.08)
    truth = np.hstack([log[2] for log in logs])
    assert error(fit.policy, fit.demos, truth) < plant.bound(fit)
    assert cs.fit(fit.demos, graph=fit.graph).verdict == "identified"


@pytest.mark.parametrize(("episodes", "skipped"), [(1, 50), (6, 50), (6, 0)])
@pytest.mark.parametrize("limit", [np.inf, 0.5])
def test_a_controller_without_noise_gives_its_exact_law(episodes, skipped, limit):
    random = np.random.default_rng(1)
    world, expert = habitual.world("delay inertia integral derivative", random)
    expert.limit, quiet = limit, np.zeros((episodes, skipped + 1200 // episodes))
    states, actions = habitual.run(world, expert, quiet, random)
    fit = cs.fit(cs.Demonstrations.from_arrays(states[:, skipped:], actions[:, skipped:]))
    assert (fit.verdict, habits_of(fit)) == ("identified", expert.habits)
    for name in ("gain", "inertia", "integral", "derivative"):
        found = getattr(fit.policy.law, name)[0]
        np.testing.assert_allclose(found, getattr(expert, name), atol=1e-5)
    if not skipped:
        np.testing.assert_allclose(fit.policy.predict(fit.demos), fit.demos.actions, atol=1e-3)


def test_an_integral_about_an_unlogged_set_point_is_the_same_in_any_units():
    demos, expert, truth, _ = simulated("integral", "white", 2)
    moved = replace(demos, states=5.4e6 + 1e3 * demos.states, actions=demos.actions - 40)
    fit = cs.fit(moved)
    assert_recovered(fit, expert, truth - 40)
    near = replace(demos, states=demos.states + 3)
    expected = cs.fit(near).policy.predict(near)
    np.testing.assert_allclose(fit.policy.predict(moved) + 40, expected, atol=1e-4)


def test_gaps_do_not_close_up_a_delay_or_an_integral():
    random = np.random.default_rng(0)
    world, expert = habitual.world("delay integral", random)
    log = cs.Demonstrations.from_arrays(*habitual.run(world, expert, np.zeros((4, 300)), random))
    fit = cs.fit(plant.reread(log, log.state_names, log.to_frame().drop([90, 91, 500, 777])))
    assert (fit.verdict, habits_of(fit)) == ("identified", expert.habits)
    np.testing.assert_allclose(fit.policy.law.integral[0], expert.integral, atol=1e-5)


def test_what_is_said_of_a_habit_is_kept():
    demos, expert, truth, _ = simulated("delay inertia integral", "white", 1)
    said = {"delay": expert.delay, "inertia": expert.inertia, "integral": expert.integral}
    fit = cs.fit(demos, policy=cs.Dynamic(**said, derivative=True, limits=(None, 50)))
    law = fit.policy.law
    assert (law.delays[0, 0], law.inertia[0]) == (expert.delay, expert.inertia)
    np.testing.assert_allclose(law.integral[0], expert.integral)
    assert fit.policy.limits[:, 0].tolist() == [-np.inf, 50]
    assert "derivative" in fit.posterior["posterior"]
    assert error(fit.policy, demos, truth) < plant.bound(fit) < 0.15 * truth.std()


@pytest.mark.parametrize(
    ("habits", "policy", "code"),
    [
        ("delay", cs.Dynamic(delay=False), "explained"),
        ("delay", cs.Dynamic(delay=12), "explained"),
        ("integral", cs.Linear(), "no_habits"),
        ("limits", cs.Dynamic(limits=False), "limits"),
        ("limits", cs.Linear(), "limits"),
    ],
)
def test_a_habit_that_is_ruled_out_contradicts_the_fit(habits, policy, code):
    fit = cs.fit(simulated(habits, "white", 1)[0], policy=policy)
    assert (fit.verdict, cause(fit)) == ("contradicted", code)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": cs.DoubIL(), "policy": cs.Dynamic()}, "Auto or NoiseModel"),
        ({"policy": cs.Dynamic(integral=[1, 2, 3])}, "shape of integral"),
        ({"policy": cs.Dynamic(limits=(-0.1, 0.1))}, "beyond limits"),
        ({"policy": cs.Dynamic(delay=2), "graph": cs.Graph.parse("s[t-3] -> a[t]")}, "agree"),
    ],
)
def test_habits_that_cannot_be_honoured_are_refused(arguments, message):
    with pytest.raises(cs.InputError, match=message):
        cs.fit(plant.log(steps=30), **arguments)


def test_inertia_and_fading_noise_are_told_apart_only_by_the_states_own_disturbances():
    expert = Expert(plant.K[0], inertia=0.5)
    for process, verdict in ((0.1, "identified"), (0.0, "unidentified")):
        random = np.random.default_rng(0)
        noise = habitual.noise_of("fading", random, 20, 200)[0]
        log = habitual.run((plant.A, plant.B[:, 0]), expert, noise, random, process)
        assert cs.fit(cs.Demonstrations.from_arrays(*log)).verdict == verdict


def test_the_posterior_is_averaged_over_delays_that_fit_alike():
    random = np.random.default_rng(3)
    smooth = sm.tsa.filters.recursive_filter(random.normal(size=400), [0.995])[None, :, None] / 10
    actions = Expert(np.ones(1), delay=4).along(smooth) + 0.8 * random.normal(size=(1, 400))
    demos = cs.Demonstrations.from_arrays(smooth, actions, exogenous="s0")
    delays = cs.fit(demos, policy=cs.Dynamic(delay=True)).posterior["posterior"]["delay"]
    assert len(np.unique(delays)) > 1
    assert delays.quantile(0.02) <= 4 <= delays.quantile(0.98)


def test_a_delay_at_the_end_of_the_range_is_said_to_be():
    states = np.random.default_rng(0).normal(size=(40, 40, 1))
    noise = 0.1 * np.random.default_rng(1).normal(size=(40, 40))
    for delay, limited in ((9, False), (10, True)):
        demos = cs.Demonstrations.from_arrays(
            states, Expert(np.ones(1), delay).along(states) + noise
        )
        assert ("search_limit" in remarks(cs.fit(demos))) == limited


def test_a_disturbance_that_moves_both_is_not_taken_for_a_derivative():
    random = np.random.default_rng(0)
    states, actions = np.zeros((2, 30, 201))
    for t in range(1, 201):
        shared, own = random.normal(size=(2, 30))
        states[:, t] = 0.9 * states[:, t - 1] + 0.5 * actions[:, t - 1] + 0.3 * shared
        actions[:, t] = -0.8 * states[:, t] + 0.3 * shared + 0.3 * own
    fit = cs.fit(cs.Demonstrations.from_arrays(states[:, 1:], actions[:, 1:]))
    assert (fit.verdict, fit.method) == ("identified", "DoubIL")
    assert fit.policy.gain.item() == pytest.approx(-0.8, abs=0.06)


def test_the_pid_log_gives_its_three_gains(shared):
    columns = {"state": "error", "action": "u", "time": "t", "derive": {"error": "sp - x"}}
    law = cs.fit(cs.read(shared / "cases/logs/pid.csv", **columns)).policy.law
    found = [law.gain.item(), law.integral.item(), law.derivative.item()]
    np.testing.assert_allclose(found, [2, 0.1, 0.5], rtol=0.03)


def test_a_models_own_habits_are_found_acted_on_and_calibrated():
    model = sluggish.model()
    demos = model.demonstrate(20, 100)
    fit = cs.fit(demos, graph=model.graph)
    for each in (fit, cs.fit(demos)):
        assert (each.verdict, int(each.posterior["posterior"]["delay"].median())) == (
            "identified",
            2,
        )
    # The gap to a policy that does nothing is large beside the doubt about the expert.
    idle = replace(fit.bc, gain=0 * fit.bc.gain)
    own, none = (cs.evaluate(each, model.env, 20, 100).mean() for each in (fit.policy, idle))
    gaps = fit.value_gap(model.env, idle, steps=100)
    assert gaps.mean() == pytest.approx(own - none, rel=0.01)
    assert gaps.std() > 0
    steered = model.do(pi=fit.policy).sample(2, 20)
    agent = fit.policy.start()
    acted = [agent(state) for state in steered["s"].values[0]]
    np.testing.assert_allclose(steered["pi"].values[0], acted, atol=1e-4)
    runs = cs.calibrate(model, runs=3, episodes=20, steps=100)["runs"]
    assert (runs["verdict"] == "identified").all()
    assert (runs["policy_error"] < fit.posterior["posterior"]["bc_error"].mean() / 3).all()


@pytest.mark.parametrize("noise", [0.0, 0.3])
def test_a_controller_that_starts_at_its_operating_point_is_the_same_as_at_zero(noise):
    random = np.random.default_rng(0)
    world, expert = habitual.world("delay inertia", random)
    expert.primed = False
    states, actions = habitual.run(world, expert, noise * random.normal(size=(20, 100)), random)
    demos = cs.Demonstrations.from_arrays(50 + states, 40 + actions)
    fit, truth = cs.fit(demos), 40 + expert.along(states).reshape(-1, 1)
    assert fit.verdict == "identified"
    assert error(fit.policy, demos, truth) < plant.bound(fit) + 1e-6 < 0.15 * noise + 1e-4


def test_a_few_gaps_leave_the_opening_as_it_was():
    demos, expert, _, _ = simulated("delay inertia", "white", 3)
    gapped = plant.reread(
        demos, demos.state_names, demos.to_frame().sample(frac=0.995, random_state=0)
    )
    first = np.ones((1, 1, demos.states.shape[1]))
    assert not expert.primed
    assert cs.fit(gapped).policy.start()(first)[0] == pytest.approx(
        expert.along(first).item(), rel=0.15
    )


def test_a_derivative_that_is_asked_for_does_not_shorten_the_delay():
    for seed in range(4):
        demos, expert, _, _ = simulated("delay", "white", seed, episodes=10)
        assert (
            cs.fit(demos, policy=cs.Dynamic(derivative=True)).policy.law.delays.max()
            == expert.delay
        )


def test_limits_that_the_log_never_reaches_still_hold():
    fit = cs.fit(plant.log(), policy=cs.Dynamic(limits=([None], [50])))
    assert fit.policy([[-100.0, 0.0]]).item() == 50


def test_a_long_clipped_log_keeps_its_exogenous_extras(monkeypatch):
    monkeypatch.setattr(subsamples, "_AFFORDABLE", (3000, 3000))
    demos, expert, truth, _ = simulated("delay limits", "white", 1)
    weather = np.random.default_rng(0).normal(size=(len(truth), 2))
    names = {"extra_names": ("wind", "rain"), "exogenous_names": ("wind", "rain")}
    assert_recovered(cs.fit(replace(demos, extras=weather, **names)), expert, truth)


def test_a_graph_that_draws_other_lags_is_contradicted():
    demos, expert, _, _ = simulated("delay", "white", 1)
    graph = cs.Graph.parse("{s[t-1] a[t-1]} -> s[t]; {s[t-1] s[t-9]} -> a[t]")
    assert 1 < expert.delay < 9
    assert cause(cs.fit(demos, graph=graph)) == "drawn_lags"


def controlled(load=0.0, windup=True):
    """A late, smooth PI controller on a first-order plant, under noise that lasts two steps."""
    random = np.random.default_rng(0)
    shocks, loads = 0.2 * random.normal(size=(301, 20)), load * random.normal(size=20)
    levels, total, smooth, actions = [random.normal(size=20)], 0.0, 0.0, []
    for t in range(300):
        seen = levels[max(t - 3, 0)]
        total = total + seen * (windup | (np.abs(seen + 0.05 * total) < 0.8))
        smooth = 0.6 * smooth - 0.4 * (seen + 0.05 * total)
        actions.append(np.clip(smooth + shocks[t] + shocks[t + 1], -0.8, 0.8))
        pushed = 0.95 * levels[-1] + 0.1 * (actions[-1] + loads)
        levels.append(pushed + 0.1 * random.normal(size=20))
    return cs.Demonstrations.from_arrays(np.transpose(levels), np.transpose(actions))


def test_a_constant_load_is_no_missing_state_and_anti_windup_is_no_offset():
    loaded = cs.fit(controlled(load=0.4))
    assert (loaded.verdict, "markov" in failed(loaded)) == ("identified", True)
    assert cause(cs.fit(controlled(windup=False))) == "winds_up"


def test_neither_a_short_log_nor_cut_episodes_invent_habits():
    logs = [plant.log(seed, episodes=3, steps=50) for seed in range(20)]
    for seed in (1003, 1005):  # in these, the bias of the cuts favours a derivative
        cut = (each[:, 40:] for each in plant.simulate(seed, episodes=200, steps=60))
        logs.append(cs.Demonstrations.from_arrays(*cut))
    assert not any("settled_response" in remarks(cs.fit(log)) for log in logs)
