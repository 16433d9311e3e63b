"""The causal bandit with learned policies: scores, gap against T, and the shift of histories."""

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

import causalseq as cs
from analyses.common import write_figure, write_table
from analyses.seeds import SEEDS, margin, with_margin
from models import bandit

EPISODES, STEPS, TRIALS = 200, 100, 1000
SETTINGS = [(5, 0.1, 0.2), (8, 0.2, 0.1)]  # arms, expert error, observation error
UNSEEN = 1000  # added to a seed for trials


def learn(name, model, seed, episodes=EPISODES):
    """One learner at its default settings, with only the access that it needs."""
    method, access = {
        "BC with history": (cs.BC(), {"policy": cs.Recurrent()}),
        "Deconfounded": (cs.Deconfounded(), {}),
        "Deconfounded, exploring": (cs.Deconfounded(), {"env": model.env}),
        "GAIL": (cs.GAIL(), {"policy": cs.Recurrent(), "env": model.env}),
        "DAgger": (
            cs.DAgger(),
            {"policy": cs.Recurrent(), "env": model.env, "expert": model.expert},
        ),
    }[name]
    return cs.fit(model.demonstrate(episodes, STEPS, seed), method, seed=seed, **access)


def trials(model, policy, seed):
    """Fresh episodes of a policy, or of the expert if there is none."""
    return (model.do(a=policy) if policy else model).sample(TRIALS, STEPS, seed + UNSEEN)


def score(run, arms, expert_error):
    """The share of right pulls in the second half: 0 is chance, and 1 the expert."""
    late = float(run["r"].values[:, STEPS // 2 :].mean())
    return (late - 1 / arms) / (1 - expert_error - 1 / arms)


def errors(policy, run, arms, expert_error):
    """At each step, the total variation between the policy and the expert on these histories."""
    log = cs.Demonstrations.from_arrays(
        run["s"].values, run["a"].values, discrete=list(range(arms))
    )
    right = run["c"].values[..., None] == np.arange(arms)
    expert = np.where(right, 1 - expert_error, expert_error / (arms - 1))
    return np.abs(policy.predict(log).reshape(expert.shape) - expert).sum(-1).mean(0) / 2


def main_setting(fits):
    """For each learner and seed: the gap up to each T, and the errors on both kinds of history."""
    arms, expert_error, _ = SETTINGS[0]
    model, curves = bandit.model(*SETTINGS[0]), {}
    for name, seeds in fits.items():
        rows = []
        for seed, fit in zip(SEEDS, seeds, strict=True):
            own, shown = trials(model, fit.policy, seed), trials(model, None, seed)
            gap = np.cumsum(1 - expert_error - own["r"].values.mean(0))
            rows.append([gap, *(errors(fit.policy, r, arms, expert_error) for r in (own, shown))])
        curves[name] = dict(zip(("gap", "own", "shown"), np.swapaxes(rows, 0, 1), strict=True))
    return curves


def bound(name, curves):
    """Cloning's errors compound. On policy each costs at most H, and here H is 1."""
    if name == "BC with history":
        return np.arange(1, STEPS + 1) * curves["shown"].cumsum(1)
    return curves["own"].cumsum(1)


def draw(curves):
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    steps = np.arange(1, STEPS + 1)

    def band(ax, values, **style):
        (line,) = ax.plot(steps, values.mean(0), **style)
        low, high = values.mean(0) - margin(values), values.mean(0) + margin(values)
        ax.fill_between(steps, low, high, color=line.get_color(), alpha=0.2, linewidth=0)

    for index, (name, curve) in enumerate(curves.items()):
        band(left, curve["gap"], label=name, color=f"C{index}")
        if label := {"BC with history": "Off-policy bound", "DAgger": "On-policy bound"}.get(name):
            left.plot(steps, bound(name, curve).mean(0), "--", color=f"C{index}", label=label)
    left.set(xscale="log", yscale="log", xlabel="Horizon T", ylabel="J(expert) − J(learner)")
    band(right, curves["BC with history"]["own"], label="On its own histories", color="C0")
    band(right, curves["BC with history"]["shown"], label="On the expert's", color="gray")
    right.set(xlabel="Step", ylabel="BC's distance from the expert", ylim=(0, 1))
    for ax in (left, right):
        ax.legend(frameon=False)
    return figure


def deconfounded():
    """What Deconfounded makes of other bandits, of less data, and of an expert who never errs."""
    rows, models = [], {arms: bandit.model(arms) for arms in (3, 5)}
    for arms, error, noise, episodes, name in [
        (3, 0.2, 0.3, 200, "Deconfounded"),
        (5, 0.7, 0.3, 200, "Deconfounded"),
        (5, 0.1, 0.2, 20, "Deconfounded"),
        (5, 0.0, 0.2, 200, "Deconfounded"),
        (5, 0.0, 0.2, 200, "Deconfounded, exploring"),
    ]:
        model = models[arms].do(expert_error=error, observation_error=noise)
        fits = [learn(name, model, seed, episodes) for seed in SEEDS]
        scores = [score(trials(model, f.policy, s), arms, error) for s, f in enumerate(fits)]
        verdicts = pd.Series([fit.verdict for fit in fits]).value_counts()
        counted = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
        rows.append(
            [name, f"{arms} arms, {error}, {noise}", episodes, with_margin(scores), counted]
        )
    return pd.DataFrame(rows, columns=["Learner", "Bandit", "Episodes", "Score", "Verdicts"])


def main():
    names, scores = ["BC with history", "Deconfounded", "GAIL", "DAgger"], {}
    for setting in SETTINGS:
        model = bandit.model(*setting)
        fits = {name: [learn(name, model, seed) for seed in SEEDS] for name in names}
        policies = {name: [fit.policy for fit in fits[name]] for name in names}
        policies["Exact off-policy filter"] = [model.belief_policy(on_policy=False)] * len(SEEDS)
        policies["Exact on-policy filter"] = [model.belief_policy()] * len(SEEDS)
        scores["{} arms, {}, {}".format(*setting)] = {
            name: with_margin([score(trials(model, p, s), *setting[:2]) for s, p in enumerate(row)])
            for name, row in policies.items()
        }
        if setting == SETTINGS[0]:
            curves = main_setting(fits)
    write_table("causal_bandit", pd.DataFrame(scores).rename_axis("Learner").reset_index())
    gaps = [
        {"Learner": name}
        | {f"Gap, T = {t}": with_margin(curve["gap"][:, t - 1], 1) for t in (10, 25, 50, 100)}
        | {"Bound, T = 100": with_margin(bound(name, curve)[:, -1], 1)}
        | {"Late error, expert's histories": with_margin(curve["shown"][:, STEPS // 2 :].mean(1))}
        | {"Late error, own": with_margin(curve["own"][:, STEPS // 2 :].mean(1))}
        for name, curve in curves.items()
    ]
    write_table("causal_bandit", pd.DataFrame(gaps), "gaps")
    write_table("causal_bandit", deconfounded(), "deconfounded")
    write_figure("causal_bandit", draw(curves))


if __name__ == "__main__":
    main()
