"""Time and error on the pendulum, beside the published recipe in PyTorch.

`python -m analyses.neural_speed [SEEDS]`. Each fit of causalseq's runs in a new process with no
compilation cache. Both sides are timed from the log to the policy, with their libraries loaded.
"""

import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module

import pandas as pd

import causalseq as cs
from analyses.common import write_table
from analyses.networks import distance, pendulum_expert
from models import pendulum

EPISODES, STEPS = 50, 200
FITS = [
    ("DoubIL, simulator", cs.DoubIL(), True),
    ("DoubIL, no simulator", cs.DoubIL(), False),
    ("ResiduIL", cs.ResiduIL(), False),
]


def timed(work, *arguments, **options):
    start = time.process_time()
    return work(*arguments, **options), time.process_time() - start


def ours(method, simulated, demos, seed):
    env = pendulum.model().env if simulated else None
    for library in ("equinox", "optax", "xarray", "scipy.linalg"):
        import_module(library)
    fit, seconds = timed(cs.fit, demos, method, policy=cs.MLP(), env=env, seed=seed)
    return distance(fit.policy, pendulum_expert, demos.states), seconds


def published(demos, seed):
    import torch

    from analyses import published_recipe as recipe

    def dynamics(states, actions):
        speed = states[..., 1:] + 0.1 * (10 * states[..., :1].sin() + actions)
        return torch.cat([states[..., :1] + 0.1 * speed, speed], dim=-1)

    torch.manual_seed(seed)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # weight decay makes denormals, which would slow it severalfold
    log = [array.reshape(EPISODES, STEPS, -1) for array in (demos.states, demos.actions)]
    cloned, cloning = timed(recipe.clone, *log)
    doubil, drawing = timed(recipe.doubil, *log, cloned, dynamics)
    fits = {"DoubIL": (doubil, cloning + drawing), "ResiduIL": timed(recipe.residuil, *log)}
    return {
        name: (distance(recipe.as_numpy(policy), pendulum_expert, demos.states), seconds)
        for name, (policy, seconds) in fits.items()
    }


def in_new_process(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(work, *arguments).result()


def main(seeds):
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    rows = []
    for seed in range(seeds):
        demos = pendulum.model().demonstrate(episodes=EPISODES, steps=STEPS, seed=seed)
        timings = [in_new_process(ours, *fit[1:], demos, seed) for fit in FITS]
        print(timings, flush=True)
        theirs = in_new_process(published, demos, seed)
        for (name, method, _), (error, seconds) in zip(FITS, timings, strict=True):
            their_error, their_seconds = theirs[type(method).__name__]
            rows.append(
                {
                    "Method": name,
                    "Seed": seed,
                    "Error": error,
                    "Recipe's error": their_error,
                    "CPU seconds": seconds,
                    "Recipe's seconds": their_seconds,
                    "Times faster": their_seconds / seconds,
                }
            )
    write_table("neural_speed", pd.DataFrame(rows).sort_values("Method", kind="stable"))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5)
