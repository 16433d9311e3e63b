"""The generic problem y = h(x) + u: networks beside two-stage least squares and regression."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import causalseq as cs
from analyses.common import write_figure, write_table
from analyses.networks import COLOURS, distance, out_of, scored
from analyses.seeds import succeeded
from models import instrument

SEEDS, DRAWS = 5, 5000
# Each takes NumPy and JAX arrays alike.
RESPONSES = {
    "linear": lambda x: x,
    "absolute value": abs,
    "sine": lambda x: x.__array_namespace__().sin(x),
    "step": lambda x: 1.0 + 1.5 * (x > 0),
}
GRID = np.linspace(-4, 4, 300)[:, None]
FITS = {
    "Linear 2SLS": {"method": cs.DoubIL()},
    "DoubIL": {"method": cs.DoubIL(), "policy": cs.MLP()},
    "ResiduIL": {"method": cs.ResiduIL(), "policy": cs.MLP()},
}


def measure(fit, truth):
    curves = {"curve": fit.policy(GRID), "cloned_curve": fit.bc(GRID)}
    if "error_beyond_last_layer" in fit.posterior["posterior"]:
        return curves | scored(fit, truth)
    return curves | {"bc": distance(fit.bc, fit.demos.states, truth)}


def main():
    figure, axes = plt.subplots(1, len(RESPONSES), figsize=(11, 2.8), layout="constrained")
    rows = []
    for axis, (name, response) in zip(axes, RESPONSES.items(), strict=True):
        model = instrument.model(response)
        methods = {label: keywords | {"graph": model.graph} for label, keywords in FITS.items()}
        runs = succeeded(cs.compare(model, methods, DRAWS, 1, SEEDS, measure=measure))
        by_method = dict(list(runs.groupby("method", sort=False)))
        rows.append(
            {
                "h": name,
                "Linear regression": by_method["Linear 2SLS"]["bc"].median(),
                "Network regression": by_method["DoubIL"]["bc"].median(),
                **{label: own["policy_error"].median() for label, own in by_method.items()},
                "Identified": out_of(by_method["ResiduIL"]["identified"]),
                "Error in its interval": out_of(by_method["ResiduIL"]["covers_own"]),
            }
        )
        draw(axis, name, response, runs[runs["seed"] == 0].set_index("method"))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    write_table("neural_instrument", pd.DataFrame(rows))
    write_figure("neural_instrument", figure)


def draw(axis, name, response, first):
    axis.plot(GRID, response(GRID), color="black", lw=1, ls="--", label="True h", zorder=3)
    cloned = first.loc["DoubIL", "cloned_curve"]
    axis.plot(GRID, cloned, color=COLOURS["BC"], label="Network regression")
    for label, curve in first["curve"].items():
        axis.plot(GRID, curve, color=COLOURS.get(label, "#e69f00"), label=label)
    axis.set(title=name, xlabel="x")
    axis.spines[["top", "right"]].set_visible(False)


if __name__ == "__main__":
    main()
