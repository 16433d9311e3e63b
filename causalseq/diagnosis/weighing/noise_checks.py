"""The tests of a fitted noise model."""

import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, by_p_value, by_size, skipped
from causalseq.diagnosis.explanation import Explanation
from causalseq.diagnosis.form_checks import curvature_by_size, curves
from causalseq.diagnosis.route_checks import strength_check
from causalseq.diagnosis.weighing.likelihood import Fitted
from causalseq.errors import TooFewSteps
from causalseq.policies.dynamic import smoothed_by
from causalseq.stats.clusters import ClusteredWeights
from causalseq.stats.departures import Columns, departure
from causalseq.stats.habits import seen
from causalseq.stats.least_squares import orthonormal, standardised
from causalseq.stats.route import Route, lagged_route
from causalseq.stats.significance import NO_EFFECT, Significance, bonferroni, hotelling
from causalseq.stats.two_stage import two_stage


def innovation_check(fitted: Fitted) -> Check:
    """It fails if the innovations are predictable, and by enough to matter to the policy."""
    test = fitted.whiteness
    check = by_p_value(Code.INNOVATIONS, test, explanation=fitted.explanation)
    if not check.failed:
        return check
    # A gross misfit can hide any policy that comes as near to the actions as this one does.
    shares = np.full(len(fitted.equations), fitted.residual_share)
    if test.effect_size < thresholds.FAINT_SHARE:
        shares = np.minimum(shares, [_departure(fitted, a) for a in fitted.design.actions])
    return by_size(check, shares, fitted.design.units.spread)


def _departure(fitted: Fitted, action: int) -> float:
    """With the recent states in the policy, and the recent actions and shocks in the noise."""
    equation, (states, *others) = fitted.equations[action], fitted.recent(action)
    noise = equation.weighted(np.hstack(others))
    extra = Columns(
        np.hstack([equation.whitened(states)[0], noise]), np.hstack([states, 0 * noise])
    )
    return departure(equation.innovations, Columns(equation.predictors, equation.effects()), extra)


def curvature_check(fitted: Fitted) -> Check:
    """Whether curves in the state that the expert saw add to a policy with habits or limits."""
    design, tests, shares = fitted.design, [], []
    for action, equation in enumerate(fitted.equations):
        law, runs = fitted.law[action], equation.regression.runs
        late = seen(design.states, design.runs, law.habits)[fitted.inputs(action).rows]
        bends = smoothed_by(law, curves(standardised(late), late @ law.gain[:, None]), runs)
        extra = Columns(equation.whitened(bends)[0], bends)
        tests.append(equation.predictability(extra.predictions, weigh=False))
        own = Columns(equation.predictors, equation.effects())
        shares.append(departure(equation.innovations, own, extra))
    return curvature_by_size(design.demos, tests, np.array(shares), design.units.spread)


def hausman_check(fitted: Fitted, level: float = thresholds.LEVEL) -> Check:
    """A finite noise model, which sensor noise biases, against instruments, which it does not."""
    demos = fitted.design.demos
    try:
        other = two_stage(demos, _valid_route(demos, fitted.explanation))
    except TooFewSteps:
        return skipped(Code.HAUSMAN, "few_steps")
    if strength_check(other).failed:
        return skipped(Code.HAUSMAN, "weak_instrument")
    own = fitted.estimate(other.estimate.partition)
    return by_p_value(
        Code.HAUSMAN, _hausman(own, other.estimate, demos), level, explanation=fitted.explanation
    )


def _valid_route(demos: Demonstrations, explanation: Explanation) -> Route:
    return lagged_route(demos, [max(explanation.noise.order, 1)])


def _hausman(
    first: ClusteredWeights, second: ClusteredWeights, demos: Demonstrations
) -> Significance | None:
    """Hausman's test that two estimates on one partition aim at the same policy.

    The effect size is their distance, in standard deviations of the action.
    """
    states, spreads = demos.states[demos.usable], demos.actions[demos.usable].std(0)
    # Gains are compared by the actions that they give, since redundant columns leave them loose.
    loadings = (states - states.mean(0)).T @ orthonormal(standardised(states)) / len(states)
    blocks = (first.influence - second.influence)[:, :, :-1] @ loadings
    blocks = blocks[np.abs(blocks).sum((1, 2)) > 0]
    differences = (first.gain - second.gain) @ loadings
    scores = blocks + differences / max(len(blocks), 1)
    distances = np.linalg.norm(differences, axis=1)
    return bonferroni(
        hotelling(scores[:, action], distance / spread)
        if distance > 1e-6 * spread > 0
        else NO_EFFECT
        for action, (distance, spread) in enumerate(zip(distances, spreads, strict=True))
    )
