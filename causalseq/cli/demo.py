"""`causalseq demo`: the whole job on a simulated log, where the truth is known."""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from causalseq.cli import fit as fit_command
from causalseq.cli.csv_output import write_table
from causalseq.errors import whole_number

if TYPE_CHECKING:
    from causalseq.scm.model import Model

_GAIN = [[-2.5857, -3.4434]]
_GRAPH = """
    s[t-1] -> s[t] <- a[t-1]; s[t] -> pi[t] -> a[t]; {u[t] u[t-1]} -> a[t]
    u [latent]; pi [latent, deterministic]; s [deterministic]
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("causalseq-demo"),
        metavar="DIR",
        help="where to write the log and the run (default: causalseq-demo)",
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="seeds the simulation")


def run(arguments: argparse.Namespace) -> None:
    import numpy as np

    from causalseq.results.saved_runs import check_destination
    from causalseq.stats.chains import interval

    seed = whole_number("--seed", arguments.seed, least=0, most=2**32 - 1)
    log, saved = arguments.out / "log.csv", check_destination(arguments.out / "run")
    print("A controller steers a cart. Gusts that last two steps add to its force, unrecorded.")
    table = _cart().demonstrate(episodes=20, steps=200, seed=seed).to_frame()
    arguments.out.mkdir(parents=True, exist_ok=True)
    names = {"s0": "position", "s1": "velocity", "a": "force"}
    write_table(table.rename(columns=names), log)

    words = [str(log), "--state", "position", "velocity", "--action", "force"]
    words += ["--episode", "episode", "--time", "step", "--out", str(saved)]
    print(f"Wrote {len(table):,} simulated steps to {log}. Now running:\n")
    print(f"  causalseq fit {shlex.join(words)}\n", flush=True)
    parser = argparse.ArgumentParser()
    fit_command.add_arguments(parser)
    fit = fit_command.run(parser.parse_args(words))

    assert fit.posterior is not None
    assert fit.bc is not None
    states = fit.demos.states
    print(
        f"\nThe fit never saw the expert's true gains, which are {_GAIN[0][0]} and {_GAIN[0][1]}."
    )
    print(f"{'Distance from the expert':<26}{'true':>7}{'estimated':>11}   90% interval")
    for label, policy, name in (
        ("this policy", fit.policy, "policy_error"),
        ("behavioural cloning", fit.bc, "bc_error"),
    ):
        true = np.sqrt(np.mean((policy(states) - states @ np.transpose(_GAIN)) ** 2))
        mean, low, high = interval(fit.posterior["posterior"][name]).values()
        print(f"  {label:<24}{true:>7.3f}{mean:>11.3f}   {low:.3f} to {high:.3f}")


def _cart() -> Model:
    """A double integrator under its optimal linear controller."""
    import jax.numpy as jnp
    from numpyro.distributions import Normal

    from causalseq import Graph, Model

    drift, push = jnp.array([[1.0, 0.1], [0.0, 1.0]]), jnp.array([[0.005], [0.1]])
    mechanisms = {
        "u": lambda v: Normal(jnp.zeros(1), 1.0),
        "s": lambda v: drift @ v["s[t-1]"] + push @ v["a[t-1]"],
        "pi": lambda v: jnp.array(_GAIN) @ v["s[t]"],
        "a": lambda v: v["pi[t]"] + v["u[t]"] + v["u[t-1]"],
    }
    initial = {"s": Normal(jnp.zeros(2), 1.0)}
    return Model(Graph.parse(_GRAPH), mechanisms, initial=initial, decision="pi")
