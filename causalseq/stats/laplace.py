"""The mode of a NumPyro program with unconstrained parameters, and NUTS started from there."""

from collections.abc import Callable

import jax
import numpy as np
import numpyro
from jax.flatten_util import ravel_pytree
from numpyro import distributions as dist
from numpyro.infer.util import log_density
from scipy.optimize import minimize

from causalseq.stats.clusters import DRAWS
from causalseq.stats.nuts import Arrays, factor, run_chains

_CHAINS, _WARMUP, _DRAWS = 4, 150, 500


class Laplace:
    """The posterior's `mode` and the normal that matches it there. Use it under 64-bit JAX."""

    def __init__(self, program: Callable[[], None], start: Arrays) -> None:
        flat, self._unravel = ravel_pytree(start)
        # Jitted, so that the sampler's several uses of it are traced once.
        self._energy = jax.jit(lambda x: -log_density(program, (), {}, self._unravel(x))[0])
        compiled = jax.jit(jax.value_and_grad(self._energy))
        self._potential = lambda x: jax.tree.map(np.asarray, compiled(x))
        self._mode = np.asarray(flat)
        # Each round searches in the coordinates that the last curvature makes round.
        for _ in range(3):
            self._root = self._inverse_root()
            found = minimize(self._rounded, np.zeros(len(flat)), jac=True, method="BFGS", tol=1e-3)
            self._mode = self._mode + self._root @ found.x
        self._root = self._inverse_root()

    @property
    def mode(self) -> Arrays:
        return jax.tree.map(np.asarray, self._unravel(jax.numpy.asarray(self._mode)))

    def draws(self, seed: int) -> Arrays:
        """(1, draw, ...) independent draws from the approximation."""
        moves = np.random.default_rng(seed).standard_normal((1, DRAWS // 2, len(self._mode)))
        return self._named(np.concatenate([moves, -moves], axis=1))

    def nuts(self, seed: int) -> tuple[Arrays, Arrays]:
        """(chain, draw, ...) draws, and the sampler's statistics under ArviZ's names."""

        def rounded() -> None:
            # The normal only places the chains' starts; masked, it adds nothing to the density.
            move = numpyro.sample("move", dist.Normal(np.zeros(len(self._mode))).mask(False))
            factor("log", -self._energy(self._mode + self._root @ move))

        draws, statistics = run_chains(rounded, seed, _DRAWS, _WARMUP, _CHAINS)
        return self._named(draws["move"]), statistics

    def _named(self, moves: np.ndarray) -> Arrays:
        """The parameters at (chain, draw, ...) moves from the mode, in rounded coordinates."""
        unravel = jax.jit(jax.vmap(jax.vmap(self._unravel)))
        return jax.tree.map(np.asarray, unravel(self._mode + moves @ self._root.T))

    def _rounded(self, move: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self._potential(self._mode + self._root @ move)
        if not np.isfinite(value):
            return np.inf, np.zeros(len(move))
        return float(value), gradient @ self._root

    def _inverse_root(self) -> np.ndarray:
        nudges = 1e-5 * np.eye(len(self._mode))
        rises = [
            self._potential(self._mode + n)[1] - self._potential(self._mode - n)[1] for n in nudges
        ]
        curvature = np.array(rises) / 2e-5
        sizes, axes = np.linalg.eigh((curvature + curvature.T) / 2)
        return axes / np.sqrt(np.maximum(np.abs(sizes), 1e-3))
