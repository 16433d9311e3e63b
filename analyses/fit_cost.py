"""What the default fit costs on wide, long and smooth logs, and whether it judges wide ones well.

Name any of the tables to make only those.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.linalg import solve_discrete_are
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

import causalseq as cs
from analyses.common import DOCS, shared_data, write_table

RELEASE, CHECKOUT = "daf123e", DOCS.parent
NOISES = {
    "white": lambda u: u,
    "lasting": lambda u: lfilter([1, 1], [2**0.5], u, axis=1),
    "long": lambda u: lfilter(np.ones(21), [21**0.5], u, axis=1),
    "fading": lambda u: lfilter([0.6], [1, -0.8], u, axis=1),
    "slow": lambda u: lfilter([0.2], [1, -0.98], u, axis=1),
    "blurred": lambda u: 4 * gaussian_filter1d(u, 5, axis=1),
    "lasting in one action": lambda u: np.dstack([u[..., 1:], NOISES["lasting"](u[..., :1])]),
}


def simulated(
    states, actions, noise="white", *, episodes=20, seed=0, slow=False, process=0.3, delay=0, bend=0
):
    """A random plant under its optimal controller. A `slow` one does not oscillate."""
    random, steps = np.random.default_rng(seed), 200
    turn = np.linalg.qr(random.normal(size=(states, states)))[0]
    drift = 0.98 * np.eye(states) if slow else 0.9 * turn
    push = random.normal(size=(states, actions)) / states**0.5 * (0.1 if slow else 1)
    cost = solve_discrete_are(drift, push, np.eye(states), np.eye(actions))
    gain = -np.linalg.solve(np.eye(actions) + push.T @ cost @ push, push.T @ cost @ drift)
    added = 0.5 * NOISES[noise](random.normal(size=(episodes, 2 * steps, actions)))[:, steps:]
    seen, taken = np.zeros((episodes, steps + 1, states)), np.zeros(added.shape)
    seen[:, 0] = 0.6 * random.normal(size=(episodes, states))
    for t in range(steps):
        late = seen[:, max(t - delay, 0)]
        taken[:, t] = late @ gain.T + added[:, t]
        taken[:, t, -1] += bend * np.tanh(late[:, 0]) ** 2
        jolts = process * random.normal(size=(episodes, states))
        seen[:, t + 1] = seen[:, t] @ drift.T + taken[:, t] @ push.T + jolts
    return {"states": seen[:, :-1], "actions": taken, "gain": gain}


def timed(log, tree=CHECKOUT, threads=1):
    """With `threads=None`, BLAS starts with as many as it likes."""
    settings = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    settings |= {"OPENBLAS_NUM_THREADS": str(threads)} if threads else {}
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(log, dict):
            np.savez(Path(folder, "log.npz"), **log)
            log = Path(folder, "log.npz")
        done = subprocess.run(
            [sys.executable, Path(__file__).with_name("timed_fit.py"), log],
            env=settings | {"PYTHONPATH": str(tree)},
            stdout=subprocess.PIPE,
            check=True,
        )
    return json.loads(done.stdout)


def wide():
    logs = {
        "100 × 20, white noise": simulated(100, 20),
        "100 × 20, lasting noise": simulated(100, 20, "lasting"),
        "40 × 8, lasting noise": simulated(40, 8, "lasting"),
        "G1, 26 × 26": shared_data() / "lerobot_v3_g1",
    }
    archive = subprocess.check_output(["git", "archive", RELEASE, "causalseq"], cwd=CHECKOUT)
    measures, rows = ("seconds", "peak", "added", "saved", "error"), []
    with tempfile.TemporaryDirectory() as release, tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(release, filter="data")
        for name, log in logs.items():
            then, now = timed(log, release), timed(log)
            rows += [
                [name, "Release", *(then[key] for key in measures), f"`{then['verdict']}`"],
                ["", "Now", *(now[key] for key in measures), f"`{now['verdict']}`"],
                ["", "Ratio", *(now[key] / then[key] for key in measures), ""],
            ]
    columns = ["States × actions", "", "CPU seconds", "Peak MB", "Of which the fit's", "Saved MB"]
    write_table("fit_cost", pd.DataFrame(rows, columns=[*columns, "Error", "Verdict"]), "wide")


def growth():
    def log(states, actions, episodes=20):
        return simulated(states, actions, "lasting", episodes=episodes)

    pairs = {
        "4,000 to 40,000 steps of 40 × 8": (log(40, 8), log(40, 8, 200)),
        "100,000 to a million steps of 4 × 2": (log(4, 2, 500), log(4, 2, 5000)),
        "1 to 10 actions, with 5 states": (log(5, 1), log(5, 10)),
        "2 to 20 actions, with 100 states": (log(100, 2), log(100, 20)),
    }
    rows = [[name, *(timed(each)["seconds"] for each in pair)] for name, pair in pairs.items()]
    rows.append(["One BLAS thread to the default, on 100 × 20", rows[-1][-1]])
    rows[-1].append(timed(log(100, 20), threads=None)["seconds"])
    table = pd.DataFrame(rows, columns=["From", "CPU seconds before", "After"])
    write_table("fit_cost", table.assign(Ratio=table["After"] / table.iloc[:, 1]), "growth")


def smooth():
    settings = {
        "Rough: noise that lasts 2 steps": {"noise": "lasting"},
        "Noise that fades by 2% a step": {"noise": "slow", "slow": True},
        "Noise that lasts 21 steps": {"noise": "long", "slow": True},
        "Blurred noise": {"noise": "blurred", "slow": True},
        "Blurred noise, and exact dynamics": {"noise": "blurred", "slow": True, "process": 0},
    }
    fits = [timed(simulated(2, 1, episodes=2000, **each)) for each in settings.values()]
    rows = [
        [name, fit["seconds"], fit["seconds"] / fits[0]["seconds"], f"`{fit['verdict']}`"]
        for name, fit in zip(settings, fits, strict=True)
    ]
    columns = ["", "CPU seconds", "Ratio to rough", "Verdict"]
    write_table("fit_cost", pd.DataFrame(rows, columns=columns), "smooth")


def verdicts():
    experts = {
        "White noise": {"slow": True},
        "Lasting noise": {"noise": "lasting"},
        "Lasting noise in one action": {"noise": "lasting in one action"},
        "Fading noise": {"noise": "fading", "slow": True},
        "A delay, and lasting noise": {"noise": "lasting", "slow": True, "delay": 2},
        "Wrong: a curve in one action": {"bend": 1.5},
        "Wrong: blurred noise": {"noise": "blurred"},
    }
    shapes, rows = [(16, 5), (24, 12), (32, 4), (50, 6), (70, 10), (20, 8)], []
    for name, settings in experts.items():
        identified = covered = 0
        for seed, shape in enumerate(shapes, 100):
            log = simulated(*shape, seed=seed, **settings)
            fit = cs.fit(cs.Demonstrations.from_arrays(log["states"], log["actions"]))
            states = fit.demos.states
            error = np.sqrt(((fit.policy(states) - states @ log["gain"].T) ** 2).sum(1).mean())
            bound = float(fit.posterior["posterior"]["policy_error"].quantile(0.95))
            identified += fit.verdict == "identified"
            covered += fit.verdict == "identified" and error <= bound
        rows.append([name, len(shapes), identified, covered])
    columns = ["", "Logs", "`identified`", "And within the 95% bound"]
    write_table("fit_cost", pd.DataFrame(rows, columns=columns), "verdicts")


if __name__ == "__main__":
    for table in (wide, growth, smooth, verdicts):
        if table.__name__ in sys.argv or len(sys.argv) == 1:
            table()
