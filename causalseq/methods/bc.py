"""Behavioural cloning: regress the action on the state."""

from __future__ import annotations

from dataclasses import dataclass

from causalseq.inference.result import Fit
from causalseq.methods.base import Offline, Problem, is_sequential
from causalseq.methods.by_graph import by_graph
from causalseq.methods.graph_routes import GraphRoutes
from causalseq.methods.linear import Solution
from causalseq.methods.routing import at_lags


@dataclass(frozen=True)
class BC(Offline):
    """Behavioural cloning. Its posterior assumes no confounding, and its verdict tests that."""

    def _run(self, problem: Problem) -> Fit:
        if problem.demos.discrete or is_sequential(problem.policy):
            from causalseq.methods.cloning import clone

            return clone(problem)
        return super()._run(problem)

    def _solve(self, problem: Problem) -> Solution:
        if problem.graph is None:
            return at_lags(problem, "BC", [0])
        graph = GraphRoutes(problem)
        route = graph.adjustment()
        return by_graph(problem, graph, [route] if route and not route.given else [], "BC")
