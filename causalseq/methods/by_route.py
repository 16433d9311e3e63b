"""A linear policy by two-stage least squares along a route, with the tests of that route.

The route comes from a declared graph, from lags that the user gave, or from the method itself.
"""

from collections.abc import Sequence
from dataclasses import replace

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, failure
from causalseq.diagnosis.explanation import Explanation
from causalseq.diagnosis.explanation_graphs import graph_of
from causalseq.diagnosis.findings import Findings, Note
from causalseq.diagnosis.route_checks import independence_check, restriction_checks, strength_check
from causalseq.diagnosis.weighing.decision import Decision
from causalseq.errors import TooFewSteps
from causalseq.graph.structure import split_node
from causalseq.methods.estimate import Estimate
from causalseq.methods.linear_estimates import linear_estimate
from causalseq.methods.method import Problem
from causalseq.stats.anderson_rubin import anderson_rubin
from causalseq.stats.arma import Noise
from causalseq.stats.route import Route, lagged_route
from causalseq.stats.two_stage import TwoStage, two_stage


def by_route(
    problem: Problem, method: str | None, routes: Sequence[Route], findings: Findings
) -> Estimate:
    """Take the most precise of `routes`, and add its tests to what was found so far.

    With no `method`, the estimate is named after the kind of route.
    """
    route, demos, solved = _most_precise(problem, routes)
    stages, weights = solved.stages, solved.estimate
    if stages.has_rank:
        findings = findings.adding(kappa=solved.kappa)
    elif problem.graph is not None:
        needed = stages.states.shape[1]
        rank = failure(Code.RANK, len(stages.correlations), needed=needed, route=route)
        findings = findings.adding(rank)
    elif route.is_regression:
        findings = findings.adding(failure(Code.PROCESS_NOISE, adjusting=True))
    if not route.is_regression:
        groups = len(problem.tangent.policy.groups) if problem.tangent else 0
        findings = findings.adding(strength_check(solved, groups or 1), strength=solved.strength)
    if findings.failed(Code.INSTRUMENT_STRENGTH) and not problem.tangent:
        findings = replace(findings, robust_intervals=anderson_rubin(demos, solved))
    for check in restriction_checks(demos, solved.route, weights.gain):
        findings = findings.adding(replace(check, facts={**check.facts, "route": route}))
    if problem.graph is None and route.memory is not None and not _tested(findings):
        findings = findings.adding(failure(Code.LAG_TESTED))

    name = method or (
        "DoubIL" if not route.is_regression else "Adjustment" if route.given else "BC"
    )
    if problem.tangent:  # the law's own posterior waits until its tangent has settled
        return Estimate(name, problem.tangent.policy, findings, lag=route.lag, route=route)
    clusters, by_episode = len(weights.by_cluster()), weights.partition.by_episode
    kind = Note("clustered_t", clusters=clusters, by_episode=by_episode)
    draws = weights.draws(problem.seed)
    estimate = linear_estimate(problem, name, weights.weights, draws, findings, kind=kind)
    return replace(estimate, lag=route.lag, route=route)


def by_graph(problem: Problem, method: str | None, routes: Sequence[Route | None]) -> Estimate:
    """The most precise of those `routes` that the graph has. With none, it is cloning."""
    graph, demos = problem.routes, problem.demos
    if not (allowed := [route for route in routes if route]):
        other = bool(method and (graph.adjustment() or graph.instruments()))
        lacking = failure(Code.GRAPH_ROUTE, method=method, other_route=other, account=graph.account)
        return by_route(problem, method or "BC", [lagged_route(demos, [0])], Findings((lacking,)))
    estimate = by_route(problem, method, allowed, Findings())
    route = estimate.route
    assert route is not None
    claim = Note("graph_route", route=route, tested=_tested(estimate.findings))
    estimate = estimate.adding(claim, problem.hidden.unlisted_note())
    own = problem.binding.state_variables | problem.binding.action_variables
    remembers = any(split_node(node).name in own for node in problem.hidden.unlisted)
    if remembers or (problem.drawn and problem.drawn.habitual):
        estimate = estimate.adding(failure(Code.NO_DRAWN_HABITS))
    if graph.timeless and estimate.verdict == "identified":
        law = problem.tangent.residuals if problem.tangent else None
        residuals = law(demos) if law else demos.actions - estimate.policy.predict(demos)
        independence = independence_check(demos, residuals)
        estimate = estimate.adding(independence if independence.failed else None)
    if route.is_regression and route.given and graph.claims_markov():
        estimate = estimate.adding(problem.dynamics.markov)
    return estimate


def at_lags(problem: Problem, method: str, lags: Sequence[int]) -> Estimate:
    """The states at these lags as instruments, with no graph. Lag 0 is plain regression."""
    lag, route = min(lags), lagged_route(problem.demos, lags)
    claims = [Note("instruments", lag=lag)]
    if not lag:
        claims = [Note("likelihood", explanation=Explanation()), Note("unconfounded")]
    estimate = by_route(problem, method, [route], Findings().adding(*claims))
    findings = estimate.findings
    doubtful = lag > thresholds.SELF_TESTING_LAG and findings.verdict == "identified"
    if doubtful or findings.verdict == "contradicted":
        decision = problem.weighed()
        findings = replace(findings, weighed=decision.findings.weighed)
        findings = findings.adding(_lag_check(route, decision))
    return replace(estimate, findings=findings, graph=graph_of(Explanation(Noise(lag))))


def against_instruments(decision: Decision) -> Check | None:
    """What the weighing has against taking earlier states as instruments, at any lag."""
    if decision.findings.objection is None and decision.lag is None:
        subject = next(row.subject for row in decision.findings.weighed if row.supported)
        return failure(Code.INSTRUMENTS_EXIST, subject=subject)
    return decision.findings.objection


def _lag_check(route: Route, decision: Decision) -> Check | None:
    if decision.lag is not None and decision.lag <= route.lag:
        return None
    cause = against_instruments(decision)
    state = cause and cause.facts.get("suggested_state")
    return failure(
        Code.LAG_VALID, route=route, needed=decision.lag, cause=cause, suggested_state=state
    )


def _tested(findings: Findings) -> bool:
    return any(check.p_value is not None for check in findings.checks)


def _most_precise(
    problem: Problem, routes: Sequence[Route]
) -> tuple[Route, Demonstrations, TwoStage]:
    """The route, the log in which it was solved, and the solution."""
    solved, refusals = [], []
    for route in routes:
        try:
            demos, own = problem.along(route)
            solved.append((route, demos, two_stage(demos, own)))
        except TooFewSteps as error:  # this route reaches further back than the episodes do
            refusals.append(error)
    if not solved:
        raise refusals[0]

    def demerits(each: TwoStage) -> tuple[bool, bool, bool, float]:
        weak = strength_check(each).failed
        return not each.stages.has_rank, bool(each.route.conditions), weak, each.expected_error

    return min(solved, key=lambda found: demerits(found[2]))
