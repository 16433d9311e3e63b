"""The verdict on a network: that of the linear diagnosis, and what only the network can show."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from causalseq.inference import findings
from causalseq.inference.arma import Noise
from causalseq.inference.diagnosis import Check, Diagnosis
from causalseq.inference.explanation import Explanation
from causalseq.inference.moments import orthonormal, standardised, unexplained
from causalseq.inference.routes import Route, Term, terms
from causalseq.methods.linear import Solution as LinearSolution
from causalseq.methods.neural.critic import Critic, given_features
from causalseq.methods.neural.learner import Learner, Solution
from causalseq.methods.neural.network import Network
from causalseq.methods.neural.sample import cell_shares

# The t statistic that the least moved direction needs on the held-out fifth of the log.
_STRONG = 2.5
# Shares of variance below which a policy's curvature, or a violation in its noise, is immaterial.
_CURVED, _VIOLATED = 0.05, 0.01
# The error, over the actions' standard deviation, beyond which a policy is not pinned down.
_VAGUE = 0.25
_FEWEST_STEPS = 2000
# The share of the state's motion that a network leaves unexplained even under exact dynamics.
_FRESH = 0.005
# A module may fall short by this many times the last layer's error, or this share of its variance.
_SHORTFALL, _IMMATERIAL = 2, 1e-3
_REPRESENTS = (
    "The network can represent the expert, who has no detail too fine for this log to show. The "
    "interval of a network's error is a rule of thumb."
)
_NOTHING_LEFT = (
    "The last state and action fix the state, so holding them fixed leaves nothing to learn from."
)


def judged(
    straightened: LinearSolution, learner: Learner, solution: Solution, error: float
) -> Diagnosis:
    """Amend the diagnosis of the straightened log. `error` is the posterior mean policy error."""
    linear = _under_exact_dynamics(straightened, learner) or straightened.diagnosis
    spread = learner.sample.action_units.spread
    measures = {
        name: max(float(squares @ spread**2), 0.0) for name, squares in solution.measures.items()
    }
    diagnosis = replace(
        linear,
        measures=linear.measures | measures,
        assumptions=(*linear.assumptions, _REPRESENTS),
        robust_intervals=None,
    )
    if solution.critic is not None:
        diagnosis = _by_instruments(diagnosis, solution.critic, solution.outputs)
    if diagnosis.verdict == "identified" and _falls_short(solution):
        return replace(
            diagnosis,
            verdict="contradicted",
            reason="The log shows a shape that a standard network finds and your module did not "
            "take. What it misses can also pass for confounding.",
            advice="Use a larger module, or compare with policy=MLP().",
            checks=(*diagnosis.checks, Check("Capacity", "failed", "the module is too simple")),
        )
    share, steps = error / max(float(np.linalg.norm(spread)), 1e-300), len(solution.rows)
    if diagnosis.verdict != "identified" or (share <= _VAGUE and steps >= _FEWEST_STEPS):
        return diagnosis
    detail = (
        f"its likely error is {share:.0%} of the actions' standard deviation"
        if share > _VAGUE
        else f"there are {steps:,} steps, and its tests and intervals need {_FEWEST_STEPS:,}"
    )
    return replace(
        diagnosis,
        verdict="weak",
        reason=f"The log does not pin the network down: {detail}.",
        advice="Give more demonstrations, or fewer state columns, or try policy=Linear().",
        checks=(*diagnosis.checks, Check("Precision", "failed", detail)),
    )


def held_out_strength(critic: Critic, outputs: np.ndarray) -> tuple[float, float]:
    """The t statistic and the correlation of the direction that the instruments foresee least.

    The directions are those of the state and of the policy's curvature. They are foreseen on
    held-out episodes, since a learned first stage foresees anything on its own training rows.
    """
    sample, rows = critic.sample, critic.rows
    curvature = sample.curvature(outputs)[rows]
    curved = curvature.var(0) > _CURVED * np.maximum(outputs[rows].var(0), _CURVED)
    moved = orthonormal(standardised(np.hstack([sample.states[rows], curvature[:, curved]])))
    moved = unexplained(moved, critic.given)
    training, held = sample.split(rows)
    foreseen, at = critic.response(moved, training), np.searchsorted(rows, held)
    axes = np.linalg.eigh(foreseen.T @ foreseen)[1]
    foreseen, moved = standardised(foreseen[at] @ axes), standardised(moved[at] @ axes)
    correlations = np.mean(foreseen * moved, axis=0)
    unforeseen = moved - correlations * foreseen
    shares = cell_shares(critic.cells[at], foreseen * unforeseen, np.ones(len(at)))
    # A few cells may hold nearly all of a direction, and then they cannot show its noise.
    variances = np.maximum((shares**2).sum(0), unforeseen.var(0) / len(at))
    statistics = correlations / np.sqrt(variances + 1e-24)
    return float(statistics.min(initial=1e6)), float(correlations.min(initial=1))


def _falls_short(solution: Solution) -> bool:
    """Whether the draws agree, beyond their own spread, on a move that the network did not make."""
    if isinstance(solution.network, Network):  # it makes every move exactly
        return False
    layer, missed = solution.layer, solution.moves.mean(0)
    spread = layer.mean_square(solution.moves - missed).mean(0)
    allowed = np.maximum(_SHORTFALL * spread, _IMMATERIAL * solution.outputs[solution.rows].var(0))
    return bool(np.any(layer.mean_square(missed) > allowed))


def _under_exact_dynamics(straightened: LinearSolution, learner: Learner) -> Diagnosis | None:
    """The linear diagnosis mended, if it rests on disturbances that a network finds absent."""
    linear, demos = straightened.diagnosis, learner.sample.demos
    inertia = Explanation(inertia=True)
    if linear.verdict == "contradicted" and linear.suggested_state == inertia.state(demos):
        found = findings.tie(inertia, Explanation(Noise(autoregressive=1)), demos)
    elif linear.verdict in ("identified", "weak") and _needs_jolts(straightened.basis, learner):
        found = findings.fading_with_exact_dynamics()
        if isinstance(straightened.basis, Route):
            found = replace(found, reason=_NOTHING_LEFT)
    else:
        return None
    mended = replace(
        linear,
        verdict=found.verdict,
        reason=found.reason,
        advice=found.advice,
        suggested_state=found.suggested_state,
    )
    return mended if _exact_dynamics(learner) else None


def _needs_jolts(basis: Route | tuple[Noise, ...], learner: Learner) -> bool:
    """Whether the route learns only from what moves the state besides the last step."""
    if isinstance(basis, Route):
        return set(_last_step(learner)) <= set(basis.given)
    return any(noise.autoregressive for noise in basis)


def _exact_dynamics(learner: Learner) -> bool:
    """Whether the last step fixes the state. A linear test takes curved dynamics for noisy ones."""
    sample, last_step = learner.sample, _last_step(learner)
    _, rows = sample.lagged(last_step)
    states = sample.states[rows]
    fresh = unexplained(states, given_features(sample, last_step, learner.basis, rows))
    motion = states - sample.states[sample.demos.earlier(1)[rows]]
    return bool(np.all(fresh.var(0) <= _FRESH * motion.var(0)))


def _last_step(learner: Learner) -> tuple[Term, ...]:
    return terms(learner.sample.demos.state_names + learner.sample.demos.action_names, [1])


def _by_instruments(diagnosis: Diagnosis, critic: Critic, outputs: np.ndarray) -> Diagnosis:
    statistic, correlation = held_out_strength(critic, outputs)
    residuals = critic.residuals(outputs)
    violation = critic.violation(residuals, critic.rows)
    material = violation.by_action.sum() > _VIOLATED * max(residuals.var(0).sum(), _VIOLATED)
    passed = "the instruments foresee little or nothing of what the policy leaves over"
    check = Check("Moment violation", "passed", passed)
    if material:
        failed = "the instruments still foresee part of what the policy leaves over"
        check = Check.of(check.name, ndtr(-violation.standard_score), passed, failed)
    detail = f"t is {min(statistic, 999):.1f} in the least foreseen direction ({_STRONG} is needed)"
    strength = Check("Held-out strength", "failed" if statistic < _STRONG else "passed", detail)
    measures = {name: value for name, value in diagnosis.measures.items() if name != "kappa"}
    if correlation > 0:
        measures["kappa"] = max(1 / correlation, 1.0)
    diagnosis = replace(diagnosis, checks=(*diagnosis.checks, strength, check), measures=measures)
    if diagnosis.verdict in ("contradicted", "unidentified"):
        return diagnosis
    if strength.failed:
        return replace(
            diagnosis,
            verdict="weak",
            reason="On held-out episodes the instruments do not foresee some direction of the "
            "state, or the policy's curvature. There the policy falls back toward behavioural "
            "cloning, and keeps whatever bias cloning has.",
            advice="Give more demonstrations, fewer state columns, or stronger instruments.",
        )
    if check.failed:
        return replace(
            diagnosis,
            verdict="contradicted",
            reason="No network was found that meets the moment conditions: the game's value stays "
            "above zero. Either the instruments are not valid, or the network cannot represent "
            "the expert.",
            advice="Try a further lag, or a larger network such as MLP(width=128, depth=3).",
        )
    # The linear test of strength is then the only one that failed.
    if diagnosis.verdict == "weak" and sum(each.failed for each in diagnosis.checks) == 1:
        return replace(
            diagnosis,
            verdict="identified",
            reason="A linear first stage finds the instruments weak, but a learned one foresees "
            "every direction of the state on held-out episodes, and the moments are met.",
            advice="Use fit.policy, if the assumptions listed here are true of your system.",
        )
    return diagnosis
