"""The verdict on a network: that of the linear diagnosis, and what only the network can show."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from causalseq.inference.diagnosis import Check, Diagnosis
from causalseq.inference.moments import orthonormal, standardised, unexplained
from causalseq.methods.neural.critic import Critic
from causalseq.methods.neural.learner import Solution
from causalseq.methods.neural.sample import cell_shares

# The t statistic that the least moved direction needs on the held-out fifth of the log.
_STRONG = 2.5
# Shares of variance below which a policy's curvature, or a violation in its noise, is immaterial.
_CURVED, _VIOLATED = 0.05, 0.01
# The error, over the actions' standard deviation, beyond which a policy is not pinned down.
_VAGUE = 0.25


def judged(linear: Diagnosis, solution: Solution, error: float) -> Diagnosis:
    """Amend the diagnosis of the straightened log. `error` is the posterior mean policy error."""
    spread = solution.layer.sample.action_units.spread
    measures = {
        name: max(float(squares @ spread**2), 0.0) for name, squares in solution.measures.items()
    }
    diagnosis = replace(
        linear,
        measures=linear.measures | measures,
        assumptions=(*linear.assumptions, "The network can represent the expert."),
        robust_intervals=None,
    )
    if solution.critic is not None:
        diagnosis = _by_instruments(diagnosis, solution.critic, solution.outputs)
    share = error / max(float(np.linalg.norm(spread)), 1e-300)
    if diagnosis.verdict == "identified" and share > _VAGUE:
        return replace(
            diagnosis,
            verdict="weak",
            reason=f"The log does not pin the network down: its likely error is {share:.0%} of "
            "the actions' standard deviation.",
            advice="Give more demonstrations, or fewer state columns, or try policy=Linear().",
        )
    return diagnosis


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
    foreseen, moved = standardised(foreseen[at] @ axes), moved[at] @ axes
    shares = cell_shares(critic.cells[at], foreseen * (moved - moved.mean(0)), np.ones(len(at)))
    correlations = shares.sum(0)
    statistics = correlations / np.maximum(shares.std(0) * np.sqrt(len(shares)), 1e-12)
    return float(statistics.min(initial=1e6)), float(correlations.min(initial=1))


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
    measures = {
        "strength": max(statistic, 0.0) ** 2,
        "kappa": max(1 / correlation, 1.0) if correlation > 0 else np.inf,
    }
    diagnosis = replace(
        diagnosis, checks=(*diagnosis.checks, check), measures=diagnosis.measures | measures
    )
    if diagnosis.verdict in ("contradicted", "unidentified"):
        return diagnosis
    if statistic < _STRONG:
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
    if diagnosis.verdict == "weak":
        return replace(
            diagnosis,
            verdict="identified",
            reason="The instruments pass the checks. A linear first stage finds them weak, but a "
            "learned one foresees every direction of the state on held-out episodes.",
            advice="",
        )
    return diagnosis
