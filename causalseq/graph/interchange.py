"""Graphs to and from networkx."""

from typing import Any

import networkx as nx

from causalseq.errors import InputError, whole_number
from causalseq.graph.causal_graph import Graph, fewest_steps, marked
from causalseq.graph.draft import Draft
from causalseq.graph.horizon import check_unrolled
from causalseq.graph.structure import Node, check_size, split_node

_FLAGS = ("latent", "deterministic", "exposure", "outcome")


def from_networkx(graph: nx.DiGraph) -> Draft:
    if not isinstance(graph, nx.DiGraph):
        raise InputError(f"Expected a networkx DiGraph, not {type(graph).__name__}.")
    check_size(0, graph.number_of_edges())
    draft = Draft()
    nodes = {key: split_node(str(key)) for key in graph}
    if len(set(nodes.values())) < len(nodes):
        raise InputError("Two nodes of the networkx graph have the same name as text. Rename one.")
    for key, attributes in graph.nodes(data=True):
        effects = [nodes[child] for child in graph.successors(key)]
        if attributes.get("bidirected"):
            if len(effects) > 2 and any(effect.lag is None for effect in effects):
                effects = list({Node(n, None if lag is None else 0) for n, lag in effects})
            if len(effects) != 2 or graph.in_degree(key):
                raise InputError(f"{key} is marked bidirected: give it two children and no parent.")
            draft.connect(effects[0], effects[1], bidirected=True)
            continue
        draft.mention(nodes[key], in_edge=True)
        for flag in filter(attributes.get, _FLAGS):
            draft.describe(nodes[key], flag, True)
        if attributes.get("measures") is not None:
            draft.describe(nodes[key], "measures", split_node(str(attributes["measures"])).name)
        for effect in effects:
            draft.connect(nodes[key], effect)
    return draft


def to_networkx(graph: Graph, steps: int | None) -> nx.DiGraph:
    steps = fewest_steps(graph) if steps is None else whole_number("steps", steps)
    check_unrolled(sum(steps if v.indexed else 1 for v in graph.variables.values()))
    unrolled = nx.DiGraph()

    def moments(node: Node) -> range:
        return range(1 if node.lag is None else steps)[::-1]

    def shown(node: Node) -> bool:
        return (node.lag or 0) < steps

    for variable in graph.variables.values():
        for lag in moments(variable.now):
            node = variable.now.earlier(lag)
            attributes: dict[str, Any] = {
                "latent": variable.latent,
                "deterministic": variable.deterministic,
                "measures": variable.measures,
                "exposure": node in marked(graph, "exposure"),
                "outcome": node in marked(graph, "outcome"),
            }
            unrolled.add_node(str(node), **attributes)
            parents = filter(shown, (parent.earlier(lag) for parent in variable.parents))
            unrolled.add_edges_from((str(parent), str(node)) for parent in parents)
    for later, earlier in graph.bidirected:
        for lag in moments(later):
            if shown(earlier.earlier(lag)):
                ends = str(later.earlier(lag)), str(earlier.earlier(lag))
                # A constant shares one and the same cause with every step.
                cause = f"({later.name if earlier.lag is None else ends[0]} <-> {ends[1]})"
                unrolled.add_node(cause, latent=True, bidirected=True)
                unrolled.add_edges_from((cause, end) for end in ends)
    return unrolled
