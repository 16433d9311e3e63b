"""What every linear method does once it has an estimate: judge it, and build the result."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from causalseq.data import Demonstrations
from causalseq.errors import InputError
from causalseq.graph import Graph
from causalseq.inference import findings
from causalseq.inference.arma import Noise
from causalseq.inference.cells import cell_edges, study_sample
from causalseq.inference.diagnosis import NO_ANSWER, Diagnosis
from causalseq.inference.moments import Moments
from causalseq.inference.posterior import posterior_tree
from causalseq.inference.result import Fit
from causalseq.inference.routes import Route, lagged_route
from causalseq.inference.structure import linearity, linearity_through
from causalseq.inference.two_stage import Stages
from causalseq.methods.base import Problem
from causalseq.policies.linear import LinearDraws, LinearPolicy

_FEWEST_STEPS, _STEPS_PER_COEFFICIENT = 100, 10
# A policy is not pinned down if it may be off by this share of the actions' whole spread.
_VAGUE = 0.5
_STRUCTURE_ROWS = 8000
_FAR = 1.5  # times as far from the logged actions as cloning is


@dataclass(frozen=True)
class Solution:
    """A linear policy's `weights` (action, state + 1), and `draws` (chain, draw, ...) of them.

    `basis` is the route, or each action's noise, that the estimate rests on.
    A likelihood conditions on the `given` first steps of each run.
    `kind`, `variables` and `groups` are as in `posterior_tree`.
    """

    method: str
    weights: np.ndarray
    draws: np.ndarray
    kind: str
    diagnosis: Diagnosis
    lag: int
    basis: Route | tuple[Noise, ...]
    graph: Graph | None = None
    variables: Mapping[str, Any] = field(default_factory=dict)
    groups: Mapping[str, Any] = field(default_factory=dict)
    given: int = 0


def conclude(problem: Problem, solution: Solution) -> Fit:
    """Add behavioural cloning, the errors' posterior, and the checks that every route shares."""
    demos = problem.demos
    cloning = Stages(demos, lagged_route(demos, [0]), cell_edges(demos, 8000))
    width, moments = len(demos.state_names), cloning.moments
    policy = _policy(demos, solution.weights)
    bc = policy if solution.method == "BC" else _policy(demos, cloning.point())
    gains, intercepts = solution.draws[..., :-1], solution.draws[..., -1]
    experts = LinearDraws(
        gains, intercepts, moments.mean[:width], moments.covariance[:width, :width]
    )
    posterior = posterior_tree(
        demos, experts, policy, bc, solution.kind, solution.variables, solution.groups
    )
    bound = float(np.quantile(np.asarray(posterior["posterior"]["policy_error"]), 0.95))
    spread = float(np.sqrt(max(np.trace(moments.covariance[width:, width:]), 0)))
    diagnosis = _with_structure(solution, problem)
    diagnosis = _with_precision(diagnosis, moments.rows, cloning.states.shape[1] + 1, bound, spread)
    if diagnosis.verdict in NO_ANSWER:
        diagnosis = _with_misses(diagnosis, moments, policy, bc)
    return Fit(
        policy,
        solution.method,
        demos,
        diagnosis,
        solution.lag,
        solution.graph,
        posterior,
        bc,
        _experts=experts,
    )


def require_continuous(demos: Demonstrations, method: str) -> None:
    if demos.discrete:
        raise InputError(
            f"{method} takes the logged action for the expert's plus noise, and a discrete action "
            "is not such a sum. Use Auto, BC or Deconfounded, or read the action as continuous."
        )


def _policy(demos: Demonstrations, weights: np.ndarray) -> LinearPolicy:
    return LinearPolicy(demos.state_names, weights[:, :-1].copy(), weights[:, -1].copy())


def _with_structure(solution: Solution, problem: Problem) -> Diagnosis:
    diagnosis, route = solution.diagnosis, solution.basis
    demos = study_sample(problem.demos, _STRUCTURE_ROWS)
    markov, linear = problem.dynamics.markov, linearity(demos)
    if linear.failed and isinstance(route, Route) and diagnosis.verdict == "identified":
        linear = linearity_through(demos, route, solution.weights[:, :-1])
    checks = tuple(dict.fromkeys((*diagnosis.checks, markov, linear)))
    warnings = diagnosis.warnings + (findings.NOT_MARKOV,) * markov.failed
    diagnosis = replace(diagnosis, checks=checks, warnings=warnings)
    if not linear.failed:
        return diagnosis
    reason = f"The expert looks nonlinear: {linear.detail}, which a linear policy cannot follow."
    advice = "Fit with policy=MLP() (--policy mlp), or derive the nonlinear terms as state columns."
    # With no graph, `unidentified` is a tie between explanations that are all linear.
    tied = diagnosis.verdict == "unidentified" and problem.graph is None
    if diagnosis.verdict == "identified" or tied:
        return replace(
            diagnosis, verdict="contradicted", reason=reason, advice=advice, suggested_state=None
        )
    return replace(
        diagnosis,
        reason=f"{diagnosis.reason} {reason}",
        advice=f"{diagnosis.advice} For the curvature: {advice[0].lower()}{advice[1:]}",
    )


def _with_misses(
    diagnosis: Diagnosis, moments: Moments, policy: LinearPolicy, bc: LinearPolicy
) -> Diagnosis:
    """Warn of a large correction to cloning that the verdict does not support."""

    def miss(each: LinearPolicy) -> float:
        residual = np.hstack([each.gain, -np.eye(len(each.gain))])
        level = residual @ moments.mean + each.intercept
        return float(
            np.sqrt(max(np.trace(residual @ moments.covariance @ residual.T), 0) + level @ level)
        )

    own, cloned = miss(policy), miss(bc)
    if own <= _FAR * cloned or np.allclose(policy.gain, bc.gain):
        return diagnosis
    warning = (
        f"This policy misses the logged actions by {own:.3g}, and cloning by {cloned:.3g}. Under "
        "this verdict nothing shows that difference to be cloning's bias, whatever the intervals "
        "say. Do not deploy it untested: fit.bc may be the better policy."
    )
    return replace(diagnosis, warnings=(warning, *diagnosis.warnings))


def _with_precision(
    diagnosis: Diagnosis, steps: int, coefficients: int, bound: float, spread: float
) -> Diagnosis:
    if diagnosis.verdict != "identified":
        return diagnosis
    needed = max(_FEWEST_STEPS, _STEPS_PER_COEFFICIENT * coefficients)
    if steps < needed:
        reason = (
            f"With {steps} steps, the tests could miss confounding and the intervals are rough. "
            f"This policy needs at least {needed}."
        )
    elif bound > _VAGUE * spread > 0:
        reason = (
            f"The data do not pin the policy down: it may be off by {bound:.3g}, and the logged "
            f"actions only vary by {spread:.3g}."
        )
    else:
        return diagnosis
    advice = "Record more episodes, from more varied starting states."
    return replace(diagnosis, verdict="weak", reason=reason, advice=advice)
