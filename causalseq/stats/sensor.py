"""A linear plant seen through a noisy sensor.

    x[t] = A x[t−1] + B a[t−1] + c + w[t],   w ~ N(0, Q)        s[t] = x[t] + v[t],   v ~ N(0, R)

The plant's residual r[t] = s[t] − A s[t−1] − B a[t−1] − c = w[t] + v[t] − A v[t−1] holds none of
the expert's noise. So the log's likelihood is p(r) p(a | r). Given r, the state is the smoothed
x̂ = s − E[v | r] plus an error that is independent of it. The expert's likelihood is then the usual
one, with x̂ for the state, and with its response to that error as further noise.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack, toeplitz

from causalseq.stats.arma import Runs
from causalseq.stats.least_squares import (
    NEGLIGIBLE,
    least_squares,
    orthonormal,
    residualise,
    with_constant,
)
from causalseq.stats.significance import Significance, bonferroni, score_test

_MOST_STEPS, _NUDGE, _SETTLED = 20, 1e-6, 0.05
_UNSEEN, _DEEPEST = 0.01, 3
_FREQUENCIES, _LONGEST_BLUR, _FADED = 256, 24, 0.02


@dataclass(frozen=True, eq=False)
class Sensor:
    """The plant at some parameters, and a log of standardised `states` and `actions`.

    Attributes:
        dynamics: (state, state + action + 1): A, B and c.
        sizes: The diagonal of R's root, and then the lower triangle of Q's.
    """

    runs: Runs
    states: np.ndarray
    actions: np.ndarray
    dynamics: np.ndarray
    sizes: np.ndarray

    @classmethod
    def fitted(cls, runs: Runs, states: np.ndarray, actions: np.ndarray) -> Sensor:
        """The dynamics by instruments, and then Q and R by Fisher scoring on p(r)."""
        last, instruments = _last_step(runs, states, actions)
        dynamics = least_squares(last, states, instruments, rcond=1e-12).T
        size = (states - last @ dynamics.T)[runs.position > 0].std(0) / 2 + 1e-4
        sizes = np.append(size, np.diag(size)[np.tril_indices(len(size))])
        current, damping = cls(runs, states, actions, dynamics, sizes), 1e-2
        for _ in range(_MOST_STEPS):
            scores, information = current._scores
            ridge = damping * len(states) / np.mean(size**2) * np.eye(len(sizes))
            step = np.linalg.solve(information + ridge, scores.sum(0))
            trial = replace(current, sizes=current.sizes + step)
            if (gained := current.deviance - trial.deviance) > 0:
                current, damping = trial, damping / 5
            else:
                damping *= 10
            if abs(gained) < _SETTLED:
                break
        return current

    @property
    def scales(self) -> np.ndarray:
        """The sensor's standard deviations."""
        return np.abs(self.sizes[: self.states.shape[1]])

    @property
    def exact(self) -> bool:
        """Whether the dynamics add too little noise of their own to show through the sensor's."""
        return bool(np.trace(self._process) < _UNSEEN * np.sum(self.scales**2))

    @cached_property
    def deviance(self) -> float:
        """Of r: minus twice the log likelihood, but for a constant."""
        errors, log_scale = self._whitened
        return float(np.sum(errors**2) + 2 * log_scale.sum())

    @cached_property
    def smoothed(self) -> np.ndarray:
        """x̂ = s − R Φ' Cov(r)⁻¹ r, where Φ maps v to its part of r."""
        errors = self._whitened[0].reshape(-1, 1)
        pull = lapack.dtbtrs(self._factor, errors, uplo="L", trans="T")[0].reshape(
            self.states.shape
        )
        return self.states - self.scales**2 * (pull - np.roll(pull, -1, axis=0) @ self._drift)

    def blur(self, response: np.ndarray) -> np.ndarray:
        """Moving-average weights for what x − x̂ adds through a (lag, state) impulse `response`.

        The error's spectrum is R − R Φ* (Q + Φ R Φ*)⁻¹ Φ R.
        """
        turn = np.exp(-2j * np.pi * np.fft.rfftfreq(_FREQUENCIES))[:, None, None]
        carried, noise = np.eye(len(self._drift)) - turn * self._drift, np.diag(self.scales**2)
        shared = carried @ noise
        whole = self._process + shared @ carried.conj().mT
        error = noise - shared.conj().mT @ np.linalg.solve(whole, shared)
        gain = np.fft.rfft(response[: 2 * _LONGEST_BLUR], _FREQUENCIES, axis=0)
        spectrum = np.einsum("fi,fij,fj->f", gain, error, gain.conj()).real
        covariances = np.fft.irfft(np.maximum(spectrum, 0) + NEGLIGIBLE**2 + 1e-8 * spectrum.max())
        weights = np.linalg.cholesky(toeplitz(covariances[: 3 * _LONGEST_BLUR]))[-1, ::-1]
        weights = weights[:_LONGEST_BLUR]
        return weights[: np.flatnonzero(np.abs(weights) >= _FADED * weights[0])[-1] + 1]

    def whiteness(self) -> Significance | None:
        """Whether nothing that should be unrelated to r's innovations predicts them."""
        later = self.runs.position > 0
        errors = self._whitened[0]
        past = np.hstack([self.runs.earlier(errors, lag) for lag in (1, 2, 3)])
        return bonferroni(score_test(past[later], column[later]) for column in errors.T)

    def handicap(self) -> float:
        """How far the BIC of p(r) trails that of the best plain regression on the last few steps.

        An expert who saw the logged state may be paired with either, and one who did not with this.
        """
        (errors, log_scale), later = self._whitened, self.runs.position >= _DEEPEST
        states, count = self.states[later], np.count_nonzero(later)
        if count < 10 * _DEEPEST * self.dynamics.shape[1]:
            return 0.0
        own = np.sum((errors**2 + 2 * log_scale)[later] - 1) + len(self.scales) * np.log(count)
        both, scores = np.hstack([self.states, self.actions]), [own]
        for depth in range(1, _DEEPEST + 1):
            past = np.hstack([self.runs.earlier(both, lag)[later] for lag in range(1, depth + 1)])
            left = residualise(states, orthonormal(with_constant(past)))
            covariance = left.T @ left / count + NEGLIGIBLE * np.eye(states.shape[1])
            extra = (depth - 1) * both.shape[1] * states.shape[1]
            scores.append(count * np.linalg.slogdet(covariance)[1] + extra * np.log(count))
        return float(own - min(scores))

    def moved(self, groups: np.ndarray) -> list[Sensor]:
        """For each group of rows, the plant with that group's influence on it added."""
        last, instruments = _last_step(self.runs, self.states, self.actions)
        by_row = instruments @ np.linalg.pinv(instruments.T @ last, 1e-12).T
        scores, information = self._scores
        # At a variance of zero the information vanishes, though the likelihood is at its sharpest.
        floor = np.sqrt(len(last)) / np.mean(self.sizes**2) * np.eye(len(information))
        sizes = scores @ np.linalg.inv(information + floor)
        return [
            replace(
                self,
                dynamics=self.dynamics + self._residuals[rows].T @ by_row[rows],
                sizes=self.sizes + sizes[rows].sum(0),
            )
            for rows in groups == np.unique(groups)[:, None]
        ]

    @property
    def _drift(self) -> np.ndarray:
        return self.dynamics[:, : self.states.shape[1]]

    @property
    def _process(self) -> np.ndarray:
        width = self.states.shape[1]
        root = np.zeros((width, width))
        root[np.tril_indices(width)] = self.sizes[width:]
        return root @ root.T + NEGLIGIBLE * np.eye(width)

    @cached_property
    def _residuals(self) -> np.ndarray:
        """r, and zero at the first step of each run, which has none."""
        last = self.runs.earlier(with_constant(np.hstack([self.states, self.actions])), 1)
        return (self.states - last @ self.dynamics.T) * (self.runs.position > 0)[:, None]

    @cached_property
    def _factor(self) -> np.ndarray:
        """Of Cov(r), which is block tridiagonal, in LAPACK's lower band form."""
        width, noise, runs = self.states.shape[1], np.diag(self.scales**2), self.runs
        own = self._process + noise + self._drift @ noise @ self._drift.T
        blocks = np.zeros((3, 3 * width, width))  # a run's first step, its last, and the others
        blocks[0, :width], blocks[1:, :width] = np.eye(width), own
        blocks[2, width : 2 * width] = -self._drift @ noise
        column, below = np.arange(width)[:, None], np.arange(2 * width)
        kinds = np.where(runs.position > 0, np.minimum(runs.remaining, 2), 0)
        band = blocks[:, column + below, column][kinds].reshape(-1, 2 * width)
        return lapack.dpbtrf(band.T, lower=1, overwrite_ab=1)[0]

    @cached_property
    def _whitened(self) -> tuple[np.ndarray, np.ndarray]:
        errors = lapack.dtbtrs(self._factor, self._residuals.reshape(-1, 1), uplo="L")[0]
        return errors.reshape(self.states.shape), np.log(self._factor[0]).reshape(self.states.shape)

    @cached_property
    def _scores(self) -> tuple[np.ndarray, np.ndarray]:
        """The (row, size) scores, and Fisher's information."""
        nudges = _NUDGE * np.eye(len(self.sizes))
        moved = np.array([replace(self, sizes=self.sizes + nudge)._whitened for nudge in nudges])
        slopes = (moved - np.array(self._whitened)) / _NUDGE
        scores = -(slopes[:, 0] * self._whitened[0] + slopes[:, 1]).sum(-1).T
        flat = slopes.reshape(len(nudges), -1)
        return scores, flat @ flat.T


def _last_step(
    runs: Runs, states: np.ndarray, actions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The last step's columns, and what the actions and the older states predict of them."""
    both = with_constant(np.hstack([states, actions]))
    last = runs.earlier(both, 1)
    older = np.hstack([last[:, states.shape[1] :], *(runs.earlier(both, k) for k in (2, 3, 4))])
    basis = orthonormal(older * (runs.position > 1)[:, None])
    return last, basis @ (basis.T @ last) / len(basis)
