"""The modes of a model's posterior, found from several starts."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.optimize import minimize

from causalseq.errors import UndefinedDensity
from causalseq.progress import track
from causalseq.scm.filtering import possible
from causalseq.scm.marginal import Marginal

_STARTS, _NUDGE = 8, 1e-5
# Two modes are one if they are within this many posterior standard deviations.
_APART = 3.0


class Mode(NamedTuple):
    """A peak: where it is, the root of its normal's covariance, and that normal's log mass."""

    position: np.ndarray
    root: np.ndarray
    log_mass: float


def modes(marginal: Marginal, prior: np.ndarray) -> list[Mode]:
    """The heaviest first. The starts are the priors' medians and some of their draws."""
    starts = [np.zeros(prior.shape[1]), *np.clip(prior[:_STARTS], -3, 3)]
    ends = [descended(marginal, start) for start in track(starts, "Finding the modes")]
    found: list[Mode] = []
    for position, energy in sorted(ends, key=lambda end: end[1]):
        moves = (np.linalg.solve(mode.root, position - mode.position) for mode in found)
        if np.isfinite(energy) and all(np.linalg.norm(move) > _APART for move in moves):
            root = _root(marginal, position)
            found.append(Mode(position, root, np.linalg.slogdet(root)[1] - energy))
    if not found:
        raise UndefinedDensity
    return sorted(found, key=lambda mode: -mode.log_mass)


def descended(
    marginal: Marginal, start: np.ndarray, counted: np.ndarray | None = None
) -> tuple[np.ndarray, float]:
    """The mode below `start`, and minus its log density. `counted` is as for the terms."""
    rows, first = marginal.likelihood.acted.size, _evaluated(marginal, start, counted)[0]
    if not np.isfinite(first) or not possible(-first):
        return start, first

    def objective(position: np.ndarray) -> tuple[float, np.ndarray]:
        energy, slopes = _evaluated(marginal, position, counted)
        if not np.isfinite(energy):  # as a finite wall, from which the line search backs away
            return np.arcsinh(first / rows) + 1, np.zeros(len(start))
        # A poor start's energy can be astronomical, and its logarithm is far better behaved.
        return np.arcsinh(energy / rows), slopes / np.hypot(energy, rows)

    options = {"maxiter": 300, "ftol": 1e-4 / rows, "gtol": 1e-3 / rows, "maxcor": 30}
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    return found.x, _evaluated(marginal, found.x, counted)[0]


def _root(marginal: Marginal, position: np.ndarray) -> np.ndarray:
    """From the curvature, but never much wider than the priors."""
    nudges = _NUDGE * np.eye(len(position))
    rises = [
        _evaluated(marginal, position + nudge)[1] - _evaluated(marginal, position - nudge)[1]
        for nudge in nudges
    ]
    curvature = np.nan_to_num(np.array(rises) / (2 * _NUDGE), posinf=0, neginf=0)
    sizes, axes = np.linalg.eigh((curvature + curvature.T) / 2)
    return axes / np.sqrt(np.maximum(np.abs(sizes), 0.5))


def _evaluated(
    marginal: Marginal, position: np.ndarray, counted: np.ndarray | None = None
) -> tuple[float, np.ndarray]:
    energy, slopes = jax.tree.map(np.asarray, _energy(marginal, position, counted))
    return float(energy) if np.isfinite(energy + slopes.sum()) else np.inf, slopes


@jax.jit
def _energy(marginal: Marginal, position: jax.Array, counted: Any) -> tuple[jax.Array, jax.Array]:
    def energy(position: jax.Array) -> jax.Array:
        return -marginal.unknowns.at(position)[2] - marginal.terms(position, False, counted).sum()

    return jax.value_and_grad(energy)(position)
