"""The speed of a compiled model, against NumPy loops that each know one problem."""

import time

import numpy as np
import pandas as pd

from analyses import bandit
from analyses.common import write_table
from models import lqg


def numpy_lqg(episodes, steps):
    a, b, k = (np.array(matrix) for matrix in (lqg.A, lqg.B, lqg.K))
    random = np.random.default_rng(0)
    shocks = random.standard_normal((steps + 1, episodes, 1), dtype=np.float32)
    state, log = random.standard_normal((episodes, 2), dtype=np.float32), []
    for step in range(steps):
        action = state @ k.T + shocks[step] + shocks[step + 1]
        log.append((state, action, -(state**2).sum(1) - 0.1 * action[:, 0] ** 2))
        state = state @ a.T + action @ b.T
    return [np.stack(column, axis=1) for column in zip(*log, strict=True)]


def seconds(function, arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def race(name, steps, ours, theirs, *arguments):
    first = seconds(ours, arguments)
    times = [(seconds(ours, arguments), seconds(theirs, arguments)) for _ in range(7)]
    model, loop = np.min(times, axis=0)
    return {
        "Problem": name,
        "First call (s)": first,
        "Model (s)": model,
        "NumPy loop (s)": loop,
        "Model / NumPy": model / loop,
        "Million steps a second": steps / model / 1e6,
    }


def main():
    sample = lqg.model().sample
    rows = [
        race(f"LQG, {e:,} episodes of {s:,} steps", e * s, sample, numpy_lqg, e, s)
        for e, s in ((20, 200), (1000, 200), (1000, 1000))
    ]
    for learner, on_policy in bandit.LEARNERS.items():
        name = f"{learner} bandit, {bandit.TRIALS} trials of {bandit.STEPS:,} steps"
        rivals = bandit.late_rate, bandit.numpy_late_rate
        rows.append(race(name, bandit.TRIALS * bandit.STEPS, *rivals, 0.2, 0.1, on_policy))
    write_table("simulation", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
