"""Maximum likelihood for a linear policy with ARMA noise: the prediction-error method."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalseq.stats.arma import Noise, Runs, whiten
from causalseq.stats.least_squares import (
    NEGLIGIBLE,
    orthonormal,
    residualise,
)
from causalseq.stats.significance import NO_EFFECT, Significance, score_test

_MOST_STEPS = 30
_NUDGE, _SETTLED = 1e-6, 0.03


@dataclass(frozen=True, eq=False)
class Equation:
    """One action as a regression with ARMA noise, at some `parameters` of the noise.

    `table` holds the regressors and then the action, all of about unit scale. The slopes are at
    their best for these parameters.
    """

    noise: Noise
    parameters: np.ndarray
    runs: Runs
    table: np.ndarray

    @cached_property
    def _whitened(self) -> tuple[np.ndarray, np.ndarray]:
        return whiten(self.noise, self.parameters, self.runs, self.table)

    @cached_property
    def slopes(self) -> np.ndarray:
        # The search's innermost step: one product of the table, where `least_squares` takes two.
        products = self._whitened[0].T @ self._whitened[0]
        return np.linalg.solve(products[:-1, :-1], products[:-1, -1])

    @cached_property
    def innovations(self) -> np.ndarray:
        return self._whitened[0] @ np.append(-self.slopes, 1)

    @cached_property
    def shock(self) -> float:
        """The shocks' standard deviation. The floor keeps a noise-free expert finite."""
        variance = self.innovations @ self.innovations / self.runs.count
        return float(np.sqrt(np.maximum(variance, NEGLIGIBLE)))

    @cached_property
    def deviance(self) -> float:
        """Minus twice the log likelihood, but for a constant."""
        return float(2 * (self.runs.count * np.log(self.shock) + self._whitened[1].sum()))

    def deviances(self) -> np.ndarray:
        """Each row's part of `deviance`; NaN for a row that is not scored."""
        misfit = 0 if self.noise_free else 2 * self._whitened[1] + self.excess()
        return np.where(self.runs.scored, 2 * np.log(self.shock) + misfit, np.nan)

    def excess(self) -> np.ndarray:
        """How far each squared innovation lies above its mean, in shocks."""
        return (self.innovations / self.shock) ** 2 - self.runs.scored

    @property
    def noise_free(self) -> bool:
        return self.shock**2 <= 1.01 * NEGLIGIBLE

    @cached_property
    def sensitivity(self) -> np.ndarray:
        """(row, slope + parameter): how fast each innovation falls as each unknown grows.

        Innovations times the geometric mean of the scales have a sum of squares that orders
        parameters as the likelihood does, which makes the fit a least-squares problem.
        """
        return self._derivatives(lambda change: change.sum() / self.runs.count)

    def _derivatives(self, pooled: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Of the innovations times their `pooled` scales, in units of the present scales."""
        residual = self.table @ np.append(-self.slopes, 1)[:, None]
        columns = np.empty((len(residual), len(self.slopes) + self.noise.size), order="F")
        columns[:, : len(self.slopes)] = self._whitened[0][:, :-1]
        for index, nudge in enumerate(_NUDGE * np.eye(self.noise.size), len(self.slopes)):
            moved, log_scale = whiten(self.noise, self.parameters + nudge, self.runs, residual)
            moved = moved[:, 0] * np.exp(pooled(log_scale - self._whitened[1]))
            columns[:, index] = (self.innovations - moved) / _NUDGE
        return np.nan_to_num(columns, copy=False)

    @cached_property
    def _predictors(self) -> np.ndarray:
        """A basis of the ways in which the unknowns move the one-step predictions."""
        columns = self._derivatives(np.asarray)
        scale = np.sqrt(np.mean(columns**2, axis=0))
        return orthonormal(columns / np.where(scale > 0, scale, 1))

    def influence(self) -> np.ndarray:
        """(row, slope + parameter) values of the influence function, which are uncorrelated."""
        products = self.sensitivity.T @ self.sensitivity
        # At a unit root the sensitivity vanishes, though the likelihood is at its sharpest. Only
        # such directions are raised: a ridge would also narrow what the slopes leave uncertain.
        own = slice(len(self.slopes), None)
        sizes, axes = np.linalg.eigh(products[own, own])
        floor = self.shock**2 * np.sqrt(self.runs.count)
        products[own, own] += axes * np.maximum(floor - sizes, 1e-3 * self.shock**2) @ axes.T
        correction = np.sqrt(self.runs.count / max(self.runs.count - len(products), 1))
        weighted = self.sensitivity * (correction * self.innovations)[:, None]
        return weighted @ np.linalg.inv(products)

    def predictability(self, known: np.ndarray) -> Significance:
        """The score test that columns which were `known` before the innovations predict none."""
        if self.noise_free:
            return NO_EFFECT
        fitted = self._predictors
        return score_test(residualise(known, fitted), residualise(self.innovations, fitted))


def maximised(start: Equation, needed: float = np.inf) -> Equation:
    """Levenberg-Marquardt steps on the noise's parameters, until the deviance settles.

    It gives up early once the deviance is plainly not going to fall to what is `needed`. SciPy's
    `least_squares` cannot, and would not leave the slopes, which have a closed form, undamped.
    """
    current, damping, slopes = start, 1e-3, start.table.shape[1] - 1
    if not np.isfinite(current.deviance):
        current = Equation(start.noise, np.zeros(start.noise.size), start.runs, start.table)
    if not current.noise.size or current.noise_free:
        return current
    for _ in range(_MOST_STEPS):
        products = current.sensitivity.T @ current.sensitivity
        gradient = current.sensitivity.T @ current.innovations
        ridge = np.diag(np.arange(len(products)) >= slopes) * len(start.table) * current.shock**2
        while True:
            step = np.linalg.solve(products + damping * ridge, gradient)
            hoped = (2 * step @ gradient - step @ products @ step) / current.shock**2
            if hoped < _SETTLED / 10:
                return current
            trial = Equation(
                start.noise, current.parameters + step[slopes:], start.runs, start.table
            )
            gained = current.deviance - trial.deviance
            if gained > 0:
                break
            damping *= 8
        damping *= max(1 / 5, 1 - (2 * min(gained / hoped, 1) - 1) ** 3)
        current = trial
        if max(gained, hoped) < _SETTLED or current.deviance - 10 * max(gained, hoped) > needed:
            break
    return current
