"""Hidden context and correlated noise in one model: each method against the best possible."""

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

import causalseq as cs
from analyses.common import write_figure, write_table
from analyses.seeds import SEEDS, margin, with_margin
from models import context_with_tcn as problem

EPISODES, STEPS, TRIALS = 100, 100, 1000
MODEL = problem.model()
ONLINE = {"env": MODEL.env}
LEARNERS = {
    "BC": (cs.BC(), {}),
    "DoubIL": (cs.DoubIL(lag=1), {}),
    "BC with history": (cs.BC(), {"policy": cs.Recurrent()}),
    "Deconfounded": (cs.Deconfounded(), {}),
    "HybridIV": (cs.HybridIV(lag=1), ONLINE),
    "GAIL with history": (cs.GAIL(), ONLINE | {"policy": cs.Recurrent()}),
    "DAgger with history": (
        cs.DAgger(),
        ONLINE | {"policy": cs.Recurrent(), "expert": MODEL.expert},
    ),
}


def least_cost(seed, hint_noise=3.0):
    """The best that a learner without the context can do, on the trials of this seed.

    Costs are quadratic and actions do not affect the hints. So the optimum applies the expert's
    gain about the target's exact posterior mean.
    """
    run = MODEL.sample(TRIALS, STEPS, seed)
    a, b, gain, targets = map(np.asarray, (problem.A, problem.B, problem.K, problem.TARGETS))
    scores = -0.5 * np.cumsum((run["h"].values[..., None] - targets) ** 2, axis=1) / hint_noise**2
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    guesses, truth = weights @ targets / weights.sum(-1), targets[run["c"].values[:, 0]]
    state, cost = run["s"].values[:, 0], 0.0
    for guess in guesses.T:
        action = (state - np.outer(guess, [1, 0])) @ gain.T
        cost += (state[:, 0] - truth) ** 2 + state[:, 1] ** 2 + 0.1 * action[:, 0] ** 2
        state = state @ a.T + action @ b.T
    return cost.mean()


def draw(names, means, margins):
    figure, ax = plt.subplots(figsize=(7, 3.2))
    ax.errorbar(means, names, xerr=margins, fmt="o")
    ax.axvspan(1, 1.1, color="0.85", label="Within 10% of the best")
    ax.set(xlabel="Cost over the best without the context", xscale="log")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_xticks([1, 2, 5, 10, 20])
    ax.invert_yaxis()
    ax.legend(frameon=False, loc="lower right")
    return figure


def main():
    ratios, verdicts = {name: [] for name in [*LEARNERS, "Expert"]}, {"Expert": [None]}
    for seed in SEEDS:
        demos, trial = MODEL.demonstrate(EPISODES, STEPS, seed), seed + 1000
        policies = {"Expert": MODEL.expert}
        for name, (method, given) in LEARNERS.items():
            fit = cs.fit(demos, method, seed=seed, **given)
            policies[name] = fit.policy
            verdicts.setdefault(name, []).append(fit.verdict)
        for name, policy in policies.items():
            cost = -cs.evaluate(policy, MODEL.env, TRIALS, STEPS, trial, greedy=True).mean()
            ratios[name].append(cost / least_cost(trial))
    table = [
        {
            "Method": name,
            "Access": LEARNERS[name][0].access if name in LEARNERS else "sees the context",
            "Cost over the best without the context": with_margin(values, 3),
            "Verdicts": ", ".join(sorted({verdict or "none" for verdict in verdicts[name]})),
        }
        for name, values in ratios.items()
    ]
    write_table("context_with_tcn", pd.DataFrame(table))
    values = np.array(list(ratios.values())).T
    write_figure("context_with_tcn", draw(list(ratios), values.mean(0), margin(values)))


if __name__ == "__main__":
    main()
