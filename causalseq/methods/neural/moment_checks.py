"""What a network's instruments show: whether they are strong, and whether their moments hold."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from causalseq.inference.diagnosis import NO_ANSWER, Check, Diagnosis
from causalseq.inference.moments import orthonormal, standardised, unexplained
from causalseq.methods.neural.critic import Critic
from causalseq.methods.neural.sample import cell_shares

# The t statistic that the least moved direction needs on the held-out fifth of the log.
_STRONG = 2.5
# Shares of variance below which a policy's curvature, or a violation in its noise, is immaterial.
_CURVED, _VIOLATED = 0.05, 0.01


def with_moment_checks(diagnosis: Diagnosis, critic: Critic, outputs: np.ndarray) -> Diagnosis:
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
    if diagnosis.verdict in NO_ANSWER:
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
