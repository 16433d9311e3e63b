"""The tests of a fitted noise model."""

from __future__ import annotations

from causalseq.errors import InputError
from causalseq.inference.cells import partition
from causalseq.inference.diagnosis import Check
from causalseq.inference.fitted import Fitted
from causalseq.inference.restrictions import agreement
from causalseq.inference.routes import lagged_route
from causalseq.inference.two_stage import WEAK, two_stage


def against_instruments(fitted: Fitted) -> Check:
    """Hausman's test of a finite noise model, which sensor noise biases, against instruments."""
    demos, order = fitted.regression.demos, fitted.explanation.noise.order
    name = f"{'Noise model' if order else 'Cloning'} against instruments"
    route = lagged_route(demos, [max(order, 1)])
    cells = partition(demos, len(route.instruments))
    try:
        other = two_stage(demos, route, cells)
    except InputError:
        return Check(name, "skipped", "the episodes are too short for instruments")
    if other.strength < WEAK:
        return Check(name, "skipped", "earlier states predict the present one too weakly")
    p_value = agreement(fitted.estimate(cells), other.estimate, demos)
    if p_value is None:
        return Check(name, "skipped", "the log has too few independent stretches for this test")
    return Check.of(name, p_value, "the two estimates agree", "the two estimates disagree")


def innovation_check(fitted: Fitted) -> Check:
    return Check.of(
        "Unpredictable shocks",
        fitted.p_value,
        "nothing recent predicts what the model leaves unexplained",
        "recent states or actions predict what the model leaves unexplained",
    )
