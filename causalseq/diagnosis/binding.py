"""Which columns of a log a graph's variables stand for."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from causalseq.data import Demonstrations
from causalseq.errors import InputError, suggest
from causalseq.graph import Graph
from causalseq.graph.causal_graph import marked
from causalseq.graph.structure import Node, split_node
from causalseq.lags import unlagged
from causalseq.stats.route import Term


class Binding:
    """A graph laid over a log.

    Attributes:
        treatments: The nodes that hold the policy's inputs.
        outcomes: The nodes that hold its actions.
        state_nodes: The node of each state column.
        state_variables, action_variables: The names of the variables behind those.
    """

    def __init__(
        self, graph: Graph, demos: Demonstrations, columns: Mapping[str, tuple[str, ...]]
    ) -> None:
        self.graph, self._demos = graph, demos
        self._recorded = demos.state_names + demos.action_names + demos.extra_names
        observed = [name for name, variable in graph.variables.items() if not variable.latent]
        columns = {
            variable: tuple(part for name in names for part in self._spelt_out(name))
            for variable, names in columns.items()
        }
        for variable, names in columns.items():
            self._check_override(variable, names, observed)
        self._columns = {name: columns.get(name) or self._named(name) for name in observed}
        claimed = {column for names in self._columns.values() for column in names}
        for defaults, names in (
            (["s", *(node.name for node in marked(graph, "exposure"))], demos.state_names),
            (["a", *(node.name for node in marked(graph, "outcome"))], demos.action_names),
        ):
            free = [name for name in defaults if name in observed and not self._columns[name]]
            if free:
                unclaimed = (
                    n
                    for n in names
                    if n not in claimed and unlagged(n)[0] not in claimed - {*demos.action_names}
                )
                self._columns[free[0]] = tuple(unclaimed)
        for name, names in self._columns.items():
            if not names:
                raise InputError(
                    f"The graph's variable {name!r} is observed, but no column stands for it. Say "
                    f"which do, as in columns={{{name!r}: [...]}} (--columns {name}=COL,COL); read "
                    "it as an extra column; or mark it [latent]."
                )
        self.outcomes = tuple(dict.fromkeys(str(self._node(n)) for n in demos.action_names))
        self._inputs = self._decision_inputs()
        self.state_nodes = {name: self._state_node(name) for name in demos.state_names}
        self.treatments = tuple(dict.fromkeys(map(str, self.state_nodes.values())))
        self.action_variables = {split_node(node).name for node in self.outcomes}
        self.state_variables = {n.name for n in self.state_nodes.values()} - self.action_variables

    def terms(self, nodes: Iterable[str]) -> tuple[Term, ...]:
        """The columns, each at its lag, that hold these nodes."""
        found = []
        for node in map(split_node, nodes):
            for column in self._columns[node.name]:
                held, behind = self._holder(node.name, column)
                found.append(Term(held, (node.lag or 0) - behind))
        return tuple(dict.fromkeys(found))

    def observed(self, lags: Iterable[int]) -> list[str]:
        """Every recorded node at these lags, in an order that no latent variable's name sways."""
        variables = [self.graph.variables[name] for name in sorted(self._columns)]
        nodes = (variable.now.earlier(lag) for lag in lags for variable in variables)
        return list(dict.fromkeys(map(str, nodes)))

    def unlisted_inputs(self) -> list[str]:
        """Recorded nodes that the graph lets the expert read, though the state leaves them out."""
        listed = self.treatments + self.outcomes
        return [str(n) for n in self._inputs if n.name in self._columns and str(n) not in listed]

    def _check_override(self, variable: str, names: tuple[str, ...], observed: list[str]) -> None:
        if variable not in observed:
            raise InputError(
                f"columns= names {variable!r}, which is not an observed variable of the graph. "
                + suggest(str(variable), observed)
            )
        for name in names:
            if name not in self._recorded:
                raise InputError(
                    f"columns= names {name!r}, which is not a state, action or extra column. "
                    + suggest(str(name), self._recorded)
                )

    def _spelt_out(self, name: str) -> tuple[str, ...]:
        return (name,) if name in self._recorded else self._named(str(name)) or (name,)

    def _named(self, variable: str) -> tuple[str, ...]:
        """The column of this name, or else the parts or the indicators of one."""
        if variable in ("s", "a"):
            return ()
        bases = dict.fromkeys(unlagged(name)[0] for name in self._recorded)
        if variable in bases:
            return (variable,)
        parts = re.compile(rf"{re.escape(variable)}(\d+|[.=].+)")
        return tuple(b for b in bases if parts.fullmatch(b) and b not in self.graph.variables)

    def _node(self, column: str) -> Node:
        for name, columns in self._columns.items():
            if column in columns:
                return self.graph.variables[name].now
        raise InputError(
            f"No variable of the graph stands for the column {column!r}. Name a variable after it, "
            "call the state s and the action a, or map it with columns= (--columns)."
        )

    def _state_node(self, column: str) -> Node:
        """A lagged column is an earlier node if the graph has it so, and otherwise part of `s`."""
        base, lag = unlagged(column)
        owned = {name for names in self._columns.values() for name in names}
        if not lag:
            return self._node(column)
        if column not in owned:
            return self._node(base).earlier(lag)
        earlier = self._node(base if base in owned else column).earlier(lag)
        return earlier if earlier in self._inputs else self._node(column)

    def _holder(self, variable: str, column: str) -> tuple[str, int]:
        """The recorded column that holds this one, and how many steps behind it runs."""
        if column not in self._recorded:
            column = next(name for name in self._recorded if unlagged(name)[0] == column)
            return column, unlagged(column)[1]
        treated = self.state_nodes.get(column)
        if treated is None or not treated.lag:
            return column, 0
        return column, treated.lag if treated.name == variable else 0

    def _decision_inputs(self) -> set[Node]:
        """The outcomes' parents, looking through latent deterministic steps such as `pi`."""
        found, waiting = set(), [split_node(outcome) for outcome in self.outcomes]
        while waiting:
            for parent in self.graph.variables[waiting.pop().name].parents:
                variable = self.graph.variables[parent.name]
                if variable.latent and variable.deterministic and not parent.lag:
                    waiting.append(parent)
                found.add(parent)
        return found


def checked_columns(graph: Any, columns: Any) -> dict[str, tuple[str, ...]]:
    """The arguments `graph=` and `columns=` as users give them."""
    if not (graph is None or isinstance(graph, Graph)):
        raise InputError("graph= takes a Graph. Make one with Graph.parse or Graph.read.")
    if columns and graph is None:
        raise InputError("columns= maps a graph's variables to columns. Pass graph= too.")
    try:
        return {
            variable: (names,) if isinstance(names, str) else tuple(names)
            for variable, names in (columns or {}).items()
        }
    except (AttributeError, TypeError):
        raise InputError(
            f'columns= maps variables to columns, as in {{"wind": ["x", "y"]}}, not {columns!r}.'
        ) from None
