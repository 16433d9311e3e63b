"""Identification time grows about linearly with the graph, and is below its peers' when large."""

import gc
import logging
import signal
import time
from collections.abc import Callable
from functools import partial

import ciflypy
import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from pgmpy.base import DAG
from pgmpy.inference import CausalInference

import causalseq as cs
from analyses.common import write_figure, write_table

NAME = "identification_speed"
SIZES = (50, 500, 5000)
PATIENCE = 20  # CPU seconds for one call
NOISES = {
    "short noise": "{u[t] u[t-1]} -> a[t]",
    "autoregressive noise": "u[t-1] -> u[t] -> a[t]",
}


def rules(sets: str, *lines: str) -> ciflypy.Ruletable:
    head = ["EDGES --> <--", f"SETS {sets}", "START <-- AT X", "OUTPUT ...", ""]
    return ciflypy.Ruletable("\n".join([*head, *lines]), table_as_string=True)


ANCESTORS = rules("X", "... | <-- | true")
DESCENDANTS = rules("X", "... | --> | true")
CONNECTED = rules("X, Z", "--> | <-- | current in Z", "... | ... | current not in Z")
CLOSURE = rules("X, Z, A", "--> | <-- | next in A", "... | ... | next in A and current not in Z")


def unrolled(noise: str, nodes: int) -> nx.DiGraph:
    """The graph as a finite one with plain names, which is all that the peers can take."""
    graph = cs.Graph.parse(f"s[t-1] -> s[t] <- a[t-1]; s[t] -> a[t]; {noise}; u [latent]")
    finite = graph.to_networkx(steps=round(nodes / 3))
    plain = {name: name.replace("[t]", "0").replace("[t-", "").rstrip("]") for name in finite}
    return nx.relabel_nodes(finite, plain)


def ours(finite: nx.DiGraph) -> set[str]:
    found = cs.identify(cs.Graph.from_networkx(finite), "s0", "a0")
    return {instrument.node for instrument in found.instruments}


def without_unrolling(order: int) -> bool:
    u = f"u{time.monotonic_ns()}"  # a new graph at each call, so that nothing cached is reused
    shocks = " ".join(f"{u}[t-{lag}]" for lag in range(order + 1))
    text = f"s[t-1] -> s[t] <- a[t-1]; {{s[t] {shocks}}} -> a[t]; {u} [latent]"
    return cs.identify(cs.Graph.parse(text)).identified


def cifly(finite: nx.DiGraph, first_only: bool = False) -> set[str]:
    """Henckel's criterion with nearest separators, as CIfly's authors lay it out."""
    names = list(finite)
    number = {name: i for i, name in enumerate(names)}
    x, y = number["s0"], number["a0"]
    edges = [(number[cause], number[effect]) for cause, effect in finite.edges]
    whole = ciflypy.Graph({"-->": edges}, CONNECTED)
    causal = set(ciflypy.reach(whole, {"X": y}, ANCESTORS))
    causal &= set(ciflypy.reach(whole, {"X": x}, DESCENDANTS)) - {x}
    forbidden = {x, *ciflypy.reach(whole, {"X": list(causal)}, DESCENDANTS)}
    allowed = {number[name] for name in names if not finite.nodes[name]["latent"]} - forbidden
    cut = ciflypy.Graph({"-->": [e for e in edges if e[0] != x or e[1] not in causal]}, CONNECTED)
    found = set()
    for z in sorted(allowed, reverse=True):
        lineage = ciflypy.reach(cut, {"X": [y, z]}, ANCESTORS)
        usable = allowed.intersection(lineage) - {z}
        region = ciflypy.reach(cut, {"X": y, "Z": list(usable), "A": lineage}, CLOSURE)
        given = list(usable.intersection(region))
        if z not in region and z in ciflypy.reach(whole, {"X": x, "Z": given}, CONNECTED):
            found.add(names[z])
            if first_only:
                break
    return found


def pgmpy(finite: nx.DiGraph) -> set[str]:
    latents = {name for name, latent in finite.nodes(data="latent") if latent}
    inference = CausalInference(DAG(list(finite.edges), latents=latents))
    conditional = inference.get_conditional_ivs("s0", "a0")
    return (inference.get_ivs("s0", "a0") | {z for z, _ in conditional}) - latents


def timed(task: Callable[[], object]) -> tuple[float, object]:
    """The least CPU time of up to five calls, or NaN when one runs out of patience."""

    def give_up(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGPROF, give_up)
    times: list[float] = []
    while len(times) < 5 and sum(times) < 2:
        signal.setitimer(signal.ITIMER_PROF, PATIENCE)
        start = time.thread_time()
        try:
            result = task()
        except TimeoutError:
            return np.nan, None
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        times.append(time.thread_time() - start)
    return min(times), result


def measure(noise: str) -> pd.DataFrame:
    rows: list[dict[str, float]] = []
    for size in SIZES:
        finite = unrolled(noise, size)
        row: dict[str, float] = {"nodes": len(finite)}
        row["causalseq"], found = timed(partial(ours, finite))
        row["ciflypy"], theirs = timed(partial(cifly, finite))
        if theirs is not None and theirs != found:
            raise AssertionError(f"causalseq and ciflypy disagree at {len(finite)} nodes")
        stalled = rows and np.isnan(rows[-1]["pgmpy"])
        row["pgmpy"] = np.nan if stalled else timed(partial(pgmpy, finite))[0]
        row["ciflypy, first only"] = timed(partial(cifly, finite, first_only=True))[0]
        rows.append({**row, "instruments": len(found)})
    return pd.DataFrame(rows)


def main() -> None:
    logging.getLogger("pgmpy").setLevel(logging.ERROR)
    gc.freeze()  # or collections would charge each tool for what the others imported
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    tables = []
    for ax, (title, noise) in zip(figure.subplots(1, 2, sharey=True), NOISES.items(), strict=True):
        table = measure(noise)
        for tool in ("causalseq", "ciflypy", "pgmpy"):
            ax.loglog(table["nodes"], table[tool], "o-", label=tool)
        ax.set(title=title, xlabel="nodes")
        table["ciflypy / causalseq"] = table["ciflypy"] / table["causalseq"]
        tables.append(table.assign(graph=title)[["graph", *table.columns]])
    figure.axes[0].set_ylabel("CPU seconds")
    figure.axes[0].legend(frameon=False)
    write_table(NAME, pd.concat(tables).astype(object).fillna(f"over {PATIENCE}"))
    write_figure(NAME, figure)

    lagged = [
        {"order of the noise": order, "CPU seconds": timed(partial(without_unrolling, order))[0]}
        for order in (1, 12, 48)
    ]
    write_table(NAME, pd.DataFrame(lagged), label="lagged")


if __name__ == "__main__":
    main()
