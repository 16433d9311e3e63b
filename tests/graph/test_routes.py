import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from causalseq import Graph
from causalseq.graph.routes import conditioning_for, routes
from causalseq.testing import lagged_graphs
from tests.graph.oracle import LinearModel, observed, rank
from tests.graph.worked import LOOP, tcn, worked

S, A = ["s[t]"], ["a[t]"]


@settings(max_examples=70)
@given(lagged_graphs(bidirected=True), st.data())
def test_joint_routes_hold_for_every_outcome(graph, data):
    others = data.draw(st.permutations([n for n in observed(graph, 2) if n not in S + A]))
    treatment = S + others[: data.draw(st.integers(0, 2))]
    outcomes = A + others[2 : data.draw(st.integers(2, 3))]
    found, model = routes(graph, treatment, outcomes), LinearModel(graph, steps=30)
    for outcome in outcomes:
        if found.adjustment is not None:
            assert model.recovers(treatment, outcome, treatment, found.adjustment)
        for instruments, known in found.instrument_sets:
            valid, rows = model.route(treatment, outcome, instruments, known)
            assert valid
            assert rows.any()
        each = [model.route(treatment, outcome, [node], known) for node, known in found.separate]
        assert all(valid for valid, _ in each)
        if found.adjustment is None:
            told_apart = rank(np.array([rows[0] for _, rows in each]))
            assert found.identified == (told_apart == len(treatment))


def test_three_lags_of_each_variable_are_stacked():
    (stack,) = routes(tcn(5), S, A).instrument_sets
    assert stack == (("s[t-5]", "a[t-6]", "s[t-6]", "a[t-7]", "s[t-7]", "a[t-8]"), ())


def test_a_late_expert_gets_instruments_near_what_it_saw():
    graph = Graph.parse("s[t-1] -> s[t]; s[t-10] -> a[t]")
    instruments = routes(graph, ["s[t-10]"], A).instrument_sets[0].instruments
    assert [node for node in instruments if node[0] == "s"] == ["s[t-8]", "s[t-9]", "s[t-11]"]


def test_a_recorded_gust_rescues_autoregressive_noise():
    graph = Graph.parse(f"{worked('autoregressive_exact')} gust[t-1] -> s[t]")
    assert routes(graph, S, A).instrument_sets[0] == (("gust[t-1]", "gust[t-2]", "gust[t-3]"), ())


def test_an_exogenous_column_is_its_own_instrument():
    graph = Graph.parse("""
        lead[t-1] -> lead[t]; {gap[t-1] lead[t-1] own[t-1]} -> gap[t]; {own[t-1] a[t-1]} -> own[t]
        {gap[t] own[t] lead[t] u[t]} -> a[t]; u[t-1] -> u[t]
        u [latent]; {gap own} [deterministic]""")
    treatment = ["gap[t]", "own[t]", "lead[t]"]
    found = routes(graph, treatment, A)
    assert found.adjustment is None
    assert found.instrument_sets[0].instruments[0] == "lead[t]"
    assert LinearModel(graph).recovers(treatment, "a[t]", *found.instrument_sets[0])


def test_instruments_that_need_different_conditions_share_their_union():
    graph = Graph.parse("w1 -> z1 -> x1; w2 -> z2 -> x2; {w1 w2 x1 x2} -> y <-> {x1 x2}")
    assert routes(graph, ["x1", "x2"], ["y"]).instrument_sets[0] == (("z1", "z2"), ("w1", "w2"))


def test_an_expert_with_inertia():
    graph = Graph.parse(LOOP + "{a[t-1] u[t] u[t-1]} -> a[t]; u [latent]; s [deterministic]")
    treatment = ["s[t]", "a[t-1]"]
    stack = routes(graph, treatment, A).instrument_sets[0]
    assert LinearModel(graph).recovers(treatment, "a[t]", *stack)


@pytest.mark.parametrize(
    ("name", "offered", "known", "reason"),
    [
        ("tcn_long", ["s[t-5]", "s[t-40]"], (), ""),
        ("tcn_long", ["s[t-4]"], None, "s[t-4] <- a[t-5] <- u[t-5] -> a[t]"),
        ("autoregressive_noisy", ["s[t-2]"], ("a[t-3]", "s[t-3]"), ""),
        ("autoregressive_noisy", ["s[t-1]", "s[t-2]"], None, "no observed set blocks"),
        ("autoregressive_exact", ["s[t-1]"], None, "leaves nothing that moves s[t]"),
        ("hidden_context_off_policy", ["s[t-1]"], None, "no observed set blocks"),
        ("tcn_short", ["u[t-2]"], None, "latent"),
        ("tcn_short", ["s[t+1]"], None, "descends"),
    ],
)
def test_the_conditions_for_chosen_instruments(name, offered, known, reason):
    found, why = conditioning_for(worked(name), S, A, offered)
    assert found == known
    assert reason in why
    assert found is None or LinearModel(worked(name), 50).recovers(S, "a[t]", offered, found)


def test_an_unrelated_node_is_no_instrument():
    found, why = conditioning_for(Graph.parse("s[t] -> a[t]"), S, A, ["s[t-1]"])
    assert (found, why) == (None, "No open path joins s[t-1] to s[t].")
