"""What a declared graph says that the expert sees, and the log's state lacks."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from causalseq.graph import Graph
from causalseq.graph.structure import Variable, split_node
from causalseq.methods.base import Problem
from causalseq.methods.binding import Binding
from causalseq.phrases import listed


class Hidden(NamedTuple):
    """Latent variables that reach the action, and the world by some other way.

    Attributes:
        known: What the expert acts on and the log lacks. Noise that only moves actions is not.
        lasting: Whether a history can tell more about those than the present state does.
    """

    known: tuple[str, ...] = ()
    lasting: bool = False

    @classmethod
    def of(cls, problem: Problem) -> Hidden:
        if (graph := problem.graph) is None:
            return cls()
        actions = roles(problem)[1]
        behind = causes(graph, actions, _is_latent)
        known = behind & causes(graph, set(graph.variables) - actions - behind, _is_latent)
        measured = {variable.measures for variable in graph.variables.values()}
        lasting = any(
            not graph.variables[name].indexed or name in causes(graph, [name], _is_latent)
            for name in known - measured
        )
        return cls(tuple(sorted(known)), lasting)


def hidden_contexts(problem: Problem) -> list[str]:
    """The latent constants that reach a time-indexed action through nothing that is recorded."""
    if (graph := problem.graph) is None:
        return []
    actions = [name for name in roles(problem)[1] if graph.variables[name].indexed]
    seen = causes(graph, actions, _is_latent)
    return [name for name, v in graph.variables.items() if name in seen and not v.indexed]


def unlisted_warnings(problem: Problem) -> tuple[str, ...]:
    """A warning if the graph lets the expert read a recorded column that is not a state."""
    if problem.graph is None:
        return ()
    if not (unlisted := Binding(problem.graph, problem.demos, problem.columns).unlisted_inputs()):
        return ()
    return (
        f"In the graph the action also depends on {listed(unlisted)}, which the state leaves out. "
        "A policy of the state alone averages over that, and is not the expert's whole rule.",
    )


def roles(problem: Problem) -> tuple[set[str], set[str]]:
    """The variables that hold the state, and those that hold the action."""
    assert problem.graph is not None
    binding = Binding(problem.graph, problem.demos, problem.columns)
    actions = {split_node(node).name for node in binding.outcomes}
    return {split_node(node).name for node in binding.treatments} - actions, actions


def causes(graph: Graph, names: Iterable[str], through: Callable[[Variable], bool]) -> set[str]:
    """The ancestors of `names`, along paths on which every variable passes `through`."""
    found, waiting = set(), list(names)
    while waiting:
        for parent in graph.variables[waiting.pop()].parents:
            if parent.name not in found and through(graph.variables[parent.name]):
                found.add(parent.name)
                waiting.append(parent.name)
    return found


def _is_latent(variable: Variable) -> bool:
    return variable.latent
