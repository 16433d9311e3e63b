"""Adjustment: regress the action on the state, holding the confounding paths fixed."""

from __future__ import annotations

from dataclasses import dataclass, replace

from causalseq.inference import findings
from causalseq.inference.arma import Noise
from causalseq.inference.diagnosis import Diagnosis
from causalseq.inference.explanation import Explanation
from causalseq.inference.routes import Route, terms
from causalseq.inference.usual_graphs import graph_of
from causalseq.methods.base import Offline, Problem
from causalseq.methods.by_graph import by_graph
from causalseq.methods.graph_routes import GraphRoutes
from causalseq.methods.linear import Solution
from causalseq.methods.solving import resting_on_markov, solve


@dataclass(frozen=True)
class Adjustment(Offline):
    """Regression with the graph's adjustment set or, with no graph, the last state and action.

    The latter works for action noise of any memory, but only if the dynamics add fresh noise of
    their own and the states are measured exactly.
    """

    def _solve(self, problem: Problem) -> Solution:
        if problem.graph is not None:
            graph = GraphRoutes(problem)
            route = graph.adjustment()
            return by_graph(problem, graph, [route] if route else [], "Adjustment")
        return by_last_step(problem, findings.by_adjustment())


def by_last_step(problem: Problem, claim: Diagnosis) -> Solution:
    """Adjust for the last state and action."""
    demos = problem.demos
    route = Route(terms(demos.state_names, [0]), terms(demos.state_names + demos.action_names, [1]))
    solution = solve(problem, [route], claim, "Adjustment")
    return replace(
        solution,
        diagnosis=resting_on_markov(solution.diagnosis, problem),
        graph=graph_of(Explanation(Noise(autoregressive=1)), "noisy"),
    )
