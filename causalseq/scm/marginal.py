"""The likelihood of the parameters alone, with every latent variable summed out.

Sampled ones that last an episode are integrated by adaptive Gauss-Hermite quadrature (Naylor and
Smith, 1982). That cannot be done for those that change with time, or for many.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import logsumexp, softmax

from causalseq.policies.shapes import unpacked
from causalseq.scm.likelihood import Likelihood
from causalseq.scm.system import Values
from causalseq.scm.unknowns import Unknowns

_NODES = {1: 11, 2: 7, 3: 4, 4: 3, 5: 3}  # along each axis, by the number of axes
MOST_INTEGRATED = max(_NODES)
# In one round a grid's variance keeps at least this share, so that it does not collapse on a node.
_LEAST_SHRINKAGE = 0.1
_COLD_ROUNDS = 15


class Grid(NamedTuple):
    """For each episode, a normal near the posterior of its `own`, flat."""

    centre: Any
    root: Any


def integrable(likelihood: Likelihood) -> bool:
    lasting = not any(variable.timed for variable in likelihood.sampled)
    return lasting and _width(likelihood) <= MOST_INTEGRATED


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Marginal:
    """Its terms are (episode, step) if nothing is sampled, and otherwise (episode, 1).

    With `held`, the sampled variables keep those values, and the terms are by step again.
    """

    likelihood: Likelihood
    unknowns: Unknowns
    grid: Grid | None = None
    held: Values | None = None

    def holding(self) -> Marginal:
        """With each episode's sampled variables held at their posterior mean."""
        if self.grid is None:
            return self
        return replace(
            self, grid=None, held=unpacked(self.grid.centre, self.likelihood.own_shapes())
        )

    def near(self, position: np.ndarray, own: Values | None = None) -> Marginal:
        """With its grid adapted to these parameters, from (chain, draw, episode, ...) draws."""
        if not self.likelihood.sampled:
            return self
        episodes, width = len(self.likelihood.acted), _width(self.likelihood)
        centre, root = np.zeros((episodes, width)), np.tile(np.eye(width), (episodes, 1, 1))
        if own is not None:
            parts = (
                own[name].reshape(-1, episodes, math.prod(shape))
                for name, shape in self.likelihood.own_shapes().items()
            )
            draws = np.concatenate(list(parts), axis=-1)
            centre = draws.mean(0)
            spread = np.einsum("dei,dej->eij", draws - centre, draws - centre) / len(draws)
            root = np.linalg.cholesky(spread + 1e-10 * np.eye(width))
        return _adapted(replace(self, grid=Grid(centre, root)), position, _COLD_ROUNDS)

    def terms(self, position: Any, by_step: bool = True, counted: Any = None) -> jax.Array:
        """`counted` is an (episode, step) mask of the steps that add to them."""
        parameters = self.unknowns.at(position)[0]
        if self.grid is not None:
            return logsumexp(self._weighed(parameters, counted)[1], axis=1, keepdims=True)
        by_step |= counted is not None
        terms = self.likelihood.each(
            lambda x, own: x.terms(parameters, own, by_step), self.held or {}
        )
        return terms if counted is None else terms * counted

    def refined(self, position: Any) -> Marginal:
        """With each episode's grid moved to the mean and covariance that it gives."""
        if self.grid is None:
            return self
        nodes, weights = self._weighed(self.unknowns.at(position)[0])
        weights = softmax(weights, axis=1)
        centre = jnp.einsum("en,eni->ei", weights, nodes)
        moves = nodes - centre[:, None]
        white = jnp.linalg.solve(self.grid.root, moves.mT)
        sizes, axes = jnp.linalg.eigh((white * weights[:, None]) @ white.mT)
        root = self.grid.root @ (axes * jnp.sqrt(jnp.maximum(sizes, _LEAST_SHRINKAGE))[:, None])
        return replace(self, grid=Grid(centre, root))

    def _weighed(self, parameters: Values, counted: Any = None) -> tuple[jax.Array, jax.Array]:
        """(episode, node, own) nodes, and (episode, node) log terms of each episode's integral."""
        assert self.grid is not None
        shapes = self.likelihood.own_shapes()
        points, weights = _rule(_width(self.likelihood))
        nodes = self.grid.centre[:, None] + points @ self.grid.root.mT

        def densities(episode: Likelihood, nodes: jax.Array, counted: Any) -> jax.Array:
            by_step = counted is not None
            terms = jax.vmap(lambda x: episode.terms(parameters, unpacked(x, shapes), by_step))(
                nodes
            )
            # The first term holds the density of `own`, which every other one needs.
            return terms.sum(1, where=counted.at[0].set(counted.any()) if by_step else None)

        found = jnp.nan_to_num(self.likelihood.each(densities, nodes, counted), nan=-jnp.inf)
        return nodes, found + weights + jnp.linalg.slogdet(self.grid.root)[1][:, None]


def scores(marginal: Marginal, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The terms, and their slopes in the position along a further axis."""
    return jax.tree.map(np.array, _scores(marginal, position))[::-1]


@jax.jit
def _scores(marginal: Marginal, position: jax.Array) -> tuple[jax.Array, jax.Array]:
    return jax.jacfwd(lambda x: (marginal.terms(x),) * 2, has_aux=True)(position)


@jax.jit
def _adapted(marginal: Marginal, position: jax.Array, rounds: int) -> Marginal:
    return jax.lax.fori_loop(0, rounds, lambda _, each: each.refined(position), marginal)


def _width(likelihood: Likelihood) -> int:
    return sum(map(math.prod, likelihood.own_shapes().values()))


def _rule(width: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes, and log weights that integrate a function which is near the standard normal's."""
    points, weights = np.polynomial.hermite_e.hermegauss(_NODES[width])
    axes = list(itertools.product(range(len(points)), repeat=width))
    return points[axes], (np.log(weights) + points**2 / 2)[axes].sum(1)
