"""Cloning a network, and the steps that every way of deconfounding the clone ends with."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from causalseq.methods.neural.critic import Critic
from causalseq.methods.neural.last_layer import Cleaner, LastLayer, Solved, by_regression, unchanged
from causalseq.methods.neural.network import Network, Trainable
from causalseq.methods.neural.regression import predictor, regress, taught
from causalseq.methods.neural.sample import Sample

GAUGING = "Fitting part of the log, to gauge the error"


@dataclass(frozen=True)
class Solution:
    """A fitted network, and what its posterior and its verdict are made from.

    Attributes:
        outputs: The network's outputs on the log.
        moves: (draw, action, feature) weights on the `layer` that lead from it to the expert.
        refit: Trains a new network for the same policy on some of the `rows`.
        critic: For a fit by instruments, the moments that it rests on.
        measures: Squared errors for each standardised action, by name.
    """

    network: Trainable
    outputs: np.ndarray
    layer: LastLayer
    moves: np.ndarray
    rows: np.ndarray
    refit: Callable[[np.ndarray], Trainable]
    critic: Critic | None = None
    measures: dict[str, np.ndarray] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()


class Learner:
    """Clones the log on creation.

    Attributes:
        start: A clone that has not seen the held-out episodes, for whatever they are to judge.
        basis: An `MLP` clone, for its hidden features. A user's module shows none of its own.
        cloned: The clone of the whole log.
    """

    def __init__(self, sample: Sample, untrained: Trainable) -> None:
        self.sample, self.untrained = sample, untrained
        data = sample.states, sample.actions, sample.rows
        trained = regress(sample, untrained, *data, "Cloning")
        self.start: Trainable = trained.model
        self.basis = (
            self.start
            if isinstance(self.start, Network)
            else predictor(sample, *data, "Learning features")
        )
        self.cloned = self.regressed(trained.finished(sample.rows), sample.rows, unchanged)

    def layer(self, network: Trainable) -> LastLayer:
        return LastLayer(self.sample, network if isinstance(network, Network) else self.basis)

    def moved(self, network: Trainable, layer: LastLayer, move: np.ndarray) -> Trainable:
        if isinstance(network, Network):
            return network.moved(move)
        return taught(self.sample, network, network.on(self.sample.states) + layer.features @ move)

    def regressed(self, network: Trainable, rows: np.ndarray, cleaned: Cleaner) -> Solution:
        """Finish a network for which the state is its own instrument."""
        layer, outputs = self.layer(network), network.on(self.sample.states)
        solved = by_regression(layer, outputs, rows, self.sample.cells(1)[rows], cleaned)
        return self.solution(network, layer, solved, rows, partial(cleaned, 0))

    def solution(
        self,
        network: Trainable,
        layer: LastLayer,
        solved: Solved,
        rows: np.ndarray,
        unexplained: Callable[[np.ndarray], np.ndarray],
    ) -> Solution:
        """Make the last layer's move. `unexplained` gives the noise that a fit cannot foresee."""
        sample = self.sample
        wanted = network.on(sample.states) + layer.features @ solved.move
        network = self.moved(network, layer, solved.move)
        outputs = network.on(sample.states)
        # A module may be unable to follow. What it misses then counts as error.
        moves = solved.errors + layer.weights_of(wanted - outputs).T

        def refit(part: np.ndarray) -> Trainable:
            # Noise that is unrelated to the state lets plain regression stand in for the method.
            noise = sample.spread_out(unexplained((sample.actions - outputs)[rows]), rows)
            actions = outputs + noise - layer.features @ layer.weights_of(noise)
            return regress(sample, self.untrained, sample.states, actions, part, GAUGING).model

        return Solution(network, outputs, layer, moves, rows, refit)
