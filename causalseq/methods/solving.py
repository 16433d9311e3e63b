"""Estimate a linear policy by a route, and test what the route claims."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from causalseq.data import Demonstrations
from causalseq.errors import InputError
from causalseq.inference.cells import partition
from causalseq.inference.diagnosis import Check, Diagnosis
from causalseq.inference.restrictions import restriction_checks
from causalseq.inference.routes import Route, lagged_route
from causalseq.inference.two_stage import WEAK, TwoStage, two_stage
from causalseq.inference.weak import anderson_rubin
from causalseq.methods.base import Problem
from causalseq.methods.linear import Solution
from causalseq.phrases import listed


def solve(
    problem: Problem, routes: Sequence[Route], claim: Diagnosis, method: str | None
) -> Solution:
    """Estimate by the best of `routes`. An `identified` claim must survive the route's tests."""
    demos = problem.demos
    route, solved = _most_precise(demos, routes)
    regression = is_regression(route, demos)
    checks = restriction_checks(demos, route, solved.estimate.gain)
    measures = {}
    if solved.stages.has_rank:
        measures["kappa"] = solved.kappa
    if not regression:
        measures["strength"] = solved.strength
        checks.insert(0, _strength_check(solved))
    diagnosis = replace(claim, checks=(*claim.checks, *checks), measures=measures)
    if claim.verdict == "identified":
        diagnosis = _tested(
            diagnosis, solved, described(route, demos), regression or problem.graph is not None
        )
    rests_on_tests = problem.graph is None and route.memory is not None
    if diagnosis.verdict == "identified" and rests_on_tests and not was_tested(diagnosis):
        reason = "The log has too few consecutive steps to test how long its noise lasts."
        advice = "Record longer episodes, or declare the graph that you believe."
        diagnosis = replace(diagnosis, verdict="weak", reason=reason, advice=advice)
    if not regression and solved.strength < WEAK:
        diagnosis = replace(diagnosis, robust_intervals=anderson_rubin(demos, solved))
    shares = solved.estimate.shares()
    kind = (
        f"Student's t, from a flat prior and a normal model of the estimating equations summed "
        f"within {len(shares)} {solved.estimate.partition.unit}."
    )
    name = method or ("DoubIL" if not regression else "Adjustment" if route.given else "BC")
    draws = solved.estimate.draws(problem.seed)[None]
    return Solution(name, solved.estimate.weights, draws, kind, diagnosis, route.lag, route)


def resting_on_markov(diagnosis: Diagnosis, problem: Problem) -> Diagnosis:
    """Adjusting for the last step is only valid if that step is all that matters."""
    if diagnosis.verdict != "identified" or not problem.dynamics.markov.failed:
        return diagnosis
    reason = (
        "Adjustment needs exactly measured Markov states, and older steps help to predict these."
    )
    advice = "Use Auto or DoubIL, which a noisy sensor does not mislead."
    return replace(diagnosis, verdict="contradicted", reason=reason, advice=advice)


def was_tested(diagnosis: Diagnosis) -> bool:
    return any(check.p_value is not None for check in diagnosis.checks)


def described(route: Route, demos: Demonstrations) -> str:
    given = listed(route.given, 4)
    if not is_regression(route, demos):
        return f"the instruments {listed(route.instruments, 4)}" + f" given {given}" * bool(given)
    return f"adjustment for {given}" if given else "plain regression (behavioural cloning)"


def _most_precise(demos: Demonstrations, routes: Sequence[Route]) -> tuple[Route, TwoStage]:
    solved, refusals = [], []
    for route in routes:
        try:
            cells = partition(demos, len(route.instruments) + len(route.given))
            solved.append((route, two_stage(demos, route, cells)))
        except InputError as error:  # this route reaches further back than the episodes do
            refusals.append(error)
    if not solved:
        raise refusals[0]

    def merit(pair: tuple[Route, TwoStage]) -> tuple[bool, bool, bool, float]:
        route, fit = pair
        return (
            not fit.stages.has_rank,
            bool(route.conditions),
            fit.strength < WEAK,
            fit.expected_error,
        )

    return min(solved, key=merit)


def is_regression(route: Route, demos: Demonstrations) -> bool:
    return route.instruments == lagged_route(demos, [0]).instruments


def _strength_check(solved: TwoStage) -> Check:
    name = "Joint instrument strength"
    if not solved.stages.has_rank:
        return Check(name, "failed", "some combination of the states is not moved at all")
    shown = "over 10,000" if solved.strength > 1e4 else f"{solved.strength:,.1f}"
    detail = (
        f"F is {shown} in the weakest direction ({WEAK} is needed); kappa is {solved.kappa:.3g}"
    )
    return Check(name, "failed" if solved.strength < WEAK else "passed", detail)


def _tested(diagnosis: Diagnosis, solved: TwoStage, route: str, needs_rank: bool) -> Diagnosis:
    stages = solved.stages
    if needs_rank and not stages.has_rank:
        return replace(
            diagnosis,
            verdict="unidentified",
            reason=f"In this log, the use of {route} leaves only {len(stages.correlations)} of the "
            f"state's {stages.states.shape[1]} directions to learn from. In the others, the policy "
            "given is behavioural cloning's.",
            advice="Record more instruments, or a log whose states are each disturbed.",
        )
    if solved.strength < WEAK:
        return replace(
            diagnosis,
            verdict="weak",
            reason="The instruments (earlier states, unless a graph names others) hardly predict "
            "some combination of the present states, so the gain on it is mostly guesswork, even "
            "if each state alone is well predicted.",
            advice="Use the nearest valid lag, drop state columns that nearly repeat others, or "
            "record more episodes.",
        )
    if failed := [check.detail for check in diagnosis.checks if check.failed]:
        reason = f"The data reject {route}: {', and '.join(failed)}."
        return replace(diagnosis, verdict="contradicted", reason=reason, advice="Try a longer lag.")
    return diagnosis
