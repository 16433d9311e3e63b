"""From a linear policy's weights to an `Estimate`, and the checks that every such estimate gets."""

from typing import Any

import numpy as np

from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, advisory, failure
from causalseq.diagnosis.findings import Findings, Note
from causalseq.diagnosis.form_checks import linearity, linearity_through
from causalseq.diagnosis.posterior_checks import precision_check, step_count_check
from causalseq.diagnosis.verdict import NO_ANSWER
from causalseq.methods.estimate import Estimate, Posterior
from causalseq.methods.method import Problem
from causalseq.policies.linear import LinearDraws, LinearPolicy
from causalseq.stats.chains import Variables
from causalseq.stats.subsamples import study_sample

_FORM_ROWS = 8000


def linear_estimate(
    problem: Problem,
    method: str,
    weights: np.ndarray,
    draws: np.ndarray,
    findings: Findings,
    **posterior: Any,
) -> Estimate:
    """An estimate, with behavioural cloning's policy beside it.

    Args:
        weights: (action, state + 1), with the intercept last.
        draws: (draw, action, state + 1) from their posterior, or (chain, draw, ...) from a sampler.
        posterior: Further fields of the `Posterior`, such as its `kind`.
    """
    names, moments = problem.demos.state_names, problem.cloning.moments
    state, draws = slice(len(names)), np.array(draws, ndmin=4, copy=None)

    def policy_of(weights: np.ndarray) -> LinearPolicy:
        return LinearPolicy(names, weights[:, :-1].copy(), weights[:, -1].copy())

    policy, gains, intercepts = policy_of(weights), draws[..., :-1], draws[..., -1]
    experts = LinearDraws(gains, intercepts, moments.mean[state], moments.covariance[state, state])
    parameters: Variables = {
        "coefficients": (("action", "state"), gains),
        "intercepts": (("action",), intercepts),
    }
    return Estimate(
        method,
        policy,
        findings,
        Posterior(experts, parameters=parameters, coordinates={"state": names}, **posterior),
        bc=policy if method == "BC" else policy_of(problem.cloning.point()),
    )


def with_linear_checks(problem: Problem, estimate: Estimate) -> Estimate:
    """Are the states Markov, is the expert linear, and does the log pin the policy down?"""
    markov = problem.dynamics.markov
    if not estimate.findings.checks:
        estimate = estimate.adding(failure(Code.ASSUMPTIONS_TESTED))
    if all(check.code != Code.MARKOV for check in estimate.findings.checks):
        estimate = estimate.adding(advisory(markov))
    if markov.failed:
        estimate = estimate.adding(Note("not_markov"))
    estimate = estimate.adding(_linearity(problem, estimate))
    if estimate.verdict in NO_ANSWER:
        return estimate.adding(_large_correction(problem, estimate))
    if estimate.verdict == "identified":
        return estimate.adding(_precision(problem, estimate))
    return estimate


def _linearity(problem: Problem, estimate: Estimate) -> Check:
    demos = study_sample(problem.demos, _FORM_ROWS)
    check = linearity(demos)
    if check.failed and estimate.route and estimate.verdict == "identified":
        return linearity_through(demos, estimate.route, estimate.weights[:, :-1])
    return check


def _precision(problem: Problem, estimate: Estimate) -> Check:
    moments, width = problem.cloning.moments, len(problem.demos.state_names)
    coefficients = problem.cloning.states.shape[1] + 1
    needed = max(thresholds.FEWEST_STEPS, thresholds.STEPS_PER_COEFFICIENT * coefficients)
    bound = float(np.quantile(estimate.errors(problem.demos), 0.95))
    spread = float(np.sqrt(max(np.trace(moments.covariance[width:, width:]), 0)))
    return step_count_check(moments.rows, needed) or precision_check(
        bound, spread, thresholds.IMPRECISE_BOUND
    )


def _large_correction(problem: Problem, estimate: Estimate) -> Note | None:
    """A warning if the policy is far further than cloning's from the logged actions."""
    moments, weights, plain = problem.cloning.moments, estimate.weights, problem.cloning.point()

    def miss(weights: np.ndarray) -> float:
        residual = np.hstack([weights[:, :-1], -np.eye(len(weights))])
        level = residual @ moments.mean + weights[:, -1]
        variance = max(np.trace(residual @ moments.covariance @ residual.T), 0)
        return float(np.sqrt(variance + level @ level))

    own, cloned = miss(weights), miss(plain)
    if own <= thresholds.LARGE_CORRECTION * cloned or np.allclose(weights[:, :-1], plain[:, :-1]):
        return None
    return Note("large_correction", own=own, cloned=cloned)
