"""Three confounds against three kinds of access, with a learned policy in every cell."""

import time

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

import causalseq as cs
from analyses import causal_bandit
from analyses.common import write_figure, write_table
from analyses.seeds import SEEDS, succeeded, with_margin
from models import bandit, cliff, lqg

ACCESS = ["Offline", "Online", "Interactive"]
CLIFF_STEPS = 256


def covariate_shift():
    shown, slippery = cliff.model(), cliff.model(slip=0.001)
    online = {"env": slippery.env}
    cells = [
        ("Offline", cs.BC(), {}),
        ("Online", cs.MaxEntIRL(), online),
        ("Interactive", cs.DAgger(), online | {"expert": shown.expert}),
    ]
    for access, method, given in cells:
        gaps = []
        for seed in SEEDS:
            fit = cs.fit(shown.demonstrate(20, CLIFF_STEPS, seed), method, seed=seed, **given)
            returns = cs.evaluate(fit.policy, slippery.env, 2000, CLIFF_STEPS, seed + 1000)
            gaps.append(CLIFF_STEPS - returns.mean())
        yield access, type(method).__name__, gaps, np.mean(gaps) < 1


def hidden_context():
    model = bandit.model()
    names = ["BC with history", "Deconfounded", "GAIL", "DAgger"]
    for access, name in zip(["Offline", *ACCESS], names, strict=True):
        policies = [causal_bandit.learn(name, model, seed).policy for seed in SEEDS]
        runs = [causal_bandit.trials(model, policy, seed) for seed, policy in enumerate(policies)]
        scores = [causal_bandit.score(run, 5, 0.1) for run in runs]
        yield access, name, scores, np.mean(scores) > 0.9


def correlated_noise():
    methods = {
        "BC": ("Offline", cs.BC()),
        "DoubIL": ("Offline", cs.DoubIL()),
        "Plain matching": ("Online", cs.HybridIV(instruments=False)),
        "HybridIV": ("Online", cs.HybridIV()),
        "DAgger": ("Interactive", cs.DAgger()),
    }
    chosen = {name: method for name, (_, method) in methods.items()}
    runs = succeeded(cs.compare(lqg.model(), chosen, episodes=20, seeds=SEEDS))
    for name, errors in runs.groupby("method", sort=False)["policy_error"]:
        yield methods[name][0], name, errors.to_numpy(), errors.mean() < 0.1


ROWS = {
    "Covariate shift": ("Cliff: value gap,\nworks under 1", covariate_shift),
    "Hidden context": ("Bandit: score,\nworks over 0.9", hidden_context),
    "Correlated noise": ("LQG: policy error,\nworks under 0.1", correlated_noise),
}


def draw(results):
    figure, axes = plt.subplots(3, 3, figsize=(10, 4.6))
    figure.subplots_adjust(left=0.2, wspace=0.04, hspace=0.08)
    for row, (confound, entries) in zip(axes, results.items(), strict=True):
        row[0].text(-0.08, 0.72, confound, ha="right", va="center", weight="bold", size=11)
        row[0].text(-0.08, 0.36, ROWS[confound][0], ha="right", va="center", size=9, color="0.3")
        for ax, access in zip(row, ACCESS, strict=True):
            cell = [entry for entry in entries if entry[0] == access]
            for place, (_, name, values, works) in enumerate(reversed(cell)):
                low, high = place / len(cell), (place + 1) / len(cell)
                ax.axhspan(low, high, color="#cfe5f5" if works else "#fbdcc4")
                text = f"{name} {'works' if works else 'fails'}\n{with_margin(values)}"
                ax.text(0.5, (low + high) / 2, text, ha="center", va="center")
            ax.set(xlim=(0, 1), ylim=(0, 1))
            ax.axis("off")
    for ax, access in zip(axes[0], ACCESS, strict=True):
        ax.set_title(access, weight="bold", size=11)
    return figure


def main():
    results = {confound: list(measure()) for confound, (_, measure) in ROWS.items()}
    rows = [
        {"Confound": confound, "Measure": ROWS[confound][0].replace("\n", " ")}
        | {
            access: "; ".join(
                f"{name} {with_margin(values)}{'' if works else ' (fails)'}"
                for where, name, values, works in entries
                if where == access
            )
            for access in ACCESS
        }
        for confound, entries in results.items()
    ]
    write_table("nine_cells", pd.DataFrame(rows))
    write_figure("nine_cells", draw(results))
    write_table("nine_cells", pd.DataFrame({"CPU seconds in all": [time.process_time()]}), "time")


if __name__ == "__main__":
    main()
