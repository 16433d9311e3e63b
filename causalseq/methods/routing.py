"""Linear fits by a route: choose it from the graph, the lag or the data; solve it; test it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causalseq.data import Demonstrations
from causalseq.errors import InputError, whole_number
from causalseq.graph import Graph
from causalseq.inference import findings
from causalseq.inference.arma import Noise
from causalseq.inference.cells import partition, study_sample
from causalseq.inference.diagnosis import Check, Diagnosis
from causalseq.inference.explanation import Explanation
from causalseq.inference.restrictions import restriction_checks
from causalseq.inference.routes import Route, lagged_route
from causalseq.inference.structure import dynamics
from causalseq.inference.two_stage import WEAK, TwoStage, two_stage
from causalseq.inference.usual_graphs import graph_of
from causalseq.inference.weak import anderson_rubin
from causalseq.inference.weighing import Finding, weigh
from causalseq.methods.base import Problem
from causalseq.methods.graph_routes import GraphRoutes
from causalseq.methods.linear import Solution
from causalseq.phrases import listed

Lags = int | Sequence[int] | None
_FURTHEST_LAG, _MOST_LAGS = 1000, 50
_STACK = 3
# Past this lag a route's own tests have little power, so the explanations are weighed as well.
_SELF_TESTING = 2


def checked_lags(lag: Lags) -> tuple[int, ...]:
    """The user's `lag=` as sorted lags; empty for None."""
    if lag is None:
        return ()
    lags = np.ravel(np.array(lag, dtype=object)).tolist()
    if not 0 < len(lags) <= _MOST_LAGS:
        raise InputError(f"lag= takes from 1 to {_MOST_LAGS} lags, not {len(lags)}.")
    return tuple(sorted({whole_number("lag", each, most=_FURTHEST_LAG) for each in lags}))


def by_instruments(problem: Problem, method: str, lag: Lags) -> Solution:
    """Two-stage least squares at the given lags, or else the graph's, or else the data's."""
    lags = checked_lags(lag)
    if problem.graph is not None:
        graph = GraphRoutes(problem)
        if lags:
            return by_graph(problem, graph, [graph.at(lags)], method)
        plain = graph.adjustment()  # an unconfounded state is its own instrument
        candidates = graph.instruments() or ([plain] if plain and not plain.given else [])
        return by_graph(problem, graph, candidates, method)
    if lags:
        return at_lags(problem, method, lags)
    return by_finding(problem, method, weigh(problem.demos))


def at_lags(problem: Problem, method: str, lags: Sequence[int]) -> Solution:
    """The states at these lags as instruments; lag 0 is plain regression."""
    lag, demos = min(lags), problem.demos
    claim = findings.at_lag(lag) if lag else findings.unconfounded()
    solution = solve(problem, [lagged_route(demos, lags)], claim, method)
    solution = replace(solution, graph=finite_graph(lag))
    diagnosis = solution.diagnosis
    if diagnosis.verdict == "contradicted" or (lag > _SELF_TESTING and diagnosis.verdict != "weak"):
        diagnosis = _reconsidered(diagnosis, weigh(demos), lag)
    return replace(solution, diagnosis=diagnosis)


def by_finding(problem: Problem, method: str, finding: Finding) -> Solution:
    """Instruments from the lag at which the data say that the noise ends."""
    lag, found = max(finding.lag or 0, 1), finding.diagnosis
    routes = [lagged_route(problem.demos, range(lag, lag + count)) for count in (1, _STACK)]
    if found.verdict == "identified" and finding.lag is None:
        found = _no_instruments(found)
    elif found.verdict == "identified" and finding.fitted is not None:
        claim = findings.at_lag(lag)
        reason = f"The log is explained by {finding.fitted.explanation}. {claim.reason}"
        found = replace(claim, reason=reason, explanations=found.explanations)
    return replace(solve(problem, routes, found, method), graph=finding.graph)


def by_graph(
    problem: Problem, graph: GraphRoutes, routes: Sequence[Route], method: str | None
) -> Solution:
    """The most precise of these routes. With no `method`, it is named after the route."""
    if not routes:
        cloned = solve(problem, [lagged_route(problem.demos, [0])], _no_route(graph, method), "BC")
        return replace(cloned, method=method or "BC")
    solution = solve(problem, routes, findings.by_graph("", False), method)
    route, diagnosis = solution.basis, solution.diagnosis
    assert isinstance(route, Route)
    if diagnosis.verdict == "identified":
        claim = findings.by_graph(_described(route, problem.demos), _was_tested(diagnosis))
        diagnosis = replace(diagnosis, reason=claim.reason)
        if graph.timeless:
            diagnosis = _resting_on_independence(diagnosis, problem.demos, solution.weights)
    if route.given and _is_regression(route, problem.demos) and graph.claims_markov():
        diagnosis = resting_on_markov(diagnosis, problem.demos)
    if diagnosis.verdict == "contradicted":
        advice = "Fit without the graph to see which explanation the data support, then mend it."
        diagnosis = replace(
            diagnosis, reason=f"The graph does not fit. {diagnosis.reason}", advice=advice
        )
    if unlisted := graph.binding.unlisted_inputs():
        warning = (
            f"In the graph the action also depends on {listed(unlisted)}, which the state leaves "
            "out. The coefficients are the state's own effects, not the expert's whole rule."
        )
        diagnosis = replace(diagnosis, warnings=(*diagnosis.warnings, warning))
    return replace(solution, diagnosis=diagnosis)


def solve(
    problem: Problem, routes: Sequence[Route], claim: Diagnosis, method: str | None
) -> Solution:
    """Estimate by the best of `routes`. An `identified` claim must survive the route's tests."""
    demos = problem.demos
    route, solved = _most_precise(demos, routes)
    regression = _is_regression(route, demos)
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
            diagnosis, solved, _described(route, demos), regression or problem.graph is not None
        )
    rests_on_tests = problem.graph is None and route.memory is not None
    if diagnosis.verdict == "identified" and rests_on_tests and not _was_tested(diagnosis):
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


def resting_on_markov(diagnosis: Diagnosis, demos: Demonstrations) -> Diagnosis:
    """Adjusting for the last step is only valid if that step is all that matters."""
    if diagnosis.verdict != "identified" or not dynamics(study_sample(demos)).markov.failed:
        return diagnosis
    reason = (
        "Adjustment needs exactly measured Markov states, and older steps help to predict these."
    )
    advice = "Use Auto or DoubIL, which a noisy sensor does not mislead."
    return replace(diagnosis, verdict="contradicted", reason=reason, advice=advice)


def _resting_on_independence(
    diagnosis: Diagnosis, demos: Demonstrations, weights: np.ndarray
) -> Diagnosis:
    """A graph with no time index takes the rows for independent cases."""
    residuals = demos.actions - demos.states @ weights[:, :-1].T
    alone = replace(demos, states=np.zeros_like(demos.states), actions=residuals)
    check = restriction_checks(alone, Route((), memory=0), np.zeros_like(weights[:, :-1]))[-1]
    if not check.failed:
        return diagnosis
    reason = f"It has no time index, so it takes the rows for independent, but {check.detail}."
    return replace(
        diagnosis, verdict="contradicted", reason=reason, checks=(*diagnosis.checks, check)
    )


def _was_tested(diagnosis: Diagnosis) -> bool:
    return any(check.p_value is not None for check in diagnosis.checks)


def finite_graph(order: int) -> Graph:
    return graph_of(Explanation(Noise(order)), "noisy")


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


def _is_regression(route: Route, demos: Demonstrations) -> bool:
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


def _reconsidered(diagnosis: Diagnosis, finding: Finding, lag: int) -> Diagnosis:
    """A verdict at a given lag, in the light of what the data alone say."""
    found, rejected = finding.diagnosis, diagnosis.verdict == "contradicted"
    diagnosis = replace(diagnosis, explanations=found.explanations)
    if finding.lag is not None and finding.lag <= lag:
        return diagnosis
    if found.verdict == "identified" and finding.lag is None:
        found = _no_instruments(found)
    elif found.verdict == "identified":
        reason = f"Only states from {finding.lag} or more steps earlier are free of the noise."
        advice = f"Use Auto, or DoubIL(lag={finding.lag}) (--lag {finding.lag})."
        found = replace(found, reason=reason, advice=advice)
    return replace(
        diagnosis,
        verdict="contradicted",
        reason=f"{diagnosis.reason} {found.reason}" if rejected else found.reason,
        advice=found.advice,
        suggested_state=found.suggested_state,
    )


def _no_instruments(found: Diagnosis) -> Diagnosis:
    name = next(row["name"] for row in found.explanations if row["supported"])
    reason = f"The log is explained by {name}, under which no earlier state is an instrument."
    advice = "Use Auto or NoiseModel, which allow for that."
    return Diagnosis("contradicted", reason, advice, explanations=found.explanations)


def _no_route(graph: GraphRoutes, method: str | None) -> Diagnosis:
    fallback = (
        "The policy and intervals given are behavioural cloning's, and assume no confounding."
    )
    if method and (graph.adjustment() or graph.instruments()):
        reason = f"The graph does not support {method}. {graph.explanation} {fallback}"
        return Diagnosis("unidentified", reason, "Use Auto, which takes the graph's own route.")
    advice = "Record the variable that confounds the log, or an instrument; or learn with env=."
    return Diagnosis("unidentified", f"{graph.explanation} {fallback}", advice)


def _described(route: Route, demos: Demonstrations) -> str:
    given = listed(route.given, 4)
    if not _is_regression(route, demos):
        return f"the instruments {listed(route.instruments, 4)}" + f" given {given}" * bool(given)
    return f"adjustment for {given}" if given else "plain regression (behavioural cloning)"
