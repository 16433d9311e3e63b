"""What no length of log can tell about a model's parameters.

Near one point, that is the null space of the information: the sum of the terms' squared scores.
Further away it is a twin, at which each step after an episode's opening is exactly as likely.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from causalseq.scm.entries import IMPOSSIBLE
from causalseq.scm.marginal import Marginal, scores

# Shares of the information that are only rounding, or only the error of a quadrature.
_ROUNDING, _QUADRATURE = 1e-11, 1e-5
# A twin changes the steps' log densities by less than this share of what its distance foretells.
# Millions of steps would tell one that is near the first share, and none one below the second.
_SAME, _EXACTLY_SAME = 1e-5, 1e-12
_MOST_EVALUATIONS, _WALL, _STEP = 30, 1e3, 0.3
# A twin counts unless the priors make it this many nats less likely.
_PRIOR_ODDS = 6.0


class Twin(NamedTuple):
    """Where it is, a mask of the parameters that differ there, and whether it is exact."""

    position: np.ndarray
    differs: np.ndarray
    exact: bool


@dataclass(frozen=True, eq=False)
class Information:
    """A log's information at one `position`, where the priors have about unit variance."""

    marginal: Marginal
    position: np.ndarray

    @cached_property
    def _scored(self) -> tuple[np.ndarray, np.ndarray]:
        return scores(self.marginal, self.position)

    @property
    def log_likelihood(self) -> float:
        return float(self._scored[0].sum())

    @property
    def regular(self) -> bool:
        """False if a bound on the log moves with the parameters, of which slopes show nothing."""
        move = _STEP * np.random.default_rng(0).normal(size=len(self.position))
        nearby = (scores(self.marginal, self.position + sign * move)[0] for sign in (-1, 1))
        return not any((terms <= IMPOSSIBLE / 10).any() for terms in nearby)

    @property
    def slopes(self) -> np.ndarray:
        """(term, position)."""
        return self._scored[1].reshape(-1, len(self.position))

    @property
    def matrix(self) -> np.ndarray:
        return self.slopes.T @ self.slopes

    @cached_property
    def _null(self) -> tuple[np.ndarray, np.ndarray]:
        """Each parameter's scale, and an orthonormal basis of the null space in those scales."""
        sizes = np.sqrt(np.diag(self.matrix))
        sizes = np.where(sizes > _ROUNDING * max(sizes.max(), 1), sizes, np.inf)
        shares, axes = np.linalg.eigh(self.matrix / np.outer(sizes, sizes))
        return np.where(np.isfinite(sizes), sizes, 1), axes[:, shares < self._tolerance]

    @property
    def _tolerance(self) -> float:
        return _ROUNDING if self.marginal.grid is None else _QUADRATURE

    def blind_directions(self) -> np.ndarray:
        """(direction, position): unit moves that change no term."""
        sizes, axes = self._null
        return np.linalg.qr(axes / sizes[:, None]).Q.T

    def blind_pairs(self) -> np.ndarray:
        """(position, position): whether two move together in the null space; or one at all."""
        axes = self._null[1]
        return np.abs(axes @ axes.T) > 10 * np.sqrt(self._tolerance)

    def twins(self, starts: np.ndarray) -> Iterator[Twin]:
        """Those that a search from these starts finds."""
        acted = np.asarray(self.marginal.likelihood.acted)
        if self.marginal.grid is not None:
            yield from Information(self.marginal.holding(), self.position).twins(starts)
            return
        late = acted & (acted.cumsum(1) > acted.sum(1, keepdims=True) // 2)
        own, slopes = (each[late] for each in self._scored)
        last: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}

        def gaps(position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """Through an arcsinh, as a poor start's densities are astronomically low."""
            if (key := position.tobytes()) not in last:
                last.clear()
                terms, rises = (each[late] for each in scores(self.marginal, position))
                rises = np.nan_to_num(rises / np.hypot(1, terms - own)[:, None], posinf=0, neginf=0)
                last[key] = np.nan_to_num(np.arcsinh(terms - own), nan=_WALL, neginf=_WALL), rises
            return last[key]

        for start in starts:
            found = least_squares(
                lambda x: gaps(x)[0], start, lambda x: gaps(x)[1], max_nfev=_MOST_EVALUATIONS
            )
            move = found.x - self.position
            differs = np.sum(slopes**2, axis=0) * move**2 > 1
            if not differs.any():
                continue
            share = 2 * found.cost / (min(np.sum((slopes @ move) ** 2), len(own)) + 1)
            twin = np.where(slopes.any(0), found.x, self.position)
            if share < _SAME and self._log_prior(twin) > self._least_log_prior:
                yield Twin(twin, differs, share < _EXACTLY_SAME)

    @cached_property
    def _least_log_prior(self) -> float:
        return self._log_prior(self.position) - _PRIOR_ODDS

    def _log_prior(self, position: np.ndarray) -> float:
        return float(self.marginal.unknowns.at(position)[2])
