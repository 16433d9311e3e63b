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

import numpy as np
import pandas as pd

import causalseq as cs
from analyses.common import write_table
from analyses.networks import distance
from models import pendulum

EPISODES, STEPS = 50, 200
FITS = [
    ("DoubIL, simulator", cs.DoubIL(), True),
    ("DoubIL, no simulator", cs.DoubIL(), False),
    ("ResiduIL", cs.ResiduIL(), False),
]


def error_of(policy, demos):
    angle, speed = demos.states[:, :1], demos.states[:, 1:]
    truth = -10 * np.sin(angle) - 6 * np.tanh(2 * angle) - 3 * np.tanh(speed)
    return distance(policy, demos.states, truth)


def timed(work, *arguments, **options):
    start = time.process_time()
    return work(*arguments, **options), time.process_time() - start


def ours(method, simulated, demos, seed):
    env = pendulum.model().env if simulated else None
    for library in ("equinox", "optax", "xarray", "scipy.linalg"):
        import_module(library)
    fit, seconds = timed(cs.fit, demos, method, policy=cs.MLP(), env=env, seed=seed)
    return error_of(fit.policy, demos), seconds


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
        name: (error_of(recipe.as_numpy(policy), demos), seconds)
        for name, (policy, seconds) in fits.items()
    }


def in_new_process(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(work, *arguments).result()


def main(seeds):
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    model, recipes, rows = pendulum.model(), [], []
    logs = [model.demonstrate(episodes=EPISODES, steps=STEPS, seed=seed) for seed in range(seeds)]
    for seed, demos in enumerate(logs):
        recipes.append(in_new_process(published, demos, seed))
        print(recipes[-1], flush=True)
    for seed, (demos, theirs) in enumerate(zip(logs, recipes, strict=True)):
        for name, method, simulated in FITS:
            error, seconds = in_new_process(ours, method, simulated, demos, seed)
            print(name, seed, error, seconds, flush=True)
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
