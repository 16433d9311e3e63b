"""The copycat: accuracy on held-out logs against accuracy when deployed."""

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

import causalseq as cs
from analyses.common import write_figure, write_table
from analyses.seeds import SEEDS, margin, with_margin
from models import brake_light

STEPS = 200
LEARNERS = {
    "BC": (cs.BC(), None),
    "DAgger, Tabular": (cs.DAgger(), cs.Tabular()),
    "DAgger": (cs.DAgger(), None),
}
MEASURES = ["Held-out logs", "Deployed, greedy", "Deployed, sampling"]


def accuracies(model, method, policy, seed):
    access = {"env": model.env, "expert": model.expert} if method.access != "offline" else {}
    fit = cs.fit(model.demonstrate(50, STEPS, seed), method, policy=policy, seed=seed, **access)
    fresh = model.demonstrate(50, STEPS, seed + 1000)
    held_out = np.mean(fit.policy.predict(fresh).argmax(1) == fresh.actions[:, 0])
    returns = (
        cs.evaluate(fit.policy, model.env, 500, STEPS, seed + 1000, greedy=g) for g in (True, False)
    )
    return held_out, *(each.mean() / STEPS for each in returns)


def main():
    model = brake_light.model()
    found = np.array([[accuracies(model, *pair, s) for pair in LEARNERS.values()] for s in SEEDS])
    table = {"Learner": list(LEARNERS)}
    figure, ax = plt.subplots(figsize=(7, 3), layout="constrained")
    for place, (measure, values) in enumerate(zip(MEASURES, np.moveaxis(found, 2, 0), strict=True)):
        table[measure] = [with_margin(column, 3) for column in values.T]
        where = np.arange(len(LEARNERS)) + 0.27 * (place - 1)
        ax.bar(where, values.mean(0), 0.25, yerr=margin(values), label=measure)
    ax.axhline(0.5, color="0.2", linestyle=":", label="Chance")
    ax.set(xticks=range(len(LEARNERS)), xticklabels=LEARNERS, ylabel="Accuracy", ylim=(0, 1))
    figure.legend(loc="outside right center")
    write_table("brake_light", pd.DataFrame(table))
    write_figure("brake_light", figure)


if __name__ == "__main__":
    main()
