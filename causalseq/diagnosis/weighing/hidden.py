"""What clipping and a noisy sensor hide depends on the fit, so the two are found in turn."""

from dataclasses import replace

import numpy as np
from scipy.special import log_ndtr

from causalseq.diagnosis.weighing.design import Design, Unseen
from causalseq.diagnosis.weighing.likelihood import Fitted
from causalseq.stats.arma import Blur
from causalseq.stats.censoring import stand_ins
from causalseq.stats.least_squares import NEGLIGIBLE
from causalseq.stats.prediction_error import Equation, maximised

_MOST_ROUNDS, _SETTLED = 15, 0.1
_MOST_SWEEPS, _UNCHANGED = 40, 1e-4
_RESPONSE_STEPS, _UNREAD = 48, 1e16


def reconciled(fitted: Fitted) -> Fitted:
    """The fit that agrees with what it takes to be hidden."""
    design = fitted.design
    if design.exact or not design.hides:
        return fitted
    hidden, equations = zip(
        *(_reconciled(fitted, action) for action in design.actions), strict=True
    )
    return Fitted(fitted.explanation, replace(design, hidden=hidden), equations)


def without_clipped(design: Design) -> Design:
    """For an expert without noise, whose clipped steps add nothing to the others."""
    assert design.sides is not None
    pairs = zip(design.targets.T, design.sides[design.rows].T, strict=True)
    unseen = (Unseen(target, Blur(_UNREAD * (sides != 0))) for target, sides in pairs)
    return replace(design, hidden=tuple(unseen), exact=True)


def _reconciled(fitted: Fitted, action: int) -> tuple[Unseen, Equation]:
    design, equation = fitted.design, fitted.equations[action]
    habits = fitted.explanation.habits_of(action)
    hidden = design.hidden[action] if design.hidden else Unseen(design.targets[:, action])
    clipped = design.sides is not None and design.sides[:, action].any()
    for _ in range(_MOST_ROUNDS):
        before = equation
        if design.sensor is not None:
            law = design.law(action, habits, equation.slopes, equation.inertia)
            response = np.diff(law.step_response(_RESPONSE_STEPS), prepend=0).T
            in_shocks = design.state_units.spread / design.units.spread[action] / equation.shock
            weights = design.sensor.blur(response * in_shocks)
            hidden = hidden._replace(blur=hidden.blur._replace(weights=weights))
        if clipped:
            hidden = _unclipped(fitted, action, equation, hidden)
        equation = replace(equation, regression=design.regression(action, habits, hidden))
        equation = maximised(equation)
        move = np.r_[equation.slopes - before.slopes, equation.parameters - before.parameters]
        if np.linalg.norm(equation.sensitivity @ move) < _SETTLED * equation.shock:
            break
    return hidden, design.done_with(equation)


def _unclipped(fitted: Fitted, action: int, equation: Equation, hidden: Unseen) -> Unseen:
    """New stand-ins, from what the steps before each predict under this fit.

    Each depends on the earlier ones. Sweeps over all at once reach what a filter would in turn.
    """
    design, rows, regression = fitted.design, fitted.inputs(action).rows, equation.regression
    assert design.sides is not None
    every = design.sides[design.rows, action]
    at, scored = np.flatnonzero(every[rows]), regression.scored
    sides, limits = every[rows][at], design.targets[rows[at], action]
    values, variances = regression.action.copy(), np.zeros(len(rows))
    variances[at] = 1 if hidden.blur.variances is None else hidden.blur.variances[rows[at]]
    policy, shock = values - equation.residuals()[:, 0], equation.shock
    blurred = replace(
        equation, regression=replace(regression, blur=Blur(variances, hidden.blur.weights))
    )
    before = np.inf
    for _ in range(_MOST_SWEEPS):
        errors, log_scale = blurred.whitened((values - policy)[:, None], every_row=True)
        total = np.exp(2 * log_scale)
        predicted, own = values - errors[:, 0] * np.sqrt(total), np.maximum(total - variances, 1e-3)
        spread = shock * np.sqrt(own[at])
        values[at], noise = stand_ins(predicted[at], spread, limits, sides)
        variances[at] = noise / shock**2
        change, before = np.mean(((predicted[at] - before) / spread) ** 2), predicted[at]
        if change < _UNCHANGED:
            break

    # A reading tells of the shocks' size only as far as its variance is theirs.
    total = own + variances
    squares, shown = (values - predicted) ** 2 / total, scored * own / total
    variance = max(shown @ squares / shown.sum(), NEGLIGIBLE)
    unseen = (scored - shown) @ (variance - squares)
    exact = squares / variance
    exact[at] = -2 * log_ndtr(sides * (predicted[at] - limits) / spread)
    exact[at] -= np.log(2 * np.pi * total[at] * variance)
    all_values, all_variances = hidden.action.copy(), np.abs(every) * 1.0
    all_values[rows], all_variances[rows] = values, variances
    blur = Blur(all_variances, hidden.blur.weights)
    return Unseen(all_values, blur, float(unseen), float(scored @ (exact - 1)))
