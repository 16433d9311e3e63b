"""A law's log posterior: its priors, its groups and a likelihood."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from causalseq.data import Demonstrations
from causalseq.diagnosis.tangent import groups_of
from causalseq.methods.parametric.likelihood import Likelihood
from causalseq.methods.parametric.openings import opening_features
from causalseq.policies.parametric import Declared
from causalseq.policies.parametric_policy import ParametricChoice, ParametricPolicy
from causalseq.stats.hierarchy import Point, Quadratic

# A prior may be flat or convex in places. A step there treats it as a normal three times as wide.
_LEAST_CURVATURE, _FIRST_SPREAD = 0.1, 0.5


@dataclass(frozen=True, eq=False)
class Target:
    """Its shared unknowns are the law's position, the likelihood's nuisance and the openings' Γ.

    The log likelihood is divided by `temper`.
    """

    law: Declared
    demos: Demonstrations
    likelihood: Likelihood
    temper: float = 1.0

    @cached_property
    def size(self) -> int:
        """Of the law's position."""
        return len(self.law.priors)

    @cached_property
    def varying(self) -> np.ndarray:
        return self.law.priors.places(self.law.varying)

    @cached_property
    def groups(self) -> tuple:
        """A pooled fit has one."""
        return groups_of(self.demos)[0] if self.law.varying else (None,)

    @cached_property
    def owners(self) -> np.ndarray:
        """The group of each of the likelihood's clusters."""
        owners, rows = np.zeros(self.likelihood.count, int), self.likelihood.rows
        owners[self.likelihood.clusters[rows]] = self.readers
        return owners

    @cached_property
    def readers(self) -> np.ndarray:
        """The group of each of the likelihood's rows."""
        episodes = self.demos.episode[self.likelihood.rows]
        return groups_of(self.demos)[1][episodes] if self.law.varying else 0 * episodes

    @cached_property
    def openings(self) -> np.ndarray:
        return opening_features(self.law, self.demos)

    @cached_property
    def scales(self) -> np.ndarray:
        """Of the normal priors on all that follows the law's position."""
        slopes = np.ones(len(self.varying) * self.openings.shape[1])
        return np.append(self.likelihood.scales, slopes)

    def nuisance(self, shared: Any) -> Any:
        return shared[..., self.size :][..., : len(self.likelihood.start)]

    def slopes(self, shared: Any) -> Any:
        """(..., varying, feature) Γ."""
        own = shared[..., self.size + len(self.likelihood.start) :]
        return own.reshape(*shared.shape[:-1], len(self.varying), self.openings.shape[1])

    def positions(self, point: Point) -> Any:
        """(..., group, position)."""
        deviations = point.deviations + self.openings @ self.slopes(point.shared).mT
        return Point(point.shared[..., : self.size], deviations, None).by_group(self.varying)

    def pooled(self) -> Target:
        return replace(self, law=self.law._replace(varying=()))

    def start(self, position: np.ndarray, like: Point | None = None) -> Point:
        """With the groups of a point `like` it, or else with all alike."""
        shared = np.append(position[: self.size], self.likelihood.start)
        slopes = len(self.scales) - len(self.likelihood.start)
        if like is not None and len(like.spreads) == len(self.varying):
            return like._replace(shared=np.append(shared, like.shared[len(like.shared) - slopes :]))
        shared = np.pad(shared, (0, slopes))
        deviations = np.zeros((len(self.groups), len(self.varying)))
        return Point(shared, deviations, np.full(len(self.varying), _FIRST_SPREAD))

    def values(self, point: Point) -> np.ndarray:
        """(..., group, value)."""
        return self.law.priors.at(self.positions(point))[0]

    def policy(self, point: Point) -> ParametricPolicy:
        kind, law = ParametricChoice if self.demos.discrete else ParametricPolicy, self.law
        own = self.demos.state_names, law.formula, law.priors.at(point.shared[: self.size])[0]
        return (
            kind(*own, law.varying, self.groups, self.values(point)) if law.varying else kind(*own)
        )

    def outputs(self, values: np.ndarray) -> np.ndarray:
        return self.law.formula(self._by_row(values), self.likelihood.states)

    def densities(self, outputs: np.ndarray, shared: np.ndarray) -> np.ndarray:
        """The untempered log likelihood of each cluster. Where the law has no value, it is nil."""
        with np.errstate(all="ignore"):
            densities = self.likelihood.densities(outputs, self.nuisance(shared))
        return densities if np.isfinite(densities).all() else np.full(len(densities), -np.inf)

    def log_prior(self, shared: np.ndarray) -> np.ndarray:
        nuisance = shared[..., self.size :] / self.scales
        own = self.law.priors.at(shared[..., : self.size])[1]
        return np.nan_to_num(own, nan=-np.inf, neginf=-np.inf) - (nuisance**2).sum(-1) / 2

    def log_density(self, point: Point) -> float:
        fit = self.densities(self.outputs(self.values(point)), point.shared).sum() / self.temper
        return float(fit + self.log_prior(point.shared) + point.log_prior())

    def linearised(self, point: Point) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The outputs, their slopes and the nuisance, as a likelihood takes them."""
        positions = self.positions(point)
        values, chain = self.law.priors.at(positions)[0], self.law.priors.jacobians(positions)
        slopes = self.law.formula.slopes(self._by_row(values), self.likelihood.states)
        if (
            np.array_equal(chain, chain * np.eye(*chain.shape[1:]))
            and slopes.shape[-1] == self.size
        ):
            slopes = slopes * self._by_row(np.linalg.diagonal(chain))[:, None]  # much the quicker
        else:
            slopes = slopes @ self._by_row(chain)
        return self.outputs(values), slopes, self.nuisance(point.shared)

    def expansion(self, point: Point) -> list[np.ndarray]:
        """The tempered gradients and curvatures of the clusters."""
        gradients, informations = self.likelihood.expansion(*self.linearised(point))
        if self.openings.size:
            chain = self._chain[self.owners]
            gradients, informations = (
                (gradients[:, None] @ chain)[:, 0],
                chain.mT @ informations @ chain,
            )
        return [gradients / self.temper, informations / self.temper]

    def by_group(self, by_cluster: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(self.groups), *by_cluster.shape[1:]))
        np.add.at(sums, self.owners, by_cluster)
        return sums

    def quadratic(self, point: Point, around: Sequence[Point] = ()) -> Quadratic:
        """The likelihood's part is averaged over any points `around` this one."""
        expansions = zip(
            *(map(self.by_group, self.expansion(x)) for x in around or [point]), strict=True
        )
        gradients, informations = (np.mean(each, axis=0) for each in expansions)
        pull, hessian = self.law.priors.slopes(point.shared[: self.size])
        sizes, axes = np.linalg.eigh(-np.nan_to_num(hessian))
        precision, stiffness = self.scales**-2.0, self.likelihood.stiffness / self.temper
        return Quadratic(
            point,
            self.varying,
            gradients,
            informations,
            np.append(pull, -precision * point.shared[self.size :]),
            block_diag(
                axes * np.maximum(sizes, _LEAST_CURVATURE) @ axes.T,
                np.diag(precision) + np.pad(stiffness, (0, len(precision) - len(stiffness))),
            ),
        )

    @cached_property
    def _chain(self) -> np.ndarray:
        """(group, likelihood's unknown, shared unknown) derivatives."""
        unit = np.eye(self.size + len(self.likelihood.start))
        by_slope = np.kron(unit[None, :, self.varying], self.openings[:, None])
        return np.concatenate([np.broadcast_to(unit, (len(by_slope), *unit.shape)), by_slope], -1)

    def _by_row(self, by_group: np.ndarray) -> np.ndarray:
        return by_group.take(self.readers, axis=0) if len(by_group) > 1 else by_group
