"""The causal graph that an explanation of a log stands for."""

from __future__ import annotations

from typing import Literal

from causalseq.graph import Graph
from causalseq.inference.arma import Noise
from causalseq.inference.explanation import Explanation

States = Literal["exact", "noisy", "measured", "disturbed"]


def graph_of(explanation: Explanation, states: States) -> Graph:
    """The graph of an explanation.

    The dynamics are `exact` or `noisy`; or the state is `measured` by a noisy sensor; or it is
    `disturbed` directly by the noise that disturbs the action.
    """
    noise, x = explanation.noise, "x" if states == "measured" else "s"
    lines = [f"{x}[t-1] -> {x}[t] <- a[t-1]", "pi[t] -> a[t]", "pi [latent, deterministic]"]
    lines += [f"{_node(x, delay)} -> pi[t]" for delay in set(explanation.delays) or {0}]
    if explanation.inertia:
        lines.append("a[t-1] -> pi[t]")
    if noise.order or noise.autoregressive or states == "disturbed":
        lines += [f"{_node('u', lag)} -> a[t]" for lag in range(noise.order + 1)]
        lines += [f"u[t-{lag}] -> u[t]" for lag in range(1, noise.autoregressive + 1)]
        lines.append("u [latent]")
    if noise.offset:
        lines.append("offset -> a[t]; offset [latent]")
    lines.append(
        {
            "exact": "s [deterministic]",
            "noisy": "",
            "measured": "x[t] -> s[t]; x [latent]; s [measures=x]",
            "disturbed": "u[t] -> s[t]",
        }[states]
    )
    return Graph.parse("\n".join(lines))


def noise_of(graph: Graph) -> Noise | None:
    """The noise that `graph_of` would turn into this graph, if there is one."""

    def reach(child: str) -> int:
        parents = graph.variables[child].parents if child in graph.variables else ()
        return max((parent.lag or 0 for parent in parents if parent.name == "u"), default=0)

    noise = Noise(reach("a"), reach("u"), "offset" in graph.variables)
    usual = (graph_of(Explanation(noise), "exact"), graph_of(Explanation(noise), "noisy"))
    return noise if graph in usual else None


def _node(name: str, lag: int) -> str:
    return f"{name}[t-{lag}]" if lag else f"{name}[t]"
