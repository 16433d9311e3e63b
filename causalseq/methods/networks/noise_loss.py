"""The prediction-error method for a network: maximum likelihood under ARMA noise.

An innovation depends on all earlier residuals, so each round first finds the exact innovations of
the whole log. A batch is made of short windows, within which they move with the network.
"""

from functools import partial
from typing import Any

import numpy as np

from causalseq.methods.networks.clone import GAUGING, Clone, NetworkFit
from causalseq.policies.policy_class import Trainable
from causalseq.stats.arma import Noise, Runs, whiten
from causalseq.stats.prediction_error import Equation, Regression, maximised
from causalseq.training.sample import Sample
from causalseq.training.trainer import BATCH, STEPS, Objective, Trained, train

_WINDOW = 8
_SETTLED = 100
_ESTIMATION_ROWS = 6000


def maximise_likelihood(
    clone: Clone, noise: Noise, guess: np.ndarray, given: int, known: list[np.ndarray] | None = None
) -> NetworkFit:
    """Maximum likelihood, from the clone's curvature and the linear part of a `guess`.

    Each action's parameters of the noise are fitted too, unless they are `known`.
    """
    sample, fit = clone.sample, NoiseFit(clone.sample, noise, given)
    fit.parameters = known or fit.parameters

    def straightened(network: Trainable) -> Trainable:
        layer = clone.layer(network)
        step = layer.weights_of(guess - network.on(sample.states), layer.linear)
        return clone.moved(network, layer, step)

    def refit(part: np.ndarray) -> Trainable:
        start = straightened(clone.trained(part, GAUGING).model)
        return fit.trained(start, part, GAUGING, settled=True).model

    title = "Fitting policy and noise"
    trained = fit.trained(straightened(clone.start), sample.rows, title, settled=bool(known))
    return clone.regressed(trained.finished(sample.rows), sample.rows, fit.whitened, refit)


class NoiseFit:
    """Each action's noise, whose `parameters` follow the network as it is trained.

    The `given` first steps of each run are conditioned on, for a log cut from a longer one.
    """

    def __init__(self, sample: Sample, noise: Noise, given: int) -> None:
        self.sample, self.noise, self.given = sample, noise, given
        self.parameters = [np.zeros(noise.size) for _ in sample.actions.T]

    def trained(
        self, network: Trainable, rows: np.ndarray, title: str, settled: bool = False
    ) -> Trained:
        """Train on `rows`. If the parameters are `settled`, only the network moves."""
        training, held = self.sample.split(rows)
        if not settled:
            self.estimate(self._residuals(network, training), training)
        return train(
            Objective(_window_loss, partial(self._batches, settled)),
            network,
            training,
            lambda network: self._deviance(self._residuals(network, held), held),
            title,
        )

    def estimate(self, residuals: np.ndarray, rows: np.ndarray) -> None:
        """Move the parameters to their best for the `residuals` of these rows."""
        runs = self._runs(rows[:_ESTIMATION_ROWS])
        for action, residual in enumerate(residuals[:_ESTIMATION_ROWS].T):
            regression = Regression.plain(runs, np.ones(len(residual)), residual, self.given)
            start = Equation(self.noise, self.parameters[action], regression)
            self.parameters[action] = maximised(start).parameters

    def whitened(self, action: int, columns: np.ndarray, runs: Runs | None = None) -> np.ndarray:
        runs = runs or self._runs(self.sample.rows)
        errors = whiten(self.noise, self.parameters[action], runs, columns)[0]
        return errors * (runs.position >= self.given)[:, None]

    def _batches(
        self, settled: bool, network: Trainable, rows: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        runs, outputs = self._runs(rows), network.on(self.sample.states[rows])
        residuals = self.sample.actions[rows] - outputs
        if not settled:
            self.estimate(residuals, rows)
        actions = range(len(self.parameters))
        innovations = np.hstack([self.whitened(a, residuals[:, [a]], runs) for a in actions])
        length = _SETTLED + _WINDOW
        steady, impulses = Runs(np.zeros(length), np.arange(length)), np.eye(length)[:, _SETTLED:]
        filters = np.stack([self.whitened(a, impulses, steady)[_SETTLED:] for a in actions])

        # Windows may overhang either end of a run, so that every row is drawn equally often.
        anchors = self.sample.random.integers(len(rows), size=(STEPS, BATCH // _WINDOW, 1))
        offsets = np.arange(_WINDOW) - self.sample.random.integers(_WINDOW, size=anchors.shape)
        inside = (offsets >= -runs.position[anchors]) & (offsets < runs.remaining[anchors])
        at = np.where(inside, anchors + offsets, anchors)
        weight = (
            inside * (runs.position[at] >= self.given) / np.sqrt(inside.mean(-1, keepdims=True))
        )
        return (
            self.sample.states[rows[at]],
            outputs[at],
            innovations[at],
            inside[..., None],
            weight[..., None],
            np.broadcast_to(filters, (STEPS, *filters.shape)),
        )

    def _deviance(self, residuals: np.ndarray, rows: np.ndarray) -> float:
        runs, total = self._runs(rows), 0.0
        for parameters, residual in zip(self.parameters, residuals.T, strict=True):
            innovations, log_scale = whiten(self.noise, parameters, runs, residual[:, None])
            scored = runs.position >= self.given
            squares = np.mean(innovations[:, 0] ** 2 * scored)
            total += np.log(squares + 1e-12) + 2 * np.mean(log_scale * scored)
        return total

    def _residuals(self, network: Trainable, rows: np.ndarray) -> np.ndarray:
        return self.sample.actions[rows] - network.on(self.sample.states[rows])

    def _runs(self, rows: np.ndarray) -> Runs:
        return Runs(self.sample.demos.episode[rows], self.sample.demos.step[rows])


def _window_loss(
    network: Trainable,
    states: Any,
    before: Any,
    innovations: Any,
    inside: Any,
    weight: Any,
    filters: Any,
) -> Any:
    xp = filters.__array_namespace__()
    moved = xp.einsum("aij,wja->wia", filters, (network(states) - before) * inside)
    return ((weight * (innovations - moved)) ** 2).mean()
