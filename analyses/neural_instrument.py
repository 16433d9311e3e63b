"""The generic problem y = h(x) + u: networks beside two-stage least squares and regression."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import causalseq as cs
from analyses.common import write_figure, write_table
from analyses.networks import COLOURS, distance, out_of, scored
from models import instrument

SEEDS, DRAWS = 5, 5000
# Each takes NumPy and JAX arrays alike.
RESPONSES = {
    "linear": lambda x: x,
    "absolute value": abs,
    "sine": lambda x: x.__array_namespace__().sin(x),
    "step": lambda x: 1.0 + 1.5 * (x > 0),
}


def main():
    figure, axes = plt.subplots(1, len(RESPONSES), figsize=(11, 2.8), layout="constrained")
    rows, grid = [], np.linspace(-4, 4, 300)[:, None]
    for axis, (name, response) in zip(axes, RESPONSES.items(), strict=True):
        model = instrument.model(response)
        for seed in range(SEEDS):
            demos = model.demonstrate(episodes=DRAWS, steps=1, seed=seed)
            linear = cs.fit(demos, cs.DoubIL(), graph=model.graph)
            fits = {
                type(method).__name__: cs.fit(
                    demos, method, policy=cs.MLP(), graph=model.graph, seed=seed
                )
                for method in (cs.DoubIL(), cs.ResiduIL())
            }
            policies = {
                "Linear regression": linear.bc,
                "Network regression": fits["DoubIL"].bc,
                "Linear 2SLS": linear.policy,
                **{method: fit.policy for method, fit in fits.items()},
            }
            errors = {key: distance(each, response, demos.states) for key, each in policies.items()}
            rows.append({"h": name, **errors, **scored(fits["ResiduIL"], response)})
            print(rows[-1], flush=True)
            if seed == 0:
                draw(axis, name, grid, response, policies)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    table = (
        pd.DataFrame(rows)
        .groupby("h", sort=False)
        .agg(
            **{key: (key, "median") for key in policies},
            **{
                "Identified": ("identified", out_of),
                "Error in its interval": ("covers_own", out_of),
            },
        )
    )
    write_table("neural_instrument", table.reset_index())
    write_figure("neural_instrument", figure)


def draw(axis, name, grid, response, policies):
    axis.plot(grid, response(grid), color="black", lw=1, ls="--", label="True h", zorder=3)
    colours = COLOURS | {"Network regression": COLOURS["BC"], "Linear 2SLS": "#e69f00"}
    for label, policy in policies.items():
        if label in colours:
            axis.plot(grid, policy(grid), color=colours[label], label=label)
    axis.set(title=name, xlabel="x")
    axis.spines[["top", "right"]].set_visible(False)


if __name__ == "__main__":
    main()
