"""Auto: the most accurate route that the graph, the data and the access support."""

from __future__ import annotations

from dataclasses import dataclass

from causalseq.inference.result import Fit
from causalseq.inference.usual_graphs import noise_of
from causalseq.inference.weighing import weigh
from causalseq.methods.adjustment import by_last_step
from causalseq.methods.base import Offline, Problem, is_sequential
from causalseq.methods.by_graph import by_graph
from causalseq.methods.graph_routes import GraphRoutes
from causalseq.methods.hidden import hidden_contexts
from causalseq.methods.linear import Solution
from causalseq.methods.noise_model import NoiseModel, by_likelihood
from causalseq.methods.routing import by_finding


@dataclass(frozen=True)
class Auto(Offline):
    """Choose the method, and say why.

    A graph decides the route. With none, the usual explanations of a log are weighed against one
    another, and `fit.graph` is the one that was settled on. Given `env=` or `expert=`, it may
    learn online.
    """

    def _run(self, problem: Problem) -> Fit:
        offline_only = problem.env is None and problem.expert is None
        if offline_only and not problem.demos.discrete and not is_sequential(problem.policy):
            fit = offline(problem)
            if fit.verdict != "unidentified" or not hidden_contexts(problem):
                return fit
        from causalseq.methods.access import choose

        return choose(problem)

    def _solve(self, problem: Problem) -> Solution:
        if problem.graph is None:
            finding = weigh(problem.demos, problem.dynamics)
            if finding.fitted is None and finding.lag is None:
                return by_last_step(problem, finding.diagnosis)
            if finding.fitted is None:
                return by_finding(problem, "DoubIL", finding)
            return by_likelihood(problem, finding.fitted, finding.diagnosis, finding.graph)
        noise = noise_of(problem.graph)
        if (
            noise is not None and noise.offset
        ):  # no instrument survives an offset, but it can be fitted
            return NoiseModel()._solve(problem)
        graph = GraphRoutes(problem)
        adjustment = graph.adjustment()
        routes = [adjustment] if adjustment else []
        if adjustment is None or adjustment.given:
            routes += graph.instruments()
        return by_graph(problem, graph, routes, None)


def offline(problem: Problem) -> Fit:
    """`Auto` from the log alone, for continuous actions and a policy without memory."""
    return Offline._run(Auto(), problem)
