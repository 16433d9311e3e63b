import numpy as np
import pytest
from hypothesis import given, settings

import causalseq as cs
from causalseq.testing import check_recovery, graphs, lagged_graphs, linear_models

SHORT = cs.Graph.parse(
    "s[t-1] -> s[t] <- a[t-1]; s[t] -> pi[t] -> a[t]; {u[t] u[t-1]} -> a[t]"
    "; u [latent]; pi [latent, deterministic]"
)


def least_squares(demos):
    gain = np.linalg.lstsq(demos.states, demos.actions)[0]
    return lambda states: states @ gain


@settings(max_examples=20)
@given(linear_models(SHORT))
def test_linear_models_are_stable_and_keep_to_the_graph(model):
    drawn = model.sample(5, 300)
    assert model.graph == SHORT
    assert np.abs(drawn["s"]).max() < 100
    assert abs(np.corrcoef(drawn["s"].values.ravel(), drawn["pi"].values.ravel())[0, 1]) > 0.9999


def test_an_instrument_passes_where_regression_is_caught():
    assert set(check_recovery(SHORT, cs.DoubIL())["verdict"]) == {"identified"}
    for wrong in (cs.BC(), least_squares):
        with pytest.raises(AssertionError, match="estimated the effect of s on a"):
            check_recovery(SHORT, wrong)


def test_a_wrong_graph_is_caught():
    believed = cs.Graph.parse("s[t-1] -> s[t] <- a[t-1]; s[t] -> a[t]")
    for method in (cs.Adjustment(), cs.Auto()):
        with pytest.raises(AssertionError, match="weights were"):
            check_recovery(believed, method, truth=SHORT)


@settings(max_examples=4)
@given(graphs(5) | lagged_graphs(4))
def test_our_methods_recover_what_random_graphs_identify(graph):
    for method in (cs.Adjustment(), cs.DoubIL(), cs.ResiduIL(), cs.Auto()):
        check_recovery(graph, method, models=1, rows=5000)


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("{s[t] s[t-1]} -> a[t]", "identified"),
        ("c -> s[t]; {s[t] c} -> a[t]; c [latent]", "identified"),
        ("s[t-2] -> s[t]; {s[t] s[t-2]} -> a[t]", "contradicted"),
    ],
)
def test_an_expert_with_memory_is_held_to_the_effect_of_the_present_state(text, verdict):
    table = check_recovery(cs.Graph.parse(text), cs.Auto(), models=1, rows=5000)
    assert table["verdict"][0] == verdict
    assert table["error"][0] < 0.05
