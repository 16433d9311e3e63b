"""What a declared graph says about a hidden context."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from causalseq.graph import Graph
from causalseq.graph.model import with_variables
from causalseq.graph.structure import Node, Variable, split_node
from causalseq.methods.base import Problem
from causalseq.methods.binding import Binding


def hidden_contexts(problem: Problem) -> list[str]:
    """The latent constants that reach a time-indexed action through nothing that is recorded."""
    if problem.graph is None:
        return []
    actions = [name for name in _roles(problem)[1] if problem.graph.variables[name].indexed]
    seen = _causes(problem.graph, actions, lambda variable: variable.latent)
    return [v.name for v in problem.graph.variables.values() if v.name in seen and _is_hidden(v)]


def shows_in_states(problem: Problem) -> bool:
    """Whether the graph lets a context move the states other than through the expert's actions."""
    assert problem.graph is not None
    states, actions = _roles(problem)
    causes = _causes(problem.graph, states, lambda variable: variable.name not in actions)
    return not causes.isdisjoint(hidden_contexts(problem))


def given_context(problem: Problem, columns: tuple[str, ...] = ()) -> Problem:
    """The problem once the context is known: held fixed, or else recorded in these `columns`."""
    graph, contexts = problem.graph, hidden_contexts(problem)
    if graph is None or not contexts:
        return problem
    recorded = [Node(contexts[0])] if columns else []
    variables = [Variable(node.name) for node in recorded]
    for variable in graph.variables.values():
        if variable.name not in contexts:
            others = [parent for parent in variable.parents if parent.name not in contexts]
            parents = others + recorded * (len(others) < len(variable.parents))
            measures = None if variable.measures in contexts else variable.measures
            variables.append(replace(variable, parents=tuple(parents), measures=measures))
    pairs = [pair for pair in graph.bidirected if not any(n.name in contexts for n in pair)]
    named = {**problem.columns, **{node.name: columns for node in recorded}}
    return replace(problem, graph=with_variables(graph, variables, pairs), columns=named)


def _is_hidden(variable: Variable) -> bool:
    return variable.latent and not variable.indexed


def _roles(problem: Problem) -> tuple[set[str], set[str]]:
    """The variables that hold the state, and those that hold the action."""
    assert problem.graph is not None
    binding = Binding(problem.graph, problem.demos, problem.columns)
    actions = {split_node(node).name for node in binding.outcomes}
    return {split_node(node).name for node in binding.treatments} - actions, actions


def _causes(graph: Graph, names: Iterable[str], through: Callable[[Variable], bool]) -> set[str]:
    """The ancestors of `names`, along paths on which every variable passes `through`."""
    found, waiting = set(), list(names)
    while waiting:
        for parent in graph.variables[waiting.pop()].parents:
            if parent.name not in found and through(graph.variables[parent.name]):
                found.add(parent.name)
                waiting.append(parent.name)
    return found
