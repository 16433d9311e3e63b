"""Networks on Gymnasium tasks under correlated noise: `python -m analyses.neural_gym [TASK...]`."""

import sys
from typing import NamedTuple

import gymnasium
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from gymnasium.envs.box2d.lunar_lander import heuristic

import causalseq as cs
from analyses.common import write_figure, write_table
from analyses.networks import COLOURS, out_of, scored
from analyses.train_experts import load_expert, make

SEEDS, SIZES, STEPS, TRIALS = 5, (10, 25, 50), 500, 4
SHOCKS = {"LunarLander": 0.5, "HalfCheetah": 1.0, "Ant": 0.25}
METHODS = (cs.DoubIL(), cs.ResiduIL(), cs.Auto())


class Episode(NamedTuple):
    states: np.ndarray
    actions: np.ndarray
    reward: float


def task_of(name):
    """The environment, and its expert on an array of states."""
    if name != "LunarLander":
        return make(name), load_expert(name)
    env = gymnasium.make("LunarLanderContinuous-v3").unwrapped
    return env, lambda states: np.array([heuristic(env, state) for state in states])


def play(env, policy, shock, seed):
    """One episode whose actions suffer `u[t] + u[t-1]`. They are logged before being clipped."""
    shocks = np.random.default_rng(seed).normal(0, shock, (STEPS + 1, *env.action_space.shape))
    state, _ = env.reset(seed=seed)
    states, actions, total = [], [], 0.0
    for noise in shocks[1:] + shocks[:-1]:
        states.append(state)
        actions.append(policy(state[None])[0] + noise)
        state, reward, ended, _, _ = env.step(np.clip(actions[-1], -1, 1))
        total += reward
        if ended:
            break
    return Episode(np.array(states), np.array(actions), total)


def episodes(name, env, expert, seed):
    return [play(env, expert, SHOCKS[name], 1000 * seed + index) for index in range(max(SIZES))]


def logged(episodes):
    states, actions, _ = zip(*episodes, strict=True)
    return cs.Demonstrations.from_arrays(list(states), list(actions))


def measure(name):
    (env, expert), rows = task_of(name), []
    for seed in range(SEEDS):

        def returns(policy, seed=seed):
            trials = range(10**6 + TRIALS * seed, 10**6 + TRIALS * (seed + 1))
            return {
                key: np.mean([play(env, policy, shock, trial).reward for trial in trials])
                for key, shock in (("quiet", 0.0), ("noisy", SHOCKS[name]))
            }

        log = episodes(name, env, expert, seed)
        rows.append({"size": 0, "method": "Expert", **returns(expert)})
        for size in SIZES:
            demos = logged(log[:size])
            truth = expert(demos.states)
            for method in METHODS:
                fit = cs.fit(demos, method, policy=cs.MLP(), seed=seed)
                row = {"size": size, "method": type(method).__name__, **scored(fit, truth)}
                if method is METHODS[0]:
                    cloned = {"size": size, "method": "BC", "error": row["bc"], "share": 1.0}
                    rows.append(cloned | returns(fit.bc))
                rows.append(row | returns(fit.policy))
                print(name, seed, fit.verdict, fit.lag, rows[-1], flush=True)
    return pd.DataFrame(rows)


def tabulate(runs):
    def count(flags):
        return out_of(flags.astype(bool)) if flags.notna().all() else ""

    table = (
        runs.assign(squared=runs["share"] ** 2)
        .groupby(["size", "method"], sort=False)
        .agg(
            **{
                "Error": ("error", "median"),
                "Share of BC's": ("share", "median"),
                "Squared": ("squared", "median"),
                "Worst share": ("share", "max"),
                "Return": ("quiet", "mean"),
                "With noise": ("noisy", "mean"),
                "Identified": ("identified", count),
                "In interval": ("covers_own", count),
                "Last layer alone": ("last_layer_covers", count),
            }
        )
    )
    table = table.rename_axis(["Episodes", "Policy"]).reset_index()
    return table.assign(Episodes=[str(size or "") for size in table["Episodes"]])


def draw(name, runs):
    panels = {"error": "Policy error", "quiet": "Return", "noisy": "Return with noise"}
    figure, axes = plt.subplots(1, 3, figsize=(10, 2.8), layout="constrained")
    for axis, (column, title) in zip(axes, panels.items(), strict=True):
        for method, own in runs[runs["size"] > 0].groupby("method", sort=False):
            by_size = own.groupby("size")[column]
            centre = by_size.median() if column == "error" else by_size.mean()
            axis.plot(SIZES, centre, "o-", color=COLOURS[method], label=method)
            axis.fill_between(
                SIZES, by_size.min(), by_size.max(), color=COLOURS[method], alpha=0.12, lw=0
            )
        level = 0 if column == "error" else runs.loc[runs["size"] == 0, column].mean()
        axis.axhline(level, color="black", lw=1, ls="--", label="Expert")
        axis.set(title=f"{name}: {title.lower()}", xlabel="Demonstrations", xscale="log")
        axis.set_xticks(SIZES, SIZES)
        axis.minorticks_off()
        axis.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


if __name__ == "__main__":
    for task in sys.argv[1:] or SHOCKS:
        measured = measure(task)
        write_table("neural_gym", tabulate(measured), task)
        write_figure(f"neural_gym_{task.lower()}", draw(task, measured))
