"""The lag at which a log's noise ends, as instruments alone show it."""

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.explanation import Explanation
from causalseq.diagnosis.route_checks import restriction_checks
from causalseq.diagnosis.weighing.design import Design
from causalseq.diagnosis.weighing.screening import longest_order, reach
from causalseq.errors import TooFewSteps
from causalseq.stats.route import lagged_route
from causalseq.stats.two_stage import two_stage


def noise_end(
    design: Design, best: Explanation, sensor: bool, furthest: int | None = None
) -> int | None:
    """The nearest lag whose restrictions hold, if the noise plainly ends there.

    Tests lose power with the lag, so noise that only fades would pass sooner or later. The `best`
    explanation by likelihood must therefore end its noise at about the same lag.

    Args:
        design: The log's rows, for an expert who reads the present state.
        best: The explanation with the best BIC.
        sensor: Whether the states look noisily measured.
        furthest: The last lag to try; as far as the episodes allow if left out.
    """
    if best.noise.offset:  # then no lag is valid, though short episodes cannot show it
        return None
    # Sensor noise looks like inertia with one more step of noise.
    mimic = best.all_habits.inertia and sensor
    order, demos, before = best.noise.order - mimic, design.linearised.demos, 0.0
    furthest = reach(design) if furthest is None else furthest
    # An order at the search's limit may stand for any longer one.
    confirmable = furthest if order + 1 >= longest_order(design) else order + 1
    for lag in range(1, 1 + min(furthest, max(confirmable, 1))):
        if (p_value := _support(demos, lag)) >= thresholds.LEVEL:
            break
        before = p_value
    else:
        return None

    if before < thresholds.SHARP_END:
        if lag <= confirmable and order <= lag + thresholds.ORDER_SLACK:
            return lag
        # Cuts, and noise that passes between actions, stretch the order that a likelihood finds.
        stretched = design.running or len(demos.action_names) > 1
        only_fades = best.noise.autoregressive and not best.noise.order
        if stretched and not (sensor or only_fades) and (lag == 1 or order >= lag):
            return lag
    if (
        (best.finite or mimic)
        and lag <= order <= lag + thresholds.ORDER_SLACK
        and _support(demos, order) >= thresholds.LEVEL
    ):
        return order
    return None


def _support(demos: Demonstrations, lag: int) -> float:
    """The least p-value among the tests of this lag; 0 if there is none."""
    route = lagged_route(demos, [lag])
    try:
        estimate = two_stage(demos, route).estimate
    except TooFewSteps:
        return 0.0
    checks = restriction_checks(demos, route, estimate.gain)
    return min((check.p_value for check in checks if check.p_value is not None), default=0.0)
