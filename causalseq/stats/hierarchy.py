"""A normal hierarchy under a quadratic likelihood, at a cost that is linear in the groups.

Group g has the unknowns x + E d[g], where E picks those that vary, and d[g] ~ N(0, diag τ²). Given
τ the posterior is normal, and its precision has the shape of an arrow. Eliminating each group,

    M[g] = H[g]_vv + diag τ⁻²,       d[g] | x ~ N(M⁻¹ (b[g]_v − H[g]_v· x), M⁻¹)
    A    = K + Σ (H[g] − H[g]_·v M⁻¹ H[g]_v·)

leaves the precision A of x, and the marginal density of τ in closed form.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

_TAILS = 4  # the degrees of freedom of the half-t prior on each τ, whose scale is one
_SPREAD_STEPS, _GRID, _WIDEST_GRID = 8, 41, (-8.0, 4.0)
_JITTER = 1e-13


class Point(NamedTuple):
    """x, d and τ, with any leading axes."""

    shared: Any
    deviations: Any
    spreads: Any

    def by_group(self, varying: np.ndarray) -> Any:
        """(..., group, unknown)."""
        return self.shared[..., None, :] + self.deviations @ np.eye(self.shared.shape[-1])[varying]

    def log_prior(self) -> Any:
        """Of the deviations and the logarithms of the spreads, but for a constant."""
        xp, standard = (
            self.spreads.__array_namespace__(),
            self.deviations / self.spreads[..., None, :],
        )
        normal = -(standard**2 / 2 + xp.log(self.spreads)[..., None, :]).sum((-2, -1))
        return normal + _spread_prior(self.spreads)


class Conditional(NamedTuple):
    """The posterior given the spreads, for NumPy or JAX arrays with any leading axes.

    Attributes:
        mean, root: Of x − `origin`. The root is lower triangular, so the first few unknowns depend
            on the first few normals alone.
        means, responses, roots: Of each d[g] at the origin, its slope in x, and its root.
        log_volume: The log determinant of all the roots.
        log_marginal: The log density of the logarithms of the spreads, but for a constant.
    """

    origin: Any
    spreads: Any
    mean: Any
    root: Any
    means: Any
    responses: Any
    roots: Any
    log_volume: Any
    log_marginal: Any

    def at(self, shared: Any = None, own: Any = None) -> Point:
        """The point that these standard normals stand for. With none, the mean."""
        move = self.mean if shared is None else self.mean + _times(self.root, shared)
        deviations = self.means + _times(self.responses, move[..., None, :])
        if own is not None:
            deviations = deviations + _times(self.roots, own)
        return Point(self.origin + move, deviations, self.spreads)


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A log likelihood by group, and a log prior of x, to second order about a `point`.

    Attributes:
        gradients, informations: (group, unknown) and (group, unknown, unknown).
        pull, stiffness: The same for the prior.
    """

    point: Point
    varying: np.ndarray
    gradients: np.ndarray
    informations: np.ndarray
    pull: np.ndarray
    stiffness: np.ndarray

    def rises(self, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """How far each group's likelihood, and the prior, lie above their values at the centre."""
        moves = point.by_group(self.varying) - self.point.by_group(self.varying)
        move = point.shared - self.point.shared
        return (
            (moves * (self.gradients - _times(self.informations, moves) / 2)).sum(-1),
            (move * (self.pull - move @ self.stiffness / 2)).sum(-1),
        )

    def damped(self, damping: float) -> Quadratic:
        """Marquardt's: each unknown's own curvature is raised by this share."""
        raised = 1 + damping * np.eye(len(self.pull))
        return replace(
            self, informations=self.informations * raised, stiffness=self.stiffness * raised
        )

    def given(self, spreads: Any) -> Conditional:
        xp, varying, informations = spreads.__array_namespace__(), self.varying, self.informations
        coupling = informations[:, varying]
        linear = self.gradients + _times(coupling.mT, self.point.deviations)
        within = coupling[..., varying] + np.eye(len(varying)) / spreads[..., None, None, :] ** 2
        roots = _inverse_root(within)
        told, coupled = _times(roots.mT, linear[:, varying]), roots.mT @ coupling
        stacked = coupled.reshape(*spreads.shape[:-1], -1, len(self.pull))
        total = self.stiffness + informations.sum(0)
        root = _inverse_root(total + _JITTER * np.diag(np.diag(total)) - stacked.mT @ stacked)
        left = self.pull + linear.sum(0) - _times(coupled.mT, told).sum(-2)
        standard = _times(root.mT, left)
        log_volume = _log_diagonal(root) + _log_diagonal(roots).sum(-1)
        fit = ((told**2).sum((-2, -1)) + (standard**2).sum(-1)) / 2
        prior = _spread_prior(spreads) - len(linear) * xp.log(spreads).sum(-1)
        parts = _times(root, standard), root, _times(roots, told), -roots @ coupled, roots
        return Conditional(self.point.shared, spreads, *parts, log_volume, fit + log_volume + prior)

    def likeliest_spreads(self) -> np.ndarray:
        """Toward the mode of their logarithms' marginal, by MacKay's fixed point."""
        spreads = self.point.spreads
        for _ in range(_SPREAD_STEPS if len(spreads) else 0):
            given = self.given(spreads)
            doubt = (given.roots**2).sum(-1) + ((given.responses @ given.root) ** 2).sum(-1)
            learned = np.maximum(1 - doubt / spreads**2, 0).sum(0)
            pulled = (_TAILS + 1) * spreads**2 / (_TAILS + spreads**2)
            spreads = np.sqrt(
                ((given.at().deviations ** 2).sum(0) + spreads**2) / (learned + pulled)
            )
        return spreads

    def spread_draws(self, uniforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(draw, varying) spreads, each from its own density on a grid, and their log density."""
        width = 1 / np.sqrt(2 * len(self.gradients))
        low, high = np.arcsinh(np.divide(_WIDEST_GRID, width))
        edges = width * np.sinh(np.linspace(low, high, _GRID))
        logs, density = np.empty_like(uniforms), np.zeros(len(uniforms))
        for index, unit in enumerate(np.eye(len(self.varying))):
            middles = np.outer(edges[1:] + edges[:-1], unit) / 2
            heights = self.given(self.point.spreads * np.exp(middles)).log_marginal
            heights -= heights.max()
            below = np.append(0, np.cumsum(np.exp(heights) * np.diff(edges)))
            logs[:, index] = np.interp(uniforms[:, index] * below[-1], below, edges)
            density += heights[np.searchsorted(edges[1:-1], logs[:, index])]
        return self.point.spreads * np.exp(logs), density


def _spread_prior(spreads: Any) -> Any:
    xp = spreads.__array_namespace__()
    return (xp.log(spreads) - (_TAILS + 1) / 2 * xp.log1p(spreads**2 / _TAILS)).sum(-1)


def _inverse_root(precision: Any) -> Any:
    """The lower triangular R with R R' = precision⁻¹."""
    xp = precision.__array_namespace__()
    if precision.shape[-1] < 2:
        return 1 / xp.sqrt(precision)
    # Reversed, so that the factor's inverse transpose is itself lower triangular.
    return xp.linalg.inv(xp.linalg.cholesky(precision[..., ::-1, ::-1])).mT[..., ::-1, ::-1]


def _log_diagonal(root: Any) -> Any:
    xp = root.__array_namespace__()
    return xp.log(xp.linalg.diagonal(root)).sum(-1)


def _times(matrix: Any, vector: Any) -> Any:
    return (matrix * vector[..., None, :]).sum(-1)
