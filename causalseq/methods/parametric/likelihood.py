"""What the fit of a law asks of the log."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from causalseq.data import Demonstrations
from causalseq.stats.clusters import block_edges

_FEWEST_EPISODES, _BLOCKS = 4, 20


class Likelihood(ABC):
    """A log density by cluster of rows, given the law's (row, output) outputs and any `nuisance`.

    Its unknowns are the law's and then the nuisance. `slopes` are (row, output, law's unknown).

    Attributes:
        rows, states: The rows of the log at which the law is read, and what it reads there.
        clusters: The cluster of each row of the log. No cluster holds two groups that may differ.
        start, scales: Where the nuisance starts, and the scales of its normal priors about zero.
        stiffness: Curvature in the nuisance that `expansion` misses.
    """

    rows: np.ndarray
    states: np.ndarray
    clusters: np.ndarray
    start = scales = np.zeros(0)
    stiffness = np.zeros((0, 0))

    @abstractmethod
    def densities(self, outputs: np.ndarray, nuisance: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def expansion(
        self, outputs: np.ndarray, slopes: np.ndarray, nuisance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """(cluster, unknown) gradients, and (cluster, unknown, unknown) Gauss-Newton curvatures."""

    @abstractmethod
    def traced(self, outputs: Any, nuisance: Any) -> Any:
        """The sum of `densities`, but for a constant, in JAX."""

    @abstractmethod
    def without(self, withheld: np.ndarray) -> Likelihood:
        """With these rows of the log unscored."""

    @property
    def count(self) -> int:
        return int(self.clusters.max()) + 1


class Terms(NamedTuple):
    """Some rows of the log, in order; their `scores`; and `roots` whose squares are curvatures."""

    rows: np.ndarray
    scores: np.ndarray
    roots: np.ndarray


class StepLikelihood(Likelihood):
    """A true likelihood, in which each step has a density given the steps before it."""

    @abstractmethod
    def terms(
        self, outputs: np.ndarray, slopes: np.ndarray, nuisance: np.ndarray
    ) -> Iterator[Terms]: ...

    def expansion(
        self, outputs: np.ndarray, slopes: np.ndarray, nuisance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        size = slopes.shape[-1] + len(nuisance)
        gradients, informations = np.zeros((self.count, size)), np.zeros((self.count, size, size))
        for rows, scores, roots in self.terms(outputs, slopes, nuisance):
            clusters = self.clusters[rows]
            starts = np.flatnonzero(np.diff(clusters, prepend=-1))
            gradients[clusters[starts]] += np.add.reduceat(scores, starts)
            parts = (roots[a:b].reshape(-1, size) for a, b in pairwise([*starts, len(rows)]))
            informations[clusters[starts]] += np.array([part.T @ part for part in parts])
        return gradients, informations

    def pointwise(self, densities: np.ndarray) -> np.ndarray:
        """(..., cluster) densities, such that those of two fits to one log can be compared."""
        return densities


def by_episode(demos: Demonstrations) -> bool:
    return len(np.unique(demos.episode[demos.usable])) >= _FEWEST_EPISODES


def clusters_of(demos: Demonstrations) -> np.ndarray:
    """Each row's episode or, with too few of those, its block of time. All have a usable row."""
    own = demos.episode
    if not by_episode(demos):
        edges = block_edges(demos, len(own) / _BLOCKS, most=len(own))
        own = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
    used = np.unique(own[demos.usable])
    return np.minimum(np.searchsorted(used, own), len(used) - 1)
