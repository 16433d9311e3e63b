"""Multilayer perceptrons. A fitted one runs in NumPy, so loading and acting need no JAX."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from causalseq.errors import whole_number
from causalseq.policies.base import Controller, Policy, bound
from causalseq.policies.policy_class import PolicyClass, Traits
from causalseq.stats.least_squares import Units, least_squares

Layers = Sequence[tuple[Any, Any]]
ROWS_AT_ONCE = 2048
_RIDGE = 10.0  # in rows of standardised inputs


@dataclass(frozen=True)
class MLP(PolicyClass):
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

    @property
    def traits(self) -> Traits:
        return Traits(history=self.history)

    def _network(self, states: int, actions: int, random: np.random.Generator) -> Network:
        return Network.fresh(states, actions, self, random)


@dataclass(frozen=True, eq=False)
class NetworkPolicy(Policy):
    """A function from standardised states to standardised actions, in the log's own units."""

    state_names: tuple[str, ...]
    states: Units
    actions: Units

    def __call__(self, states: ArrayLike) -> np.ndarray:
        inputs = self.states.standard(self._checked(states))
        outputs = by_blocks(self._outputs, inputs.reshape(-1, inputs.shape[-1]))
        actions = self.actions.natural(outputs)
        return actions.reshape(*inputs.shape[:-1], actions.shape[-1])

    def _controller(self, greedy: bool = False) -> Controller:
        units = self.states.centre, self.states.gain, self.actions.centre, self.actions.spread
        return Controller((), bound(_step, self._function(), units))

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
        return bound(forward, self.layers)


class Network(NamedTuple):
    """The weights of an `MLP` while it is trained."""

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
        return cls(_single(layers))

    def started(self, inputs: np.ndarray, targets: np.ndarray) -> Network:
        """A fresh network at the best linear fit, with hidden weights small enough to bend little.

        It then gains curvature only in the directions where the data ask for it. Otherwise it
        learns even a linear map through its random units, and their noise with it.
        """
        (first, bias), *middle, (last, level) = self.layers
        size = inputs.shape[1]
        slopes = least_squares(inputs, targets, ridge=_RIDGE)
        layers = (
            (0.3 * first, bias),
            *((0.5 * weights, bias) for weights, bias in middle),
            (np.vstack([slopes, last[size:]]), level),
        )
        return Network(_single(layers))

    def __call__(self, inputs: Any) -> Any:
        return forward(self.layers, inputs)

    def on(self, inputs: np.ndarray) -> np.ndarray:
        return self._in_blocks(forward, inputs)

    def policy(self, state_names: tuple[str, ...], states: Units, actions: Units) -> MLPPolicy:
        return MLPPolicy(state_names, states, actions, self.layers)

    @property
    def exposed(self) -> Network:
        return self

    def units(self, inputs: np.ndarray) -> np.ndarray:
        """The last hidden layer."""
        return self._in_blocks(hidden, inputs)

    def moved(self, move: np.ndarray) -> Network:
        """With (feature, action) weights added to the last layer. The last feature is constant."""
        weights, bias = self.layers[-1]
        return Network(_single((*self.layers[:-1], (weights + move[:-1], bias + move[-1]))))

    def tilted(self, line: np.ndarray) -> Network:
        """With a linear function added: (state + 1, action) weights, the constant's last."""
        units = len(self.layers[-1][0]) + 1 - len(line)
        return self.moved(np.insert(line, [-1] * units, 0.0, axis=0))

    def _in_blocks(self, function: Any, inputs: np.ndarray) -> np.ndarray:
        return by_blocks(partial(function, self.layers), inputs.astype(np.float32)).astype(float)


def by_blocks(function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    """`function` on any number of rows, within bounded memory."""
    starts = range(0, max(len(rows), 1), ROWS_AT_ONCE)
    return np.concatenate([function(rows[start : start + ROWS_AT_ONCE]) for start in starts])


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


def _single(layers: Layers) -> Layers:
    return tuple((np.asarray(w, np.float32), np.asarray(b, np.float32)) for w, b in layers)
