"""What a declared graph says about a hidden context."""

from __future__ import annotations

from dataclasses import replace

from causalseq.graph.causal_graph import with_variables
from causalseq.graph.structure import Node, Variable
from causalseq.methods.base import Problem
from causalseq.methods.hidden import causes, hidden_contexts, roles


def shows_in_states(problem: Problem) -> bool:
    """Whether the graph lets a context move the states other than through the expert's actions."""
    assert problem.graph is not None
    states, actions = roles(problem)
    behind = causes(problem.graph, states, lambda variable: variable.name not in actions)
    return not behind.isdisjoint(hidden_contexts(problem))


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
