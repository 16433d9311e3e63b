"""Anderson–Rubin intervals, which stay valid however weak the instruments are."""

import numpy as np
from scipy.special import fdtri

from causalseq.data import Demonstrations
from causalseq.stats.two_stage import TwoStage

Bounds = tuple[float | None, float | None]
_MOST_STATES = 8
_RADII = np.geomspace(0.05, 1e4, 120)


def anderson_rubin(demos: Demonstrations, solved: TwoStage) -> dict[str, dict[str, Bounds]] | None:
    """The range of each coefficient over all gains that the moment conditions do not reject.

    The test needs no first stage, so its 90% level holds at any strength. The set is traced along
    rays from the estimate; an end that the furthest point reaches is unbounded, and None. Gives
    None when there are too many states to trace, or too few clusters for the test.
    """
    stages, partition = solved.stages, solved.estimate.partition
    width, count = stages.states.shape[1], stages.instruments.shape[1]
    moved = stages.moments.residualise(stages.states, stages.given)
    blocks = stages.moments.by_block(stages.instruments, np.hstack([moved, stages.residuals]))
    scores = partition.by_cluster(blocks[:, 1:])
    clusters = len(scores)
    if not 0 < width <= _MOST_STATES or not 0 < count < clusters - 2:
        return None
    critical = fdtri(count, clusters - count, 0.9) * count * (clusters - 1) / (clusters - count)
    centred = scores - scores.mean(0)
    variance = np.einsum("gia,gjb->abij", centred, centred) * clusters / (clusters - 1)
    total = scores.sum(0)

    # Rays fan out evenly once each direction is scaled by how little the instruments see of it.
    _, seen, axes = np.linalg.svd(total[:, :width])
    seen = np.maximum(np.pad(seen, (0, width - len(seen))), 1e-3 / np.sqrt(stages.moments.rows))
    fan = np.vstack([np.eye(width), np.random.default_rng(0).normal(size=(24 * width, width))])
    rays = np.vstack([fan, -fan]) / np.linalg.norm(np.vstack([fan, -fan]), axis=1, keepdims=True)
    intervals = {}
    for action, name in enumerate(demos.action_names):
        column = width + action
        error = np.sqrt(np.trace(variance[column, column]) / count)
        moves = _RADII[:, None, None] * (error * rays / seen @ axes)
        weights = np.concatenate([-moves, np.ones((*moves.shape[:2], 1))], axis=-1)
        used = [*range(width), column]
        moments = weights @ total[:, used].T
        spread = np.tensordot(
            weights[..., None] * weights[..., None, :], variance[np.ix_(used, used)]
        )
        spread += 1e-12 * np.trace(spread, axis1=-2, axis2=-1)[..., None, None] * np.eye(
            count
        ) + 1e-300 * np.eye(count)
        statistic = (moments * np.linalg.solve(spread, moments[..., None])[..., 0]).sum(-1)
        kept = statistic <= critical
        if not kept.any():
            continue
        gains = stages.weights((stages.slopes[:, action] + moves)[..., None], np.zeros(1))[
            ..., 0, :-1
        ]
        intervals[name] = {
            state: _range(gains[..., index], kept) for index, state in enumerate(demos.state_names)
        }
    return intervals or None


def _range(values: np.ndarray, kept: np.ndarray) -> Bounds:
    """The extremes of the kept (radius, ray) values; None where the last radius holds one."""
    low, high = values[kept].min(), values[kept].max()
    edge = values[-1][kept[-1]]
    if low == high:
        return float(low), float(high)
    return None if low in edge else float(low), None if high in edge else float(high)
