"""The causal bandit with exact beliefs, on and off policy, over the whole grid of error rates."""

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

from analyses.common import write_figure, write_table
from models import bandit

TRIALS, STEPS = 100, 2000
GRID = np.round(np.arange(0.05, 1.0, 0.1), 2)
CELLS = [(0.3, 0.2), (0.1, 0.2), (0.2, 0.1), (0.4, 0.4), (0.3, 0.7), (0.5, 0.2)]
LEARNERS = {"On-policy": True, "Off-policy": False}
BANDIT = bandit.model()


def learner(observation_error, expert_error, on_policy, likeliest=True):
    """The bandit, with the belief policy in the expert's place."""
    model = BANDIT.do(observation_error=observation_error, expert_error=expert_error)
    return model.do(a=model.belief_policy(on_policy, likeliest=likeliest))


def late_rate(observation_error, expert_error, on_policy, likeliest=True, trials=TRIALS):
    """The share of right pulls in the second half of each trial."""
    run = learner(observation_error, expert_error, on_policy, likeliest).sample(trials, STEPS)
    return float(run["r"].values[:, STEPS // 2 :].mean())


def numpy_late_rate(observation_error, expert_error, on_policy, likeliest=True, trials=TRIALS):
    """The same by a vectorised loop that knows this one problem, and uses no causalseq."""
    random, arms = np.random.default_rng(0), 5
    right = random.integers(arms, size=trials)
    expert = np.where(np.eye(arms), 1 - expert_error, expert_error / (arms - 1))
    hit = np.where(np.eye(arms), 1 - observation_error, observation_error)
    log_expert, log_signal = np.log(expert), np.log([1 - hit, hit])
    log_belief, rights = np.zeros((trials, arms)), []
    for _ in range(STEPS):
        belief = np.exp(log_belief - log_belief.max(axis=1, keepdims=True))
        if likeliest:
            belief = belief > 0.9999
        below = (belief @ expert).cumsum(axis=1)
        pull = (below < random.random((trials, 1)) * below[:, -1:]).sum(axis=1)
        signal = (random.random(trials) < hit[pull, right]).astype(int)
        log_belief += log_signal[signal, pull]
        if not on_policy:
            log_belief += log_expert[pull]
        rights.append(pull == right)
    return float(np.mean(rights[STEPS // 2 :]))


def heat_maps():
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
    for ax, (name, on_policy) in zip(axes, LEARNERS.items(), strict=True):
        rates = [[late_rate(seen, err, on_policy) for seen in GRID] for err in GRID]
        image = ax.pcolormesh(GRID, GRID, rates, vmin=0, vmax=1)
        ax.set(title=name, xlabel="Observation error", aspect="equal")
    axes[0].set_ylabel("Expert error")
    figure.colorbar(image, ax=axes, label="Late share of right pulls")
    return figure


def latching(steps=40):
    """The first trial in which the off-policy learner starts on a wrong arm."""
    figure, axes = plt.subplots(1, 2, figsize=(9, 2.8), sharey=True, layout="constrained")
    for ax, (name, on_policy) in zip(axes, LEARNERS.items(), strict=True):
        acting = learner(0.2, 0.1, on_policy)
        run = acting.sample(TRIALS, steps)
        trial = int(np.argmax(run["r"].values[:, 0] == 0))  # the noise is shared: the same in both
        beliefs = BANDIT.belief(acting.demonstrate(TRIALS, steps), on_policy)[trial]
        image = ax.imshow(beliefs.T, aspect="auto", cmap="Blues", vmin=0, vmax=1)
        ax.plot(run["a"][trial], ".", color="darkorange", label="pull")
        ax.axhline(int(run["c"][trial, 0]), color="black", lw=0.8, ls="--", label="right arm")
        ax.set(title=name, xlabel="Step")
    axes[0].set_ylabel("Arm")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.colorbar(image, ax=axes, label="Belief")
    return figure


def main():
    rows = [
        {"Acts on": basis, "Learner": name, "Computed by": source}
        | {str(cell): f"{rate(*cell, on_policy, likeliest, 500):.2f}" for cell in CELLS}
        for basis, likeliest in (("the likeliest arm", True), ("the whole belief", False))
        for name, on_policy in LEARNERS.items()
        for source, rate in (("`belief_policy`", late_rate), ("NumPy loop", numpy_late_rate))
    ]
    write_table("bandit", pd.DataFrame(rows))
    write_figure("bandit", heat_maps())
    write_figure("bandit_latching", latching())


if __name__ == "__main__":
    main()
