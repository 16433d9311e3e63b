import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

import causalseq as cs
from causalseq.comparing import measure_runs
from causalseq.diagnosis.findings import Findings
from causalseq.methods.estimate import Estimate
from causalseq.methods.method import Method
from causalseq.plot.comparison import comparison
from causalseq.policies.linear import LinearPolicy
from models import lqg
from tests.scm.examples import BANDIT, LQG, REGULATOR, K


@dataclass(frozen=True)
class Spy(Method):
    """Behavioural cloning that reports what it was handed, or fails on one seed."""

    access: str = "offline"
    fails: int | None = None

    def _estimate(self, problem):
        if problem.seed == self.fails:
            raise RuntimeError("unlucky")
        given = [name for name in ("env", "expert") if getattr(problem, name) is not None]
        return replace(cs.BC()._estimate(problem), reward=" ".join(given))


@pytest.fixture(scope="module")
def table():
    methods = {
        "offline": Spy(fails=1),
        "online": Spy("online"),
        "interactive": Spy("interactive"),
        "instrument": {"method": cs.DoubIL(lag=1)},
    }
    return cs.compare(LQG, methods, [20], 200, 2, measure=lambda fit, truth: {"given": fit.reward})


def test_a_row_holds_the_true_error_and_the_value(table):
    demos = LQG.demonstrate(20, 200, seed=1)
    fit = cs.fit(demos, cs.DoubIL(lag=1), seed=1)
    row = table.iloc[-1]
    assert list(row[:4]) == ["instrument", 20, 1, fit.verdict]
    error = np.sqrt(np.mean((fit.policy(demos.states) - demos.states @ K.T) ** 2))
    assert row["policy_error"] == pytest.approx(error, rel=1e-4)
    assert row["value"] == pytest.approx(-19.4, rel=0.25)  # the Riccati cost


def test_a_method_gets_only_its_access(table):
    assert list(table.query("seed == 0")["given"][:3]) == ["", "env", "env expert"]


def test_a_failure_stays_in_its_row_and_shows_in_the_plot(table):
    assert table["failure"].dropna().to_dict() == {1: "RuntimeError: unlucky"}
    assert list(table["policy_error"].isna()) == list(table["failure"].notna())
    assert comparison(table).get_legend().get_texts()[0].get_text() == "offline (1 failed)"


def test_ctrl_c_is_no_failed_run_and_stops_the_rest(ctrl_c):
    started = []

    class Interrupted(Spy):
        def _estimate(self, problem):
            started.append(problem.seed)
            ctrl_c()

    with pytest.raises(KeyboardInterrupt):
        cs.compare(LQG, [Interrupted()], episodes=20, seeds=3)
    assert started == [0]


def test_truth_is_the_expert_at_the_logged_reading():
    def gap(fit, truth, unknowns):
        return {"gap": np.abs(truth - fit.demos.states @ K.T).max()}

    model = lqg.model(sensor_noise=0.5)
    row = measure_runs(model, {"method": cs.BC()}, 20, gap, episodes=5, seeds=1, executor=None)
    assert row["gap"][0] < 1e-5


def test_discrete_error_is_total_variation_from_the_experts_probabilities():
    class Uniform(Spy):
        def _estimate(self, problem):
            policy = LinearPolicy(("s",), np.zeros((3, 1)), np.ones(3) / 3)
            return Estimate("Uniform", policy, Findings())

    row = measure_runs(
        BANDIT, {"method": Uniform()}, 3, lambda *_: {}, episodes=2, seeds=1, executor=None
    )
    assert row["policy_error"][0] == pytest.approx(0.8 - 1 / 3, rel=1e-5)


def dask_cluster():
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        processes=True,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    client = Client(cluster)
    return client.get_executor(), lambda: (client.close(), cluster.close())


def pool(make):
    def start():
        executor = make()
        return executor, executor.shutdown

    return start


@pytest.fixture(scope="module")
def sweep():
    """Two runs, of which the first fails, as a function of the executor; and the serial table."""
    first = REGULATOR.demonstrate(4, 400).states[0, 0]

    def measure(fit, truth):
        return {"inverse": 1 // int(fit.demos.states[0, 0] != first), "truth": truth.sum()}

    def run(executor):
        table = cs.compare(REGULATOR, [cs.BC()], 4, 400, 2, executor, measure=measure)
        return table.drop(columns="seconds")

    return run, run(None)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "start",
    [
        pool(lambda: ThreadPoolExecutor(2)),
        pool(lambda: ProcessPoolExecutor(1, multiprocessing.get_context("fork"))),
        dask_cluster,
    ],
    ids=["threads", "forked processes", "dask"],
)
def test_every_executor_gives_the_serial_numbers(start, sweep):
    run, serial = sweep
    executor, stop = start()
    try:
        spread = run(executor)
    finally:
        stop()
    assert list(spread["failure"].notna()) == [True, False]
    pd.testing.assert_frame_equal(spread, serial, check_exact=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"methods": [cs.BC]}, "is an instance"),
        ({"methods": {"mine": {"polcy": None}}}, "Did you mean 'policy'"),
        ({"methods": []}, "methods is empty"),
        ({"episodes": [0]}, "episodes must be"),
        ({"seeds": range(10**12)}, "the limit is"),
        ({"executor": 4}, "executor must be"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(cs.InputError, match=message):
        cs.compare(LQG, **{"methods": [cs.BC()]} | arguments)
