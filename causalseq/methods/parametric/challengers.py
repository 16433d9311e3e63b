"""The same law along other routes, for a log that nothing explains."""

from dataclasses import dataclass, replace
from functools import cached_property

from causalseq.diagnosis.findings import Findings
from causalseq.methods.by_route import by_route
from causalseq.methods.candidates import Challenger, Split, spare_routes
from causalseq.methods.estimate import Estimate
from causalseq.methods.method import Problem
from causalseq.methods.parametric.alternation import Refit, along, tangent_at
from causalseq.methods.parametric.estimates import policy_at, with_posterior
from causalseq.methods.parametric.peaks import Peak, climb
from causalseq.policies.base import Policy
from causalseq.stats.route import Route


@dataclass(frozen=True, eq=False)
class LawAlongRoute(Challenger):
    """It starts from the `clone`, which no wrong explanation has led astray."""

    problem: Problem
    route: Route
    clone: Peak
    nearest: Peak

    def policy(self, split: Split) -> Policy:
        return Refit(self._peak)(split.withheld)

    def estimate(self, problem: Problem) -> Estimate:
        problem = problem.at(tangent_at(self._peak))
        estimate = by_route(problem, None, [self.route], Findings())
        estimate = with_posterior(problem, estimate, [self._peak])
        return replace(estimate, bc=policy_at(self.clone, None))

    @cached_property
    def _peak(self) -> Peak:
        peak = self.clone
        for _ in range(2):  # the instruments and their weights are those of the last tangent
            target = along(self.nearest.target.law, self.problem.at(tangent_at(peak)), self.route)
            peak = climb(target, target.start(peak.point.shared, peak.point))
        return peak


def law_challengers(problem: Problem, nearest: Estimate) -> dict[str, Challenger]:
    assert nearest.refits is not None
    peaks = [each.peak for each in nearest.refits]
    routes = spare_routes(problem.replayed)
    return {name: LawAlongRoute(problem, route, *peaks) for name, route in routes.items()}
