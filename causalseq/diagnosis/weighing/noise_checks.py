"""The tests of a fitted noise model."""

from functools import partial

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, by_p_value, by_size, judged, skipped
from causalseq.diagnosis.explanation import Explanation
from causalseq.diagnosis.form_checks import curvature_by_size, curves, ramps, shapes
from causalseq.diagnosis.route_checks import strength_check
from causalseq.diagnosis.weighing.likelihood import Fitted
from causalseq.errors import TooFewSteps
from causalseq.stats.clusters import ClusteredWeights
from causalseq.stats.departures import Columns, departure
from causalseq.stats.least_squares import orthonormal, standardised
from causalseq.stats.route import Route, lagged_route
from causalseq.stats.significance import NO_EFFECT, Significance, bonferroni, hotelling
from causalseq.stats.two_stage import two_stage

_QUANTILES = np.array([-1.5, -0.75, 0, 0.75, 1.5])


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
    states, inside = np.hstack([states, fitted.slow(action)]), fitted.inside(action)
    noise = equation.weighted(np.hstack(others))
    extra = Columns(
        np.hstack([equation.whitened(states)[0], noise]), np.hstack([states, 0 * noise])
    )
    own = Columns(equation.predictors, equation.effects())
    return departure(fitted.design.done_with(equation).innovations, own, extra, inside)


def curvature_check(fitted: Fitted) -> Check:
    """Whether curves in the state that the expert saw add to a law, or to habits or limits."""
    design, tests, shares = fitted.design, [], []
    for action, equation in enumerate(fitted.equations):
        late = fitted.late(action)
        if design.tangent:  # it may lack straight lines too
            outputs = design.tangent.at(design.demos, fitted.rows(action), late)[0]
            bends = fitted.shown(action, shapes(late, outputs[:, [action]]))
        else:
            outputs = late @ fitted.law[action].gain[:, None]
            key = "curves", fitted.explanation.habits_of(action)
            own_curves = design.shared(key, partial(_curves_in, late))
            bends = fitted.shown(action, np.hstack([own_curves, standardised(ramps(outputs))]))
        extra = Columns(equation.whitened(bends)[0], bends)
        tests.append(equation.predictability(extra.predictions, weigh=False))
        shares.append(0.0)
        if tests[-1].p_value < thresholds.HINT_LEVEL:  # otherwise their size is of no account
            own = Columns(equation.predictors, equation.effects())
            shares[-1] = departure(equation.innovations, own, extra, fitted.inside(action))
        design.done_with(equation)
    return curvature_by_size(design.demos, tests, np.array(shares), design.units.spread)


def _curves_in(states: np.ndarray) -> np.ndarray:
    return curves(standardised(states))


def normality_check(fitted: Fitted) -> Check:
    """Whether the right share of the shocks lies below each of a few normal quantiles.

    Only steps whose quantile is within the limits can show it. A wrong shape biases the policy by
    about its largest error in a quantile, times the share of steps that had to be inferred.
    """
    design, tests, shares = fitted.design, [], []
    assert design.sides is not None
    for action, equation in enumerate(fitted.equations):
        regression, (low, high) = equation.regression, design.limits(action)
        scale, blur = equation.scales, regression.blur.variances
        spread = equation.shock * np.sqrt(
            np.maximum(scale**2 - (0 if blur is None else blur), 1e-3)
        )
        edges = (regression.action - equation.innovations * scale)[:, None] + np.outer(
            spread, _QUANTILES
        )
        shown = (edges > low) & (edges < high) & regression.scored[:, None]
        below = (design.targets[fitted.inputs(action).rows, action, None] < edges) & shown
        count, expected = np.maximum(shown.sum(0), 1), ndtr(_QUANTILES)
        excess = (below.sum(0) - expected * shown.sum(0)) / count
        statistics = excess**2 * count / (expected * (1 - expected))
        worst = statistics.argmax()
        tests.append(
            Significance(
                statistics[worst],
                min(chdtrc(1, statistics[worst]) * len(count), 1),
                abs(excess[worst]),
            )
        )
        shift = abs(ndtri(np.clip(expected + excess, 1e-3, 1 - 1e-3)) - _QUANTILES)[worst]
        clipped = np.mean(design.sides[design.rows, action] != 0)
        plain = tests[-1].p_value < thresholds.HINT_LEVEL and not equation.noise_free
        shares.append(plain * shift * clipped * equation.shock)
    name = design.demos.action_names[int(np.argmax(shares))]
    check = judged(Code.NORMAL_SHOCKS, True, *bonferroni(tests) or NO_EFFECT, name=name)
    return by_size(check, np.array(shares), design.units.spread) if any(shares) else check


def hausman_check(fitted: Fitted, level: float = thresholds.LEVEL) -> Check:
    """A finite noise model, which sensor noise biases, against instruments, which it does not."""
    fitted = fitted.on(fitted.design.linearised) if fitted.design.tangent else fitted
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
