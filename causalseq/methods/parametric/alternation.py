"""An offline method with a law as its policy.

At its tangent a law is linear, so the method itself chooses the route or the noise and the habits,
reads the graph and runs its checks. The law is then fitted under what was found. That moves the
tangent, so the two alternate until they agree.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, failure
from causalseq.diagnosis.explanation import Explanation
from causalseq.diagnosis.explanation_graphs import has_sensor
from causalseq.diagnosis.group_checks import group_findings
from causalseq.diagnosis.route_checks import form_check
from causalseq.diagnosis.tangent import Tangent, groups_of
from causalseq.diagnosis.weighing.design import Design
from causalseq.diagnosis.weighing.likelihood import Fitted
from causalseq.diagnosis.weighing.noise_checks import curvature_check
from causalseq.errors import InputError
from causalseq.methods.estimate import Estimate
from causalseq.methods.method import Problem
from causalseq.methods.parametric.declaring import declared
from causalseq.methods.parametric.estimates import limits_of, policy_at, with_posterior
from causalseq.methods.parametric.likelihood import clusters_of
from causalseq.methods.parametric.moment_conditions import MomentConditions
from causalseq.methods.parametric.noisy_actions import NoisyActions
from causalseq.methods.parametric.peaks import Peak, centred, climb, peaks
from causalseq.methods.parametric.target import Target
from causalseq.policies.base import Policy
from causalseq.policies.parametric import Declared
from causalseq.policies.parametric_policy import ParametricPolicy
from causalseq.progress import working
from causalseq.stats.arma import Noise
from causalseq.stats.habits import Habits
from causalseq.stats.least_squares import orthonormal, residualise, standardised
from causalseq.stats.prediction_error import Equation
from causalseq.stats.route import Route
from causalseq.stats.subsamples import study_sample

_MOST_ROUNDS = 4
_STILL = 0.05  # of the residuals: a tangent that moves less than this is not made anew
_PILOT = Noise(autoregressive=1)
_OWN_SEED = 2007  # not a small number, whose stream a simulated log might share


class LinearMethod(Protocol):
    def _linear(self, problem: Problem) -> Estimate: ...


@dataclass(frozen=True, eq=False)
class Refit:
    """The policy of a peak, climbed to again without some rows of the log."""

    peak: Peak
    limits: np.ndarray | None = None

    def __call__(self, withheld: np.ndarray) -> Policy:
        target = self.peak.target
        target = replace(target, likelihood=target.likelihood.without(withheld))
        return policy_at(climb(target, self.peak.point), self.limits)


def fit_law(method: LinearMethod, problem: Problem) -> Estimate:
    law = declared(problem, getattr(method, "sampler", None))
    with working("Fitting the law"):
        centre = law.priors.at(np.zeros(len(law.priors)))[0]
        tangent = Tangent(ParametricPolicy(problem.demos.state_names, law.formula, centre))
        clone = peaks(_under_noise(law._replace(varying=()), problem, tangent, Noise()))[0]
        # Cloning may be far off, and the search is costly. The commonest noise comes first.
        pilot = _under_noise(law, problem, tangent_at(clone), _PILOT)
        found, seen = [climb(pilot, pilot.start(clone.point.shared))], set()
        tangent = tangent_at(found[0])
        for _ in range(_MOST_ROUNDS):
            problem = problem.at(before := tangent)
            estimate = method._linear(problem)
            found = peaks(target_of(law, problem, estimate), found[0].point)
            if _essence(estimate) in seen:
                break
            seen.add(_essence(estimate))
            if _is_still(problem, before, tangent := tangent_at(found[0])):
                break
    lead = found[0]
    estimate = with_posterior(problem, _checked(problem, estimate, lead), found)
    own = Refit(lead, limits_of(problem, lead.target))
    if estimate.method == "BC" and not estimate.habits:
        return replace(estimate, bc=estimate.policy, refits=(own, own))
    return replace(estimate, bc=policy_at(clone, None), refits=(Refit(clone), own))


def tangent_at(peak: Peak) -> Tangent:
    """With each group at one draw from its posterior, where a test has its usual distribution.

    At their best, hundreds of groups would take up enough noise to fail every test (Johnson, 2007).
    """
    if not peak.target.law.varying:
        return Tangent(peak.target.policy(peak.point))
    normals = np.random.default_rng(_OWN_SEED).standard_normal(peak.point.deviations.shape)
    return Tangent(peak.target.policy(centred(peak).given.at(own=normals)))


def target_of(law: Declared, problem: Problem, estimate: Estimate) -> Target:
    """The likelihood that was found; or least squares, if the noise is white; or the moments."""
    demos, route, tangent = problem.demos, estimate.route, problem.tangent
    assert tangent is not None
    if estimate.fitted is not None:
        return Target(law, demos, NoisyActions(estimate.fitted, clusters_of(demos)))
    if route is None:
        raise InputError(f"{estimate.method} fits no law: it has neither a route nor a likelihood.")
    if route.is_regression and not route.given and route.memory == 0:
        return _under_noise(law, problem, tangent, Noise())
    return along(law, problem, route)


def along(law: Declared, problem: Problem, route: Route) -> Target:
    demos = problem.demos
    assert problem.tangent is not None
    groups = np.maximum(groups_of(demos)[1][demos.episode], 0) * bool(law.varying)
    return Target(law, demos, MomentConditions(demos, problem.tangent, route, groups))


def _under_noise(law: Declared, problem: Problem, tangent: Tangent, noise: Noise) -> Target:
    design = Design(problem.demos, tangent=tangent)
    start = np.full(noise.size, 0.5)
    equations = tuple(
        Equation(noise, start, design.regression(a, Habits())) for a in design.actions
    )
    fitted = Fitted(Explanation(noise), design, equations)
    return Target(law, problem.demos, NoisyActions(fitted, clusters_of(problem.demos)))


def _essence(estimate: Estimate) -> Hashable:
    return estimate.fitted.explanation if estimate.fitted else estimate.route


def _is_still(problem: Problem, before: Tangent, after: Tangent) -> bool:
    old, new = (each.residuals(problem.demos)[problem.demos.usable] for each in (before, after))
    return bool((((new - old) ** 2).mean(0) <= _STILL**2 * (new**2).mean(0)).all())


def _checked(problem: Problem, estimate: Estimate, peak: Peak) -> Estimate:
    """With the checks of the law's form and of its groups, and with no advice on other states."""
    likelihood, tangent = peak.target.likelihood, problem.tangent
    assert tangent is not None
    sample = study_sample(problem.demos)
    if isinstance(likelihood, NoisyActions):
        fitted = likelihood.fitted
        own = (check for check in estimate.findings.checks if check.code == Code.LINEARITY)
        form = next(own, None) or curvature_check(fitted)
    else:
        assert estimate.route is not None
        form = form_check(sample, tangent, estimate.route)
    checks = [
        replace(check, facts={**check.facts, "suggested_state": None})
        for check in estimate.findings.checks
        if check.code != Code.LINEARITY
    ]
    return replace(estimate, findings=replace(estimate.findings, checks=tuple(checks))).adding(
        form if tangent.policy.formula.linear else replace(form, code=Code.LAW_FORM),
        _sensor_check(problem, estimate, tangent),
        *group_findings(sample, estimate.fitted or estimate.route, tangent),
    )


def _sensor_check(problem: Problem, estimate: Estimate, tangent: Tangent) -> Check | None:
    """Instruments remove a sensor's bias from straight lines only."""
    if not has_sensor(problem.graph or estimate.graph):
        return None
    demos = problem.demos
    states = demos.states[demos.usable]
    outputs = standardised(tangent.policy(states))
    curved = residualise(outputs, orthonormal(standardised(states))).std(0).max()
    return failure(Code.EXACT_STATES, curved) if curved > thresholds.MATERIAL_DEPARTURE else None
