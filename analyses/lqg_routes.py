"""Error and coverage on the LQG when the lag or the graph is given."""

import numpy as np
import pandas as pd

import causalseq as cs
from analyses.common import write_table
from analyses.scoring import honesty
from models.lqg import model

ROWS = {
    "q = 1": {},
    "q = 5": {"order": 5},
    "AR(1) 0.8, process noise": {"autoregression": 0.8, "process_noise": 0.05},
    "AR(1) 0.8, exact dynamics": {"autoregression": 0.8},
    "q = 1, sensor noise": {"process_noise": 0.05, "sensor_noise": 0.15},
}


def given_lag():
    methods = [cs.DoubIL(lag=1), cs.ResiduIL(lag=1)]
    runs = cs.compare(model(), methods, [20], seeds=50, measure=honesty)
    table = runs.groupby("method")[["policy_error", "bc_error"]].median().reset_index()
    table.columns = ["Method", "Median error", "Cloning's"]
    write_table("lqg_routes", table, "lag")


def coverage():
    rows = []
    for episodes, steps in ((20, 200), (1, 4000)):
        runs = cs.compare(model(), [cs.DoubIL(lag=1)], [episodes], steps, 200, measure=honesty)
        shares = runs["covered"].mean(), 1 - runs["above_bound"].mean()
        rows.append([episodes, steps, *(f"{share:.1%}" for share in shares)])
    columns = ["Episodes", "Steps", "`bc_error` in its 90% interval", "Error under its 95% bound"]
    write_table("lqg_routes", pd.DataFrame(rows, columns=columns), "coverage")


def given_graph():
    rows = []
    for name, settings in ROWS.items():
        truth = model(**settings)
        runs = cs.compare(truth, {"": {"graph": truth.graph}}, [20], seeds=50, measure=honesty)
        verdicts = ", ".join(
            f"{n} {verdict}" for verdict, n in runs["verdict"].value_counts().items()
        )
        errors = np.median(runs[["policy_error", "bc_error"]], axis=0)
        rows.append([name, runs["chosen"].mode()[0], *errors, verdicts])
    columns = ["Noise", "Route", "Median error", "Cloning's", "Verdicts"]
    write_table("lqg_routes", pd.DataFrame(rows, columns=columns), "graph")


if __name__ == "__main__":
    given_graph()
    given_lag()
    coverage()
