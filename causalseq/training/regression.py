"""Least squares for networks."""

from typing import Any

import numpy as np

from causalseq.policies.mlp import MLP, Network
from causalseq.policies.policy_class import Trainable
from causalseq.training.sample import Sample
from causalseq.training.splits import Split
from causalseq.training.trainer import (
    SLOW,
    SLOWEST,
    THOROUGH,
    Objective,
    Schedule,
    Trained,
    last,
    rounds,
    sampled,
    train,
)


def squared_error(network: Trainable, inputs: Any, targets: Any) -> Any:
    return ((network(inputs) - targets) ** 2).mean()


def regress(
    sample: Sample,
    network: Trainable,
    inputs: np.ndarray,
    targets: np.ndarray,
    split: Split,
    title: str,
    schedule: Schedule = THOROUGH,
) -> Trained:
    """Fit `targets` on the first rows of `split`, for as long as the second approve."""
    training, held = split
    return train(
        on_rows(squared_error, sample, inputs, targets),
        network,
        training,
        lambda network: deviance(network.on(inputs[held]) - targets[held]),
        title,
        schedule,
    )


def predictor(
    sample: Sample, inputs: np.ndarray, targets: np.ndarray, rows: np.ndarray, title: str
) -> Network:
    """A network of the default shape, trained to predict `targets`."""
    fresh = Network.fresh(inputs.shape[1], targets.shape[1], MLP(), sample.random)
    return regress(sample, fresh, inputs, targets, sample.split(rows), title).model


def taught(sample: Sample, network: Trainable, outputs: np.ndarray) -> Trainable:
    """The network, trained to give these noise-free outputs as nearly as it can."""
    objective = on_rows(squared_error, sample, sample.states, outputs)
    return last(rounds(objective, network, sample.rows, [SLOW] * 12 + [SLOWEST] * 4), network)


def deviance(misses: np.ndarray) -> float:
    """That of a row under normal errors of one size, but for a constant."""
    return float(np.log(np.mean(misses**2) + 1e-12) * misses.shape[1])


def on_rows(loss: Any, sample: Sample, *arrays: np.ndarray) -> Objective:
    """The objective whose batches are rows of these arrays."""
    arrays = tuple(array.astype(np.float32) for array in arrays)
    return Objective(loss, lambda _, rows: sampled(arrays, rows, sample.random))
