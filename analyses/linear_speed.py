"""The linear path's speed, each figure as a ratio to a peer in the same run."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from linearmodels.iv import IV2SLS
from statsmodels.tsa.arima.model import ARIMA

import causalseq as cs
from analyses.common import write_table
from models.lqg import model

DEPENDENCIES = "import jax, numpyro, pandas, scipy.linalg, xarray"


def seconds(work, repeats=3):
    """The least CPU time of a few runs, children included, which other load barely moves."""

    def once():
        start = time.process_time() + sum(os.times()[2:4])
        work()
        return time.process_time() + sum(os.times()[2:4]) - start

    return min(once() for _ in range(repeats))


def command(*words, status=0):
    def run():
        assert subprocess.run([sys.executable, *words], capture_output=True).returncode == status

    return seconds(run)


def start_up(folder):
    log, broken = folder / "log.csv", folder / "broken.csv"
    model().demonstrate(20, 200).to_frame().to_csv(log, index=False)
    broken.write_text("s0,s1,a\n1,2,3\n4,five,6\n")
    columns = ["--state", "s0", "s1", "--action", "a"]
    fit = ["-m", "causalseq", "fit"]
    imports = command("-c", DEPENDENCIES)
    whole = command(*fit, log, *columns, "--episode", "episode")
    rows = [
        ["`causalseq --help`", command("-m", "causalseq", "--help")],
        ["Refusing a misspelt column", command(*fit, log, *columns, "x", status=2)],
        ["Refusing a word among numbers", command(*fit, broken, *columns, status=2)],
        ["Importing the dependencies", imports],
        [f"`causalseq fit` on 4,000 steps ({whole / imports:.2f} times the imports)", whole],
    ]
    write_table("linear_speed", pd.DataFrame(rows, columns=["", "CPU seconds"]), "start")


def small():
    rows = []
    for order in (1, 5, 10):
        demos, series = (model(order).demonstrate(e, 4000 // e) for e in (20, 1))
        auto = seconds(lambda demos=demos: cs.fit(demos), 2)
        method, peer = cs.NoiseModel(lag=order), ARIMA(series.actions, series.states, (0, 0, order))
        ours = seconds(lambda series=series, method=method: cs.fit(series, method), 2)
        results = []
        theirs = seconds(lambda peer=peer, results=results: results.append(peer.fit()), 1)
        found, fit = results[0], cs.fit(series, method)
        table = fit.summary()["mean"]
        noise = [*table.filter(like="moving_average"), table["noise_scale[a]"] ** 2]
        gained = (
            peer.loglike(np.array([*fit.policy.intercept, *fit.policy.gain[0], *noise])) - found.llf
        )
        apart = abs(fit.policy.gain[0] - found.params[1:3]) / found.bse[1:3]
        rows.append([order, auto, ours, theirs, theirs / ours, apart.max(), gained])
    columns = ["q", "`Auto`", "`NoiseModel`", "ARIMA", "Ratio"]
    columns += ["Gains differ by (standard errors)", "Log likelihood gained"]
    write_table("linear_speed", pd.DataFrame(rows, columns=columns), "small")


def large():
    def log(episodes):
        drawn = model().sample(episodes, 200)
        return cs.Demonstrations.from_arrays(*(drawn[v].values.astype(float) for v in "sa"))

    million, many = log(5000), log(50_000)
    later = million.step > 0
    arrays = million.actions[later], np.ones(later.sum()), million.states[later]
    earlier, clusters = million.states[np.roll(later, -1)], million.episode[later]
    peer = seconds(lambda: IV2SLS(*arrays, earlier).fit(cov_type="clustered", clusters=clusters), 2)
    one, ten = (seconds(lambda d=d: cs.fit(d, cs.DoubIL(lag=1))) for d in (million, many))
    auto = seconds(lambda: cs.fit(million), 1)
    tracemalloc.start()
    cs.fit(many, cs.DoubIL(lag=1))
    memory = 1 + tracemalloc.get_traced_memory()[1] / (many.states.nbytes + many.actions.nbytes)
    tracemalloc.stop()
    rows = [
        ["linearmodels, clustered errors", "1", peer, ""],
        ["`DoubIL(lag=1)` with its posterior", "1", one, f"{peer / one:.1f} times faster"],
        [
            "`DoubIL(lag=1)`",
            "10",
            ten,
            f"{ten / one:.1f} times as long, in {memory:.1f} times the data's memory",
        ],
        ["`Auto`", "1", auto, f"{auto / peer:.2f} times linearmodels' time"],
    ]
    columns = ["", "Million steps", "CPU seconds", "Ratio"]
    write_table("linear_speed", pd.DataFrame(rows, columns=columns), "large")


if __name__ == "__main__":
    small()
    large()
    with tempfile.TemporaryDirectory() as scratch:
        start_up(Path(scratch))
