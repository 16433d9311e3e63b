"""The likelihood that the search fitted to a law's tangent, with the law itself put back.

With m and s the mean and the spread of an action given the steps before it, and e = (a − m) / s,
a step has the log density −e² / 2 − log s, or log Φ(∓e) if it is at a limit.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag
from scipy.special import erfcx, log_ndtr

from causalseq.diagnosis.weighing.likelihood import Draws, Fitted
from causalseq.methods import noise_program
from causalseq.methods.parametric.likelihood import StepLikelihood, Terms
from causalseq.stats.habits import smoothed
from causalseq.stats.least_squares import NEGLIGIBLE
from causalseq.stats.prediction_error import Equation

_NUDGE, _WIDEST_STEP = 1e-6, 0.1


class NoisyActions(StepLikelihood):
    """The nuisance is all of `fitted.unknowns` but the slopes of the tangent.

    Any (action, cluster) `levels` multiply the size of the noise.
    """

    def __init__(
        self, fitted: Fitted, clusters: np.ndarray, levels: np.ndarray | None = None
    ) -> None:
        design = fitted.design
        assert design.tangent is not None
        self.fitted, self.clusters, self.levels = fitted, clusters, levels
        # Actions with the same habits read the law at the same places.
        readers = {fitted.explanation.habits_of(action): action for action in design.actions}
        ends = np.cumsum([0, *(len(fitted.rows(action)) for action in readers.values())])
        self.rows = np.concatenate([fitted.rows(action) for action in readers.values()])
        self.states = np.vstack([fitted.late(action) for action in readers.values()])
        self._base = design.tangent.at(design.demos, self.rows, self.states)[0]
        self._actions: list[_Action] = []
        kept: list[int] = []
        for action, places in enumerate(fitted.split(np.arange(len(fitted.unknowns)))):
            reader = list(readers).index(fitted.explanation.habits_of(action))
            own = np.concatenate(places)[fitted.inputs(action).tangents :]
            nuisance = slice(len(kept), len(kept) + len(own))
            sites, at = slice(*ends[reader:][:2]), clusters[fitted.rows(action)]
            level = np.ones(len(at)) if levels is None else levels[action, at]
            self._actions.append(_Action(fitted, action, sites, nuisance, level))
            kept += list(own)
        self._placed = np.eye(len(fitted.unknowns))[kept]
        self.start, self.scales = fitted.unknowns[kept], noise_program.prior(fitted)[1][kept]
        self.stiffness = block_diag(*(each.stiffness() for each in self._actions))

    def densities(self, outputs: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
        moved = outputs - self._base
        return sum(  # type: ignore[return-value]
            np.bincount(self.clusters[each.rows], each.densities(moved, nuisance), self.count)
            for each in self._actions
        )

    def terms(
        self, outputs: np.ndarray, slopes: np.ndarray, nuisance: np.ndarray
    ) -> Iterator[Terms]:
        return (each.terms(outputs - self._base, slopes, nuisance) for each in self._actions)

    def traced(self, outputs: Any, nuisance: Any) -> Any:
        import jax.numpy as jnp

        logs, moved = [], outputs - self._base
        for each, log in zip(self._actions, self._padded, strict=True):
            pushes, before = each.pushes(moved[each.sites, each.index, None])
            inputs = jnp.asarray(log.inputs).at[(*log.places, -1)].add(-pushes[:, 0])
            ahead = jnp.asarray(log.before).at[:, -1:].add(-before)
            level = each.levels[log.places[0] == 0]  # of each run
            inputs, ahead = inputs / level[:, None], ahead / level[:, None]
            logs.append(log._replace(inputs=inputs, before=ahead, action=log.action / level))
        steps = noise_program.step_densities(self.fitted, logs, nuisance @ self._placed)
        return sum(each.sum() for each in steps)

    def without(self, withheld: np.ndarray) -> NoisyActions:
        return NoisyActions(self.fitted.without(withheld), self.clusters, self.levels)

    def pointwise(self, densities: np.ndarray) -> np.ndarray:
        """Steps that were conditioned on, and not scored, are credited at their cluster's mean."""
        usable = np.bincount(self.clusters[self.fitted.design.rows], minlength=self.count)
        scored = sum(
            np.bincount(self.clusters[x.rows], x.scored, self.count) for x in self._actions
        )
        return densities * usable * len(self._actions) / np.maximum(scored, 1)

    def squared_errors(
        self, outputs: np.ndarray, nuisance: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each action, the cluster and e² of each step that is scored and not clipped."""
        for each in self._actions:
            rows, squares = each.squared_errors(outputs - self._base, nuisance)
            yield self.clusters[rows], squares

    def drawn(self, nuisance: np.ndarray) -> Draws:
        """The habits and the noise that (..., nuisance) values stand for."""
        return self.fitted.drawn(nuisance @ self._placed)

    @cached_property
    def _padded(self) -> list[noise_program.Padded]:
        return [noise_program.padded(self.fitted, each.index) for each in self._actions]


class _Action:
    """One action's equation. `moved` is how far the law's outputs lie from the tangent's."""

    def __init__(
        self, fitted: Fitted, index: int, sites: slice, nuisance: slice, levels: np.ndarray
    ) -> None:
        self.levels, self._log_levels = levels, np.log(levels)
        design, self.equation = fitted.design, fitted.equations[index]
        self.index, self.sites, self._nuisance = index, sites, nuisance
        self.rows = fitted.rows(index)
        self._design, self._habits = design, fitted.explanation.habits_of(index)
        self._spread, self._regression = design.units.spread[index], self.equation.regression
        own = slice(fitted.inputs(index).tangents, None)
        self._inputs = self._regression.inputs[:, own]
        self._before = self._regression.memory.before[:, own]
        self.scored = self._regression.scored
        sides = 0 * self.rows if design.sides is None else design.sides[self.rows, index]
        self._clipped = np.flatnonzero(sides * self.scored)
        self._sides, self._graded = sides[self._clipped], 1.0 * (self.scored & (sides == 0))
        self._limits = design.targets[fitted.inputs(index).rows[self._clipped], index]

    def pushes(self, values: Any) -> tuple[Any, Any]:
        """Standardised, and with their values ahead of each run. For NumPy or JAX arrays."""
        rows = self._design.inputs(self.index, self._habits).rows
        return self._design.pushes(values / self._spread, self._habits, rows, self._regression.runs)

    def densities(self, moved: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
        errors, log_spread, _ = self._errors(moved, nuisance[self._nuisance])
        constant = np.log(2 * np.pi * self._spread**2) + self._rounding(nuisance)
        densities = -self._graded * ((errors**2 + constant) / 2 + log_spread)
        densities[self._clipped] = log_ndtr(-self._sides * errors[self._clipped])
        return densities

    def squared_errors(self, moved: np.ndarray, nuisance: np.ndarray) -> tuple[np.ndarray, ...]:
        graded = self._graded > 0
        return self.rows[graded], self._errors(moved, nuisance[self._nuisance])[0][graded] ** 2

    def terms(self, moved: np.ndarray, slopes: np.ndarray, nuisance: np.ndarray) -> Terms:
        own, laws = nuisance[self._nuisance], slopes.shape[-1]
        errors, log_spread, linear = self._errors(moved, own, slopes[self.sites, self.index])
        # How fast e, and log s, change with each unknown.
        changes = np.zeros((len(errors), 2, laws + len(nuisance)))
        first, last = laws + self._nuisance.start, laws + self._nuisance.stop - 1
        changes[:, 0, :laws] = -linear[:, :laws]
        changes[:, 0, first:][:, : linear.shape[1] - laws] = -linear[:, laws:]
        for at in range(linear.shape[1] - laws, len(own) - 1):
            nudged = self._errors(moved, own + _NUDGE * np.eye(len(own))[at])
            changes[:, 0, first + at] = (nudged[0] - errors) / _NUDGE
            changes[:, 1, first + at] = (nudged[1] - log_spread) / _NUDGE
        changes[:, 0, last], changes[:, 1, last] = -errors, 1

        pulls, weights = errors * self._graded, self._graded.copy()
        beyond = self._sides * errors[self._clipped]
        hazard = np.sqrt(2 / np.pi) / erfcx(np.maximum(beyond, -20) / np.sqrt(2))
        pulls[self._clipped] = self._sides * hazard
        weights[self._clipped] = np.clip(hazard * (hazard - beyond), 0, 1)
        scores = -pulls[:, None] * changes[:, 0] - self._graded[:, None] * changes[:, 1]
        scores[:, last] += self._graded * (rounding := self._rounding(nuisance))
        changes[:, 1, last] = np.sqrt(1 + rounding)
        changes *= np.column_stack([np.sqrt(weights), self._graded])[..., None]
        return Terms(self.rows, scores, changes)

    def stiffness(self) -> np.ndarray:
        """At a unit root of a moving average, the likelihood is sharp and its slopes vanish."""
        equation, size = self.equation, self._nuisance.stop - self._nuisance.start
        stiffness = np.zeros((size, size))
        if not equation.noise.order or equation.noise_free:
            return stiffness
        count = equation.noise.size
        own = equation.sensitivity[:, len(equation.slopes) :][:, :count] / equation.shock
        block = slice(self._inputs.shape[1] - 1, self._inputs.shape[1] - 1 + count)
        sizes, axes = np.linalg.eigh(own.T @ own)
        for known, axis in zip(sizes, axes.T, strict=True):
            extra = max(_curvature(equation, axis, known) - known, 0)
            stiffness[block, block] += extra * np.outer(axis, axis)
        return stiffness

    def _rounding(self, nuisance: np.ndarray) -> float:
        """A floor on each squared error, which keeps a noise-free expert's shocks above zero."""
        return NEGLIGIBLE * np.exp(-2 * nuisance[self._nuisance.stop - 1])

    def _errors(
        self, moved: np.ndarray, own: np.ndarray, slopes: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """e and log s. With `slopes`, also how the law and the habits' gains move m / s."""
        regression, gains = self._regression, self._inputs.shape[1] - 1
        mixture, parameters = np.append(-own[:gains], 1)[:, None], own[gains:-1]
        pushes, before = self.pushes(moved[self.sites, self.index, None])
        pushes, before = self._inputs @ mixture - pushes, self._before @ mixture - before
        if slopes is not None:
            slopes, ahead = self.pushes(slopes)
            pushes = np.hstack([pushes, slopes, self._inputs[:, :-1]])
            before = np.hstack([before, ahead, self._before[:, :-1]])
        table = smoothed(
            pushes, float(self.equation.inertia_at(parameters)), regression.runs, before
        )
        table[:, 0] += regression.action
        table, log_scale = self.equation.whitened(table, parameters, every_row=True)
        if len(at := self._clipped):  # from the stand-in's error to the limit's
            total = np.exp(2 * log_scale[at])
            spread = np.sqrt(np.maximum(total - regression.blur.variances[at], 1e-3))  # type: ignore[index]
            table[at] *= np.sqrt(total)[:, None]
            table[at, 0] += self._limits - regression.action[at]
            table[at] /= spread[:, None]
        table *= (np.exp(-own[-1]) / self.levels)[:, None]
        return table[:, 0], log_scale + own[-1] + self._log_levels, table[:, 1:]


def _curvature(equation: Equation, axis: np.ndarray, curvature: float) -> float:
    """Of the profile likelihood along an axis of the noise, over about one standard deviation."""
    axis = np.pad(axis, (0, len(equation.parameters) - len(axis)))
    for _ in range(3):
        step = min(max(curvature, 1.0) ** -0.5, _WIDEST_STEP)
        ends = (replace(equation, parameters=equation.parameters + x * axis) for x in (step, -step))
        rise = sum(each.deviance for each in ends) / 2 - equation.deviance
        curvature = rise / step**2 if np.isfinite(rise) else 16 / step**2
    return curvature
