"""From a linear policy's weights to an `Estimate`, and the checks that every such estimate gets."""

from dataclasses import replace
from typing import Any

import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, advisory, failure
from causalseq.diagnosis.findings import Findings, Note
from causalseq.diagnosis.form_checks import linearity, linearity_through
from causalseq.diagnosis.posterior_checks import precision_check, step_count_check
from causalseq.diagnosis.verdict import MISSHAPEN
from causalseq.diagnosis.weighing.noise_checks import curvature_check
from causalseq.methods.estimate import Estimate, Posterior
from causalseq.methods.method import Problem
from causalseq.policies.dynamic import DynamicPolicy
from causalseq.policies.dynamic_draws import DynamicDraws
from causalseq.policies.linear import LinearDraws, LinearPolicy
from causalseq.stats.chains import Variables
from causalseq.stats.habits import Habits, Law, time_constant
from causalseq.stats.rounding import rounded_unknown, worth_rounding
from causalseq.stats.subsamples import study_sample

_FORM_CELLS, _FORM_ROWS = 1_000_000, (8000, 60_000)
# The spread of the logarithm of a misfit about its estimate, which sees only some of its shapes.
_MISFIT_DOUBT = 0.3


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
    if worth_rounding(gains):
        experts, extras = experts.rounded(), posterior.get("extras", {}).items()
        posterior["extras"] = {name: (dims, rounded_unknown(x)) for name, (dims, x) in extras}
    parameters: Variables = {
        "coefficients": (("action", "state"), experts.gains),
        "intercepts": (("action",), experts.intercepts),
    }
    return Estimate(
        method,
        policy,
        findings,
        Posterior(experts, parameters=parameters, coordinates={"state": names}, **posterior),
        bc=policy if method == "BC" else policy_of(problem.cloning.point()),
    )


def with_habits(
    problem: Problem,
    estimate: Estimate,
    habits: Habits,
    draws: Law,
    limits: np.ndarray,
    law: Law | None,
) -> Estimate:
    """With (chain, draw) `draws` of an expert with habits, and any `law` as the policy."""
    demos, posterior = problem.demos, estimate.posterior
    assert posterior is not None
    if worth_rounding(draws.gain):
        gain, intercept = (posterior.parameters[name][1] for name in ("coefficients", "intercepts"))
        draws = replace(draws, gain=gain, intercept=intercept)
    parameters = {**posterior.parameters, **named_habits(draws, habits, demos)}
    posterior = replace(posterior, experts=DynamicDraws(draws, limits), parameters=parameters)
    if law is None:
        return replace(estimate, posterior=posterior)
    policy = DynamicPolicy(demos.state_names, law, limits)
    note = Note("settled_response") if habits else None
    return replace(estimate, policy=policy, posterior=posterior).adding(note)


def named_habits(law: Law, habits: Habits, demos: Demonstrations) -> Variables:
    """(chain, draw, ...) draws of these habits in steps, and in the log's time if it has one."""
    named: dict[str, Any] = {}
    timed: dict[str, Any] = {}
    duration, each = demos.step_duration or 1, ("action", "state")
    if habits.delays:
        named["delay"] = (), law.delays.max((-2, -1)).astype(int)
        timed["dead_time"] = (), named["delay"][1] * duration
        if np.ptp(law.delays, axis=(-2, -1)).mean() >= 0.5:
            named["delays"] = each, law.delays.astype(int)
    if habits.inertia:
        named["inertia"] = ("action",), law.inertia
        timed["time_constant"] = ("action",), time_constant(law.inertia) * duration
    if habits.integral:
        named |= {"integral": (each, law.integral), "integral_drift": (("action",), law.drift)}
        timed["integral_gain"] = each, law.integral / duration
    if habits.derivative:
        named["derivative"] = each, law.derivative
        timed["derivative_gain"] = each, law.derivative * duration
    return named | (timed if demos.step_duration else {})


def with_linear_checks(problem: Problem, estimate: Estimate) -> Estimate:
    """Are the states Markov, is the expert linear, and does the log pin the policy down?"""
    markov = problem.dynamics.markov
    if all(check.code == Code.LIMITS for check in estimate.findings.checks):
        estimate = estimate.adding(failure(Code.ASSUMPTIONS_TESTED))
    if all(check.code != Code.MARKOV for check in estimate.findings.checks):
        estimate = estimate.adding(advisory(markov))
    if markov.failed:
        estimate = estimate.adding(Note("not_markov"))
    if all(check.code not in MISSHAPEN for check in estimate.findings.checks):
        estimate = estimate.adding(_linearity(problem, estimate))
    estimate = _with_misfit(estimate, problem.seed)
    if estimate.verdict == "identified":
        return estimate.adding(_precision(problem, estimate))
    return estimate


def _with_misfit(estimate: Estimate, seed: int) -> Estimate:
    """Add to every error the departures that the checks saw, and found too small to fail."""
    posterior, checks = estimate.posterior, estimate.findings.checks
    seen = [check.facts["misfit"] for check in checks if "misfit" in check.facts]
    if not seen or posterior is None:
        return estimate
    shape = next(iter(posterior.parameters.values()))[1].shape
    doubt = np.random.default_rng(seed).lognormal(0, _MISFIT_DOUBT, (*shape[:2], 1))
    misfit = np.sum(np.square(seen), axis=0) * doubt**2
    experts = replace(posterior.experts, misfit=misfit)  # type: ignore[type-var]
    extras: Variables = {**posterior.extras, "misfit": ((), np.sqrt(misfit.sum(-1)))}
    return replace(estimate, posterior=replace(posterior, experts=experts, extras=extras))


def _linearity(problem: Problem, estimate: Estimate) -> Check:
    width = len(problem.demos.state_names + problem.demos.action_names)
    demos = study_sample(problem.demos, int(np.clip(_FORM_CELLS // width**2, *_FORM_ROWS)))
    check = linearity(demos, estimate.weights[:, :-1])
    if check.outcome == "skipped" and estimate.fitted and estimate.fitted.design.wide:
        return curvature_check(estimate.fitted)  # which needs no columns for the past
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
