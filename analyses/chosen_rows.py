"""What it does to a fit to choose its rows by the action, by the state, or by the time."""

from dataclasses import replace

import numpy as np
import pandas as pd

import causalseq as cs
from analyses.common import write_table
from tests.data.logs import from_regulated, regulated

SEEDS = range(100, 140)
CUTS = [("t", 0.3), ("s", 0.003), ("s", 0.1), ("s", 0.3), ("a", 0.001), ("a", 0.03), ("a", 0.1)]


def fitted(seed, echo, column, share):
    log = regulated(seed, episodes=30, echo=echo)
    demos = from_regulated(log, where=f"{column} > {log[column].quantile(share):.5f}")
    unchecked = cs.fit(replace(demos, _faults=()))
    draws = unchecked.posterior["posterior"]["coefficients"].to_numpy()
    low, high = np.quantile(draws, [0.05, 0.95])
    return draws.mean(), low < -2 < high, cs.fit(demos).verdict == "identified"


if __name__ == "__main__":
    names, rows = {"t": "time", "s": "state", "a": "action"}, []
    for noise, echo in (("white", 0), ("lasts 2 steps", 0.8)):
        for column, share in CUTS:
            gain, covered, identified = np.mean([fitted(s, echo, column, share) for s in SEEDS], 0)
            rows.append(
                [noise, names[column], f"{share:.1%}", gain, f"{covered:.0%}", f"{identified:.0%}"]
            )
    columns = ["Noise", "Cut by", "Rows cut", "Mean gain", "90% interval holds", "`identified`"]
    write_table("reading", pd.DataFrame(rows, columns=columns), "cuts")
