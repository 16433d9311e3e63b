"""The multilayer perceptron while it is trained."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol

import jax
import numpy as np

from causalseq.policies.mlp import MLP, ROWS_AT_ONCE, Layers, forward, hidden

_RIDGE = 10.0  # in rows of standardised inputs


class Trainable(Protocol):
    """A pytree of weights that maps standardised states to standardised actions."""

    def __call__(self, inputs: Any) -> Any:
        """The outputs, in compiled code."""

    def on(self, inputs: np.ndarray) -> np.ndarray:
        """The outputs for any number of rows, from and to NumPy."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Network:
    """The weights of an `MLP`."""

    layers: Layers

    @classmethod
    def fresh(cls, inputs: int, outputs: int, shape: MLP, random: np.random.Generator) -> Network:
        """Random hidden layers under a last layer of zeros, so that it starts from the mean."""
        layers = [
            (
                random.normal(0, before**-0.5, (before, after)),
                random.normal(0, 0.1 if index else 0.5, after),
            )
            for index, (before, after) in enumerate(
                pairwise([inputs, *[shape.width] * shape.depth])
            )
        ]
        layers.append((np.zeros((inputs + shape.width, outputs)), np.zeros(outputs)))
        return cls(single(tuple(layers)))

    def nearly_linear(self, inputs: np.ndarray, targets: np.ndarray) -> Network:
        """A fresh network at the best linear fit, with hidden weights small enough to bend little.

        It then gains curvature only in the directions where the data ask for it. Otherwise it
        learns even a linear map through its random units, and their noise with it.
        """
        (first, bias), *middle, (last, level) = self.layers
        size = inputs.shape[1]
        slopes = np.linalg.solve(inputs.T @ inputs + _RIDGE * np.eye(size), inputs.T @ targets)
        layers = (
            (0.3 * first, bias),
            *((0.5 * weights, bias) for weights, bias in middle),
            (np.vstack([slopes, last[size:]]), level),
        )
        return Network(single(layers))

    def __call__(self, inputs: Any) -> Any:
        return forward(self.layers, inputs)

    def on(self, inputs: np.ndarray) -> np.ndarray:
        return self._in_blocks(forward, inputs)

    def units(self, inputs: np.ndarray) -> np.ndarray:
        """The last hidden layer."""
        return self._in_blocks(hidden, inputs)

    def moved(self, move: np.ndarray) -> Network:
        """With (feature, action) weights added to the last layer. The last feature is constant."""
        weights, bias = self.layers[-1]
        return Network((*self.layers[:-1], single((weights + move[:-1], bias + move[-1]))))

    def _in_blocks(self, function: Any, inputs: np.ndarray) -> np.ndarray:
        blocks = np.split(single(inputs), range(ROWS_AT_ONCE, len(inputs), ROWS_AT_ONCE))
        return np.concatenate([function(self.layers, block) for block in blocks], dtype=float)


def single(arrays: Any) -> Any:
    """A pytree of NumPy arrays, with the floats in single precision."""

    def convert(leaf: Any) -> np.ndarray:
        array = np.asarray(leaf)
        return array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array

    return jax.tree.map(convert, arrays)
