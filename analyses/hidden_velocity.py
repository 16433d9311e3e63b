"""A hidden target velocity: cloning and DAgger, each with and without history."""

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

import causalseq as cs
from analyses.common import write_figure, write_table
from analyses.seeds import SEEDS, margin, with_margin
from models import hidden_velocity

STEPS, LATE = 120, 30
LEARNERS = {
    "BC": (cs.BC(), cs.MLP()),
    "BC with history": (cs.BC(), cs.Recurrent()),
    "DAgger": (cs.DAgger(), cs.MLP()),
    "DAgger with history": (cs.DAgger(), cs.Recurrent()),
}


def squared_misses(model, seed):
    """At each step, the mean squared distance from the target."""
    return -model.sample(500, STEPS, seed + 1000)["r"].values.mean(0)


def learned(model, method, policy, seed):
    access = (
        {} if method.access == "offline" else {"env": model.disturbed_env, "expert": model.expert}
    )
    fit = cs.fit(model.demonstrate(100, STEPS, seed), method, policy=policy, seed=seed, **access)
    return model.do(pi=fit.policy)


def main():
    model = hidden_velocity.model()
    found = {
        name: np.array([squared_misses(learned(model, *pair, seed), seed) for seed in SEEDS])
        for name, pair in LEARNERS.items()
    }
    exact = model.do(pi=model.belief_policy())
    found["Exact filter"] = np.array([squared_misses(exact, seed) for seed in SEEDS])
    found["Expert"] = np.array([squared_misses(model, seed) for seed in SEEDS])
    late = {name: np.sqrt(values[:, -LATE:].mean(1)) for name, values in found.items()}
    rows = [
        {
            "Learner": name,
            "Late distance from the target": with_margin(values, 3),
            "Over the expert's": with_margin(values / late["Expert"]),
        }
        for name, values in late.items()
    ]
    write_table("hidden_velocity", pd.DataFrame(rows))
    figure, ax = plt.subplots(figsize=(7.5, 3.2), layout="constrained")
    for name, values in found.items():
        middle, half = np.sqrt(values).mean(0), margin(np.sqrt(values))
        (line,) = ax.plot(middle, *["k:"] * (name == "Expert"), label=name)
        ax.fill_between(
            range(STEPS), middle - half, middle + half, color=line.get_color(), alpha=0.2
        )
    ax.set(xlabel="Step", ylabel="Distance from the target", ylim=(0, None))
    figure.legend(loc="outside right center")
    write_figure("hidden_velocity", figure)


if __name__ == "__main__":
    main()
