"""A law's log posterior: its priors, its groups and a likelihood."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from causalseq.data import Demonstrations
from causalseq.diagnosis.tangent import groups_of
from causalseq.methods.parametric.likelihood import Likelihood, StepLikelihood
from causalseq.policies.parametric import Declared
from causalseq.policies.parametric_policy import ParametricChoice, ParametricPolicy
from causalseq.stats.hierarchy import Point, Quadratic

# A prior may be flat or convex in places. A step there treats it as a normal three times as wide.
_LEAST_CURVATURE, _FIRST_SPREAD, _PLAIN_T = 0.1, 0.5, 3.0


@dataclass(frozen=True, eq=False)
class Target:
    """Its shared unknowns are the law's position, and then the likelihood's nuisance.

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

    def pooled(self) -> Target:
        return replace(self, law=self.law._replace(varying=()))

    def start(self, position: np.ndarray, like: Point | None = None) -> Point:
        """With the groups of a point `like` it, or else with all alike."""
        shared = np.append(position[: self.size], self.likelihood.start)
        if like is not None and len(like.spreads) == len(self.varying):
            return like._replace(shared=shared)
        deviations = np.zeros((len(self.groups), len(self.varying)))
        return Point(shared, deviations, np.full(len(self.varying), _FIRST_SPREAD))

    def values(self, point: Point) -> np.ndarray:
        """(..., group, value)."""
        return self.law.priors.at(point.by_group(self.varying)[..., : self.size])[0]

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
            densities = self.likelihood.densities(outputs, shared[self.size :])
        return densities if np.isfinite(densities).all() else np.full(len(densities), -np.inf)

    def log_prior(self, shared: np.ndarray) -> np.ndarray:
        nuisance = shared[..., self.size :] / self.likelihood.scales
        own = self.law.priors.at(shared[..., : self.size])[1]
        return np.nan_to_num(own, nan=-np.inf, neginf=-np.inf) - (nuisance**2).sum(-1) / 2

    def log_density(self, point: Point) -> float:
        fit = self.densities(self.outputs(self.values(point)), point.shared).sum() / self.temper
        return float(fit + self.log_prior(point.shared) + point.log_prior())

    def linearised(self, point: Point) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The outputs, their slopes and the nuisance, as a likelihood takes them."""
        positions = point.by_group(self.varying)[:, : self.size]
        values, chain = self.law.priors.at(positions)[0], self.law.priors.jacobians(positions)
        slopes = self.law.formula.slopes(self._by_row(values), self.likelihood.states)
        if (
            np.array_equal(chain, chain * np.eye(*chain.shape[1:]))
            and slopes.shape[-1] == self.size
        ):
            slopes = slopes * self._by_row(np.linalg.diagonal(chain))[:, None]  # much the quicker
        else:
            slopes = slopes @ self._by_row(chain)
        return self.outputs(values), slopes, point.shared[self.size :]

    def expansion(self, point: Point) -> list[np.ndarray]:
        """The tempered gradients and curvatures of the clusters."""
        return [each / self.temper for each in self.likelihood.expansion(*self.linearised(point))]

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
        precision = self.likelihood.scales**-2.0
        return Quadratic(
            point,
            self.varying,
            gradients,
            informations,
            np.append(pull, -precision * point.shared[self.size :]),
            block_diag(
                axes * np.maximum(sizes, _LEAST_CURVATURE) @ axes.T,
                np.diag(precision) + self.likelihood.stiffness / self.temper,
            ),
        )

    def tempered(self, point: Point) -> Target:
        """Widened, if the steps' scores plainly vary more than the likelihood says that they do.

        They do under shocks of varying size, or shocks that several actions share.
        """
        if not isinstance(self.likelihood, StepLikelihood):
            return self
        root = self.quadratic(point).given(point.spreads).root
        directions = root @ root[: self.size].T
        scores, claimed = np.zeros((len(self.demos.step), self.size)), np.zeros(self.size)
        for rows, own, roots in self.likelihood.terms(*self.linearised(point)):
            scores[rows] += own @ directions
            claimed += ((roots.reshape(-1, len(root)) @ directions) ** 2).sum(0)
        seen = (scores**2).sum(0)
        plain = seen - claimed > _PLAIN_T * np.sqrt((scores**4).sum(0))
        return replace(self, temper=float(np.max(seen[plain] / claimed[plain], initial=1.0)))

    def _by_row(self, by_group: np.ndarray) -> np.ndarray:
        return by_group.take(self.readers, axis=0) if len(by_group) > 1 else by_group
