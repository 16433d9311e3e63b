"""Hypothesis strategies for causal graphs. A failure shrinks to few variables, edges and lags."""

from collections.abc import Sequence
from itertools import combinations

from causalseq.errors import whole_number
from causalseq.graph import Graph
from causalseq.graph.structure import MAX_LAG, Node

try:
    from hypothesis import strategies as st
except ImportError as error:
    raise ImportError("causalseq.testing needs Hypothesis: install causalseq[testing].") from error

MOST_VARIABLES = 30


def graphs(
    max_variables: int = 7, *, bidirected: bool = True, deterministic: bool = False
) -> st.SearchStrategy[Graph]:
    """Graphs without time, in which the exposure `x` has an edge to the outcome `y`.

    Args:
        max_variables: The most variables, `x` and `y` included. The others may be latent.
        bidirected: Whether there may be bidirected edges.
        deterministic: Whether variables may be deterministic.
    """
    most = whole_number("max_variables", max_variables, 2, MOST_VARIABLES)

    @st.composite
    def drawn(draw: st.DrawFn) -> Graph:
        order = draw(_orders("x", "y", most))
        pairs = list(combinations(map(Node, order), 2))
        lines = ["x -> y; x [exposure]; y [outcome]", *order]
        lines += [f"{cause} -> {effect}" for cause, effect in pairs if draw(st.booleans())]
        lines += draw(_edges(pairs, "<->", 2 * bidirected))
        return draw(_with_attributes(lines, ("x", "y"), deterministic))

    return drawn()


def lagged_graphs(
    max_variables: int = 5,
    max_lag: int = 2,
    *,
    constants: bool = True,
    bidirected: bool = False,
    deterministic: bool = True,
) -> st.SearchStrategy[Graph]:
    """Graphs over time, in which the observed state `s[t]` has an edge to the action `a[t]`.

    Args:
        max_variables: The most time-indexed variables, `s` and `a` included. The others may be
            latent.
        max_lag: The longest lag of an edge.
        constants: Whether there may also be a variable `c` that is constant within an episode.
        bidirected: Whether there may be bidirected edges, which a `Model` cannot simulate.
        deterministic: Whether variables may be deterministic.
    """
    most = whole_number("max_variables", max_variables, 2, MOST_VARIABLES)
    longest = whole_number("max_lag", max_lag, 1, MAX_LAG)

    @st.composite
    def drawn(draw: st.DrawFn) -> Graph:
        order = draw(_orders("s", "a", most))
        now = [Node(name, 0) for name in order]
        pairs = list(combinations(now, 2))
        lags = range(1, draw(st.integers(1, longest)) + 1)
        pairs += [(cause.earlier(lag), effect) for lag in lags for cause in now for effect in now]
        lines = ["s[t] -> a[t]", *map(str, now)]
        # Random edges alone seldom close the control loop or confound it.
        usual = ["s[t-1] -> s[t]", "a[t-1] -> s[t]"]
        usual += ["v1[t-1] -> s[t]", "v1[t-1] -> a[t]"] * ("v1" in order)
        lines += [edge for edge in usual if draw(st.integers(0, 2))]
        lines += draw(_edges(pairs, "->", 3 * len(order)))
        lines += draw(_edges(pairs, "<->", 2 * bidirected))
        if constants and draw(st.booleans()):
            lines += draw(_edges([(Node("c"), node) for node in now], "->", 3))
        return draw(_with_attributes(lines, ("s", "a"), deterministic))

    return drawn()


@st.composite
def _orders(draw: st.DrawFn, cause: str, effect: str, most: int) -> list[str]:
    """Names in a causal order, with `cause` before `effect`."""
    order = [cause, effect]
    for number in range(1, draw(st.integers(0, most - 2)) + 1):
        order.insert(draw(st.integers(0, len(order))), f"v{number}")
    return order


def _edges(
    pairs: Sequence[tuple[Node, Node]], arrow: str, most: int
) -> st.SearchStrategy[list[str]]:
    edge = st.sampled_from(pairs).map(lambda pair: f"{pair[0]} {arrow} {pair[1]}")
    return st.lists(edge, max_size=most)


@st.composite
def _with_attributes(
    draw: st.DrawFn, lines: list[str], observed: tuple[str, str], deterministic: bool
) -> Graph:
    variables = Graph.parse("\n".join(lines)).variables
    hideable = sorted(set(variables).difference(observed))
    notes = [f"{name} [latent]" for name in hideable if draw(st.booleans())]
    if deterministic:
        caused = sorted(name for name, variable in variables.items() if variable.parents)
        exact = draw(st.lists(st.sampled_from(caused), max_size=2))
        notes += [f"{name} [deterministic]" for name in exact]
    return Graph.parse("\n".join(lines + notes))
