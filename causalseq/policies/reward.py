"""The reward that inverse reinforcement learning finds. It runs in NumPy."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from causalseq.errors import InputError
from causalseq.policies.choice import Labels
from causalseq.policies.mlp import Layers, forward
from causalseq.policies.tabular import StateIndex
from causalseq.stats.least_squares import Units


class Reward(ABC):
    """A part for the state, plus a part for the action in that state.

    Its unit is the nat: the fitted policy maximises this reward plus its own entropy. As with any
    reward learned from behaviour, others explain the log as well, such as this plus a constant.
    """

    state_names: tuple[str, ...]
    labels: Labels | None

    def __call__(self, states: ArrayLike, actions: ArrayLike | None = None) -> np.ndarray:
        """The `(n,)` rewards of `(n, state)` states and their actions, or the states' own part."""
        width = len(self.state_names)
        rows = _rows(states, width, f"{width} numbers a state ({', '.join(self.state_names)})")
        if actions is None:
            return self._of(rows, None)
        if self.labels is None:
            acted = _rows(actions, self._size(), f"{self._size()} numbers an action")
        else:
            acted = np.asarray(actions, object).reshape(-1, 1) == np.array(self.labels, object)
            if not acted.any(axis=1).all():
                raise InputError(f"The reward takes actions among {list(self.labels)}.")
        if len(acted) != len(rows):
            raise InputError(f"There are {len(rows)} states and {len(acted)} actions. Pair them.")
        return self._of(rows, acted.astype(float))

    @abstractmethod
    def _size(self) -> int:
        """The numbers in an action."""

    @abstractmethod
    def _of(self, states: np.ndarray, actions: np.ndarray | None) -> np.ndarray:
        """The rewards. Discrete actions come one-hot."""


@dataclass(frozen=True, eq=False)
class TableReward(Reward):
    """`of_state` is (row,) and `of_action` is (row, action). The last row is for unknown states."""

    state_names: tuple[str, ...]
    labels: Labels
    index: StateIndex
    of_state: np.ndarray
    of_action: np.ndarray

    def _size(self) -> int:
        return len(self.labels)

    def _of(self, states: np.ndarray, actions: np.ndarray | None) -> np.ndarray:
        own = self.index.read(self.of_state[:, None], states)[:, 0]
        if actions is None:
            return own
        return own + (self.index.read(self.of_action, states) * actions).sum(1)


@dataclass(frozen=True, eq=False)
class NetworkReward(Reward):
    """Two networks. They read the state one-hot if there is an `index`, and else standardised."""

    state_names: tuple[str, ...]
    labels: Labels | None
    index: StateIndex | None
    states: Units
    actions: Units
    of_state: Layers
    of_action: Layers

    def _size(self) -> int:
        return len(self.actions.centre)

    def _of(self, states: np.ndarray, actions: np.ndarray | None) -> np.ndarray:
        if self.index is None:
            inputs = drawn_in(self.states.standard(states))
        else:
            known = np.eye(len(self.index.states) + 1, len(self.of_state[0][0]))
            known[-1] = 0
            inputs = self.index.read(known, states)
        own = forward(self.of_state, inputs)[:, 0]
        if actions is None:
            return own
        both = np.hstack([inputs, drawn_in(self.actions.standard(actions))])
        return own + forward(self.of_action, both)[:, 0]


def drawn_in(values: Any) -> Any:
    """Standardised values, with far ones growing only as a square root. For NumPy or JAX."""
    return values / values.__array_namespace__().sqrt(1 + abs(values) / 4)


def _rows(values: ArrayLike, width: int, wanted: str) -> np.ndarray:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The reward takes {wanted}, but got something else: {error}.") from None
    if array.ndim > 2 or (array.shape[-1:] != (width,) and not (width == 1 and array.ndim < 2)):
        raise InputError(f"The reward takes {wanted}, but got shape {array.shape}.")
    return array.reshape(-1, width)
