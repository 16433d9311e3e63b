"""`fit(demos)` with nothing but the data: its error, its honesty, and what it recognises."""

import sys

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy.linalg import solve_discrete_are

import causalseq as cs
from analyses.common import write_table
from analyses.scoring import honesty
from models import lqg

SEEDS = 50
FADING = {"autoregression": 0.8, "process_noise": 0.05}
LQG_ROWS = {
    "white": ({"order": 0}, 20, 200),
    "q = 1": ({}, 20, 200),
    "q = 5": ({"order": 5}, 20, 200),
    "q = 10": ({"order": 10}, 20, 200),
    "AR(1) 0.8, process noise": (FADING, 20, 200),
    "q = 1, sensor noise": ({"process_noise": 0.05, "sensor_noise": 0.15}, 20, 200),
    "AR(1) 0.8, exact dynamics": ({"autoregression": 0.8}, 20, 200),
    "AR(1) 0.8, sensor noise": (FADING | {"sensor_noise": 0.15}, 20, 200),
    "q = 1, 3 episodes of 20": ({}, 3, 20),
    "q = 1, 3 episodes of 50": ({}, 3, 50),
}


def loop(drift, push, decide, reads="s[t]", weights=(1.0,), process=0.05):
    """A linear plant whose expert `decide`s from the nodes that it `reads`."""
    shocks = ["u[t]", "u[t-1]", "u[t-2]", "u[t-3]"]
    weights = jnp.array(np.pad(weights, (0, len(shocks) - len(weights))))
    process, drift, push = jnp.asarray(process + 1e-12), jnp.asarray(drift), jnp.asarray(push)
    graph = cs.Graph.parse(f"""
        s[t-1] -> s[t] <- a[t-1]; {{{reads}}} -> pi[t] -> a[t]; {{{" ".join(shocks)}}} -> a[t]
        u [latent]; pi [latent, deterministic]
    """)
    mechanisms = {
        "u": lambda v: dist.Normal(jnp.zeros(push.shape[1]), 1.0),
        "s": lambda v: dist.Normal(drift @ v["s[t-1]"] + push @ v["a[t-1]"], process),
        "pi": decide,
        "a": lambda v: v["pi[t]"] + weights @ jnp.stack([v[shock] for shock in shocks]),
    }
    initial = {"s": dist.Normal(jnp.zeros(len(drift)), 1.0)}
    return cs.Model(graph, mechanisms, initial=initial, decision="pi")


def random_plant(seed):
    """3 to 5 states and 1 or 2 actions under LQR. Odd seeds add process noise."""
    random = np.random.default_rng(seed)
    states, actions = random.integers(3, 6), random.integers(1, 3)
    drift = np.eye(states) + 0.15 * random.normal(size=(states, states)) / np.sqrt(states)
    push, price = 0.1 * random.normal(size=(states, actions)), 0.1 * np.eye(actions)
    cost = solve_discrete_are(drift, push, np.eye(states), price)
    gain = jnp.array(-np.linalg.solve(price + push.T @ cost @ push, push.T @ cost @ drift))
    weights = random.uniform(0.3, 1, random.integers(3, 5))
    return loop(drift, push, lambda v: gain @ v["s[t]"], "s[t]", weights, 0.05 * (seed % 2))


def cut_runs(model, episodes=200, steps=20):
    """Fits to the last steps of longer episodes, which so open in the middle of their noise."""
    for seed in range(SEEDS):
        drawn = model.sample(episodes, 40 + steps, seed)
        states, actions, truth = (drawn[name].values[:, -steps:] for name in ("s", "a", "pi"))
        fit = cs.fit(cs.Demonstrations.from_arrays(states, actions))
        truth = truth.reshape(fit.demos.actions.shape)
        error = np.sqrt(((fit.policy.predict(fit.demos) - truth) ** 2).sum(1).mean())
        yield {"verdict": fit.verdict, "policy_error": error, "failure": None} | honesty(fit, truth)


def summarised(name, runs):
    assert runs["failure"].isna().all(), runs["failure"].dropna()
    trusted = runs[runs["verdict"] == "identified"]
    row = {
        "Log": name,
        "Median error": runs["policy_error"].median(),
        "Cloning's": runs["bc_error"].median(),
        "`identified`": f"{len(trusted) / len(runs):.0%}",
        "And above its 95% bound": f"{trusted['above_bound'].sum() / len(runs):.0%}",
        "`bc_error` covered": f"{trusted['covered'].mean():.0%}"
        if len(trusted) and name != "white"
        else "",
    }
    print(*row.values(), sep="\t", file=sys.stderr)
    return row


def accuracy():
    auto, rows = [cs.Auto()], []
    for name, (settings, episodes, steps) in LQG_ROWS.items():
        runs = cs.compare(lqg.model(**settings), auto, [episodes], steps, SEEDS, measure=honesty)
        rows.append(summarised(name, runs))
    for name, settings in {"q = 1": {}, "AR(1) 0.8, process noise": FADING}.items():
        rows.append(summarised(f"{name}, cut", pd.DataFrame(cut_runs(lqg.model(**settings)))))
    plants = [
        cs.compare(random_plant(s), auto, [40], seeds=[s], measure=honesty) for s in range(SEEDS)
    ]
    rows.append(summarised("random plants", pd.concat(plants)))
    write_table("diagnosis", pd.DataFrame(rows), "accuracy")


def refitted(demos, state):
    columns = {"action": demos.action_names, "episode": "episode", "time": "step"}
    return cs.fit(cs.Demonstrations.from_frame(demos.to_frame(), state=state, **columns))


def mending(demos, wanted):
    """Whether the fit suggests the `wanted` state, and whether that state is then enough."""
    fit = cs.fit(demos, policy=cs.Linear())
    named = fit.verdict == "contradicted" and fit.diagnosis.suggested_state == wanted
    return named, refitted(demos, wanted).verdict == "identified"


def recognition(seeds=20):
    cases = {
        "Reacts 3 steps late": ("s[t-3]", lambda v: lqg.K @ v["s[t-3]"], ("s0[t-3]", "s1[t-3]")),
        "Inertia 0.6": (
            "s[t] a[t-1]",
            lambda v: 0.4 * lqg.K @ v["s[t]"] + 0.6 * v["a[t-1]"],
            ("s0", "s1", "a[t-1]"),
        ),
    }
    rows = []
    for name, (reads, decide, wanted) in cases.items():
        for process in (0.0, 0.05):
            model = loop(lqg.A, lqg.B, decide, reads, process=process)
            logs = (model.demonstrate(20, 200, seed) for seed in range(seeds))
            shares = np.mean([mending(log, wanted) for log in logs], axis=0)
            rows.append([name, process, *(f"{share:.0%}" for share in shares)])
    for process in (0.0, 0.05):
        logs = (lqg.model(process_noise=process).demonstrate(20, 200, s) for s in range(seeds))
        warned = ["not Markov" in str(refitted(log, ["s0"]).diagnosis.warnings) for log in logs]
        rows.append(["Position alone, q = 1", process, f"{np.mean(warned):.0%}", ""])
    columns = ["Expert or log", "Process noise", "Recognised", "`identified` once mended"]
    write_table("diagnosis", pd.DataFrame(rows, columns=columns), "recognition")


if __name__ == "__main__":
    for study in (accuracy, recognition):
        if study.__name__ in sys.argv[1:] or not sys.argv[1:]:
            study()
