"""The tests of a fitted noise model."""

import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, by_p_value, skipped
from causalseq.diagnosis.explanation import Explanation
from causalseq.diagnosis.route_checks import restriction_checks, strength_check
from causalseq.diagnosis.weighing.likelihood import Fitted
from causalseq.errors import TooFewSteps
from causalseq.stats.clusters import ClusteredWeights
from causalseq.stats.least_squares import orthonormal, standardised
from causalseq.stats.route import Route, lagged_route
from causalseq.stats.significance import NO_EFFECT, Significance, bonferroni, hotelling
from causalseq.stats.two_stage import two_stage


def innovation_check(fitted: Fitted) -> Check:
    return by_p_value(Code.INNOVATIONS, fitted.whiteness, explanation=fitted.explanation)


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


def sensor_checks(
    demos: Demonstrations, explanation: Explanation, weights: np.ndarray
) -> list[Check]:
    """A model with a noisy sensor, whose estimate is `weights`, against instruments."""
    if not explanation.finite:
        return [skipped(Code.HAUSMAN, "no_instrument")]
    route = _valid_route(demos, explanation)
    other = two_stage(demos, route).estimate
    # The likelihood is the more precise, so the difference varies no more than the instruments do.
    own = ClusteredWeights(weights, np.zeros_like(other.influence), other.partition)
    hausman = by_p_value(Code.HAUSMAN, _hausman(own, other, demos), explanation=explanation)
    return [*restriction_checks(demos, route, other.gain), hausman]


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
