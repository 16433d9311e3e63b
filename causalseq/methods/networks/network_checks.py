"""The checks that only a network can make, beside those of the straightened log."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, advisory, by_p_value, failure, judged
from causalseq.diagnosis.explanation import Explanation
from causalseq.diagnosis.findings import Findings, Note
from causalseq.diagnosis.verdict import NO_ANSWER
from causalseq.diagnosis.weighing.rivals import tie
from causalseq.methods.estimate import Estimate
from causalseq.methods.networks.clone import Clone, NetworkFit
from causalseq.methods.networks.critic import Critic, given_features
from causalseq.stats.arma import Noise
from causalseq.stats.clusters import block_scores
from causalseq.stats.habits import Habits
from causalseq.stats.least_squares import residualise
from causalseq.stats.route import whole_steps
from causalseq.stats.significance import Significance

_RANKS, _MOST_RANKED = 20, 2000


def network_findings(
    linear: Estimate, clone: Clone, fit: NetworkFit, squared_errors: np.ndarray
) -> Findings:
    """`linear` is from the straightened log. `squared_errors` are the posterior's bounds."""
    variances = clone.sample.action_units.spread**2
    measures = {name: max(float(each @ variances), 0.0) for name, each in fit.measures.items()}
    findings = replace(linear.findings, robust_intervals=None).adding(
        _under_exact_dynamics(linear, clone), Note("network_suffices"), *fit.found, **measures
    )
    if fit.critic is not None:
        admitted = float(squared_errors @ clone.sample.action_units.gain**2)
        findings = _with_strength(findings, fit.critic, fit.outputs).adding(
            _violation(fit.critic, fit.outputs, admitted), **fit.kept
        )
    return findings.adding(_capacity(fit))


def _with_strength(findings: Findings, critic: Critic, outputs: np.ndarray) -> Findings:
    failed = [check for check in findings.checks if check.failed and not check.advisory]
    if [check.code for check in failed] == [Code.INSTRUMENT_STRENGTH]:
        findings = findings.adding(advisory(*failed), Note("learned_first_stage"))
    strength = _held_out_strength(critic, outputs)
    measures = {name: value for name, value in findings.measures.items() if name != "kappa"}
    if strength.effect_size and strength.effect_size > 0:
        measures["kappa"] = max(1 / strength.effect_size, 1.0)
    return replace(findings, measures=measures).adding(strength)


def _held_out_strength(critic: Critic, outputs: np.ndarray) -> Check:
    """The first stage must predict every direction of the state and of the policy's curvature."""
    sample, rows = critic.sample, critic.rows
    curvature = sample.curvature(outputs)[rows]
    least = thresholds.MATERIAL_CURVATURE
    curved = curvature.var(0) > least * np.maximum(outputs[rows].var(0), least)
    moved = np.hstack([sample.states[rows], curvature[:, curved]])
    statistics, correlations = critic.strength(moved)
    statistic, correlation = statistics.min(initial=1e6), correlations.min(initial=1)
    strong = statistic >= thresholds.HELD_OUT_T
    return judged(Code.HELD_OUT_STRENGTH, strong, statistic, effect_size=correlation)


def _violation(critic: Critic, outputs: np.ndarray, admitted: float = 0.0) -> Check:
    """Its effect size is the share of the residuals' variance that the instruments predict.

    A policy's error violates the moments too, so only what passes the `admitted` one is tested.
    """
    residuals, least = critic.residuals(outputs), thresholds.MATERIAL_VIOLATION
    violation = critic.violation(residuals, critic.rows)
    share = max(violation.total, 0) / max(residuals.var(0).sum(), least)
    score = violation.standard_score
    if admitted and violation.total > 0:
        score *= 1 - admitted / violation.total
    if share <= least:
        return judged(Code.MOMENT_VIOLATION, True, score, effect_size=share)
    return by_p_value(Code.MOMENT_VIOLATION, Significance(score, ndtr(-score), share))


def density_check(draw: Callable[[np.ndarray], np.ndarray], critic: Critic) -> Check:
    """A held-out state should rank uniformly among the states that are drawn for its row.

    The effect size is the Kolmogorov distance of the ranks, along the worst principal axis. It is
    advisory, because a descent on wrong draws is not kept: held-out real states judge it.
    """
    held = critic.sample.split(critic.rows)[1]
    held = held[:: -(-len(held) // _MOST_RANKED)]
    misses = draw(np.tile(held, _RANKS - 1)).reshape(_RANKS - 1, len(held), -1)
    misses -= critic.sample.states[held]
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(misses[0].T)))
    ranks = (misses @ axes[:, variances >= 0.01 * variances.max()] < 0).sum(0)
    cuts = np.arange(1, _RANKS)
    excess = ((ranks[..., None] < cuts) - cuts / _RANKS).reshape(len(held), -1)
    blocks = critic.blocks[np.searchsorted(critic.rows, held)]
    distances = np.abs(excess.mean(0))
    scores = block_scores(blocks, excess - excess.mean(0), np.ones(len(held)))
    score = (distances / np.sqrt(np.maximum((scores**2).sum(0), 0.04 / len(held)))).max()
    p_value = min(2 * len(distances) * ndtr(-score), 1)
    fits = p_value >= thresholds.LEVEL or distances.max() <= thresholds.MATERIAL_RANK_DISTANCE
    return advisory(judged(Code.FIRST_STAGE_DENSITY, fits, score, p_value, distances.max()))


def _capacity(fit: NetworkFit) -> Check | None:
    """A failure if the draws agree, beyond their own spread, on a move that was not made."""
    if fit.network.exposed:  # it makes every move exactly
        return None
    missed = fit.moves.mean(0)
    allowed = np.maximum(
        thresholds.SHORTFALL * fit.layer.mean_square(fit.moves - missed).mean(0),
        thresholds.IMMATERIAL_SHORTFALL * fit.outputs[fit.rows].var(0),
    )
    return failure(Code.CAPACITY) if np.any(fit.layer.mean_square(missed) > allowed) else None


def _under_exact_dynamics(linear: Estimate, clone: Clone) -> Check | None:
    """Curved dynamics pass for noisy ones in a linear diagnosis, which may rest on that noise."""
    demos, facts = clone.sample.demos, getattr(linear.findings.objection, "facts", {})
    found = facts.get("explanation") or facts.get("nearest") or Explanation()
    adjusting = linear.route is not None and set(whole_steps(demos, [1])) <= set(linear.route.given)
    smooth = linear.habits.inertia
    if linear.verdict == "contradicted" and found.all_habits.inertia:
        inertia = Explanation(habits=(Habits(inertia=True),))
        check = tie(inertia, Explanation(Noise(autoregressive=1)), demos)
    elif linear.verdict not in NO_ANSWER and (adjusting or smooth or linear.noise.autoregressive):
        check = failure(Code.PROCESS_NOISE, adjusting=adjusting)
    else:
        return None
    return check if _last_step_fixes_state(clone) else None


def _last_step_fixes_state(clone: Clone) -> bool:
    sample, last_step = clone.sample, whole_steps(clone.sample.demos, [1])
    _, rows = sample.lagged(last_step)
    states = sample.states[rows]
    fresh = residualise(states, given_features(sample, last_step, clone.basis, rows))
    motion = states - sample.states[sample.demos.earlier(1)[rows]]
    return bool(np.all(fresh.var(0) <= thresholds.EXACT_CURVED_DYNAMICS * motion.var(0)))
