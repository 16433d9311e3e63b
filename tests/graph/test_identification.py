import pickle
import subprocess
import sys

import networkx as nx
import pytest
from hypothesis import given, settings

from causalseq import Graph, InputError, Instrument, identify
from causalseq.graph import instruments
from causalseq.graph.horizon import horizon_of
from causalseq.testing import graphs, lagged_graphs
from tests.graph.oracle import LinearModel, observed
from tests.graph.worked import LOOP, tcn, worked


@pytest.mark.parametrize(
    ("name", "adjustment", "expected"),
    [
        ("ice_cream", ("temperature",), []),
        ("instrument", None, ["z"]),
        ("mdp", (), ["a[t-1]", "s[t-1]"]),
        ("tcn_short", None, ["s[t-1]", "a[t-2]"]),
        ("tcn_long", None, ["s[t-5]", "a[t-6]"]),
        ("autoregressive_exact", None, []),
        ("autoregressive_noisy", ("a[t-1]", "s[t-1]"), [("s[t-1]", ("a[t-2]", "s[t-2]"))]),
        ("noisy_sensor", None, ["s[t-1]", "a[t-2]"]),
        ("hidden_context_off_policy", None, []),
        ("context_with_tcn", None, []),
        ("brake_light", None, []),
    ],
)
def test_the_worked_graphs(name, adjustment, expected):
    found = identify(worked(name))
    assert found.adjustment == adjustment
    assert found.instruments == tuple((z, ()) if isinstance(z, str) else z for z in expected)
    assert found.identified == bool(found) == (adjustment is not None or bool(expected))


def check_against_covariances(graph, complete):
    found, model = identify(graph), LinearModel(graph, steps=30)
    (x,), (y,) = found.treatment, found.outcome
    routes = [*found.instruments, *([] if found.adjustment is None else [(x, found.adjustment)])]
    for node, known in routes:
        assert model.recovers([x], y, [node], known)
        if complete:
            assert not any(model.recovers([x], y, [node], set(known) - {w}) for w in known)
    if complete and (found.adjustment is None or not found.instruments):
        pool = [node for node in observed(graph, lags=3) if node not in (x, y)]
        for node, _ in model.small_routes(x, y, pool, size=2):
            assert found.adjustment is not None if node == x else found.instruments


@settings(max_examples=200)
@given(lagged_graphs(bidirected=True, deterministic=False) | graphs())
def test_every_route_is_right_and_minimal_and_no_small_one_is_missed(graph):
    check_against_covariances(graph, complete=True)


@settings(max_examples=150)
@given(lagged_graphs(bidirected=True) | graphs(deterministic=True))
def test_every_route_is_right_with_determinism(graph):
    check_against_covariances(graph, complete=False)


@settings(max_examples=60)
@given(lagged_graphs(4, bidirected=True, deterministic=False))
def test_every_route_is_right_through_a_sensor(graph):
    sensed = Graph.parse(str(graph).replace("s[t", "x[t") + "s [measures=x]")
    check_against_covariances(sensed, complete=True)


@settings(max_examples=60)
@given(lagged_graphs(max_lag=3, bidirected=True))
def test_a_window_three_times_as_long_finds_nothing_new(graph):
    found, horizon = identify(graph), horizon_of(graph)
    for depth in "reach", "margin", "settling":
        setattr(horizon, depth, 3 * getattr(horizon, depth))
    try:
        again = identify(graph)
    finally:
        horizon_of.cache_clear()
    assert (again.adjustment is None) == (found.adjustment is None)
    assert [z.node for z in again.instruments] == [z.node for z in found.instruments]


def test_nothing_to_adjust_for_differs_from_no_set_working():
    assert identify(Graph.parse("s -> a")).adjustment == ()
    assert identify(Graph.parse("s -> a <-> s")).adjustment is None


@pytest.mark.parametrize("tempting", ["m", "d"])
def test_a_mediator_or_its_descendant_is_never_conditioned_on(tempting):
    hidden = "d [latent]" if tempting == "m" else "m [latent]"
    found = identify(Graph.parse(f"s -> m -> {{a d}}; u -> {{s m z}}; z -> s; u [latent] {hidden}"))
    assert (found.adjustment, found.instruments) == (None, ())
    # Conditioning on the tempting node would join z to s.
    found = identify(Graph.parse(f"s -> m -> {{a d}}; z -> {tempting}; s <-> a; {hidden}"))
    assert (found.adjustment, found.instruments) == (None, ())


def test_the_first_state_of_a_finite_unrolling_is_no_instrument():
    graph = worked("autoregressive_exact")
    finite = graph.to_networkx(steps=6)
    finite.nodes["s[t-5]"]["deterministic"] = False
    plain = Graph.from_networkx(nx.relabel_nodes(finite, lambda name: name.replace("[", "(")))
    assert identify(plain, "s(t]", "a(t]").instruments == (Instrument("s(t-5]"),)
    assert not identify(graph).identified


def test_a_set_that_needs_the_whole_past_is_no_set():
    text = "p[t-1] -> p[t] -> s[t] -> a[t] <- q[t] <- q[t-1]; w[t] -> {p[t] q[t]}; {p q} [latent]"
    assert identify(Graph.parse(text)).adjustment is None


def test_a_short_set_is_preferred_to_one_that_runs_through_the_history():
    text = "m[t-1] -> m[t] -> s[t] -> a[t] <- q[t] <- q[t-1]; w[t] -> {m[t] q[t]}; q [latent]"
    assert identify(Graph.parse(text)).adjustment == ("w[t]", "m[t-1]")


def test_lags_in_the_dozens():
    assert identify(tcn(48)).instruments == (Instrument("s[t-48]"), Instrument("a[t-49]"))


@pytest.mark.parametrize("batch", [7, instruments.BATCH])
def test_hundreds_of_nodes(batch, monkeypatch):
    monkeypatch.setattr(instruments, "BATCH", batch)
    text = "".join(
        f"{{s{i + 1} a{i + 1}}} -> s{i} -> a{i} <- u{i} <- u{i + 1}; u{i + 1} [latent]\n"
        for i in range(100)
    )
    found = identify(Graph.parse(text + "u0 [latent] u100 -> a100"), "s0", "a0")
    expected = {f"s{i}": {f"s{i + 1}", f"a{i + 1}"} for i in range(1, 99)}
    listed = {node: set(known) for node, known in found.instruments}
    assert listed == expected | {"s99": {"a100"}, "s100": set()}


def test_both_the_nearest_and_the_nearest_unconditional_instrument_are_listed():
    graph = Graph.parse(LOOP + "{u[t] u[t-1] u[t-2]} -> a[t]; u [latent]")
    assert identify(graph).instruments == (
        ("s[t-1]", ("a[t-2]", "s[t-2]")),
        ("s[t-2]", ()),
        ("a[t-3]", ()),
    )


def test_a_set_that_is_collinear_with_the_treatment_leaves_nothing():
    text = "u -> {s w}; w -> a <- s; u [latent]; s [deterministic]"
    assert identify(Graph.parse(text)).adjustment == ("w",)
    assert not identify(Graph.parse(text + "; w [deterministic]")).identified


@pytest.mark.parametrize(
    ("feeds", "identified"),
    [("z1 -> {x1 x2}", False), ("{z1 z2} -> m -> {x1 x2}", False), ("{z1 z2} -> {x1 x2}", True)],
)
def test_several_treatments_need_as_many_independent_instruments(feeds, identified):
    found = identify(Graph.parse(f"{feeds}; {{x1 x2}} -> y <-> {{x1 x2}}"), ["x1", "x2"], "y")
    assert found.identified == bool(found.instruments) == identified
    assert identified or "only 1 of the 2" in str(found)


def test_older_instruments_are_listed_when_several_treatments_need_them():
    graph = Graph.parse("z[t] -> s[t] <-> a[t] <- {s[t] s[t-1]}; s[t-1] <-> a[t]")
    assert [z.node for z in identify(graph, ["s[t]", "s[t-1]"]).instruments][:2] == [
        "z[t]",
        "z[t-1]",
    ]


def test_a_sensor_stands_in_for_what_it_measures_but_not_when_the_expert_reads_it():
    assert identify(worked("noisy_sensor"), "x[t]") == identify(worked("noisy_sensor"))
    read = Graph.parse("x[t-1] -> x[t] <- a[t-1]; s[t] -> a[t]; s [measures=x]")
    assert identify(read).adjustment == ()


def test_the_answer_moves_with_the_question():
    assert identify(tcn(1), "s[t-3]", "a[t-3]").instruments[0].node == "s[t-4]"


@pytest.mark.parametrize(
    ("text", "phrases"),
    [
        (worked("tcn_short"), ["s[t] <- a[t-1] <- u[t-1] -> a[t]", "s[t-1] and a[t-2]"]),
        (worked("mdp"), ["Nothing confounds it"]),
        (worked("noisy_sensor"), ["(noise of s[t])"]),
        (worked("autoregressive_exact"), ["not identified", "no variation", "Recording u would"]),
        ("s -> a <-> s", ["path s <-> a", "would not be enough"]),
        ("s -> a; {u v} -> {s a}; u <-> a <-> v; {u v} [latent]", ["u and v together"]),
        ("s -> a; s [latent]", ["The log lacks s", "Recording s would"]),
        ("s <- w -> a", ["No causal path", "Adjusting for w"]),
    ],
)
def test_explanations(text, phrases):
    words = str(pickle.loads(pickle.dumps(identify(Graph.parse(str(text))))))
    assert [phrase for phrase in phrases if phrase not in words] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((Graph.parse("x -> y"),), "Name the treatment"),
        ((Graph.parse("speed -> y"), "sped", "y"), "Did you mean 'speed'"),
        ((tcn(1), "a[t]"), "both treatment and outcome"),
        ((tcn(1), []), "Name the treatment"),
        (("s -> a",), "Graph.parse"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        identify(*arguments)


def test_identifying_loads_no_heavy_library():
    script = (
        "import sys, causalseq as cs; print(cs.identify(cs.Graph.parse('s -> a')));"
        "sys.exit(any(m in sys.modules for m in ('numpy', 'networkx', 'jax', 'matplotlib')))"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
