"""From a fitted likelihood to an `Estimate`, with a posterior that is averaged over its rivals."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, by_size, failure
from causalseq.diagnosis.explanation_graphs import graph_of
from causalseq.diagnosis.findings import Findings, Note
from causalseq.diagnosis.weighing.decision import Decision
from causalseq.diagnosis.weighing.hidden import reconciled, without_clipped
from causalseq.diagnosis.weighing.likelihood import Fitted
from causalseq.diagnosis.weighing.noise_checks import (
    curvature_check,
    innovation_check,
    normality_check,
)
from causalseq.diagnosis.weighing.openings import openings_at_stake
from causalseq.methods.estimate import Estimate
from causalseq.methods.linear_estimates import linear_estimate, with_habits
from causalseq.methods.method import Problem
from causalseq.stats.chains import Variables
from causalseq.stats.clusters import DRAWS, student_draws
from causalseq.stats.habits import Law

_MOST_SENSED_ROWS = 200_000


def by_likelihood(
    problem: Problem, method: str, decision: Decision, sampler: str | None = None
) -> Estimate:
    """Carry the fit that was decided on from a sample to the whole log, and draw its posterior."""
    fitted, findings, others = decision.fitted, decision.findings, decision.others
    assert fitted is not None
    studied = fitted
    # More rows would only make the error of a rejected explanation more precise.
    rejected = findings.failed(Code.EXPLAINED) and not problem.curved
    whole = fitted if rejected else _on_whole_log(problem, fitted)
    if whole is not fitted:
        fitted, others = whole, ()
        if any(check.code == Code.INNOVATIONS for check in findings.checks):
            findings = findings.adding(innovation_check(fitted))
    findings = _with_checks(fitted, findings)
    noise, graph = fitted.explanation.noise, graph_of(decision.explanation)
    if problem.tangent:  # the law's own posterior waits until its tangent has settled
        policy, rivals = problem.tangent.policy, tuple(others)
        return Estimate(
            method, policy, findings, lag=noise.order, graph=graph, fitted=fitted, rivals=rivals
        )
    groups: dict[str, Any] = {}
    if sampler:
        from causalseq.methods.noise_program import by_nuts

        draws, groups, checks = by_nuts(fitted, problem.seed)
        law, extras = draws.law, fitted.explanation.noise.named(draws.noise, draws.shocks)
        findings, kind = findings.adding(*checks), Note("program")
    else:
        law, extras = _averaged([(fitted, 0.0), *others], problem.seed)
        kind = Note("gaussian_at_maximum", structures=1 + len(others))
    if fitted.design.sensor is not None:
        extras["sensor_scale"] = (
            ("state",),
            _sensor_scales(fitted, law.inertia.shape[:2], problem.seed),
        )

    estimate = linear_estimate(
        problem,
        method,
        fitted.weights,
        law.weights,
        findings,
        kind=kind,
        extras=extras,
        groups=groups,
    )
    remembered = [each.explanation for each, _ in [(fitted, 0), *others]]
    if any(each.habits for each in remembered) or is_limited(fitted):
        # The policy has the best fit's habits. The draws of the expert have those of every fit.
        own = fitted.law if fitted.explanation.habits or is_limited(fitted) else None
        habits, limits = fitted.explanation.all_habits, limits_reached(problem, fitted)
        estimate = with_habits(problem, estimate, habits, law, limits, own)
    return replace(estimate, lag=noise.order, graph=graph, fitted=fitted, studied=studied)


def _on_whole_log(problem: Problem, fitted: Fitted) -> Fitted:
    design = fitted.design
    sensed = design.sensor is not None
    if (
        design.demos.steps == problem.demos.steps
        or sensed * problem.demos.steps > _MOST_SENSED_ROWS
    ):
        return fitted
    sides = None if design.sides is None else problem.sides
    whole = replace(
        design, demos=problem.demos, sides=sides, sensor=None, hidden=(), exact=False, sample=False
    )
    whole = without_clipped(whole) if design.exact else whole
    return reconciled(fitted.on(whole.with_sensor() if sensed else whole))


def _with_checks(fitted: Fitted, findings: Findings) -> Findings:
    explanation, design = fitted.explanation, fitted.design
    # With habits or limits no other route is open, so a bias that is small is borne.
    borne = (explanation.habits or explanation.limits) and (
        fitted.residual_share < thresholds.EXACT_LAW
        or openings_at_stake(design.demos) < thresholds.BEARABLE_OPENINGS
    )
    if fitted.biased_by_cuts and not borne and findings.objection is None:
        findings = findings.adding(failure(Code.FRESH_OPENINGS))  # a wrong model can look like cuts
    if 0 < explanation.noise.size >= design.runs.longest - 1:
        short = failure(Code.EPISODE_LENGTH, design.runs.longest, explanation=explanation)
        findings = findings.adding(short)
    # In a wide log that nothing explains, the plain test of linearity does as well for far less.
    rejected = design.by_panel and findings.failed(Code.EXPLAINED)
    if (explanation.habits or explanation.limits or design.tangent) and not rejected:
        findings = findings.adding(curvature_check(fitted))
    if explanation.limits and not design.exact:
        findings = findings.adding(normality_check(fitted))
    if explanation.all_habits.integral:
        findings = findings.adding(_integral_level(fitted))
    return findings


def _integral_level(fitted: Fitted) -> Check | Note | None:
    """What there is to say if the log does not show the integral's value at every step."""
    explanation, design = fitted.explanation, fitted.design
    if explanation.limits and explanation.noise.offset:
        # An integral that stops at a limit leaves each episode off by what it did not gather.
        sizes = np.array(
            [e.shock * np.exp(e.noise.split(e.parameters)[2][0]) for e in fitted.equations]
        )
        return by_size(failure(Code.WINDS_UP), sizes, design.units.spread)
    cut = any(each.regression.memory.cut is not None for each in fitted.equations)
    return Note("floating_integral") if cut else None


def _averaged(fits: Sequence[tuple[Fitted, float]], seed: int) -> tuple[Law, dict[str, Any]]:
    """(chain, draw, ...) draws from each fit, as many as its BIC earns it. The first names them."""
    laws, noises = [], []
    pairs = shares_of(DRAWS // 2, [deficit for _, deficit in fits])
    for index, ((fitted, _), count) in enumerate(zip(fits, pairs, strict=True)):
        if count or not index:
            draws = fitted.draws(seed + index, count)
            laws.append(draws.law)
            noises.append(fitted.explanation.noise.named(draws.noise, draws.shocks))
    order = np.random.default_rng(seed).permutation(DRAWS) if fits[1:] else slice(None)
    extras = {name: (dims, draws[order][None]) for name, (dims, draws) in joined(noises).items()}
    law = Law.joined(laws, np.concatenate) if laws[1:] else laws[0]
    laws.clear()
    return law[order][None], extras


def shares_of(draws: int, deficits: Sequence[float]) -> np.ndarray:
    """How many of so many draws each fit earns, from how far its BIC trails."""
    weights = np.exp((min(deficits) - np.array(deficits)) / 2)
    return np.diff(np.round(np.cumsum([0, *weights / weights.sum()]) * draws)).astype(int)


def joined(noises: Sequence[Variables]) -> Variables:
    """Several fits' (draw, ...) noise, in the first's shape. What one lacks is zero."""

    def like(own: np.ndarray, other: Variables, name: str) -> np.ndarray:
        values = np.zeros((len(other["noise_scale"][1]), *own.shape[1:]))
        if name in other:
            shared = min(other[name][1].shape[-1], own.shape[-1])
            values[..., :shared] = other[name][1][..., :shared]
        return values

    return {
        name: (dimensions, np.concatenate([like(own, each, name) for each in noises]))
        for name, (dimensions, own) in noises[0].items()
    }


def _sensor_scales(fitted: Fitted, shape: tuple[int, ...], seed: int) -> np.ndarray:
    assert fitted.design.sensor is not None
    draws = student_draws(fitted.design.sensor.scales, fitted.sensor_influence[1], seed)
    scales = np.abs(draws[: np.prod(shape)]) * fitted.design.state_units.spread
    return scales.reshape(*shape, -1)


def is_limited(fitted: Fitted) -> bool:
    """Limits that were given hold, even if the log never reaches them."""
    return fitted.explanation.limits or fitted.design.wanted.requires("limits")


def limits_reached(problem: Problem, fitted: Fitted) -> np.ndarray:
    """The limits, less any that an expert without noise only touched: it may have rested."""
    limits, design = problem.limits.copy(), fitted.design
    if design.wanted.limits is None and fitted.residual_share < thresholds.EXACT_LAW:
        for action in design.actions:
            own = design.units.centre[action] + design.units.spread[action] * fitted.own(action)
            own = own[fitted.inputs(action).rows]
            beyond = [limits[0, action] - own.min(), own.max() - limits[1, action]]
            touched = np.array(beyond) < thresholds.EXACT_LAW * design.units.spread[action]
            if fitted.equations[action].regression.memory.cut is None:
                limits[touched, action] = np.array([-np.inf, np.inf])[touched]
    return limits
