"""The first stage, cross-fitted: what the instruments z predict of the state.

A network that has seen a row has learned some of that row's noise, and its prediction there is no
instrument. So each fold of episodes is predicted by a network that was trained on the others.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from causalseq.methods.networks.clone import Clone
from causalseq.methods.networks.critic import Critic, curves, given_features, leading
from causalseq.methods.networks.finite_noise import FiniteNoise
from causalseq.policies.mlp import MLP, Network
from causalseq.stats.least_squares import residualise, ridge_slopes, with_constant
from causalseq.stats.route import Route, terms
from causalseq.training.regression import regress
from causalseq.training.sample import Sample
from causalseq.training.splits import Fold, folds
from causalseq.training.trainer import HURRIED

_FOLDS = 3
_FURTHEST_CONTROL = 20


@dataclass(frozen=True)
class FirstStage:
    """Every array has a row for each row of the log.

    Attributes:
        rows: Those that have the route's instruments.
        noise: If the instruments are the whole past before the noise began, that noise.
        path: The state, and then the actions and states between the instruments and it.
        predicted: The `path`, and then the cloned action, as other folds predict them.
        networks: For each of the `folds`, the one that was trained on the rest.
        given: Orthonormal features on `rows` of a constant and of what is conditioned on.
    """

    sample: Sample
    route: Route
    rows: np.ndarray
    noise: FiniteNoise | None
    instruments: np.ndarray
    path: np.ndarray
    predicted: np.ndarray
    folds: tuple[Fold, ...]
    networks: tuple[Network, ...]
    given: np.ndarray

    @classmethod
    def of(cls, clone: Clone, route: Route, noise: FiniteNoise | None = None) -> FirstStage:
        sample = clone.sample
        instruments, rows = sample.lagged(route.instruments + route.given)
        if noise:
            instruments = np.hstack(
                [instruments, noise.older_steps(), noise.older_shocks(clone.fit.outputs)]
            )
        path = _path(sample, route.lag)
        targets = np.hstack([path, clone.start.on(sample.states)])
        predicted, networks = np.zeros_like(targets), []
        parts = tuple(folds(sample.demos, sample.random, _FOLDS))
        for fold in parts:
            training, held = fold.split(rows)
            network = Network.fresh(instruments.shape[1], targets.shape[1], MLP(), sample.random)
            network = network.started(instruments[training], targets[training])
            title, split = "Learning the first stage", (training, held[::2])
            network = regress(sample, network, instruments, targets, split, title, HURRIED).model
            predicted[fold.held] = network.on(instruments[fold.held])
            networks.append(network)
        given = given_features(sample, route.given, clone.basis, rows)
        return cls(
            sample, route, rows, noise, instruments, path, predicted, parts, tuple(networks), given
        )

    @property
    def states(self) -> np.ndarray:
        return self.predicted[:, : self.sample.states.shape[1]]

    @property
    def named(self) -> np.ndarray:
        """The route's own instruments and what it conditions on, on `rows`."""
        return self.instruments[self.rows, : len(self.route.instruments + self.route.given)]

    def expected(self, values: np.ndarray) -> np.ndarray:
        """E[values | z] on `rows`, each fold's by regression on the others."""
        values = self.sample.spread_out(values, self.rows)
        means = np.zeros_like(values)
        for network, fold in zip(self.networks, self.folds, strict=True):
            training, held = fold.split(self.rows)[0], fold.held
            design = with_constant(np.hstack([self.instruments, network.units(self.instruments)]))
            ridge = 1e-3 + 10 / len(training)
            means[held] = design[held] @ ridge_slopes(design[training], values[training], ridge)
        return means[self.rows]

    def foreseen(self, pilot: np.ndarray | None) -> np.ndarray:
        """The few strong instruments on `rows`. `pilot` is a policy's cross-fitted outputs."""
        known = [self.predicted]
        if self.noise and pilot is not None:
            known += [self.sample.earlier(pilot, self.noise.lag), self.noise.older_shocks(pilot)]
        return np.hstack(known)[self.rows]

    def critic(self, pilot: np.ndarray | None) -> Critic:
        """Its features are those, then all the instruments, and curves in the chief of them."""
        sample, rows = self.sample, self.rows
        others = np.hstack([self.instruments[rows], curves(self.named), curves(self.states[rows])])
        features = leading(self.foreseen(pilot), self.given, others)
        fold = np.argmax([each.held[rows] for each in self.folds], axis=0)
        blocks = sample.blocks(self.route.lag)[rows] * len(self.folds) + fold
        blocks = np.cumsum(np.diff(blocks, prepend=blocks[0]) != 0)
        return Critic(sample, rows, blocks, fold, self.given, features)

    def filtered(self, outputs: np.ndarray, values: np.ndarray) -> np.ndarray:
        """`values` on `rows` as the efficient moments take them, for a policy near `outputs`."""
        if self.noise:
            values = self.noise.forward_filtered(outputs, values, self.rows)
        return residualise(values, self.given)


def _path(sample: Sample, lag: int) -> np.ndarray:
    demos, reach = sample.demos, min(lag, _FURTHEST_CONTROL)
    between = terms(demos.action_names, range(1, reach + 1))
    between += terms(demos.state_names, range(1, min(reach + 1, lag)))
    return np.hstack([sample.states, sample.wherever_known(between)])
