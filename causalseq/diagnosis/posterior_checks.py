"""Whether a posterior can be relied on: its chains have mixed, and it pins the policy down."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, failure, judged


def sampler_check(draws: Iterable[np.ndarray], diverging: np.ndarray) -> Check:
    """Whether the chains agree on some (chain, draw, ...) quantities, and ran smoothly."""
    from arviz_stats.base import array_stats

    columns = np.concatenate([each.reshape(*diverging.shape, -1) for each in draws], axis=-1)
    columns = np.moveaxis(columns, -1, 0)
    columns = columns[np.ptp(columns, axis=(1, 2)) > 0]
    r_hat, effective = np.max(array_stats.rhat(columns)), np.min(array_stats.ess(columns))
    return judged(
        Code.SAMPLER,
        r_hat < thresholds.WORST_R_HAT
        and effective > thresholds.FEWEST_EFFECTIVE
        and diverging.mean() < thresholds.MOST_DIVERGENT,
        r_hat,
        effective=effective,
        divergent=diverging.sum(),
        draws=diverging.size,
    )


def step_count_check(steps: int, needed: int) -> Check | None:
    return failure(Code.STEP_COUNT, steps, needed=needed) if steps < needed else None


def precision_check(error: float, spread: float, limit: float) -> Check:
    """Whether a policy's `error` is within the share `limit` of the actions' `spread`."""
    share = error / spread if spread > 0 else 0.0
    return judged(Code.PRECISION, share <= limit, error, effect_size=share, limit=limit)
