"""Cluster-robust uncertainty, from scores summed within episodes or blocks of time."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from causalseq.data import Demonstrations

_MOST_BLOCKS = 400
_FEWEST_CLUSTERS = 10
DRAWS = 4000


@dataclass(frozen=True)
class Partition:
    """Block `i` holds rows `edges[i]:edges[i + 1]`. Each of `first_blocks` opens a cluster.

    The posterior treats clusters as independent, and allows any dependence within one.
    """

    edges: np.ndarray
    first_blocks: np.ndarray
    by_episode: bool

    @property
    def first_rows(self) -> np.ndarray:
        """Where each cluster opens."""
        return self.edges[self.first_blocks]

    def cluster_of(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.first_rows, rows, side="right") - 1

    def by_cluster(self, by_block: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_block, self.first_blocks)


def partition(demos: Demonstrations, instruments: int) -> Partition:
    """Episodes if there are enough of them, of like size; otherwise blocks of time."""
    rows = len(demos.step)
    edges = block_edges(demos, min(1.5 * np.sqrt(rows), rows / _FEWEST_CLUSTERS))
    firsts = np.flatnonzero(demos.step[edges[:-1]] == 0)
    sizes = np.diff(edges[firsts], append=rows).astype(float)
    effective = rows**2 / (sizes**2).sum()
    if effective > max(_FEWEST_CLUSTERS - 2, instruments):
        return Partition(edges, firsts, by_episode=True)
    return Partition(edges, np.arange(len(edges) - 1), by_episode=False)


def block_edges(demos: Demonstrations, length: float, most: int = _MOST_BLOCKS) -> np.ndarray:
    """Cut each episode into equal pieces of about `length` rows; join pieces past `most`."""
    rows = len(demos.step)
    starts = np.flatnonzero(demos.step == 0)
    sizes = np.diff(starts, append=rows)
    pieces = np.maximum(np.round(sizes / max(length, rows / most, 1)), 1).astype(int)
    owner = np.repeat(np.arange(len(starts)), pieces)
    within = np.arange(len(owner)) - (np.cumsum(pieces) - pieces)[owner]
    edges = np.append(starts[owner] + within * sizes[owner] // pieces[owner], rows)
    if len(owner) > most:
        edges = np.unique(edges[np.searchsorted(edges, np.linspace(0, rows, most + 1))])
    return edges


@dataclass(frozen=True)
class ClusteredWeights:
    """A linear policy's `weights`, (action, regressor + 1) with the intercept last.

    `influence` is (block, action, regressor + 1): the influence function, summed within blocks.
    """

    weights: np.ndarray
    influence: np.ndarray
    partition: Partition

    @property
    def gain(self) -> np.ndarray:
        return self.weights[:, :-1]

    def by_cluster(self) -> np.ndarray:
        """The influence of each cluster that has any rows in use."""
        influence = self.partition.by_cluster(self.influence)
        used = np.abs(influence).sum((1, 2)) > 0
        return influence[used] if used.sum() > 1 else influence

    def draws(self, seed: int) -> np.ndarray:
        """(draw, action, state + 1) from the posterior of the weights."""
        return student_draws(self.weights, self.by_cluster(), seed)


def student_draws(
    centre: np.ndarray, influence: np.ndarray, seed: int, pairs: int = DRAWS // 2
) -> np.ndarray:
    """Student's t draws whose scale is the sandwich covariance of independent `influence` terms.

    This is the posterior, under flat priors, of a normal model for those terms. Draws come in
    mirrored `pairs`, so that their mean is `centre` exactly.
    """
    random = np.random.default_rng(seed)
    count = len(influence)
    root = influence.reshape(count, -1)
    if count > root.shape[1]:
        root = np.linalg.qr(root).R
    scale = _student_scales(count, DRAWS // 2, random)
    moves = scale[:pairs] * random.standard_normal((pairs, len(root))) @ root
    draws = np.empty((2, *moves.shape))
    np.add(centre.ravel(), moves, out=draws[0])
    np.subtract(centre.ravel(), moves, out=draws[1])
    return draws.reshape(2 * pairs, *centre.shape)


def sums_by(labels: np.ndarray, values: np.ndarray, count: int = 0) -> np.ndarray:
    """(label, column) sums of (row, column) values, for at least `count` labels."""
    rows, count = len(labels), max(count, labels.max(initial=-1) + 1)
    return sparse.csc_array((np.ones(rows), labels, np.arange(rows + 1)), (count, rows)) @ values


def block_scores(blocks: np.ndarray, columns: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """(block, column): the terms of each block in the mean of `columns * residual`."""
    count = len(blocks)
    starts = np.flatnonzero(np.diff(blocks, prepend=-1, append=-1))
    return sparse.csr_array((residual / count, np.arange(count), starts)) @ columns


def multipliers(blocks: np.ndarray, draws: int, random: np.random.Generator) -> np.ndarray:
    """(draw, block) weights for the multiplier bootstrap, with Student's tails for few blocks."""
    count = len(np.unique(blocks))
    return _student_scales(count, draws, random) * random.standard_normal((draws, count))


def _student_scales(count: int, draws: int, random: np.random.Generator) -> np.ndarray:
    return np.sqrt(count / random.chisquare(max(count - 1, 1), (draws, 1)))
