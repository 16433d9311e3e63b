"""Covariate shift: how the value gap on the cliff grows with the length of an episode."""

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

import causalseq as cs
from analyses.common import write_figure, write_table
from analyses.seeds import SEEDS, margin, with_margin
from models import cliff

SLIP = 0.001
LENGTHS = [16, 32, 64, 128, 256]
RECOVERIES = [1, 3, 10]
METHODS = {"BC": cs.BC(), "MaxEntIRL": cs.MaxEntIRL(), "DAgger": cs.DAgger()}
STYLES = {"BC": "o-", "MaxEntIRL": "s-", "DAgger": "x--"}
STATES = np.arange(cliff.RING + cliff.DEPTH)


def exact_gap(policy, recovery, steps):
    """The expected steps off the ring. Sampling would need millions of steps for so rare a slip."""
    on_ring = STATES < cliff.RING
    ahead = np.where(on_ring, (STATES + 1) % cliff.RING, STATES - (recovery is not None))
    fallen = np.where(on_ring, cliff.RING - 1 + (recovery or 1), STATES + 1).clip(max=STATES[-1])
    right = policy.probabilities(STATES[:, None])[STATES, STATES % cliff.ACTIONS] * (1 - SLIP)
    one_hot = np.eye(len(STATES))
    chain = right[:, None] * one_hot[ahead] + (1 - right[:, None]) * one_hot[fallen]
    visits = sum(on_ring / cliff.RING @ np.linalg.matrix_power(chain, t) for t in range(steps))
    return visits[~on_ring].sum()


def gaps(recovery, lengths):
    """By method, (seed, length) gaps. The last is checked against the simulator."""
    shown, env = cliff.model(recovery), cliff.model(recovery, SLIP).env
    found = {name: np.zeros((len(SEEDS), len(lengths))) for name in METHODS}
    for name, method in METHODS.items():
        access = {} if name == "BC" else {"env": env, "expert": shown.expert}
        for seed, length in np.ndindex(found[name].shape):
            steps = lengths[length]
            fit = cs.fit(shown.demonstrate(20, steps, seed), method, seed=seed, **access)
            found[name][seed, length] = gap = exact_gap(fit.policy, recovery, steps)
        sampled = steps - cs.evaluate(fit.policy, env, 1000, steps)
        assert abs(sampled.mean() - gap) < 4 * sampled.std() / np.sqrt(1000), (name, recovery)
    return found


def draw(ax, title, label, x, found):
    for name, values in found.items():
        ax.errorbar(x, values.mean(0), margin(values), fmt=STYLES[name], label=name)
    ax.set(title=title, xlabel=label, xscale="log", yscale="log")
    ax.set_xticks(x, map(str, x))
    ax.set_xticks([], minor=True)


def main():
    cases = {"One step to recover": gaps(1, LENGTHS), "No recovery": gaps(None, LENGTHS)}
    rows = [
        {
            "Cliff": case,
            "Method": name,
            "Slope": with_margin(np.polyfit(np.log(LENGTHS), np.log(values.T), 1)[0]),
            "Gap at T = 16": with_margin(values[:, 0], 3),
            "Gap at T = 256": with_margin(values[:, -1], 3),
        }
        for case, found in cases.items()
        for name, values in found.items()
    ]
    write_table("cliff", pd.DataFrame(rows))

    deeper = [cases["One step to recover"], *(gaps(h, LENGTHS[-1:]) for h in RECOVERIES[1:])]
    by_cost = {name: np.column_stack([each[name][:, -1] for each in deeper]) for name in METHODS}
    table = {"H": RECOVERIES, "εHT": SLIP * np.array(RECOVERIES) * LENGTHS[-1]}
    table |= {name: list(map(with_margin, values.T)) for name, values in by_cost.items()}
    write_table("cliff", pd.DataFrame(table), "recovery")

    figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), sharey=True, layout="constrained")
    for ax, (case, found) in zip(axes, cases.items(), strict=False):
        draw(ax, case, "Episode length T", LENGTHS, found)
    draw(axes[2], "T = 256", "Steps to recover, H", RECOVERIES, by_cost)
    axes[0].set_ylabel("Value gap")
    axes[0].legend()
    write_figure("cliff", figure)


if __name__ == "__main__":
    main()
