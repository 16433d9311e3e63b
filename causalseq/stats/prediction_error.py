"""Maximum likelihood for one action under ARMA noise: the prediction-error method."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from causalseq.stats.arma import Blur, Noise, Runs, whiten
from causalseq.stats.habits import smoothed
from causalseq.stats.least_squares import NEGLIGIBLE, any_whitener, residualise
from causalseq.stats.significance import (
    FEW_FITTED,
    NO_EFFECT,
    Significance,
    against_placebos,
    score_test,
    without_echo,
)

_MOST_STEPS, _MOST_DAMPING = 30, 1e9
_NUDGE, _SETTLED, _ROUGHLY_SETTLED = 1e-6, 0.03, 10.0
_ECHO_LAGS = 40
# An action that swings from step to step has no inertia, so a fit stops at the least.
_LEAST_INERTIA, _MOST_INERTIA = 1e-3, 0.9999


class Memory(NamedTuple):
    """How an expert's inputs are smoothed, and what of its past the log does not show.

    Attributes:
        inertia: None if it is to be fitted.
        before: (run, input) smoothed values ahead of each run.
        cut: The rows of the runs that begin in mid-run; None if none does.
        integrates: Whether those runs hold an unknown integral.
    """

    inertia: float | None = 0.0
    before: np.ndarray = np.zeros(0)
    cut: np.ndarray | None = None
    integrates: bool = False


@dataclass(frozen=True, eq=False)
class Regression:
    """`action + smoothed(inputs) @ [−slopes, 1]` is noise. All are of about unit scale.

    Attributes:
        scored: Which rows the likelihood scores. It conditions on the others.
        inputs: The regressors, and then the negative of any part of the policy that is known.
        hidden: The sum of squared innovations that clipping hides.
    """

    runs: Runs
    scored: np.ndarray
    inputs: np.ndarray
    action: np.ndarray
    memory: Memory = Memory()  # noqa: RUF009 (it is immutable)
    blur: Blur = Blur()  # noqa: RUF009
    hidden: float = 0.0

    @classmethod
    def plain(
        cls, runs: Runs, regressors: np.ndarray, action: np.ndarray, given: int = 0
    ) -> Regression:
        """With no habits, and conditioned on the first `given` steps of each run."""
        inputs = np.asfortranarray(np.column_stack([regressors, np.zeros(len(action))]))
        return cls(runs, runs.position >= given, inputs, action)

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.scored))

    def table(self, inertia: float, mixture: np.ndarray | None = None) -> np.ndarray:
        """The smoothed regressors and then the action; or a `mixture` of those, as one column."""
        inputs, before = self.inputs, self.memory.before
        if mixture is not None:
            inputs = inputs @ mixture[:, None]
            before = before @ mixture[:, None] if inertia else before
        table = smoothed(inputs, inertia, self.runs, before)
        table = np.array(table, order="F", copy=table is self.inputs or None)
        table[:, -1] += self.action
        return table

    def unknown(self, inertia: float) -> np.ndarray | None:
        """(row, shape): how a filter and an integral that were already running show in a run."""
        cut, smooths = self.memory.cut, self.memory.inertia != 0
        if cut is None or not (smooths or self.memory.integrates):
            return None
        shapes = [cut * 1.0] if self.memory.integrates else []
        if smooths:
            shapes.append(cut * (inertia ** np.arange(self.runs.longest))[self.runs.position])
        return np.column_stack(shapes)


@dataclass(frozen=True, eq=False)
class Equation:
    """A regression with ARMA noise, at some `parameters`. The slopes are at their best for them.

    The parameters are the noise's, and then the inverse hyperbolic tangent of a fitted inertia.
    """

    noise: Noise
    parameters: np.ndarray
    regression: Regression

    def inertia_at(self, parameters: np.ndarray) -> np.ndarray:
        """For NumPy or JAX arrays."""
        if (fixed := self.regression.memory.inertia) is None:
            return _MOST_INERTIA * parameters.__array_namespace__().tanh(parameters[..., -1])
        return np.full(parameters.shape[:-1], fixed)

    @cached_property
    def inertia(self) -> float:
        return float(self.inertia_at(self.parameters))

    def whitened(
        self, values: np.ndarray, parameters: np.ndarray | None = None, every_row: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `arma.whiten`; zero on the rows that are not scored, unless `every_row` is wanted."""
        regression = self.regression
        parameters = self.parameters if parameters is None else parameters
        unknown = regression.unknown(float(self.inertia_at(parameters)))
        own = parameters[: self.noise.size]
        errors, log_scale = whiten(
            self.noise, own, regression.runs, values, regression.blur, unknown
        )
        if every_row or regression.count == len(values):
            return errors, log_scale
        errors = np.array(errors, copy=errors is values or None)
        errors[~regression.scored] = 0
        return errors, log_scale * regression.scored

    @cached_property
    def _whitened(self) -> tuple[np.ndarray, np.ndarray]:
        return self.whitened(self.regression.table(self.inertia))

    @cached_property
    def _log_scales(self) -> np.ndarray:
        return self._whitened[1]

    @cached_property
    def _products(self) -> np.ndarray:
        return self._whitened[0].T @ self._whitened[0]

    def lighten(self) -> None:
        """Forget the tables that have a column for each regressor, until they are needed again."""
        for name in ("_whitened", "sensitivity", "_fitted"):
            vars(self).pop(name, None)

    @cached_property
    def slopes(self) -> np.ndarray:
        return np.linalg.solve(_ridged(self._products[:-1, :-1]), self._products[:-1, -1])

    def residuals(self, parameters: np.ndarray | None = None) -> np.ndarray:
        """(row, 1): the action less the policy's, with these slopes."""
        inertia = self.inertia if parameters is None else float(self.inertia_at(parameters))
        return self.regression.table(inertia, np.append(-self.slopes, 1))

    @cached_property
    def innovations(self) -> np.ndarray:
        return self._whitened[0] @ np.append(-self.slopes, 1)

    @property
    def scales(self) -> np.ndarray:
        """The standard deviation of each row's prediction error, in shocks."""
        return np.exp(self._log_scales)

    @cached_property
    def shock(self) -> float:
        """The shocks' standard deviation. The floor keeps a noise-free expert finite."""
        squares = self.innovations @ self.innovations + self.regression.hidden
        return float(np.sqrt(np.maximum(squares / self.regression.count, NEGLIGIBLE)))

    @cached_property
    def deviance(self) -> float:
        """Minus twice the log likelihood, but for a constant. Infinite if it has no value."""
        scales = 0 if self.noise_free else self._log_scales.sum()  # all exact fits are alike
        deviance = 2 * (self.regression.count * np.log(self.shock) + scales)
        return float(deviance) if np.isfinite(deviance) else np.inf

    def deviances(self) -> np.ndarray:
        """Each row's part of `deviance`; NaN for a row that is not scored."""
        misfit = 0 if self.noise_free else 2 * self._log_scales + self.excess()
        return np.where(self.regression.scored, 2 * np.log(self.shock) + misfit, np.nan)

    def excess(self) -> np.ndarray:
        """How far each squared innovation lies above its mean, in shocks."""
        squares, scored = (self.innovations / self.shock) ** 2, self.regression.scored
        return squares - scored * squares.sum() / self.regression.count

    @property
    def noise_free(self) -> bool:
        return self.shock**2 <= 1.01 * NEGLIGIBLE

    @cached_property
    def _derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """(row, parameter) derivatives of the innovations, and of the log scales."""
        errors, scales = np.empty((2, len(self.parameters), len(self.innovations)))
        residuals = self.residuals()
        for index, nudge in enumerate(_NUDGE * np.eye(len(self.parameters))):
            moved = self.parameters + nudge
            values = residuals if index < self.noise.size else self.residuals(moved)
            whitened, log_scales = self.whitened(values, moved)
            errors[index] = _finite((whitened[:, 0] - self.innovations) / _NUDGE)
            scales[index] = _finite((log_scales - self._log_scales) / _NUDGE)
        return errors.T, scales.T

    @cached_property
    def _pooled(self) -> np.ndarray:
        """The derivatives of the mean log scale."""
        return self._derivatives[1].sum(0) / self.regression.count

    @cached_property
    def sensitivity(self) -> np.ndarray:
        """(row, slope + parameter): how fast each innovation falls as each unknown grows.

        Innovations times the geometric mean of the scales have a sum of squares that orders
        parameters as the likelihood does, which makes the fit a least-squares problem.
        """
        return np.hstack([self._whitened[0][:, :-1], self._own_sensitivity])

    @cached_property
    def _own_sensitivity(self) -> np.ndarray:
        own = np.outer(-self._pooled, self.innovations).T
        own -= self._derivatives[0]
        return own

    @cached_property
    def information(self) -> np.ndarray:
        """The products of the `sensitivity`, most of which the slopes have already needed."""
        own = self._own_sensitivity
        cross = own.T @ self._whitened[0][:, :-1]
        return np.vstack(
            [np.hstack([self._products[:-1, :-1], cross.T]), np.hstack([cross, own.T @ own])]
        )

    @cached_property
    def gradient(self) -> np.ndarray:
        """Minus half that of the sum of squares."""
        errors = self.innovations
        gradient = np.append(errors @ self._whitened[0][:, :-1], errors @ self._own_sensitivity)
        gradient[len(self.slopes) :] -= self.regression.hidden * self._pooled
        return gradient

    @property
    def predictors(self) -> np.ndarray:
        """(row, slope + parameter): how the unknowns move the standardised predictions."""
        errors, scales = self._derivatives
        own = -errors - self.innovations[:, None] * scales
        return np.hstack([self._whitened[0][:, :-1], own])

    def effects(self) -> np.ndarray:
        """(row, slope + parameter): how the unknowns move the policy's own actions."""
        own = np.zeros((len(self.innovations), len(self.parameters)))
        if self.regression.memory.inertia is None:
            moved = np.append(self.parameters[:-1], self.parameters[-1] + _NUDGE)
            own[:, -1:] = (self.residuals() - self.residuals(moved)) / _NUDGE
        return np.hstack([self.regression.table(self.inertia)[:, :-1], own])

    @cached_property
    def inverse(self) -> np.ndarray:
        """The unknowns' covariance, over the shocks' variance."""
        products = self.information.copy()
        # At a unit root the sensitivity vanishes, though the likelihood is at its sharpest. Only
        # such directions are raised: a ridge would also narrow what the slopes leave uncertain.
        own = slice(len(self.slopes), len(self.slopes) + self.noise.size)
        sizes, axes = np.linalg.eigh(products[own, own])
        floor = self.shock**2 * np.sqrt(self.regression.count)
        products[own, own] += axes * np.maximum(floor - sizes, 1e-3 * self.shock**2) @ axes.T
        return np.linalg.inv(_ridged(products) + 1e-3 * self.shock**2 * np.eye(len(products)))

    def squared_t(self) -> np.ndarray:
        """Wald's statistic for each of the parameters."""
        return self.parameters**2 / (self.shock**2 * np.diag(self.inverse)[len(self.slopes) :])

    def influence(self) -> np.ndarray:
        """(row, slope + parameter + 1) values of the influence function, which are uncorrelated.

        The last column is for the log of the shocks' size.
        """
        regression, count = self.regression, self.regression.count
        correction = np.sqrt(count / max(count - len(self.inverse), 1))
        scores = self.sensitivity * (correction * self.innovations)[:, None]
        own = scores @ self.inverse
        if regression.blur.variances is None or self.noise_free:
            return np.column_stack([own, self.excess() / (2 * count)])
        # Beyond a limit, larger shocks and a larger response look alike, so the two are entangled.
        shown = regression.scored * (1 - regression.blur.variances * np.exp(-2 * self._log_scales))
        size = shown * ((self.innovations / self.shock) ** 2 - 1)
        follows, shared = size @ own, size @ scores / self.shock**2
        log_shock = (size - own @ shared) / max(size @ size - shared @ follows, 0.1 * size @ size)
        return np.column_stack([own - np.outer(log_shock, follows), log_shock])

    def predictability(self, known: np.ndarray, weigh: bool = True) -> Significance:
        """The score test that columns which were `known` before the innovations predict none.

        Columns that have been whitened need no `weigh`ing.
        """
        if self.noise_free:
            return NO_EFFECT
        known = self.weighted(known) if weigh else known
        fitted, errors = self._fitted
        if fitted.shape[1] > FEW_FITTED:
            return against_placebos(known, fitted, [errors], self.regression.runs.firsts)[0]
        return score_test(residualise(known, fitted), errors)

    def autocorrelation(self, earlier: np.ndarray) -> Significance:
        """The same test for columns of `earlier` innovations."""
        if self.noise_free or (used := self._fitted[0].shape[1]) <= FEW_FITTED:
            return self.predictability(earlier)
        fitted, errors = self._fitted
        errors = without_echo(errors, fitted, min(_ECHO_LAGS, self.regression.runs.longest - 1))
        return score_test(residualise(self.weighted(earlier), fitted), errors, used)

    @cached_property
    def _fitted(self) -> tuple[np.ndarray, np.ndarray]:
        """An orthonormal basis of the predictors, and the innovations less their part in it."""
        columns = self.predictors
        products = columns.T @ columns / len(columns)
        scale = np.sqrt(np.where(np.diag(products) > 0, np.diag(products), 1))
        fitted = columns @ (any_whitener(products / np.outer(scale, scale)) / scale[:, None])
        return fitted, residualise(self.innovations, fitted)

    def weighted(self, known: np.ndarray) -> np.ndarray:
        """How these columns would move the standardised predictions, if added to them."""
        return known * (self.regression.scored * np.exp(-self._log_scales))[:, None]


def _finite(values: np.ndarray) -> np.ndarray:
    return values if np.isfinite(values.sum()) else np.nan_to_num(values)


def _ridged(products: np.ndarray) -> np.ndarray:
    """Invertible even if two columns are the same, as a law's slope and a derivative may be."""
    return products + np.diag(NEGLIGIBLE + 1e-14 * np.diag(products))


def maximised(
    start: Equation,
    needed: float = np.inf,
    roughly: bool = False,
    steps: Iterable[object] = range(_MOST_STEPS),
) -> Equation:
    """Levenberg-Marquardt steps on the parameters, until the deviance settles.

    It gives up early once the deviance is plainly not going to fall to what is `needed`. SciPy's
    `least_squares` cannot, and would not leave the slopes, which have a closed form, undamped.
    To fit `roughly` is to stop within a few standard errors. Each step uses up one of `steps`.
    """
    settled = _ROUGHLY_SETTLED if roughly else _SETTLED
    current, damping, slopes = start, 1e-3, start.regression.inputs.shape[1] - 1
    smooths = start.regression.memory.inertia is None
    if not np.isfinite(current.deviance):
        current = replace(start, parameters=np.zeros_like(start.parameters))
    for _ in steps if len(current.parameters) else ():
        if current.noise_free:
            return _polished(current)
        products, gradient = _ridged(current.information), current.gradient
        ridge = np.diag(np.arange(len(products)) >= slopes) * start.regression.count
        while True:
            step = np.linalg.solve(products + damping * current.shock**2 * ridge, gradient)
            if smooths and current.parameters[-1] + step[-1] < _LEAST_INERTIA:
                step[-1] = _LEAST_INERTIA - current.parameters[-1]
                damped = (products + damping * current.shock**2 * ridge)[:-1]
                step[:-1] = np.linalg.solve(
                    damped[:, :-1], gradient[:-1] - damped[:, -1] * step[-1]
                )
            hoped = (2 * step @ gradient - step @ products @ step) / current.shock**2
            if not hoped >= (settled if roughly else settled / 10) or damping > _MOST_DAMPING:
                return current
            trial = replace(start, parameters=current.parameters + step[slopes:])
            gained = current.deviance - trial.deviance
            if gained > 0:
                break
            damping *= 8
        damping *= max(1 / 5, 1 - (2 * min(gained / hoped, 1) - 1) ** 3)
        current = trial
        if max(gained, hoped) < settled or current.deviance - 10 * max(gained, hoped) > needed:
            break
    return current


def _polished(exact: Equation) -> Equation:
    """The deviance has reached its floor, and one undamped step gains the last digits."""
    step = np.linalg.lstsq(exact.sensitivity, exact.innovations)[0][len(exact.slopes) :]
    trial = replace(exact, parameters=exact.parameters + np.clip(step, -1e-2, 1e-2))
    return min(exact, trial, key=lambda each: each.innovations @ each.innovations)
