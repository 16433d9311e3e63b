"""A linear fit by the routes that a declared graph allows, and the verdict on that graph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causalseq.data import Demonstrations
from causalseq.inference import findings
from causalseq.inference.diagnosis import Diagnosis
from causalseq.inference.restrictions import restriction_checks
from causalseq.inference.routes import Route, lagged_route
from causalseq.methods.base import Problem
from causalseq.methods.graph_routes import GraphRoutes
from causalseq.methods.linear import Solution
from causalseq.methods.solving import described, is_regression, resting_on_markov, solve, was_tested
from causalseq.phrases import listed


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
        claim = findings.by_graph(described(route, problem.demos), was_tested(diagnosis))
        diagnosis = replace(diagnosis, reason=claim.reason)
        if graph.timeless:
            diagnosis = _resting_on_independence(diagnosis, problem.demos, solution.weights)
    if route.given and is_regression(route, problem.demos) and graph.claims_markov():
        diagnosis = resting_on_markov(diagnosis, problem)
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


def _no_route(graph: GraphRoutes, method: str | None) -> Diagnosis:
    fallback = (
        "The policy and intervals given are behavioural cloning's, and assume no confounding."
    )
    if method and (graph.adjustment() or graph.instruments()):
        reason = f"The graph does not support {method}. {graph.explanation} {fallback}"
        return Diagnosis("unidentified", reason, "Use Auto, which takes the graph's own route.")
    advice = "Record the variable that confounds the log, or an instrument; or learn with env=."
    return Diagnosis("unidentified", f"{graph.explanation} {fallback}", advice)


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
