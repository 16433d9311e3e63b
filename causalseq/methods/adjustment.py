"""Adjustment: regress the action on the state, holding the confounding paths fixed.

If w blocks every back-door path from the state to the action, then

    E[a | s, w] = π(s) + g(w),

and regression on both recovers π, wherever s still varies once w is fixed.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

from causalseq.diagnosis.explanation import Explanation
from causalseq.diagnosis.explanation_graphs import graph_of
from causalseq.diagnosis.findings import Findings, Note
from causalseq.methods.by_route import by_graph, by_route
from causalseq.methods.control_function import with_controls
from causalseq.methods.estimate import Estimate
from causalseq.methods.method import Problem
from causalseq.methods.networks.clone import Clone, NetworkFit
from causalseq.methods.networks.critic import given_features
from causalseq.methods.offline import Offline
from causalseq.stats.arma import Noise
from causalseq.stats.least_squares import residualise
from causalseq.stats.route import Route, present_state, whole_steps


@dataclass(frozen=True)
class Adjustment(Offline):
    """Regression with the graph's adjustment set or, with no graph, the last state and action.

    The latter works for action noise of any memory, but only if the dynamics add fresh noise of
    their own and the states are measured exactly.
    """

    _takes_graph: ClassVar = True

    def _linear(self, problem: Problem) -> Estimate:
        if problem.graph is not None:
            return by_graph(problem, "Adjustment", [problem.routes.adjustment()])
        return by_last_step(problem, Findings().adding(Note("adjustment")))

    def _network(self, problem: Problem, clone: Clone, linear: Estimate) -> NetworkFit:
        assert linear.route is not None
        return adjusted(clone, linear.route)


def by_last_step(problem: Problem, findings: Findings) -> Estimate:
    """Adjust for the last state and action, which is valid only if the states are Markov."""
    state = present_state(problem.demos)
    route = Route(state, state, given=whole_steps(problem.demos, [1]))
    estimate = by_route(problem, "Adjustment", [route], findings).adding(problem.dynamics.markov)
    return replace(estimate, graph=graph_of(Explanation(Noise(autoregressive=1))))


def adjusted(clone: Clone, route: Route) -> NetworkFit:
    """A network for π, with g linear in learned features of what is given."""
    if not route.given:
        return clone.fit
    sample = clone.sample
    _, rows = sample.lagged(route.given)
    given = given_features(sample, route.given, clone.basis, rows)[:, 1:]
    trained, refit = with_controls(clone, given, rows, "Adjusting")
    network, _ = trained.finished(rows)
    return clone.regressed(network, rows, lambda _, columns: residualise(columns, given), refit)
