import contextlib
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from causalseq import Graph, InputError
from causalseq.graph.causal_graph import with_variable
from causalseq.testing import graphs, lagged_graphs
from tests.graph.worked import FOLDER, worked


def edges(text):
    variables = Graph.parse(text).variables.values()
    return {f"{parent} -> {v.now}" for v in variables for parent in v.parents}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("X -> Y -> Z", {"X -> Y", "Y -> Z"}),
        ("dag{X->Y<-Z}", {"X -> Y", "Z -> Y"}),
        ("{a b} -> {c, d}", {"a -> c", "a -> d", "b -> c", "b -> d"}),
        ("{a -> b} -> c", {"a -> b", "a -> c", "b -> c"}),
        ('"Body mass" -> "a \\"b\\"" # note', {'Body mass -> a "b"'}),
        ('dag { bb="0,0,1,1" x [pos="-1,2"] x -> y [pos="1,1"] } // note', {"x -> y"}),
        ("s[t] -> s[t+1]; a[ t - 3 ] -> s[t−1]", {"s[t-1] -> s[t]", "a[t-2] -> s[t]"}),
        ('"speed(m/s)"[t-1] -> "a[t]"; c -> a[t-4]', {"speed(m/s)[t-1] -> a[t]", "c -> a[t]"}),
        ("x[t] -> a[t]; s [measures=x]", {"x[t] -> a[t]", "x[t] -> s[t]"}),
        ("dag -> t\r\nt -> é", {"dag -> t", "t -> é"}),
    ],
)
def test_edges(text, expected):
    assert edges(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "dag G { x -> y }",
        "DAG { x -> y }",
        '// drawn\nstrict Digraph "my graph"\n{ node [shape=box]; x -> y }',
        'dag { graph [bb="0,0,1,1"] x -> y }',
    ],
)
def test_a_header_adds_no_variable(text):
    assert Graph.parse(text) == Graph.parse("x -> y")


def test_a_keyword_may_still_name_a_variable():
    graph = Graph.parse('graph [latent]; edge [pos="1,1"] -> y; mag -> {y}')
    assert set(graph.variables) == {"graph", "edge", "mag", "y"}
    assert graph.variables["graph"].latent


def test_a_huge_ring_is_refused_before_it_is_unrolled(monkeypatch):
    monkeypatch.setattr("causalseq.graph.horizon.count", None)  # which the unrolling loops over
    ring = ";".join(f"x{i}[t-{200 - i % 7}] -> x{(i + 1) % 490}[t]" for i in range(490))
    with pytest.raises(InputError, match="500,000 nodes"):
        Graph.parse(ring).separated("x0[t]", "x1[t]")


def test_attributes_may_follow_a_name_a_node_or_a_group():
    graph = Graph.parse(
        "{u[t] v[t]} -> s[t]; {u v}[unobserved]; s[t] [deterministic, latent=false]"
    )
    flags = {name: (v.latent, v.deterministic) for name, v in graph.variables.items()}
    assert flags == {"u": (True, False), "v": (True, False), "s": (False, True)}


def test_what_a_sensor_measures_is_latent():
    assert Graph.parse("x[t] -> a[t]; s[t] [measures=x[t]]").variables["x"].latent


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a -> b\nb -> -> c", r"line 2, column 6: expected a name"),
        ("dag {\n a -> b", r"line 2, column 8: expected a closing"),
        ('a -> "b', r"column 6: this quotation mark"),
        ("speed(m/s) -> a", r"column 6.*double quotes"),
        ("a -- b", "needs a direction"),
        ("pdag { a -> b }", "Write a dag"),
        ("mag M { a -> b }", "a mag .* Write a dag"),
        ("# fitted\nPAG { a @-> b }", "a PAG .* Write a dag"),
        ('pag "P 1" { a -> b }', "Write a dag"),
        ("E E @-2.2,1.6\nD O @1.4,1.6\nZ 1 @0,0\n\nE D\nZ E D @0.1,0.2", "old format"),
        ("x E\r\ny O\r\nu U\r\n\r\nx y\r\nu x y\r\n", "old format"),
        ("u [latnet]", "Did you mean 'latent'"),
        ("x -> y; s [measure=x]", "Did you mean 'measures'"),
        ("x -> y; s [measures=xx]", "Did you mean 'x'"),
        ("x -> y; s [measures=x, deterministic]", "noise of its own"),
        ("x -> y; y [selected]", "selection"),
        ("u -> a [latent]", "statement of its own"),
        ("s[t-k] -> a[t]", r"\[t-k\] with a whole number"),
        ("s[t] -> a[t]\nu -> s", r"line 2.*s appears both with and without"),
        ("s[t] -> c", r"s\[t\] -> c .* constant"),
        ("s[t] -> a[t-1]", r"s\[t\] -> a\[t-1\] is an edge from the future"),
        ("s[t+1] -> a[t]", "from the future"),
        ("s[t] -> a[t] -> s[t]", r"cycle within one step: a\[t\] -> s\[t\] -> a\[t\]"),
        ("x -> y -> z -> x", "cycle within one step: x -> y -> z -> x"),
        ("x <-> x", "itself"),
        ("dag { }", "empty"),
        (None, "from text"),
    ],
)
def test_a_refusal_names_the_place_and_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        Graph.parse(text)


def names(prefix, count, index=""):
    return "{" + " ".join(f"{prefix}{i}{index}" for i in range(count)) + "}"


@pytest.mark.parametrize(
    "text",
    [
        "s[t-201] -> s[t]",
        "s[t-999999999] <-> s[t]",
        names("v", 20_001),
        names("v", 501, "[t]"),
        names("v", 1000) + "->" + names("w", 1000),
        "{" * 5000,
        " " * 5_000_001,
    ],
    ids=["lag", "bidirected lag", "variables", "indexed", "edges", "nesting", "length"],
)
def test_limits(text):
    with pytest.raises(InputError, match=r"limit|at most"):
        Graph.parse(text)


PIECES = [
    *'{}[];,="\\#\n sax0',
    "dag",
    "->",
    "<-",
    "<->",
    "[t]",
    "[t-1]",
    "[t+2]",
    "-1",
    "[latent]",
]
PIECES += ["[measures=", "[measures=x]", "[exposure]", '"s[t]"', '""', "deterministic"]


@settings(max_examples=300)
@given(st.text(max_size=30) | st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_is_refused_or_round_trips(text):
    graph = None
    with contextlib.suppress(InputError):
        graph = Graph.parse(text)
    assert graph is None or Graph.parse(str(graph)) == graph


@settings(max_examples=60)
@given(graphs(deterministic=True) | lagged_graphs(bidirected=True))
def test_text_networkx_and_pickle_give_an_equal_graph(graph):
    copies = Graph.parse(str(graph)), Graph.from_networkx(graph.to_networkx(steps=4))
    assert {*copies, pickle.loads(pickle.dumps(graph))} == {graph}


@pytest.mark.parametrize("name", ["speed(m/s)", "<b>x", "=1+1", 'a"b\\', "a b ", "#", "x[0]"])
def test_any_column_name_round_trips(name):
    quoted = name.replace("\\", "\\\\").replace('"', '\\"')
    graph = Graph.parse(f'"{quoted}"[t-1] -> a[t]')
    assert name in graph.variables
    assert Graph.parse(str(graph)) == Graph.from_networkx(graph.to_networkx()) == graph
    assert not graph.separated(f"{name}[t-1]", "a[t]")


def test_equality_ignores_spelling_but_not_meaning():
    graph = Graph.parse("s[t-1] -> s[t] -> a[t]; s[t-1] <-> a[t]")
    assert graph == Graph.parse("a[t+1] <-> s[t]; a[t] <- s[t] -> s[t+1]")
    for change in "s [latent]", "s [deterministic]", "s [exposure]", "a[t-1] <-> s[t]":
        assert graph != Graph.parse(f"{graph} {change}")


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.dag")), ids=lambda path: path.stem)
def test_the_worked_graphs_round_trip(path):
    graph = Graph.read(path)
    assert Graph.parse(str(graph)) == Graph.from_networkx(graph.to_networkx()) == graph


def test_text_given_to_the_constructor_is_pointed_to_parse():
    with pytest.raises(InputError, match=r"Graph\.parse"):
        Graph("s -> a")


def test_reading_a_file(tmp_path):
    path = tmp_path / "g.dag"
    with pytest.raises(InputError, match="Cannot read"):
        Graph.read(path)
    path.write_text("x -> é", encoding="utf-8-sig")
    assert Graph.read(path) == Graph.parse("x -> é")
    path.write_text("x -> é", encoding="latin-1")
    with pytest.raises(InputError, match="UTF-8"):
        Graph.read(path)
    path.write_text("x ->")
    with pytest.raises(InputError, match=r"g\.dag.*line 1"):
        Graph.read(path)


def test_networkx_holds_the_steps_asked_for():
    unrolled = Graph.parse("c -> s[t] <- s[t-1]; c [latent]").to_networkx(steps=2)
    assert set(unrolled.edges) == {("c", "s[t]"), ("c", "s[t-1]"), ("s[t-1]", "s[t]")}
    assert [node for node, latent in unrolled.nodes(data="latent") if latent] == ["c"]
    with pytest.raises(InputError, match="DiGraph"):
        Graph.from_networkx(unrolled.to_undirected())


def test_replacing_a_variable_leaves_the_original():
    graph = Graph.parse(f"{worked('mdp')} a[t] <-> s[t]")
    changed = with_variable(graph, "a", parents=[("s", 2)], deterministic=True)
    assert [str(parent) for parent in changed.variables["a"].parents] == ["s[t-2]"]
    assert (len(changed.bidirected), len(graph.bidirected)) == (0, 1)
    with pytest.raises(InputError, match="cycle"):
        with_variable(graph, "s", parents=[("a", 0)])
