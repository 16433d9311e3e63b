"""Correlated noise with an environment: what each learner converges to, and the ledge."""

import pandas as pd
from matplotlib import pyplot as plt

import causalseq as cs
from analyses.common import write_figure, write_table
from analyses.seeds import SEEDS, margin, succeeded, with_margin
from models import ledge, lqg

METHODS = {
    "BC": cs.BC(),
    "Plain matching": cs.HybridIV(instruments=False),
    "DoubIL": cs.DoubIL(),
    "HybridIV": cs.HybridIV(),
    "DAgger": cs.DAgger(),
}
SIZES, LEDGE_SEEDS = [20, 80, 320], range(10)


def on_the_ledge():
    """Each method's cost over the expert's, and its gains, for each seed."""
    model, rows = ledge.model(), []
    for seed in LEDGE_SEEDS:
        demos = ledge.safe_demonstrations(model, seed=seed)
        trial = {"env": model.env, "episodes": 2000, "seed": seed + 1000}
        best = cs.evaluate(model.expert, **trial).mean()
        for name, method in METHODS.items():
            if method.access != "interactive":
                env = model.env if method.access == "online" else None
                policy = cs.fit(demos, method, env=env, seed=seed).policy
                rows.append([name, cs.evaluate(policy, **trial).mean() / best, *policy.gain[0]])
    gains = ["Position gain", "Velocity gain", "Gain beyond the edge"]
    return pd.DataFrame(rows, columns=["Method", "Cost over the expert's", *gains])


def draw(runs, costs):
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    for index, (name, rows) in enumerate(runs.groupby("method", sort=False)):
        errors = rows.groupby("episodes")["policy_error"]
        sizes = [size * 1.03**index for size in SIZES]
        left.errorbar(sizes, errors.mean(), errors.agg(margin), marker="o", label=name)
    left.set(xscale="log", xlabel="Demonstrations", ylabel="Policy error", title="LQG")
    left.set_xticks(SIZES, map(str, SIZES))
    left.minorticks_off()
    left.legend(frameon=False, loc="center right")
    for name, values in costs.groupby("Method", sort=False)["Cost over the expert's"]:
        right.plot([name] * len(values), values, "o", alpha=0.6)
    right.axhline(1, color="gray", linewidth=1)
    right.set(ylabel="Cost over the expert's", title="Ledge, one point a seed", xmargin=0.15)
    return figure


def main():
    runs = succeeded(cs.compare(lqg.model(), METHODS, episodes=SIZES, seeds=SEEDS))
    errors = runs.groupby(["method", "episodes"])["policy_error"].agg(with_margin, digits=3)
    table = errors.unstack().loc[list(METHODS)].rename(columns="{} episodes".format)
    write_table("tcn_online", table.rename_axis("Method").reset_index())
    costs = on_the_ledge()
    write_table(
        "tcn_online", costs.groupby("Method", sort=False).agg(with_margin).reset_index(), "ledge"
    )
    write_figure("tcn_online", draw(runs, costs))


if __name__ == "__main__":
    main()
