"""Behavioural cloning: regress the action on the state.

    minimise  E[(a − π(s))²],  or for discrete actions  −E[log π(a | s)]

It finds the expert only if E[noise | s] = 0. Its posterior assumes so, and its checks test that.
"""

from dataclasses import dataclass
from typing import ClassVar

from causalseq.methods.by_route import at_lags, by_graph
from causalseq.methods.cloning import by_maximum_likelihood
from causalseq.methods.estimate import Estimate
from causalseq.methods.method import Problem
from causalseq.methods.networks.clone import Clone, NetworkFit
from causalseq.methods.offline import Offline


@dataclass(frozen=True)
class BC(Offline):
    """Behavioural cloning. Its posterior assumes no confounding, and its verdict tests that."""

    _takes_graph: ClassVar = True

    def _estimate(self, problem: Problem) -> Estimate:
        if problem.demos.discrete or not problem.traits.deconfoundable:
            return by_maximum_likelihood(problem)
        return super()._estimate(problem)

    def _linear(self, problem: Problem) -> Estimate:
        if problem.graph is None:
            return at_lags(problem, "BC", [0])
        return by_graph(problem, "BC", [problem.routes.cloning()])

    def _network(self, problem: Problem, clone: Clone, linear: Estimate) -> NetworkFit:
        return clone.fit
