"""The most accurate offline route for continuous actions, whichever method takes it."""

from dataclasses import dataclass
from typing import ClassVar

from causalseq.diagnosis.weighing.decision import weigh
from causalseq.methods.adjustment import by_last_step
from causalseq.methods.by_route import by_graph
from causalseq.methods.doubil import DoubIL
from causalseq.methods.estimate import Estimate
from causalseq.methods.instrumental import at_found_lag
from causalseq.methods.method import Problem
from causalseq.methods.networks.clone import Clone, NetworkFit
from causalseq.methods.noise_model import NoiseModel, by_likelihood, noise_with_offset
from causalseq.methods.offline import Offline


@dataclass(frozen=True)
class BestRoute(Offline):
    """A graph decides the route. With none, the explanations of the log are weighed."""

    _takes_graph: ClassVar = True

    def _linear(self, problem: Problem) -> Estimate:
        if problem.graph is not None:
            return self._from_graph(problem)
        decision = weigh(problem.demos, problem.dynamics)
        if decision.fitted is not None:
            name = "NoiseModel" if decision.fitted.explanation.size else "BC"
            return by_likelihood(problem, name, decision)
        if decision.lag is not None:
            return at_found_lag(problem, "DoubIL", decision)
        return by_last_step(problem, decision.findings)

    def _from_graph(self, problem: Problem) -> Estimate:
        if noise_with_offset(problem):
            return NoiseModel()._linear(problem)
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
