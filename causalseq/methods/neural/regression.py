"""Least squares for networks: cloning, first stages, and regression beside linear controls."""

from __future__ import annotations

from typing import Any

import numpy as np

from causalseq.methods.neural.network import Network, Trainable, single
from causalseq.methods.neural.sample import Sample
from causalseq.methods.neural.training import (
    SLOW,
    SLOWEST,
    Objective,
    Trained,
    last,
    rounds,
    sampled,
    train,
)
from causalseq.policies.mlp import MLP


def squared_error(network: Trainable, inputs: Any, targets: Any) -> Any:
    return ((network(inputs) - targets) ** 2).mean()


def regress(
    sample: Sample,
    network: Trainable,
    inputs: np.ndarray,
    targets: np.ndarray,
    rows: np.ndarray,
    title: str,
) -> Trained:
    """Fit `targets` on those of `rows` that are not held out."""
    training, held = sample.split(rows)
    return train(
        _fitting(squared_error, sample, inputs, targets),
        network,
        training,
        lambda network: _deviance(network.on(inputs[held]) - targets[held]),
        title,
    )


def predictor(
    sample: Sample, inputs: np.ndarray, targets: np.ndarray, rows: np.ndarray, title: str
) -> Network:
    """A network of the default shape, trained to predict `targets`."""
    fresh = Network.fresh(inputs.shape[1], targets.shape[1], MLP(), sample.random)
    return regress(sample, fresh, inputs, targets, rows, title).model


def regress_beside(
    sample: Sample, network: Trainable, controls: np.ndarray, rows: np.ndarray, title: str
) -> Trained:
    """Fit `action = network(state) + controls @ slopes`. The model is `(network, slopes)`."""
    training, held = sample.split(rows)
    states, actions = sample.states[held], sample.actions[held]

    def score(model: tuple[Trainable, np.ndarray]) -> float:
        return _deviance(model[0].on(states) + controls[held] @ model[1] - actions)

    objective = _fitting(_controlled_error, sample, sample.states, controls, sample.actions)
    slopes = np.zeros((controls.shape[1], actions.shape[1]))
    return train(objective, (network, slopes), training, score, title)


def taught(sample: Sample, network: Trainable, outputs: np.ndarray) -> Trainable:
    """The network, trained to give these noise-free outputs as nearly as it can."""
    objective = _fitting(squared_error, sample, sample.states, outputs)
    return last(rounds(objective, network, sample.rows, [SLOW] * 12 + [SLOWEST] * 4), network)


def _deviance(misses: np.ndarray) -> float:
    return float(np.log(np.mean(misses**2) + 1e-12) * misses.shape[1])


def _controlled_error(
    model: tuple[Trainable, Any], states: Any, controls: Any, actions: Any
) -> Any:
    return squared_error(model[0], states, actions - controls @ model[1])


def _fitting(loss: Any, sample: Sample, *arrays: np.ndarray) -> Objective:
    arrays = single(arrays)
    return Objective(loss, lambda _, rows: sampled(arrays, rows, sample.random))
