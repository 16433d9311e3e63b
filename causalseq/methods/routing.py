"""Which earlier states are the instruments: those of the given lag, the graph or the data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causalseq.errors import InputError, whole_number
from causalseq.inference import findings
from causalseq.inference.arma import Noise
from causalseq.inference.diagnosis import Diagnosis
from causalseq.inference.explanation import Explanation
from causalseq.inference.routes import lagged_route
from causalseq.inference.usual_graphs import graph_of
from causalseq.inference.weighing import Finding, weigh
from causalseq.methods.base import Problem
from causalseq.methods.by_graph import by_graph
from causalseq.methods.graph_routes import GraphRoutes
from causalseq.methods.linear import Solution
from causalseq.methods.solving import solve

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
    return by_finding(problem, method, weigh(problem.demos, problem.dynamics))


def at_lags(problem: Problem, method: str, lags: Sequence[int]) -> Solution:
    """The states at these lags as instruments; lag 0 is plain regression."""
    lag, demos = min(lags), problem.demos
    claim = findings.at_lag(lag) if lag else findings.unconfounded()
    solution = solve(problem, [lagged_route(demos, lags)], claim, method)
    solution = replace(solution, graph=graph_of(Explanation(Noise(lag)), "noisy"))
    diagnosis = solution.diagnosis
    if diagnosis.verdict == "contradicted" or (lag > _SELF_TESTING and diagnosis.verdict != "weak"):
        diagnosis = _reconsidered(diagnosis, weigh(demos, problem.dynamics), lag)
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
