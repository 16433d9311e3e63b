"""The causal graph."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal

from causalseq.errors import InputError, suggest
from causalseq.graph import notation, parsing
from causalseq.graph.draft import Draft
from causalseq.graph.structure import Node, Variable, at_present, check_lag, checked, split_node

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd
    from matplotlib.axes import Axes

    from causalseq.data import Demonstrations

Nodes = str | Iterable[str]
Mark = Literal["exposure", "outcome"]


class Graph:
    """A causal graph over time. It never changes, and stands for its unbounded unrolling.

    Make one with `parse`, `read` or `from_networkx`. `str(graph)` parses back to an equal graph.

    Examples:
        >>> graph = Graph.parse("s[t-1] -> s[t] -> a[t]")
        >>> [str(parent) for parent in graph.variables["s"].parents]
        ['s[t-1]']
    """

    def __init__(
        self,
        variables: Iterable[Variable],
        bidirected: Iterable[tuple[Node, Node]] = (),
        exposures: Iterable[Node] = (),
        outcomes: Iterable[Node] = (),
    ) -> None:
        if isinstance(variables, str | os.PathLike):
            raise InputError("Make a graph with Graph.parse(text) or Graph.read(path).")
        self._variables = checked(variables)
        pairs = {at_present(*pair) for pair in bidirected}
        self._bidirected = tuple(sorted(pairs, key=lambda p: (p[0].recency(), p[1].recency())))
        for later, earlier in self._bidirected:
            if later == earlier:
                raise InputError(f"{later} <-> {later} joins a node to itself. Remove it.")
            check_lag(earlier.lag, f"{later} <-> {earlier}")
        self._exposures, self._outcomes = self._marked(exposures), self._marked(outcomes)

    @classmethod
    def parse(cls, text: str) -> "Graph":
        """Read dagitty's syntax, extended with `x[t-k]`, `deterministic` and `measures`."""
        return cls._drafted(parsing.parse(text))

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Graph":
        """Parse a UTF-8 file."""
        try:
            with open(os.fspath(path), encoding="utf-8-sig") as file:
                text = file.read(parsing.MAX_CHARACTERS + 1)
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text. Save the graph as UTF-8.") from None
        except OSError as error:
            advice = " For a graph's text, use Graph.parse." * ("->" in str(path))
            raise InputError(f"Cannot read the graph {path}: {error.strerror}.{advice}") from None
        try:
            return cls.parse(text)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def from_networkx(cls, graph: "nx.DiGraph") -> "Graph":
        """Take a directed graph whose nodes are names such as `"s[t-1]"`.

        Node attributes `latent`, `deterministic`, `measures`, `exposure` and `outcome` mean what
        they do in text.
        """
        from causalseq.graph.interchange import from_networkx

        return cls._drafted(from_networkx(graph))

    def to_networkx(self, steps: int | None = None) -> "nx.DiGraph":
        """Unroll the last `steps` steps: by default, the fewest that show every edge.

        Nodes are named `"s[t]"`, `"s[t-1]"` and so on, and carry their variable's attributes.
        A bidirected edge becomes a latent parent of its ends, marked `bidirected`.
        """
        from causalseq.graph.interchange import to_networkx

        return to_networkx(self, steps)

    @property
    def variables(self) -> Mapping[str, Variable]:
        """The variables by name: constants first, then causes before effects within a step."""
        return MappingProxyType(self._variables)

    @property
    def bidirected(self) -> tuple[tuple[Node, Node], ...]:
        """The pairs with an unnamed common cause, each with its later end first and at step t."""
        return self._bidirected

    def separated(self, first: Nodes, second: Nodes, given: Nodes = ()) -> bool:
        """Whether the graph makes `first` and `second` independent, once `given` is known.

        Each is a node or several. Paths through the whole unbounded past count, and a
        deterministic node whose parents are all known is known too.

        Examples:
            >>> graph = Graph.parse("s[t-1] -> s[t] -> a[t]")
            >>> graph.separated("a[t]", "a[t-1]"), graph.separated("a[t]", "a[t-1]", given="s[t]")
            (False, True)
        """
        from causalseq.graph.separation import separated

        return separated(self, first, second, given)

    def test(
        self, demos: "Demonstrations", columns: Mapping[str, str | Sequence[str]] | None = None
    ) -> "pd.DataFrame":
        """Test a log against the independences that the graph implies among its observed nodes.

        Args:
            demos: The log. Variables beyond the state and the action are its extra columns.
            columns: The columns that a variable stands for, where its name does not say.

        Returns:
            A row for each `claim`: the partial `correlation`, its 90% interval (`low`, `high`), a
            `p_value` that is corrected for their number, and the `outcome`, which is `passed`,
            `failed` or `skipped`. `detail` names the missing edge, or says why there was no test.
        """
        from causalseq.diagnosis.binding import checked_columns
        from causalseq.diagnosis.graph_tests import graph_tests

        return graph_tests(self, demos, checked_columns(self, columns))

    def draw(self, steps: int | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the last few steps, with time running to the right.

        Observed nodes are filled and latent ones dashed. Deterministic ones have square corners. A
        constant appears at every step, on a grey band.

        Args:
            steps: How many to show. By default enough for the longest lag, and at least three.
            ax: Where to draw. A new figure of a fitting size if left out.
        """
        from matplotlib import pyplot

        from causalseq.plot.graph import draw

        return draw(self, steps, ax, new_figure=pyplot.figure)

    def __str__(self) -> str:
        return notation.write(*self._key())

    def __repr__(self) -> str:
        return f"Graph.parse({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, Graph) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[Any, ...]:
        return tuple(self._variables.values()), self._bidirected, self._exposures, self._outcomes

    def _marked(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        meant = {self._variables[n.name].now if n.lag is None else n for n in nodes}
        return tuple(sorted(meant, key=Node.recency))

    @classmethod
    def _drafted(cls, draft: Draft) -> "Graph":
        marks = draft.marked
        return cls(draft.variables(), draft.bidirected, marks["exposure"], marks["outcome"])


def as_graph(graph: object) -> Graph:
    """`graph` itself, refused unless it is a `Graph`."""
    if not isinstance(graph, Graph):
        raise InputError(
            f"Expected a Graph, not {type(graph).__name__}. "
            "Make one with Graph.parse(text), Graph.read(path) or Graph.from_networkx(g)."
        )
    return graph


def find_node(graph: Graph, text: object) -> Node:
    """The node that `text` names, refused with the nearest name if there is none."""
    if not isinstance(text, str):
        raise InputError(f"A node is a string such as 's[t-1]', not {text!r}.")
    node = split_node(text)
    variable = graph.variables.get(node.name)
    if variable is None:
        spelt = (str(v.now.earlier(node.lag)) for v in graph.variables.values())
        raise InputError(f"The graph has no node {text!r}. {suggest(text, spelt)}")
    if variable.indexed != (node.lag is not None):
        kind = "changes with time" if variable.indexed else "has no time index"
        raise InputError(f"{text!r} is no node: {node.name} {kind}. Did you mean '{variable.now}'?")
    return node


def find_nodes(graph: Graph, texts: object) -> tuple[Node, ...]:
    """The distinct nodes that one string, or several, name."""
    several = isinstance(texts, Iterable) and not isinstance(texts, str)
    listed: Any = texts if several else [texts]
    return tuple(dict.fromkeys(find_node(graph, text) for text in listed))


def marked(graph: Graph, mark: Mark) -> tuple[Node, ...]:
    """The nodes that bear this mark, most recent first."""
    return graph._exposures if mark == "exposure" else graph._outcomes


def with_variables(
    graph: Graph, variables: Iterable[Variable], bidirected: Iterable[tuple[Node, Node]] = ()
) -> Graph:
    """A graph of these variables and bidirected edges, in which they keep their marks."""
    named = {variable.name: variable for variable in variables}
    marks = ([n for n in ns if n.name in named] for ns in (graph._exposures, graph._outcomes))
    return Graph(named.values(), bidirected, *marks)


def with_variable(graph: Graph, name: str, **changes: Any) -> Graph:
    """A copy in which one variable has other `parents` or attributes, as after an intervention.

    Parents are `(name, lag)` pairs. Its bidirected edges are dropped. A sensor keeps its subject as
    a parent unless `measures=None` is among the changes.
    """
    if "parents" in changes:
        changes["parents"] = tuple(Node(*parent) for parent in changes["parents"])
    variables = {**graph.variables, name: dataclasses.replace(graph.variables[name], **changes)}
    kept = [pair for pair in graph.bidirected if all(n.name != name for n in pair)]
    return with_variables(graph, variables.values(), kept)


def fewest_steps(graph: Graph) -> int:
    """The fewest steps that hold every edge and every marked node."""
    nodes = [parent for variable in graph.variables.values() for parent in variable.parents]
    nodes += [earlier for _, earlier in graph.bidirected]
    return 1 + max([0, *(node.lag or 0 for node in [*nodes, *graph._exposures, *graph._outcomes])])
