from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

import causalseq as cs
from analyses import following
from analyses.habitual import simulated
from models import lqg
from tests import plant
from tests.replay.auditing import Foreign, by_hand, line, smooth, true_plant

STATES = ["replay_error[p]", "replay_error[v]"]


@pytest.mark.parametrize("steps", [30, 200])
def test_the_expert_with_its_noise_returns_the_log(steps):
    states, actions = plant.simulate(process=0.05, episodes=4, steps=100)
    noise = {s[0, 0]: a - s @ plant.K.T for s, a in zip(states, actions, strict=True)}

    def start():
        own = []

        def agent(state):
            own[:] = own or [iter(noise.get(state[0], np.zeros((100, 1))))]
            return plant.K @ state + next(own[0])

        return agent

    demos = cs.Demonstrations.from_arrays(states, actions)
    table = cs.audit(
        demos, {"noisy": Foreign(start), "calm": line(plant.K)}, steps, plant=true_plant
    )
    assert table.filter(like="error").loc["noisy"].max() < 1e-12
    assert table.loc["calm", "replay_error"] > 0.1


def test_a_policy_with_memory_is_replayed_as_a_plain_loop_would():
    states, actions = plant.simulate(process=0.05, episodes=6, steps=120)
    demos, late = plant.log(process=0.05, episodes=6, steps=120), smooth(0.6, delay=2)
    expected = by_hand(late, states, actions, 40)
    for given, tolerance in (
        (true_plant, 1e-9),
        (lqg.model(process_noise=0.05), 1e-6),
        (None, 0.1),
    ):
        table = cs.audit(demos, {"late": late}, steps=40, plant=given)
        np.testing.assert_allclose(table.loc["late", STATES], expected, tolerance)
    shares = table.loc["late", STATES] / demos.states.std(0)
    assert table.loc["late", "replay_error"] == pytest.approx(np.sqrt(np.mean(shares**2)))


def test_a_fitted_policy_with_habits_replays_as_its_own_agents_do():
    demos = simulated(["delay", "inertia", "integral"], "white", 0, episodes=8, steps=90)[0]
    habits = cs.Dynamic(delay=2, inertia=0.5, integral=True, derivative=True, limits=(-50, 50))
    policy = cs.fit(demos, cs.NoiseModel(lag=0), policy=habits).policy
    table = cs.audit(demos, {"own": policy, "wrapped": Foreign(policy.start)}, steps=30)
    errors = table.filter(like="error")
    np.testing.assert_allclose(errors.loc["own"], errors.loc["wrapped"], 1e-7)


def test_a_window_of_history_replays_as_lagged_columns_do():
    demos = plant.log(inertia=0.5, weights=[1], process=0.05, episodes=8, steps=61)
    windowed = cs.fit(demos, cs.BC(), policy=cs.Linear(history=1)).policy
    # The first step has no past in one and a stand-in in the other, so both begin at the second.
    lagged = plant.reread(demos, windowed.window.names)
    demos = replace(demos, actions=np.where(demos.step[:, None] == 0, np.nan, demos.actions))
    first, second = (
        cs.audit(log, {"it": policy}, steps=20).loc["it", STATES]
        for log, policy in ((demos, windowed), (lagged, windowed.inner))
    )
    np.testing.assert_allclose(first, second, 0.05)


def test_replay_ranks_policies_by_their_true_error_and_one_step_error_does_not():
    demos = plant.log(weights=np.ones(6))
    cloned = cs.fit(demos, cs.BC()).policy.gain
    policies = {k: line(plant.K + k * (cloned - plant.K)) for k in (0.0, 0.4, 0.7, 1.0)}
    table = cs.audit(plant.log(1, weights=np.ones(6)), policies).loc[list(policies)]
    assert table["replay_error"].is_monotonic_increasing
    assert table["action_error"].is_monotonic_decreasing
    assert table.loc[1.0, "low"] > 0


def test_on_real_drivers_it_agrees_with_a_physical_simulation(shared):
    demos = following.ngsim(shared / "data")
    fit = cs.fit(demos, cs.DoubIL(10))
    policies = {"instruments": fit.policy, "clone": fit.bc}
    table = cs.audit(demos, policies)
    for name, policy in policies.items():
        physical = following.root_mean_square(following.gap_misses(policy, demos))
        assert table.loc[name, "replay_error[gap]"] == pytest.approx(physical, rel=0.05)
    with pytest.warns(UserWarning, match="leader_speed"):
        unmarked = cs.audit(following.ngsim(shared / "data", marked=False), policies)
    assert unmarked.attrs["looks_exogenous"] == ["leader_speed(m/s)"]


def test_a_curved_plant_is_learned_where_lines_miss_it():
    wide = np.random.default_rng(0).normal(size=(20, 100))

    def swing(states, actions):
        return 0.5 * states + 0.4 * np.sin(2 * states) + 0.5 * actions

    states = np.zeros((20, 100))
    for t in range(99):
        states[:, t + 1] = swing(states[:, t], wide[:, t] - states[:, t])
    demos = cs.Demonstrations.from_arrays(states, wide - states)
    learned, given = (cs.audit(demos, {"it": line([[-1.5]])}, plant=p) for p in (None, swing))
    assert (
        learned.attrs["plant"],
        cs.audit(plant.log(), {"it": line(plant.K)}).attrs["plant"],
    ) == (
        "nonlinear",
        "linear",
    )
    assert learned.loc["it", "replay_error"] == pytest.approx(given.loc["it", "replay_error"], 0.02)


@pytest.mark.parametrize(("jolts", "tolerance"), [(0.1, 0.03), (1.5, 0.1)])
def test_a_plants_dead_time_is_learned(jolts, tolerance):
    random = np.random.default_rng(0)
    states, actions = np.zeros((2, 10, 150))
    strays, extra = np.zeros((2, 10, 150))
    for t in range(149):
        actions[:, t] = -0.1 * states[:, t] + random.normal(size=10)
        extra[:, t] = -0.2 * (states + strays)[:, t] - actions[:, t]
        states[:, t + 1] = 0.9 * states[:, t] + actions[:, t - 3] + jolts * random.normal(size=10)
        strays[:, t + 1] = 0.9 * strays[:, t] + extra[:, t - 3]
    demos = cs.Demonstrations.from_arrays(states, actions[:, :-1])
    table = cs.audit(demos, {"it": line([[-0.2]])})
    assert (table.attrs["plant"], table.attrs["looks_exogenous"]) == ("delayed", [])
    expected = following.root_mean_square(strays[:, 1:])
    assert table.loc["it", "replay_error[s0]"] == pytest.approx(expected, tolerance)


@pytest.mark.parametrize(
    "wild",
    [
        line(-1e3 * plant.K),
        lambda s: np.exp(30 * s[:, 1]),
        lambda s: np.where(np.abs(s[:, 0]) < 4, 50.0, np.nan),
    ],
)
def test_a_policy_that_diverges_is_counted_and_gives_no_nan(wild):
    table = cs.audit(plant.log(), {"expert": line(plant.K), "wild": wild})
    assert np.isfinite(table.to_numpy()).all()
    assert table.loc["expert", "diverged"] == 0 < 0.7 < table.loc["wild", "diverged"]


def test_an_unstable_plant_is_replayed():
    system = np.array([[1.3]]), np.array([[1.0]]), np.array([[-0.8]])
    table = cs.audit(plant.log(plant=system, process=0.3), {"expert": line(system[2])})
    assert table["diverged"].to_dict() == {"expert": 0, "mean action": 1, "last action": 1}
    assert np.isfinite(table.to_numpy()).all()


def test_exogenous_columns_come_from_the_log_or_from_a_graph():
    random, (own, actions) = np.random.default_rng(0), np.zeros((2, 10, 100))
    target = np.cumsum(random.normal(size=(10, 100)), axis=1)
    for t in range(99):
        actions[:, t] = 0.5 * (target - own)[:, t] + random.normal(size=10)
        own[:, t + 1] = own[:, t] + actions[:, t]
    log = np.stack([own, target], -1), actions[:, :-1]
    policies = {"it": lambda s: 0.3 * (s[:, 1] - s[:, 0])}
    plain = cs.Demonstrations.from_arrays(*log, state=["x", "goal"])
    marked = cs.Demonstrations.from_arrays(*log, state=["x", "goal"], exogenous="goal")
    graph = cs.Graph.parse("goal[t-1] -> goal[t] -> a[t] <- x[t]; {x[t-1] a[t-1]} -> x[t]")
    table = cs.audit(marked, policies)
    assert table.equals(cs.audit(plain, policies, graph=graph))
    assert table.loc["it", "replay_error[goal]"] == 0
    spread = marked.states[marked.usable, 0].std()
    assert table.loc["it", "replay_error"] == pytest.approx(table.iloc[0, 1] / spread)
    with pytest.warns(UserWarning, match="goal"):
        assert cs.audit(plain, policies).attrs["looks_exogenous"] == ["goal"]


def test_a_log_without_noise_cannot_show_what_an_action_does():
    demos = plant.log(weights=[0], process=0.02)
    with pytest.warns(UserWarning, match="force"):
        assert cs.audit(demos, {"it": line(plant.K / 2)}).attrs["measure"] == "action_error"
    assert (
        cs.audit(demos, {"it": line(plant.K)}, plant=true_plant).attrs["measure"] == "replay_error"
    )


def test_no_window_crosses_a_gap():
    states, actions = plant.simulate(process=0.05, episodes=3, steps=101)
    halves = cs.Demonstrations.from_arrays(
        *([*values[:, :50], *values[:, 51:]] for values in (states, actions))
    )
    states[:, 50] = np.nan
    first, second = (
        cs.audit(demos, {"it": line(plant.K)}, plant=true_plant).filter(like="error").iloc[0]
        for demos in (halves, cs.Demonstrations.from_arrays(states, actions))
    )
    np.testing.assert_allclose(first, second)


def test_intervals_cover_the_long_run_difference():
    policies = {"expert": line(plant.K), "other": line(plant.K * [0.8, 0.6])}

    def difference(seed, episodes):
        demos = plant.log(seed, np.ones(4), episodes=episodes, steps=25)
        row = cs.audit(demos, policies, plant=true_plant).loc["other"]
        return row[["difference", "low", "high"]].to_numpy()

    truth = difference(999, 4000)[0]
    _, low, high = np.transpose([difference(seed, 12) for seed in range(60)])
    assert 0.78 <= np.mean((low < truth) & (truth < high)) <= 0.98


@pytest.mark.filterwarnings("ignore:The given plant")
def test_a_model_that_hides_its_state_or_its_parameters_is_no_plant():
    import numpyro.distributions as dist

    demos, policies = plant.log(steps=30), {"it": line(plant.K)}
    with pytest.raises(cs.InputError, match="'x'"):
        cs.audit(demos, policies, plant=lqg.model(sensor_noise=0.1))
    model = cs.Model(
        cs.Graph.parse("{s[t-1] a[t-1] w[t]} -> s[t] -> a[t]; w[t-1] -> w[t]; w [latent]"),
        {
            "w": lambda v: dist.Normal(0.9 * v["w[t-1]"], 1),
            "s": lambda v: v["s[t-1]"] + v["b"] * v["a[t-1]"] + v["w[t]"],
            "a": lambda v: dist.Normal(-v["s[t]"], 1),
        },
        priors={"b": dist.Uniform(0, 1)},
    )
    demos, policies = model.do(b=0.5).demonstrate(5, 30), {"it": line([[-1.0]])}
    with pytest.raises(cs.InputError, match="'b'"):
        cs.audit(demos, policies, plant=model)
    tables = (cs.audit(demos, policies, plant=p) for p in (model.do(b=0.5), lambda s, a: s + a / 2))
    np.testing.assert_allclose(*tables, atol=1e-6)


@pytest.mark.parametrize("show", [cs.audit, cs.plot.replay])
def test_a_plant_that_predicts_badly_is_doubted(show):
    policies = {"it": line(plant.K)}
    with pytest.warns(UserWarning, match="given plant"):
        show(plant.log(steps=40), policies, plant=lambda s, a: true_plant(s, -a))
    faint = np.reshape([1, 0.3, -0.2], (3, 1, 1))
    with pytest.warns(UserWarning, match="explains little"):
        show(plant.log(steps=40, plant=faint, process=1), {"it": np.sin})


def test_agents_that_are_one_object_do_not_share_a_memory():
    class Smoother:
        def start(self):
            self.last = 0.0
            return self

        def __call__(self, state):
            self.last = 0.6 * self.last + 0.4 * plant.K @ state
            return self.last

    table = cs.audit(plant.log(steps=40), {"apart": smooth(0.6), "one": Smoother()})
    np.testing.assert_allclose(table.loc["one"], table.loc["apart"], atol=1e-9)


@pytest.mark.filterwarnings("ignore:The log does not show")
def test_joints_that_move_together_are_not_taken_to_move_one_another():
    random = np.random.default_rng(0)
    targets = lfilter([1], [1, -0.99], random.normal(size=(6, 100, 1)), axis=1)
    targets = targets + 0.01 * random.normal(size=(6, 100, 12))
    jolts = lfilter([1], [1, -0.7], 0.02 * random.normal(size=targets.shape), axis=1)
    joints = lfilter([0, 1], [1, -0.7], 0.3 * targets + jolts, axis=1)
    demos = cs.Demonstrations.from_arrays(joints, targets)
    policies = {"it": lambda s: s * 0 + np.arange(12) - 6}
    learned, given = (
        cs.audit(demos, policies, plant=p).loc["it", "replay_error"]
        for p in (None, lambda s, a: 0.7 * s + 0.3 * a)
    )
    assert learned == pytest.approx(given, 0.01)
