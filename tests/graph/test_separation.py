import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from causalseq import Graph, InputError
from causalseq.graph.horizon import horizon_of
from causalseq.graph.structure import split_node
from causalseq.graph.treks import rank
from causalseq.graph.unrolling import Unrolling
from causalseq.testing import graphs, lagged_graphs
from tests.graph import oracle
from tests.graph.worked import worked


def some_nodes(graph):
    lags = {name: range(4) if v.indexed else [None] for name, v in graph.variables.items()}
    return st.permutations([oracle.label(name, lag) for name in lags for lag in lags[name]])


@settings(max_examples=120)
@given(lagged_graphs(bidirected=True), st.data())
def test_separation_is_zero_partial_covariance(graph, data):
    first, second, *rest = data.draw(some_nodes(graph))
    model = oracle.LinearModel(graph, steps=25)
    for size in range(4):
        independent = model.independent(first, second, rest[:size])
        if graph.separated(first, second, rest[:size]):
            assert independent
        elif not any(v.deterministic for v in graph.variables.values()):
            assert not independent


@settings(max_examples=100)
@given(graphs(9, deterministic=True), st.data())
def test_the_flow_is_the_rank_of_the_covariance(graph, data):
    nodes = data.draw(some_nodes(graph))
    known, rest = nodes[: len(nodes) // 3], nodes[len(nodes) // 3 :]
    first, second = rest[:3], rest[-3:]
    unrolling = Unrolling(graph, [])
    numbers = [unrolling.numbers(map(split_node, group)) for group in (first, second, known)]
    _, rows = oracle.LinearModel(graph).route(second, "y", first, known)
    assert rank(unrolling.dag, *numbers) == oracle.rank(rows)


def test_a_common_cause_is_found_however_far_back():
    # p[t] descends from w[t-13i], and q[t-1] from w[t-1-14j]: first at 169 steps.
    text = "p[t-13] -> p[t] <- w[t] -> q[t] <- q[t-{}]"
    assert not Graph.parse(text.format(14)).separated("p[t]", "q[t-1]")
    assert horizon_of(Graph.parse(text.format(14))).settling >= 169
    assert Graph.parse(text.format(26)).separated("p[t]", "q[t-1]")


def test_a_function_of_known_nodes_is_known():
    text = "p -> d -> {x y}"
    assert not Graph.parse(text).separated("x", "y", given=["p"])
    assert Graph.parse(text + "; d [deterministic]").separated("x", "y", given=["p"])


def test_a_function_of_constants_gains_no_noise_where_the_past_is_cut():
    graph = Graph.parse(
        "c -> k[t]; k[t-3] -> m[t] -> {x[t] y[t]}; x[t-1] -> x[t]; y[t-1] -> y[t];"
        "{k m} [deterministic]"
    )
    assert graph.separated("x[t]", "y[t]", given="c")
    assert not graph.separated("x[t]", "y[t]")


def test_a_sensor_never_blocks_what_it_measures():
    graph = worked("noisy_sensor")
    assert not graph.separated("x[t-1]", "pi[t]", given="s[t]")
    assert graph.separated("x[t-1]", "pi[t]", given="x[t]")


def test_several_nodes_and_the_future():
    graph = worked("mdp")
    assert graph.separated(["s[t+1]", "r[t]"], ["s[t-1]", "a[t-3]"], given=["s[t]"])
    assert not graph.separated(["s[t+1]", "r[t-1]"], ["s[t-1]"], given=["s[t]"])


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (("s[t]", "a[t]", ["s[t]"]), r"s\[t\] is both asked about and given"),
        (("s[t]", "s[t-0]"), r"s\[t\] is on both sides"),
        (("s[t]", "a[t]", ["pii[t-1]"]), r"'pii\[t-1\]'. Did you mean 'pi\[t-1\]'"),
        (("s", "a[t]"), r"Did you mean 's\[t\]'"),
        ((3, "a[t]"), "A node is a string"),
        (([], "a[t]"), "at least one"),
        (("s[t-1000000000]", "a[t]"), "limit"),
    ],
)
def test_refused_queries(query, message):
    with pytest.raises(InputError, match=message):
        worked("mdp").separated(*query)
