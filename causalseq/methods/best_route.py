"""The most accurate offline route for continuous actions, whichever method takes it."""

from dataclasses import dataclass
from typing import ClassVar

from causalseq.diagnosis.check import Code
from causalseq.diagnosis.findings import Findings
from causalseq.diagnosis.weighing.decision import Decision
from causalseq.methods.adjustment import by_last_step
from causalseq.methods.by_likelihood import by_likelihood
from causalseq.methods.by_route import by_graph
from causalseq.methods.doubil import DoubIL
from causalseq.methods.estimate import Estimate
from causalseq.methods.exogenous import by_exogenous
from causalseq.methods.instrumental import at_found_lag
from causalseq.methods.method import Problem
from causalseq.methods.networks.clone import Clone, NetworkFit
from causalseq.methods.noise_model import NoiseModel, needs_likelihood
from causalseq.methods.offline import Offline


@dataclass(frozen=True)
class BestRoute(Offline):
    """A graph decides the route. With none, the explanations of the log are weighed."""

    _takes_graph: ClassVar = True

    def _linear(self, problem: Problem) -> Estimate:
        if problem.graph is not None:
            return self._from_graph(problem)
        decision = problem.weighed(problem.traits.habits)
        if other := self._by_exogenous(problem, decision):
            return other
        if decision.fitted is not None:
            found = decision.fitted.explanation
            name = "NoiseModel" if found.size or found.limits or found.sensor else "BC"
            return by_likelihood(problem, name, decision)
        if decision.lag is not None:
            return at_found_lag(problem, "DoubIL", decision)
        return by_last_step(problem, decision.findings)

    def _by_exogenous(self, problem: Problem, decision: Decision) -> Estimate | None:
        """For noise that no likelihood describes, or that may move the states by itself."""
        said, demos = problem.traits.habits, problem.demos
        found = decision.findings
        unexplained = found.failed(Code.EXPLAINED) and not problem.dynamics.endogenous
        # No instrument mends a habit, so none may overrule the signs of one.
        stuck = (unexplained or found.failed(Code.STATE_COMPLETE)) and not decision.habitual
        required = said and (said.fewest(len(demos.state_names)) or problem.sides is not None)
        if not (stuck and demos.exogenous_names) or required:
            return None
        estimate = by_exogenous(problem, "DoubIL", Findings(weighed=decision.findings.weighed))
        tested = any(check.p_value is not None for check in estimate.findings.checks)
        return estimate if estimate.verdict == "identified" and tested else None

    def _from_graph(self, problem: Problem) -> Estimate:
        if needs_likelihood(problem):
            estimate, drawn = NoiseModel()._linear(problem), problem.drawn
            # Lags that lie apart may be each column's own delay, or else a memory that is no habit.
            guessed = problem.policy is None and drawn is not None and drawn.wanted.delay is None
            if not (guessed and estimate.findings.failed(Code.INNOVATIONS)):
                return estimate
        graph = problem.routes
        if plain := graph.cloning():
            return by_graph(problem, None, [plain])
        return by_graph(problem, None, [graph.adjustment(), *graph.instruments()])

    def _network(self, problem: Problem, clone: Clone, linear: Estimate) -> NetworkFit:
        # DoubIL adjusts, or leaves the clone be, if the state is its own instrument on the route.
        method = NoiseModel() if linear.route is None else DoubIL()
        return method._network(problem, clone, linear)

    def _pilot(self, problem: Problem) -> Estimate | None:
        return NoiseModel()._pilot(problem)
