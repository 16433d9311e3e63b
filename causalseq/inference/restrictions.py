"""Tests of what a route claims about the noise, robust to dependence between steps."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from scipy.special import fdtrc

from causalseq.data import Demonstrations
from causalseq.inference.cells import cell_edges, depth, partition
from causalseq.inference.diagnosis import Check
from causalseq.inference.estimate import Estimate
from causalseq.inference.moments import NEGLIGIBLE, orthonormal, standardised, whitener
from causalseq.inference.routes import Route, column_of
from causalseq.inference.two_stage import Stages

_RESIDUAL_LAGS = 3


def restriction_checks(demos: Demonstrations, route: Route, gain: np.ndarray) -> list[Check]:
    """Over-identification and, if the route bounds the noise's memory, residual autocorrelation.

    Each asks whether the residuals are unrelated to something more than the estimate needed,
    allowing for the estimated coefficients.
    """
    actions = len(demos.action_names)
    reach = max(depth(demos), route.lag + 1, *(term.lag + 1 for term in route.given))
    others = [(column_of(demos, name), lag) for name, lag in route.witnesses if lag <= reach]
    witness_count = len(others)
    if route.memory is not None:
        residuals = demos.actions - demos.states @ gain.T
        lags = range(route.memory + 1, min(route.memory + _RESIDUAL_LAGS, reach) + 1)
        others += [(residuals[:, action], lag) for action in range(actions) for lag in lags]
    stages = Stages(demos, route, _test_edges(demos, route), others)
    moments = stages.moments
    used = np.hstack([stages.given, stages.signals])
    witnesses, past = np.split(stages.others, [witness_count])

    spare = np.hstack([stages.instruments, moments.standardised(witnesses)])
    blocks = [spare, *(moments.standardised(own) for own in past.reshape(actions, -1))]
    blocks = [moments.basis(moments.beyond(block, used)) for block in blocks]
    scores = np.split(
        _scores(stages, np.hstack(blocks)), np.cumsum([b.shape[1] for b in blocks[:-1]]), axis=1
    )
    checks = [
        _check(
            "Over-identification",
            [scores[0][:, :, action] for action in range(actions)],
            "other past values agree with this policy",
            "other past values point to a different policy",
        )
    ]
    if route.memory is not None:
        beyond = f"beyond lag {route.memory}" if route.memory else "from step to step"
        checks.append(
            _check(
                "Residual autocorrelation",
                [scores[1 + action][:, :, action] for action in range(actions)],
                f"the residuals show no correlation {beyond}",
                f"the residuals stay correlated {beyond}",
            )
        )
    return checks


def agreement(first: Estimate, second: Estimate, demos: Demonstrations) -> float | None:
    """Hausman's p-value that two estimates on one partition aim at the same policy.

    None if there are too few cells for the test.
    """
    states = demos.states[demos.usable]
    # Gains are compared by the actions that they give, since redundant columns leave them loose.
    loadings = (states - states.mean(0)).T @ orthonormal(standardised(states)) / len(states)
    cells = (first.influence - second.influence)[:, :, :-1] @ loadings
    cells = cells[np.abs(cells).sum((1, 2)) > 0]
    differences = (first.gain - second.gain) @ loadings
    shares = cells + differences / max(len(cells), 1)
    same = np.linalg.norm(differences, axis=1) <= 1e-6 * demos.actions[demos.usable].std(0)
    return _worst(1.0 if same[a] else hotelling(shares[:, a]) for a in range(len(same)))


def hotelling(shares: np.ndarray) -> float | None:
    """The p-value that independent (cell, moment) shares have mean zero; None if too few."""
    count = len(shares)
    if count < 2 * shares.shape[1] + 4 or not shares.size:
        return None
    if not shares.any():
        return 1.0
    shares = shares / np.abs(shares).max()
    white = shares.mean(0) @ whitener(np.atleast_2d(np.cov(shares.T)))
    rank = len(white)
    if not rank:
        return 0.0
    statistic = count * (white @ white) * (count - rank) / (rank * (count - 1))
    return float(fdtrc(rank, count - rank, statistic))


def _test_edges(demos: Demonstrations, route: Route) -> np.ndarray:
    if route.memory is None:
        clusters = partition(demos, len(route.instruments) + len(route.witnesses))
        return np.append(clusters.edges[clusters.first_cells], len(demos.step))
    # Under the claim, distant steps are uncorrelated, so short cells will do, and give more power.
    span = 1 + route.memory
    return cell_edges(demos, max(min(10 * span, len(demos.step) / 30), 3 * span))


def _scores(stages: Stages, witnesses: np.ndarray) -> np.ndarray:
    """(cell, witness, action) covariances with the residuals, net of the estimate's own error."""
    moments = stages.moments
    if not moments.rows:
        return np.zeros((0, witnesses.shape[1], stages.actions.shape[1]))
    shares = moments.by_cell(np.hstack([stages.signals, witnesses]), stages.residuals)
    own, seen = np.split(shares[moments.counts > 0, 1:], [stages.signals.shape[1]], axis=1)
    scores = seen - moments.between(witnesses, stages.states) @ stages.solve(own)
    left = np.diag(moments.between(stages.residuals, stages.residuals))
    return scores * (left > NEGLIGIBLE * np.diag(moments.between(stages.actions, stages.actions)))


def _tempered(scores: np.ndarray) -> np.ndarray:
    """Shrink outlying cells. One burst would otherwise swamp the variance, and hide any failure."""
    if not scores.size:
        return scores
    size = np.linalg.norm(scores, axis=1, keepdims=True)
    cap = 6 * np.median(size)
    return scores * cap / np.maximum(size, cap) if cap else scores


def _check(name: str, by_action: list[np.ndarray], passed: str, failed: str) -> Check:
    p_value = _worst(hotelling(_tempered(scores)) for scores in by_action)
    if p_value is not None:
        return Check.of(name, p_value, passed, failed)
    cells, moments = max((scores.shape for scores in by_action), key=lambda shape: shape[1])
    if cells and not moments:
        return Check(name, "skipped", "the estimate uses up every condition that could be tested")
    return Check(
        name, "skipped", "the log has too few long and independent stretches for this test"
    )


def _worst(p_values: Iterable[float | None]) -> float | None:
    """Bonferroni's p-value for all of the tests that could be computed."""
    known = [p for p in p_values if p is not None]
    return min(1.0, min(known) * len(known)) if known else None
