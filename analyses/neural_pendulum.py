"""Networks on the pendulum: their error next to cloning's, and how often their intervals hold."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import causalseq as cs
from analyses.common import write_figure, write_table
from analyses.networks import COLOURS, out_of, scored
from analyses.seeds import succeeded
from models import pendulum

SEEDS, COVERAGE_SEEDS = 10, 30
# The name, the noise's order, the method, whether it gets the simulator, and the number of seeds.
RUNS = [
    ("DoubIL", 1, cs.DoubIL(), False, SEEDS),
    ("DoubIL, simulator", 1, cs.DoubIL(), True, SEEDS),
    ("ResiduIL", 1, cs.ResiduIL(), False, COVERAGE_SEEDS),
    ("NoiseModel", 1, cs.NoiseModel(), False, SEEDS),
    ("Auto", 1, cs.Auto(), False, COVERAGE_SEEDS),
    ("Auto, white noise", 0, cs.Auto(), False, SEEDS),
]


def measure():
    models, tables = {order: pendulum.model(order) for order in (0, 1)}, []
    for name, order, method, simulated, seeds in RUNS:
        model = models[order]
        keywords = {"method": method, "policy": cs.MLP(), "env": model.env if simulated else None}
        tables.append(cs.compare(model, {name: keywords}, 50, 200, seeds, measure=scored))
    return succeeded(pd.concat(tables, ignore_index=True))


def draw(runs):
    figure, axis = plt.subplots(figsize=(6.5, 3))
    names = list(runs["method"].unique())
    for place, name in enumerate(names):
        shares = runs.loc[runs["method"] == name, "share"]
        heights = place + np.linspace(-0.15, 0.15, len(shares))
        axis.plot(shares, heights, "o", ms=4, alpha=0.7, color=COLOURS[name.split(",")[0]])
    axis.axvline(1, color=COLOURS["BC"], lw=1, ls="--")
    axis.set_yticks(range(len(names)), names)
    axis.set(xlabel="Policy error as a share of cloning's (one dot a seed)", xlim=(0, None))
    axis.invert_yaxis()
    axis.spines[["top", "right"]].set_visible(False)
    return figure


def main():
    runs = measure()
    first = runs[runs["seed"] < SEEDS]
    accuracy = first.groupby("method", sort=False).agg(
        **{
            "Error": ("error", "median"),
            "BC's error": ("bc", "median"),
            "Share of BC's": ("share", "median"),
            "Worst share": ("share", "max"),
            "Identified": ("identified", out_of),
        }
    )
    coverage = runs.groupby("method", sort=False).agg(
        **{
            "`bc_error`": ("covers_bc", out_of),
            "`policy_error`": ("covers_own", out_of),
            "`policy_error`, last layer alone": ("last_layer_covers", out_of),
        }
    )
    write_table("neural_pendulum", accuracy.rename_axis("Method").reset_index())
    write_table("neural_pendulum", coverage.rename_axis("Method").reset_index(), "coverage")
    write_figure("neural_pendulum", draw(first))


if __name__ == "__main__":
    main()
