"""How often a network's interval holds its error, on plants that nothing was tuned on."""

import pandas as pd

import causalseq as cs
from analyses.common import write_table
from analyses.networks import out_of, scored
from analyses.plants import UNSEEN

SEEDS, EPISODES, STEPS = 30, 30, 200
METHODS = {
    "Satellite": cs.DoubIL(),
    "Car in a lane": cs.ResiduIL(),
    "Two oscillators": cs.Auto(),
    "Four rooms": cs.Auto(),
    "Fishery": cs.ResiduIL(),
}


def measure(name, seed):
    demos = UNSEEN[name].log(EPISODES, STEPS, seed)
    fit = cs.fit(demos, METHODS[name], policy=cs.MLP(), seed=seed)
    row = {"Plant": name, "Method": type(METHODS[name]).__name__}
    row |= scored(fit, UNSEEN[name].expert(demos.states))
    print(seed, fit.verdict, row, flush=True)
    return row


def main():
    runs = pd.DataFrame([measure(name, seed) for name in UNSEEN for seed in range(SEEDS)])
    table = runs.groupby(["Plant", "Method"], sort=False).agg(
        **{
            "Share of BC's error": ("share", "median"),
            "Identified": ("identified", out_of),
            "In interval": ("covers_own", out_of),
            "Above it": ("above", "sum"),
            "Width": ("width", "median"),
            "Last layer alone": ("last_layer_covers", out_of),
            "`bc_error` in interval": ("covers_bc", out_of),
        }
    )
    write_table("neural_coverage", table.reset_index())


if __name__ == "__main__":
    main()
