"""Cloning a network, and the steps that every way of deconfounding the clone ends with."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from causalseq.inference.moments import unexplained
from causalseq.methods.neural.critic import Critic
from causalseq.methods.neural.last_layer import Cleaner, LastLayer, Solved, by_regression, unchanged
from causalseq.methods.neural.network import Network, Trainable
from causalseq.methods.neural.regression import predictor, regress, regress_beside, taught
from causalseq.methods.neural.sample import Sample
from causalseq.methods.neural.training import Trained

Refit = Callable[[np.ndarray], Trainable]
GAUGING = "Fitting part of the log, to gauge the error"


@dataclass(frozen=True)
class Solution:
    """A fitted network, and what its posterior and its verdict are made from.

    Attributes:
        outputs: The network's outputs on the log.
        moves: (draw, action, feature) weights on the `layer` that lead from it to the expert.
        refit: Trains a new network in the same way, on some of the `rows`.
        critic: For a fit by instruments, the moments that it rests on.
        measures: Squared errors for each standardised action, by name.
    """

    network: Trainable
    outputs: np.ndarray
    layer: LastLayer
    moves: np.ndarray
    rows: np.ndarray
    refit: Refit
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
        self.sample, self._untrained = sample, untrained
        trained = self.clone(sample.rows, "Cloning")
        self.start: Trainable = trained.model
        self.basis = (
            self.start
            if isinstance(self.start, Network)
            else predictor(sample, sample.states, sample.actions, sample.rows, "Learning features")
        )
        self.cloned = self.regressed(
            trained.finished(sample.rows),
            sample.rows,
            unchanged,
            lambda part: self.clone(part, GAUGING).model,
        )

    def untrained(self, rows: np.ndarray) -> Trainable:
        """Where a fit on these rows starts. A user's module starts as it was given."""
        if not isinstance(self._untrained, Network):
            return self._untrained
        sample, (training, _) = self.sample, self.sample.split(rows)
        return self._untrained.nearly_linear(sample.states[training], sample.actions[training])

    def clone(self, rows: np.ndarray, title: str) -> Trained:
        sample = self.sample
        return regress(sample, self.untrained(rows), sample.states, sample.actions, rows, title)

    def controlled(
        self, controls: np.ndarray, rows: np.ndarray, title: str
    ) -> tuple[Trained, Refit]:
        """The policy fitted beside `controls`, which are orthonormal on `rows`.

        The clone is slow to unlearn its bias, so the start is a new network. But that would never
        learn a curvature that the controls can mimic, and then the start is the clone.
        """
        sample = self.sample
        curvature = sample.curvature(self.cloned.outputs)[rows]
        afresh = unexplained(curvature, controls[rows]).var(0).sum() > curvature.var(0).sum() / 2

        def refit(part: np.ndarray) -> Trainable:
            start = self.untrained(part) if afresh else self.clone(part, GAUGING).model
            return regress_beside(sample, start, controls, part, GAUGING).model[0]

        start = self.untrained(rows) if afresh else self.start
        return regress_beside(sample, start, controls, rows, title), refit

    def layer(self, network: Trainable) -> LastLayer:
        return LastLayer(self.sample, network if isinstance(network, Network) else self.basis)

    def moved(self, network: Trainable, layer: LastLayer, move: np.ndarray) -> Trainable:
        if isinstance(network, Network):
            return network.moved(move)
        return taught(self.sample, network, network.on(self.sample.states) + layer.features @ move)

    def regressed(
        self, network: Trainable, rows: np.ndarray, cleaned: Cleaner, refit: Refit
    ) -> Solution:
        """Finish a network for which the state is its own instrument."""
        layer, outputs = self.layer(network), network.on(self.sample.states)
        solved = by_regression(layer, outputs, rows, self.sample.cells(1)[rows], cleaned)
        return self.solution(network, layer, solved, rows, refit)

    def solution(
        self, network: Trainable, layer: LastLayer, solved: Solved, rows: np.ndarray, refit: Refit
    ) -> Solution:
        """Make the last layer's move."""
        sample = self.sample
        wanted = network.on(sample.states) + layer.features @ solved.move
        network = self.moved(network, layer, solved.move)
        outputs = network.on(sample.states)
        # A module may be unable to follow. What it misses then counts as error.
        moves = solved.errors + layer.weights_of(wanted - outputs).T
        return Solution(network, outputs, layer, moves, rows, refit)
