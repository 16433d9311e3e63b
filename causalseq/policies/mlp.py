"""Multilayer perceptrons. A fitted one runs in NumPy, so loading and acting need no JAX."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from causalseq.errors import whole_number
from causalseq.policies.base import Controller, Policy

Layers = Sequence[tuple[Any, Any]]
ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class MLP:
    """The class of neural policies: a linear policy plus a network with SiLU activations.

    Args:
        width: Units in each hidden layer.
        depth: The number of hidden layers.
        history: How many earlier steps' states and actions the policy also reads.

    Examples:
        >>> MLP(width=128)
        MLP(width=128, depth=2, history=0)
    """

    width: int = 64
    depth: int = 2
    history: int = 0

    def __post_init__(self) -> None:
        whole_number("width", self.width, most=2048)
        whole_number("depth", self.depth, most=8)
        whole_number("history", self.history, least=0, most=100)


@dataclass(frozen=True, eq=False)
class Units:
    """Each column's mean and standard deviation. A constant column has a `spread` of zero."""

    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> Units:
        shifted = values - values[0]  # so that a constant column is exactly zero
        spread = shifted.std(0)
        varies = spread > 1e-14 * np.abs(values[0])
        return cls(values[0] + shifted.mean(0), np.where(varies, spread, 0.0))

    @property
    def gain(self) -> np.ndarray:
        return 1 / np.where(self.spread > 0, self.spread, np.inf)

    def standard(self, values: np.ndarray) -> np.ndarray:
        return (values - self.centre) * self.gain


@dataclass(frozen=True, eq=False)
class NetworkPolicy(Policy):
    """A function from standardised states to standardised actions, in the log's own units."""

    state_names: tuple[str, ...]
    states: Units
    actions: Units

    def __call__(self, states: ArrayLike) -> np.ndarray:
        inputs = self.states.standard(self._checked(states))
        rows = inputs.reshape(-1, inputs.shape[-1])
        starts = range(0, max(len(rows), 1), ROWS_AT_ONCE)
        outputs = np.concatenate([self._outputs(rows[i : i + ROWS_AT_ONCE]) for i in starts])
        actions = self.actions.centre + self.actions.spread * outputs
        return actions.reshape(*inputs.shape[:-1], actions.shape[-1])

    def _controller(self, greedy: bool = False) -> Controller:
        from jax.tree_util import Partial

        units = self.states.centre, self.states.gain, self.actions.centre, self.actions.spread
        return Controller((), Partial(_step, self._function(), units))

    @abstractmethod
    def _outputs(self, inputs: np.ndarray) -> np.ndarray:
        """The network on at most `ROWS_AT_ONCE` states."""

    @abstractmethod
    def _function(self) -> Any:
        """The network on one state, as a callable pytree of arrays."""


@dataclass(frozen=True, eq=False)
class MLPPolicy(NetworkPolicy):
    """`layers` holds (weights, bias) pairs. The last reads the state and the last hidden layer."""

    layers: Layers

    def _outputs(self, inputs: np.ndarray) -> np.ndarray:
        return forward(self.layers, inputs)

    def _function(self) -> Any:
        from jax.tree_util import Partial

        return Partial(forward, self.layers)


def hidden(layers: Layers, inputs: Any) -> Any:
    """The last hidden layer, for NumPy or JAX arrays."""
    for weights, bias in layers[:-1]:
        half = 0.5 * (inputs @ weights + bias)
        inputs = half + half * half.__array_namespace__().tanh(half)  # SiLU, with no overflow
    return inputs


def forward(layers: Layers, inputs: Any) -> Any:
    """The network's outputs, for NumPy or JAX arrays."""
    weights, bias = layers[-1]
    size = inputs.shape[-1]
    return inputs @ weights[:size] + hidden(layers, inputs) @ weights[size:] + bias


def _step(network: Any, units: Any, memory: Any, state: Any, key: Any) -> tuple[Any, Any]:
    centre, gain, level, spread = units
    return memory, level + spread * network((state - centre) * gain)
