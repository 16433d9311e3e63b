"""What the best explanation leaves open: rivals that fit as well, and those that always would."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, failure
from causalseq.diagnosis.explanation import Explanation
from causalseq.diagnosis.findings import Note
from causalseq.diagnosis.weighing import screening
from causalseq.diagnosis.weighing.likelihood import Fitted
from causalseq.stats.arma import Noise
from causalseq.stats.clusters import student_draws
from causalseq.stats.habits import Habits
from causalseq.stats.least_squares import orthonormal, residualise, standardised, with_constant
from causalseq.stats.prediction_error import Equation, Regression, maximised


def tie(
    first: Explanation, second: Explanation, demos: Demonstrations, remembers: bool = False
) -> Check:
    past = next((each for each in (first, second) if each.habits), None)
    state = past.state(demos) if past and not remembers else None
    return failure(Code.NO_RIVAL, first=first, second=second, past=past, suggested_state=state)


def rivals(other: Fitted, lead: Fitted, remembers: bool) -> bool:
    """Whether `other`, which fits about as well, gives another policy and is not just a frill."""
    ours, theirs = lead.explanation, other.explanation
    if lead.noise_free or ours.nests(theirs):
        return False
    if theirs.size > ours.size and not _earns_its_size(other, lead):
        return False
    if not remembers and (ours.habits or theirs.habits):
        return bool(ours.habits) != bool(theirs.habits)
    errors, distance = 0.0, 0.0
    moves = student_draws(0 * lead.unknowns, lead.influence, 0)
    for action, (slopes, parameters, _) in enumerate(lead.split(moves)):
        effects, move = lead.equations[action].effects(), np.hstack([slopes, parameters])
        variance = lead.design.units.spread[action] ** 2
        errors += variance * (move @ (effects.T @ effects / len(effects)) * move).sum(1)
        distance += variance * np.nanmean((other.own(action) - lead.own(action)) ** 2)
    return bool(distance > np.quantile(errors, 0.95))


def _earns_its_size(larger: Fitted, lead: Fitted) -> bool:
    """The likelihood-ratio test. BIC asks more than it does of two or more parameters."""
    extra = max(len(larger.unknowns) - len(lead.unknowns), 1)
    gained = max(np.nansum(lead.deviances - larger.deviances), 0)
    return bool(chdtrc(extra, gained) < thresholds.LEVEL)


def own_last_action(lead: Fitted) -> Explanation | None:
    """Inertia in the noisy action itself, if that fits as well as the fading noise of the `lead`.

    The search has it only as inertia and fading noise, which is one parameter more than it needs.
    """
    design, noise = lead.design, lead.explanation.noise
    if lead.explanation.habits or not noise.autoregressive or lead.explanation.limits:
        return None
    rival, deficit = replace(noise, autoregressive=noise.autoregressive - 1), 0.0
    states, runs = orthonormal(standardised(design.features)), design.runs
    for action, own in enumerate(lead.equations):
        target = design.targets[:, action]
        inputs = with_constant(np.column_stack([states, runs.earlier(target, 1)]))
        regression = Regression.plain(runs, inputs, target, max(design.given, 1))
        theirs = maximised(Equation(rival, own.parameters[1:], regression)).deviances()
        deficit += np.nansum(theirs - lead.deviances[design.rows, action]) / lead.inflation
    smooth = Explanation(rival).with_habits([Habits(inertia=True)] * len(lead.equations))
    return smooth if deficit < thresholds.BIC_WINDOW else None


def shared_disturbance(lead: Fitted) -> tuple[Explanation, float] | None:
    """A disturbance that moves both state and action, and how far its BIC trails the `lead`'s.

    The expert then seems to answer the state's latest change, as with a derivative. But here the
    action's shock holds just the plant's own innovation, which excludes the last action's effect.
    """
    design, habits = lead.design, lead.explanation.all_habits
    if habits.delays or habits.integral or not habits or design.sides is not None or design.sensor:
        return None
    runs, states = design.runs, orthonormal(standardised(design.states))
    later, last = runs.position > 0, runs.earlier(np.hstack([states, design.targets]), 1)
    fresh = np.zeros_like(states)
    fresh[later] = residualise(states[later], with_constant(orthonormal(standardised(last[later]))))
    features = orthonormal(standardised(design.features))
    deficits, order = {}, lead.explanation.noise.order
    for noise in {Noise(order), Noise(max(order - 1, 0))}:
        deficit = 0.0
        for action, own in enumerate(lead.equations):
            weights = own.noise.split(own.parameters)[1][: noise.order]
            for _ in range(3):
                carried = fresh + sum(w * runs.earlier(fresh, k) for k, w in enumerate(weights, 1))
                inputs = with_constant(np.hstack([features, carried]))
                regression = Regression.plain(runs, inputs, design.targets[:, action], design.given)
                weights = (rival := maximised(Equation(noise, weights, regression))).parameters
            extra = len(rival.inverse) - len(own.inverse)
            theirs, ours = rival.deviances()[later], lead.deviances[design.rows[later], action]
            deficit += np.nansum(theirs - ours) / lead.inflation + extra * np.log(len(states))
        deficits[Explanation(noise, disturbance="shared")] = float(deficit)
    return min(deficits.items(), key=lambda pair: pair[1])


def untold(fitted: Fitted, exact: bool, incomplete: bool, declared: bool = False) -> Check | None:
    """A failure if another expert would give the same log, however long it were.

    Args:
        exact: Whether the last state and action fix the next state. The last action is then a
            function of the last two states, so that fading noise, inertia and a derivative can each
            stand for the others.
        incomplete: Whether a state seems to be missing, which can pass for any of those three.
        declared: Whether the explanation comes from a graph.
    """
    explanation, habits = fitted.explanation, fitted.explanation.all_habits
    if fitted.residual_share < thresholds.EXACT_LAW:
        return None
    fading, mimics = explanation.noise.autoregressive, habits.inertia or habits.derivative
    if exact and (fading or mimics):
        code = Code.DECLARED_PROCESS_NOISE if declared else Code.PROCESS_NOISE
        return failure(code, explanation=explanation)
    lasting = fading or (mimics and explanation.noise.size)
    if incomplete and lasting and fitted.residual_share > thresholds.MATERIAL_DEPARTURE:
        return failure(Code.STATE_COMPLETE, explanation=explanation)
    return None


def range_note(fitted: Fitted) -> Note | None:
    """A warning if the delay or the noise is the longest that was searched for."""
    explanation, design = fitted.explanation, fitted.design
    delay, order = max(explanation.all_habits.delays, default=0), explanation.noise.order
    late = 0 < delay >= screening.longest_delay(design) and design.wanted.value("delay") is None
    long = 0 < order >= screening.longest_order(design)
    return Note("search_limit", delay=delay * late, order=order * long) if late or long else None
