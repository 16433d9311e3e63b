"""Cloning a network, and the steps that every way of deconfounding the clone ends with."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from causalseq.diagnosis.check import Check
from causalseq.diagnosis.findings import Note
from causalseq.methods.networks.critic import Critic
from causalseq.methods.networks.final_layer import (
    Cleaner,
    LastLayer,
    LayerMove,
    by_regression,
    unchanged,
)
from causalseq.policies.mlp import Network
from causalseq.policies.policy_class import Trainable
from causalseq.training.regression import predictor, regress, taught
from causalseq.training.sample import Sample
from causalseq.training.trainer import Trained

Refit = Callable[[np.ndarray], Trainable]
GAUGING = "Fitting part of the log, to gauge the error"


@dataclass(frozen=True)
class NetworkFit:
    """A fitted network, and what its posterior and its verdict are made from.

    Attributes:
        outputs: The network's outputs on the log.
        moves: (draw, action, feature) weights on the `layer` that lead from it to the expert.
        refit: Trains a new network in the same way, on some of the `rows`.
        critic: For a fit by instruments, the moments that it rests on.
        measures: Squared errors for each standardised action, by name.
        kept: For a fit by instruments, how much of each stage it kept, by the name of its measure.
        found: What else the method has to report.
    """

    network: Trainable
    outputs: np.ndarray
    layer: LastLayer
    moves: np.ndarray
    rows: np.ndarray
    refit: Refit
    critic: Critic | None = None
    measures: dict[str, np.ndarray] = field(default_factory=dict)
    kept: dict[str, float] = field(default_factory=dict)
    found: tuple[Check | Note | None, ...] = ()


class Clone:
    """Clones the log on creation.

    Attributes:
        start: A clone that has not seen the held-out episodes, for whatever they are to judge.
        basis: An `MLP` clone, for its hidden features. A user's module shows none of its own.
        fit: The clone of the whole log.
    """

    def __init__(self, sample: Sample, untrained: Trainable) -> None:
        self.sample, self._untrained = sample, untrained
        trained = self.trained(sample.rows, "Cloning")
        self.start: Trainable = trained.model
        self.basis: Network = self.start.exposed or predictor(
            sample, sample.states, sample.actions, sample.rows, "Learning features"
        )
        self.fit = self.regressed(
            trained.finished(sample.rows),
            sample.rows,
            unchanged,
            lambda part: self.trained(part, GAUGING).model,
        )

    def untrained(self, training: np.ndarray) -> Trainable:
        """Where a fit that trains on these rows starts."""
        return self._untrained.started(self.sample.states[training], self.sample.actions[training])

    def trained(self, rows: np.ndarray, title: str) -> Trained:
        sample, split = self.sample, self.sample.split(rows)
        return regress(
            sample, self.untrained(split[0]), sample.states, sample.actions, split, title
        )

    def layer(self, network: Trainable) -> LastLayer:
        return LastLayer(self.sample, network.exposed or self.basis)

    def moved(self, network: Trainable, layer: LastLayer, move: np.ndarray) -> Trainable:
        if network.exposed:
            return network.exposed.moved(move)
        return taught(self.sample, network, network.on(self.sample.states) + layer.features @ move)

    def regressed(
        self, network: Trainable, rows: np.ndarray, cleaned: Cleaner, refit: Refit
    ) -> NetworkFit:
        """Finish a network for which the state is its own instrument."""
        layer, outputs = self.layer(network), network.on(self.sample.states)
        move = by_regression(layer, outputs, rows, self.sample.blocks(1)[rows], cleaned)
        return self.solved(network, layer, move, rows, refit)

    def solved(
        self, network: Trainable, layer: LastLayer, move: LayerMove, rows: np.ndarray, refit: Refit
    ) -> NetworkFit:
        """Make the last layer's move."""
        sample = self.sample
        wanted = network.on(sample.states) + layer.features @ move.mean
        network = self.moved(network, layer, move.mean)
        outputs = network.on(sample.states)
        # A module may be unable to follow. What it misses then counts as error.
        moves = move.errors + layer.weights_of(wanted - outputs).T
        return NetworkFit(network, outputs, layer, moves, rows, refit)
