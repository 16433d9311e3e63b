"""Random graphs answered by dagitty and by exhaustive search."""

import json

import networkx as nx
import pytest

from causalseq import Graph, identify


@pytest.fixture(scope="module")
def cases(shared):
    listed = json.loads((shared / "cases" / "static_graphs.json").read_text())["cases"]
    return [(case, Graph.parse(case["dagitty"])) for case in listed]


def meets_the_criterion(case, instrument, given):
    """Henckel's criterion, by networkx."""
    graph, x, y = nx.DiGraph(case["edges"]), case["treatment"], case["outcome"]
    graph.add_nodes_from(case["nodes"])
    graph.add_edges_from((tuple(pair), end) for pair in case["bidirected"] for end in pair)
    causal = nx.descendants(graph, x) & {y, *nx.ancestors(graph, y)}
    forbidden = {x, y, *causal, *case["latent"]}.union(*(nx.descendants(graph, n) for n in causal))
    cut = nx.restricted_view(graph, [], [(x, node) for node in causal])
    return (
        forbidden.isdisjoint([instrument, *given])
        and not nx.is_d_separator(graph, instrument, x, set(given))
        and nx.is_d_separator(cut, instrument, y, set(given))
    )


def test_structure(cases):
    for case, graph in cases:
        variables = graph.variables.values()
        assert sorted(graph.variables) == sorted(case["nodes"])
        assert {v.name for v in variables if v.latent} == set(case["latent"])
        assert sorted([p.name, v.name] for v in variables for p in v.parents) == sorted(
            case["edges"]
        )
        pairs = [[first.name, second.name] for first, second in graph.bidirected]
        assert pairs == sorted(map(sorted, case["bidirected"]))


def test_separations(cases):
    for case, graph in cases:
        for query in case["separations"]:
            assert graph.separated(query["x"], query["y"], query["given"]) == query["separated"]


def test_adjustment(cases):
    for case, graph in cases:
        found = identify(graph).adjustment
        assert (found is not None) == case["brute_force"]["adjustable"], case["id"]
        assert found is None or set(found) in map(set, case["minimal_adjustment_sets"]), case["id"]


def test_instruments(cases):
    for case, graph in cases:
        found = identify(graph)
        assert bool(found.instruments) == case["brute_force"]["has_instrument"], case["id"]
        assert found.identified == any(case["brute_force"].values())
        for node, given in found.instruments:
            assert meets_the_criterion(case, node, given), case["id"]
            assert not any(meets_the_criterion(case, node, set(given) - {w}) for w in given)
