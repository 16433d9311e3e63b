"""What DoubIL and ResiduIL share: the choice of instruments, and the linear case.

Both seek the policy that meets the conditional moment restriction

    E[a − π(s) | z] = 0,

for an instrument z that the noise has not reached, such as a state from before it began. With a
linear policy and a linear first stage or critic, both come to two-stage least squares.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from causalseq.diagnosis.explanation_graphs import graph_of
from causalseq.diagnosis.findings import Findings, Note
from causalseq.diagnosis.weighing.decision import Decision
from causalseq.errors import InputError, whole_number
from causalseq.methods.adjustment import adjusted
from causalseq.methods.by_route import against_instruments, at_lags, by_graph, by_route
from causalseq.methods.estimate import Estimate
from causalseq.methods.exogenous import by_exogenous
from causalseq.methods.method import Problem
from causalseq.methods.moment_fit import Moments
from causalseq.methods.networks.clone import Clone, NetworkFit
from causalseq.methods.networks.finite_noise import FiniteNoise
from causalseq.methods.networks.first_stage import FirstStage
from causalseq.methods.offline import Offline
from causalseq.stats.route import lagged_route

Lags = int | Sequence[int] | None
_FURTHEST_LAG, _MOST_LAGS = 1000, 50
_STACK = 3


class Instrumental(Offline):
    """The instruments are the states at `lag`; or else the graph's; or else the data's."""

    _takes_graph: ClassVar = True

    lag: Lags

    def __post_init__(self) -> None:
        checked_lags(self.lag)

    @abstractmethod
    def _descend(self, problem: Problem, moments: Moments) -> NetworkFit:
        """The method's own way to meet the restriction with a network."""

    def _linear(self, problem: Problem) -> Estimate:
        name, lags = type(self).__name__, checked_lags(self.lag)
        if problem.graph is not None:
            graph = problem.routes  # in which an unconfounded state is its own instrument
            routes = [graph.at(lags)] if lags else graph.instruments()
            return by_graph(problem, name, routes or [graph.cloning()])
        if lags:
            return at_lags(problem, name, lags)
        decision = problem.weighed()
        if decision.lag is None and problem.demos.exogenous_names:
            # The noise may last for ever, but no instrument mends a habit that the policy lacks.
            found = decision.findings
            kept = Findings(weighed=found.weighed).adding(
                found.objection if decision.habitual else None
            )
            return by_exogenous(problem, name, kept)
        return at_found_lag(problem, name, decision)

    def _network(self, problem: Problem, clone: Clone, linear: Estimate) -> NetworkFit:
        route = linear.route
        assert route is not None
        if route.conditions:
            raise InputError(
                "The graph's instruments each need a conditioning set of their own, and that "
                "identifies only a linear policy. Use policy=Linear()."
            )
        if set(route.regressors) <= set(route.instruments):
            return adjusted(clone, route)
        noise = None
        if problem.graph is None and self.lag is None and route.memory is not None:
            route = lagged_route(clone.sample.demos, [route.lag])
            noise = FiniteNoise(clone.sample, route.lag)
        return self._descend(problem, Moments.of(clone, FirstStage.of(clone, route, noise)))

    def _pilot(self, problem: Problem) -> Estimate | None:
        if self.lag is not None:
            return None
        return by_route(problem, None, [lagged_route(problem.demos, [1])], Findings())


def checked_lags(lag: Lags) -> tuple[int, ...]:
    """The user's `lag=` as sorted lags; empty for None."""
    if lag is None:
        return ()
    lags = np.ravel(np.array(lag, dtype=object)).tolist()
    if not 0 < len(lags) <= _MOST_LAGS:
        raise InputError(f"lag= takes from 1 to {_MOST_LAGS} lags, not {len(lags)}.")
    return tuple(sorted({whole_number("lag", each, most=_FURTHEST_LAG) for each in lags}))


def at_found_lag(problem: Problem, method: str, decision: Decision) -> Estimate:
    """Instruments from the lag at which the data say that the noise ends."""
    lag, findings = max(decision.lag or 0, 1), decision.findings
    if findings.objection is None and (decision.fitted or decision.lag is None):
        # The weighing chose another route, and its claims and checks are not this one's.
        claim = Note("instruments", lag=lag, explanation=decision.explanation)
        findings = Findings(weighed=findings.weighed).adding(against_instruments(decision) or claim)
    routes = [lagged_route(problem.demos, range(lag, lag + count)) for count in (1, _STACK)]
    return replace(
        by_route(problem, method, routes, findings), graph=graph_of(decision.explanation)
    )
