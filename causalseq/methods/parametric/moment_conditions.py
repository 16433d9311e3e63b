"""A route's moment conditions as a likelihood, after Chernozhukov and Hong (2003).

    m = Σ z (a − π(s; θ)),      log density = −m' Ω⁻¹ m / 2

The instruments z are a constant and the first stage's prediction of the law's slopes, so for a
linear law the peak is two-stage least squares. Ω is the cluster-robust covariance of m. Groups
that may differ each have their own m.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri, stdtrit

from causalseq.data import Demonstrations
from causalseq.diagnosis.tangent import Tangent
from causalseq.errors import TooFewSteps
from causalseq.methods.parametric.likelihood import Likelihood
from causalseq.stats.clusters import block_edges, partition
from causalseq.stats.least_squares import NEGLIGIBLE, Units, with_constant
from causalseq.stats.route import Route
from causalseq.stats.two_stage import Stages

_BLOCKS_IN_A_GROUP = 8


class MomentConditions(Likelihood):
    """`clusters` are the groups, or all zero if those are pooled."""

    def __init__(
        self,
        demos: Demonstrations,
        tangent: Tangent,
        route: Route,
        clusters: np.ndarray,
        withheld: np.ndarray | None = None,
    ) -> None:
        self._arguments, self.clusters = (demos, tangent, route, clusters), clusters
        stages = Stages(*tangent.along(demos, route), block_edges(demos, 8000))
        parts = stages.variates, stages.given, stages.residuals, stages.deviations
        table = stages.moments.values(np.hstack([*parts, stages.actions]))
        kept = ~np.isnan(table.sum(1)) & (True if withheld is None else ~withheld)
        self.rows = np.flatnonzero(kept)
        if len(self.rows) < (needed := table.shape[1] + 3):
            raise TooFewSteps(needed, len(self.rows), route.lag)
        ends = np.cumsum([part.shape[1] for part in parts])
        variates, self._given, residuals, deviations, _ = np.split(table[kept], ends, axis=1)
        self.states, self._instruments = demos.states[kept], with_constant(variates)
        self._spread = Units.of(demos.actions[kept], keep_constants=True).spread
        self._actions, self._owners = demos.actions[kept], clusters[kept]

        width, count = self._instruments.shape[1], len(self.rows)
        places = (self._owners[:, None] * width + np.arange(width)).ravel()
        self._sums = sparse.csr_array(
            (self._instruments.ravel(), (places, np.repeat(np.arange(count), width))),
            shape=(self.count * width, count),
        )
        self._overlap = self._summed(self._given) / count
        self._overlap[:, -1] = 0  # the mean residual is zero, whatever is given
        scores = self._instruments[:, :, None] * residuals[:, None]
        scores[:, -1] = deviations
        self._within = _inverse_root(self._summed(self._instruments))
        self._across = self._weights(demos, route, scores / self._spread)

    def densities(self, outputs: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
        return -(self._whitened((self._actions - outputs)[..., None]) ** 2).sum((1, 2)) / 2

    def expansion(
        self, outputs: np.ndarray, slopes: np.ndarray, nuisance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        moments, changes = map(self._whitened, ((self._actions - outputs)[..., None], slopes))
        return (changes.mT @ moments)[..., 0], changes.mT @ changes

    def traced(self, outputs: Any, nuisance: Any) -> Any:
        import jax

        def summed(values: Any) -> Any:
            products = self._instruments[:, :, None] * values[:, None]
            return jax.ops.segment_sum(products, self._owners, self.count)

        return -(self._whitened((self._actions - outputs)[..., None], summed) ** 2).sum() / 2

    def without(self, withheld: np.ndarray) -> MomentConditions:
        return MomentConditions(*self._arguments, withheld)

    def _summed(self, values: np.ndarray) -> np.ndarray:
        """(cluster, instrument, column) sums of products."""
        return (self._sums @ values).reshape(self.count, self._instruments.shape[1], -1)

    def _whitened(self, values: Any, summed: Any = None) -> Any:
        """(cluster, moment, column), from (row, action, column) residuals or their changes."""
        flat = (values / self._spread[:, None]).reshape(len(values), -1)
        moments = (summed or self._summed)(flat) - self._overlap @ (self._given.T @ flat)
        return self._across @ (self._within @ moments).reshape(self.count, -1, values.shape[-1])

    def _weights(self, demos: Demonstrations, route: Route, scores: np.ndarray) -> np.ndarray:
        """The inverse root of one row's share of Ω, from (row, instrument, action) scores."""
        _, width, actions = scores.shape
        found = partition(demos, width)
        starts = found.first_rows
        if self.count > 1:  # a group's own parameters use up what its whole episodes would show
            length = np.median(np.bincount(self._owners)) / _BLOCKS_IN_A_GROUP
            starts = block_edges(demos, max(length, 3 * (1 + route.lag)), len(demos.step))[:-1]
        starts = np.unique(np.searchsorted(self.rows, starts))
        sums = np.add.reduceat(scores.reshape(len(scores), -1), starts[starts < len(scores)])
        covariance, freedom = sums.T @ sums / len(scores), max(len(sums) - 1, 1)
        if len(sums) < 2 * len(covariance):  # too few to show how the actions move together
            covariance *= np.tile(np.eye(actions), (width, width))
        # A normal with the 90% interval of Student's t.
        covariance *= len(sums) / freedom * (stdtrit(freedom, 0.95) / ndtri(0.95)) ** 2
        return _inverse_root(covariance + NEGLIGIBLE * np.eye(len(covariance)), 0)


def _inverse_root(covariance: np.ndarray, floor: float = 1e-8) -> np.ndarray:
    """The symmetric one, without the directions that are below a share `floor` of the largest."""
    sizes, axes = np.linalg.eigh(covariance)
    kept = sizes > floor * sizes[..., -1:]
    return axes * (kept / np.sqrt(np.where(kept, sizes, 1)))[..., None, :] @ axes.mT
