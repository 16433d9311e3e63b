"""Tests of what a route claims, robust to dependence between steps."""

from dataclasses import replace

import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, by_p_value, judged, skipped
from causalseq.diagnosis.form_checks import curvature_by_size, shapes
from causalseq.diagnosis.tangent import Tangent
from causalseq.stats.clusters import block_edges, block_scores, partition
from causalseq.stats.least_squares import NEGLIGIBLE, Units, orthonormal, residualise, with_constant
from causalseq.stats.route import Route, column_of, present_state
from causalseq.stats.significance import bonferroni, hotelling
from causalseq.stats.subsamples import depth
from causalseq.stats.two_stage import Stages, TwoStage

_RESIDUAL_LAGS, _MOST_SHAPED, _FORM_BLOCKS = 3, 5, 60


def restriction_checks(demos: Demonstrations, route: Route, gain: np.ndarray) -> list[Check]:
    """Over-identification and, if the route bounds the noise's memory, residual autocorrelation.

    They are Sargan–Hansen and Cumby–Huizinga tests, by Hotelling's T² on the scores of blocks.
    Each asks whether the residuals are unrelated to something more than the estimate needed,
    allowing for the estimated coefficients.
    """
    actions = len(demos.action_names)
    reach = max(depth(demos), route.lag + 1, *(term.lag + 1 for term in route.given))
    others = [(column_of(demos, name), lag) for name, lag in route.surplus if lag <= reach]
    surplus_count = len(others)
    if route.memory is not None:
        residuals = demos.actions - demos.states @ gain.T
        lags = range(route.memory + 1, min(route.memory + _RESIDUAL_LAGS, reach) + 1)
        others += [(residuals[:, action], lag) for action in range(actions) for lag in lags]
    stages = Stages(demos, route, _test_edges(demos, route), others)
    moments = stages.moments
    used = np.hstack([stages.given, stages.variates])
    surplus, past = np.split(stages.others, [surplus_count])

    spare = np.hstack([stages.instruments, moments.standardised(surplus)])
    bases = [spare, *(moments.standardised(own) for own in past.reshape(actions, -1))]
    bases = [moments.basis(moments.residualise(each, used)) for each in bases]
    scores = np.split(
        _scores(stages, np.hstack(bases)), np.cumsum([b.shape[1] for b in bases[:-1]]), axis=1
    )
    variances = np.diag(moments.between(stages.residuals, stages.residuals))
    by_action = [scores[0][:, :, action] for action in range(actions)]
    checks = [_moment_check(Code.OVERIDENTIFICATION, route, by_action, variances)]
    if route.memory is not None:
        by_action = [scores[1 + action][:, :, action] for action in range(actions)]
        checks.append(_moment_check(Code.RESIDUAL_AUTOCORRELATION, route, by_action, variances))
    return checks


def strength_check(solved: TwoStage, groups: int = 1) -> Check:
    """Its effect size is the smallest canonical correlation of state and instruments.

    `groups` that may differ each have their own moments. The bias of many instruments is then about
    groups / √F standard deviations, so the F that is needed grows with the square of their number.
    """
    needed = thresholds.FIRST_STAGE_F * groups**2
    return judged(
        Code.INSTRUMENT_STRENGTH,
        solved.strength >= needed,
        solved.strength,
        effect_size=1 / solved.kappa,
        needed=needed,
        groups=groups,
    )


def independence_check(demos: Demonstrations, residuals: np.ndarray) -> Check:
    """That the residuals of successive rows are uncorrelated, as a graph with no time claims."""
    gain = np.zeros((residuals.shape[1], len(demos.state_names)))
    alone = replace(demos, states=np.zeros_like(demos.states), actions=residuals)
    check = restriction_checks(alone, Route(present_state(demos), (), memory=0), gain)[-1]
    return replace(check, code=Code.INDEPENDENT_ROWS)


def form_check(demos: Demonstrations, tangent: Tangent, route: Route) -> Check:
    """Whether a constant, lines or curves in the instruments predict what a law leaves."""
    stages = Stages(*tangent.along(demos, route), block_edges(demos, 8000))
    table = stages.moments.values(np.hstack([stages.variates, stages.given]))
    known = ~np.isnan(table.sum(1) + stages.moments.values(stages.actions).sum(1))
    if len(rows := np.flatnonzero(known)) < thresholds.FEWEST_STEPS:
        return skipped(Code.LINEARITY, "few_steps")
    variates, given = np.split(table[rows], [stages.variates.shape[1]], axis=1)
    outputs, slopes = tangent.at(demos, rows, demos.states[rows])
    read = demos.states[rows] if route.is_regression else variates[:, :_MOST_SHAPED]
    extra, own = residualise(shapes(read), given), with_constant(variates)
    spreads = Units.of(demos.actions[rows], keep_constants=True).spread
    edges = block_edges(demos, len(demos.step) / max(_FORM_BLOCKS, 3 * extra.shape[1]))
    blocks = np.unique(np.searchsorted(edges, rows, side="right"), return_inverse=True)[1]
    tests, shares = [], []
    for action, residual in enumerate(((demos.actions[rows] - outputs) / spreads).T):
        # Less the instruments' part, so that no error in the parameters can show.
        moves = orthonormal(slopes[:, action] / (np.abs(slopes[:, action]).max(0) + 1e-300))
        used = np.linalg.lstsq(moves.T @ own, moves.T @ extra)[0]
        scores = block_scores(blocks, orthonormal(extra - own @ used, 1e-6), residual)
        shares.append(np.linalg.norm(scores.sum(0)))
        tests.append(hotelling(scores, shares[-1] ** 2))
    if None in tests:
        return skipped(Code.LINEARITY, "few_blocks")
    return curvature_by_size(demos, [*filter(None, tests)], np.array(shares), spreads)


def _moment_check(
    code: Code, route: Route, by_action: list[np.ndarray], variances: np.ndarray
) -> Check:
    """Its effect size is the share of the residuals' variance that the further terms predict."""
    count, moments = max((scores.shape for scores in by_action), key=lambda shape: shape[1])
    if count and not moments:
        return skipped(code, "exactly_identified")
    tests = (
        hotelling(_tempered(scores), (scores.sum(0) ** 2).sum() / variance if variance > 0 else 0)
        for scores, variance in zip(by_action, variances, strict=True)
    )
    return by_p_value(code, bonferroni(tests), route=route)


def _test_edges(demos: Demonstrations, route: Route) -> np.ndarray:
    if route.memory is None:
        clusters = partition(demos, len(route.instruments) + len(route.surplus))
        return np.append(clusters.first_rows, len(demos.step))
    # Under the claim, distant steps are uncorrelated, so short blocks will do, and give more power.
    span = 1 + route.memory
    return block_edges(demos, max(min(10 * span, len(demos.step) / 30), 3 * span))


def _scores(stages: Stages, surplus: np.ndarray) -> np.ndarray:
    """(block, surplus, action) covariances with the residuals, net of the estimate's error."""
    moments = stages.moments
    if not moments.rows:
        return np.zeros((0, surplus.shape[1], stages.actions.shape[1]))
    products = moments.by_block(np.hstack([stages.variates, surplus]), stages.residuals)
    own, seen = np.split(products[moments.counts > 0, 1:], [stages.variates.shape[1]], axis=1)
    scores = seen - moments.between(surplus, stages.states) @ stages.solve(own)
    left = np.diag(moments.between(stages.residuals, stages.residuals))
    return scores * (left > NEGLIGIBLE * np.diag(moments.between(stages.actions, stages.actions)))


def _tempered(scores: np.ndarray) -> np.ndarray:
    """Shrink outlying blocks. One burst would otherwise swamp the variance, and hide a failure."""
    if not scores.size:
        return scores
    size = np.linalg.norm(scores, axis=1, keepdims=True)
    cap = 6 * np.median(size)
    return scores * cap / np.maximum(size, cap) if cap else scores
