"""Which columns of a log the actions move, and which only repeat an earlier step."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import networkx as nx
import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis.binding import Binding
from causalseq.graph import Graph
from causalseq.lags import unlagged
from causalseq.stats.route import Term


@dataclass(frozen=True)
class Roles:
    """Of the state's columns.

    Attributes:
        moved: Whether each is not exogenous.
        copies: For a lagged column, the state or action that it repeats, and how much later.
        own: The columns that a plant must predict: those moved that are no copies.
    """

    moved: np.ndarray
    copies: Mapping[int, Term]
    own: np.ndarray

    @classmethod
    def of(cls, demos: Demonstrations) -> Roles:
        exogenous = {unlagged(name)[0] for name in demos.exogenous_names}
        moved = np.array([unlagged(name)[0] not in exogenous for name in demos.state_names])
        copies = {}
        for column in np.flatnonzero(moved).tolist():
            base, lag = unlagged(demos.state_names[column])
            nearer = [
                Term(name, lag - unlagged(name)[1])
                for name in demos.state_names + demos.action_names
                if unlagged(name)[0] == base and unlagged(name)[1] < lag
            ]
            if nearer:
                copies[column] = min(nearer, key=lambda term: term.lag)
        return cls(moved, copies, np.setdiff1d(np.flatnonzero(moved), list(copies)))


def with_exogenous(demos: Demonstrations, names: Sequence[str]) -> Demonstrations:
    names = tuple(dict.fromkeys([*demos.exogenous_names, *names]))
    return demos if names == demos.exogenous_names else replace(demos, exogenous_names=names)


def exogenous_in(binding: Binding) -> tuple[str, ...]:
    """The columns to which a graph has no path from an action."""
    moved = moved_by(binding.graph, binding.action_variables)
    unmoved = (node for node in binding.observed([0]) if node.partition("[")[0] not in moved)
    return tuple(term.column for term in binding.terms(unmoved))


def moved_by(graph: Graph, causes: Iterable[str]) -> set[str]:
    """These variables, and all that they reach at any lag."""
    edges = nx.DiGraph((p.name, name) for name, v in graph.variables.items() for p in v.parents)
    edges.add_nodes_from(graph.variables)
    return {name for cause in causes for name in nx.descendants(edges, cause) | {cause}}
