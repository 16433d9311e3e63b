"""`fit(demos)` on experts with habits: its error, its honesty, its speed, and real controllers."""

import contextlib
import io
import pickle
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import causalseq as cs
from analyses.common import DOCS, command, shared_data, write_table
from analyses.habitual import curved_log, habits_of, simulated

SEEDS = 50
FIRST_SEED = 100_000  # the library's constants were chosen on seeds below 10,000
RELEASE = "daf123e"
ROWS = {
    "White noise alone": ("", "white"),
    "Lasting noise alone": ("", "lasting"),
    "Autoregressive noise alone": ("", "fading"),
    "Delay, white noise": ("delay", "white"),
    "Delay, lasting noise": ("delay", "lasting"),
    "Inertia, lasting noise": ("inertia", "lasting"),
    "Delay, inertia, autoregressive noise": ("delay inertia", "fading"),
    "Integral, lasting noise": ("integral", "lasting"),
    "A fifth clipped, lasting noise": ("limits", "lasting"),
    "Delay, inertia, integral, lasting noise": ("delay inertia integral", "lasting"),
    "Integral, derivative, clipped, lasting noise": ("integral derivative limits", "lasting"),
    "Delay, inertia, clipped, autoregressive noise": ("delay inertia limits", "fading"),
}
HARDER = {
    "Sensor noise, autoregressive noise": ("", "fading", {"sensor": 0.1}),
    "Sensor noise, delay, inertia, lasting noise": ("delay inertia", "lasting", {"sensor": 0.1}),
    "Mid-run, delay, inertia, lasting noise": ("delay inertia", "lasting", {"skipped": 60}),
    "Mid-run, integral, lasting noise": ("integral", "lasting", {"skipped": 60}),
}
ONE_EPISODE = {"episodes": 1, "steps": 2000}


def share(actions, truth):
    """Policy error, as a share of the noise-free expert's standard deviation."""
    return np.sqrt(np.mean((actions - truth) ** 2)) / truth.std()


def scored(fit, truth):
    error = share(fit.policy.predict(fit.demos), truth)
    bound = float(fit.posterior["posterior"]["policy_error"].quantile(0.95)) / truth.std()
    trusted = fit.verdict == "identified"
    return share(fit.bc.predict(fit.demos), truth), error, trusted, trusted and error > bound


def one_run(task):
    (habits, noise, *settings), seed = task
    demos, expert, truth, _ = simulated(habits, noise, seed, **(settings[0] if settings else {}))
    fit = cs.fit(demos)
    return *scored(fit, truth), habits_of(fit) == expert.habits


def summarised(name, runs):
    cloned, error, *shares = np.array(runs, dtype=float).T
    titles = ("`identified`", "And above its 95% bound", "True habits found")
    row = {
        "Expert": name,
        "Cloning": f"{np.median(cloned):.2f}",
        "Error": f"{np.median(error):.3f}",
    }
    row |= {title: f"{each.mean():.0%}" for title, each in zip(titles, shares, strict=False)}
    print(*row.values(), sep="\t", file=sys.stderr)
    return row


def study(rows, label, first):
    table, everything = [], []
    with ProcessPoolExecutor(2) as pool:
        for index, (name, row) in enumerate(rows.items()):
            seeds = first + SEEDS * index + np.arange(SEEDS)
            runs = list(pool.map(one_run, [(row, int(seed)) for seed in seeds]))
            table.append(summarised(name, runs))
            everything += runs
    write_table("habits", pd.DataFrame([*table, summarised("All", everything)]), label)


def accuracy():
    study(ROWS, "accuracy", FIRST_SEED)


def harder():
    study(HARDER, "harder", 2 * FIRST_SEED)


def timed(work, *arguments):
    start = time.process_time()
    result = work(*arguments)
    return result, time.process_time() - start


def box_jenkins(demos, expert, orders):
    """The noise-free actions of SIPPY's fit, told the delay and every order. None may be 0."""
    from sippy_unipi import system_identification

    sums, width = int(np.any(expert.integral)), len(expert.gain)
    # Its inputs act one step late at the soonest, so each state is given a row early.
    states, actions = demos.states[1:].T, demos.actions[:-1].T
    poles = sums + bool(expert.inertia)
    sizes = [[[1 + sums] * width], *([max(each, 1)] for each in (orders[1], orders[0], poles))]
    sizes.append([[expert.delay] * width])
    with contextlib.redirect_stdout(io.StringIO()):
        model = system_identification(actions, states, "BJ", BJ_orders=sizes)
    parts = zip(model.NUMERATOR[0], model.DENOMINATOR[0], demos.states.T, strict=True)
    return sum(
        lfilter(np.pad(top, (len(bottom) - len(top), 0))[1:], bottom, column)
        for top, bottom, column in parts
    )[:, None]


def beside_peer(task):
    """The first steps are left out, since each fit has its own idea of the time before."""
    demos, expert, truth, orders = simulated(*task, **ONE_EPISODE)
    fit, ours = timed(cs.fit, demos)
    other, theirs = timed(box_jenkins, demos, expert, orders)
    with np.errstate(all="ignore"):  # SIPPY's integrator is sometimes unstable
        levelled = other + np.mean((demos.actions - other)[50:])
        errors = [share(x[50:], truth[50:]) for x in (fit.policy.predict(demos), other, levelled)]
    return [*np.nan_to_num(errors, nan=np.inf), ours, theirs]


def peer():
    table = []
    for index, (name, row) in enumerate(list(ROWS.items())[2:8]):
        seeds = 3 * FIRST_SEED + SEEDS * index + np.arange(SEEDS)
        with ProcessPoolExecutor(2) as pool:
            runs = list(pool.map(beside_peer, [(*row, seed) for seed in seeds]))
        own, other, levelled, ours, theirs = np.median(runs, axis=0)
        ratios = (f"{each:.2f}" for each in (own / other, own / levelled, ours / theirs))
        table.append([name, f"{own:.3f}", f"{other:.3f}", *ratios])
        print(*table[-1], sep="\t", file=sys.stderr)
    columns = ["Expert", "Error", "SIPPY's", "Ratio", "If it needs an intercept", "Ratio of times"]
    write_table("habits", pd.DataFrame(table, columns=columns), "peer")


TIMING = """
import pickle, sys, time
import causalseq as cs
logs = [cs.Demonstrations.from_arrays(*log) for log in pickle.load(sys.stdin.buffer)]
cs.fit(logs[0])
start = time.process_time()
for log in logs:
    cs.fit(log)
print((time.process_time() - start) / len(logs))
"""


def speed(seeds=10):
    """Each version times the same logs in a process of its own."""
    table = []
    with tempfile.TemporaryDirectory() as released:
        archive = subprocess.run(["git", "archive", RELEASE], capture_output=True, check=True)
        subprocess.run(["tar", "-xC", released], input=archive.stdout, check=True)
        for name, row in ROWS.items():
            logs = [simulated(*row, FIRST_SEED + seed)[0] for seed in range(seeds)]
            arrays = [
                (log.states.reshape(30, 200, -1), log.actions.reshape(30, 200)) for log in logs
            ]
            now, before = (
                float(
                    subprocess.check_output(
                        [sys.executable, "-c", TIMING], input=pickle.dumps(arrays), cwd=folder
                    )
                )
                for folder in (DOCS.parent, released)
            )
            table.append([name, f"{now:.2f}", f"{now / before:.1f}"])
    columns = ["Expert", "CPU seconds", "Times the first release's"]
    write_table("habits", pd.DataFrame(table, columns=columns), "speed")


def network(seeds=6):
    shapes = {"`Dynamic(MLP())`": cs.Dynamic(cs.MLP()), "`Dynamic()`": None, "`MLP()`": cs.MLP()}
    logs = [curved_log(FIRST_SEED + seed) for seed in range(seeds)]
    table = [
        summarised(name, [scored(cs.fit(demos, policy=shape), truth) for demos, truth in logs])
        for name, shape in shapes.items()
    ]
    write_table("habits", pd.DataFrame(table).rename(columns={"Expert": "Policy"}), "network")


def figure(record, name):
    row = next((each for each in record["habits"] if each["name"] == name), None)
    return "none" if row is None else f"{row['mean']:.2f}"


def controllers():
    table, loops = [], np.loadtxt(shared_data() / "tennessee_eastman/d00_rows.dat")
    fixed = [(48, 12, 2.943), (49, 15, 2.314), (52, 17, -2.370)]
    moving = [(44, 1, -98.3), (47, 10, -122), (43, 3, -0.01197), (45, 4, -6.56)]
    for action, state, gain in fixed + moving:
        fit = cs.fit(cs.Demonstrations.from_arrays(*loops.T[[state - 1, action - 1], None]))
        point = "Fixed" if (action, state, gain) in fixed else "Moves, unlogged"
        table.append(
            [action, state, point, f"{gain:g}", f"{fit.policy.gain.item():.4g}", f"`{fit.verdict}`"]
        )
    columns = ["Valve", "Measurement", "Set point", "True gain", "Fitted", "Verdict"]
    write_table("habits", pd.DataFrame(table, columns=columns), "tennessee")

    table = []
    for car in range(1, 5):
        own, lead = f"Speed{car + 1}", f"Speed{car}"
        options = f"--derive 'accel=rate({own})' --state {own} {lead} IVS{car} --action accel"
        options += f" --time Time --exogenous {lead} --where '{lead} > 1'"
        options += " --method NoiseModel --dynamic"
        record = command("fit", shared_data() / "fhwa_acc/data_example.csv", *shlex.split(options))
        gains = [f"{each['mean']:.3f}" for each in record["coefficients"]["accel"].values()]
        habits = [figure(record, name) for name in ("dead_time", "time_constant")]
        others = sorted({row["name"].capitalize() for row in record["habits"]} & {"Ki", "Kd"})
        table.append([car, *habits, *gains, ", ".join(others), f"`{record['verdict']}`"])
        print(car, record["reason"], file=sys.stderr)
    columns = ["Follower", "Dead time (s)", "Time constant (s)", "Kp, own speed", "Kp, leader's"]
    write_table(
        "habits", pd.DataFrame(table, columns=[*columns, "Kp, gap", "Also", "Verdict"]), "cruise"
    )


if __name__ == "__main__":
    for part in (accuracy, harder, peer, speed, network, controllers):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
