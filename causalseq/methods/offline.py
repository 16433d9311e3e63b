"""The base of the methods that take a continuous action for the expert's plus noise."""

from __future__ import annotations

from abc import abstractmethod

from causalseq.errors import InputError
from causalseq.methods.estimate import Estimate
from causalseq.methods.history import with_history
from causalseq.methods.linear_estimates import with_linear_checks
from causalseq.methods.method import Method, Problem, require_continuous
from causalseq.methods.networks.alternation import fit_network
from causalseq.methods.networks.clone import Clone, NetworkFit


class Offline(Method):
    """A subclass writes `_linear`, and `_network` if it also fits networks.

    This class adds a window of history, and the checks that every linear estimate must pass.
    """

    def _estimate(self, problem: Problem) -> Estimate:
        name, traits = type(self).__name__, problem.traits
        require_continuous(problem.demos, name)
        if not traits.deconfoundable:
            raise InputError(
                f"{name} cannot fit a {type(problem.policy).__name__} policy. Use Linear or MLP, "
                "with history= if the expert has memory."
            )
        if traits.history:
            return with_history(self, problem)
        if traits.linear:
            return with_linear_checks(problem, self._linear(problem))
        return fit_network(self, problem)

    @abstractmethod
    def _linear(self, problem: Problem) -> Estimate:
        """Estimate a linear policy, with `by_route` or `linear_estimate`."""

    def _network(self, problem: Problem, clone: Clone, linear: Estimate) -> NetworkFit:
        """Take a cloned network along the route, or to the noise model, that `linear` found."""
        raise InputError(f"{type(self).__name__} fits only policy=Linear().")

    def _pilot(self, problem: Problem) -> Estimate | None:
        """If `_linear` would weigh every explanation, a quick estimate under the commonest."""
        return None
