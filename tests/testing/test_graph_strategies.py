import pytest
from hypothesis import Phase, find, given, settings

from causalseq import Graph, InputError, identify
from causalseq.testing import graphs, lagged_graphs

SEARCH = settings(max_examples=500, derandomize=True, database=None)


def edges(graph):
    return sum(len(v.parents) for v in graph.variables.values()) + len(graph.bidirected)


def test_a_counterexample_shrinks_to_the_smallest_confounded_graph():
    found = find(graphs(), lambda graph: not identify(graph).identified, settings=SEARCH)
    assert len(found.variables) <= 3
    assert edges(found) <= 3


def test_a_lagged_counterexample_shrinks():
    assert find(lagged_graphs(), lambda _: True, settings=SEARCH) == Graph.parse("s[t] -> a[t]")
    found = find(lagged_graphs(), lambda graph: identify(graph).adjustment, settings=SEARCH)
    assert edges(found) <= 3


@pytest.mark.parametrize("instrumented", [False, True])
def test_lagged_graphs_include_those_that_adjustment_cannot_solve(instrumented):
    def wanted(graph):
        found = identify(graph)
        return found.adjustment is None and found.identified == instrumented

    assert find(lagged_graphs(), wanted, settings=settings(SEARCH, phases=[Phase.generate]))


@settings(max_examples=30)
@given(lagged_graphs(3, 1, constants=False, deterministic=False))
def test_the_options_bound_the_graph(graph):
    variables = graph.variables.values()
    assert len(variables) <= 3
    assert all(v.indexed and not v.deterministic for v in variables)
    assert all(parent.lag <= 1 for v in variables for parent in v.parents)
    assert not graph.bidirected


def test_too_few_variables_are_refused():
    with pytest.raises(InputError, match="max_variables"):
        graphs(1)
