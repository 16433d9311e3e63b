"""Linear policies."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from causalseq.errors import whole_number
from causalseq.policies.base import Controller, Policy


@dataclass(frozen=True)
class Linear:
    """The class of policies `action = gain @ state + intercept`.

    Args:
        history: How many earlier steps' states and actions the policy also reads.
    """

    history: int = 0

    def __post_init__(self) -> None:
        whole_number("history", self.history, least=0, most=100)


@dataclass(frozen=True, eq=False)
class LinearPolicy(Policy):
    """`gain` is (action, state) and `intercept` is (action,), in the log's own units."""

    state_names: tuple[str, ...]
    gain: np.ndarray
    intercept: np.ndarray

    def __call__(self, states: ArrayLike) -> np.ndarray:
        return self._checked(states) @ self.gain.T + self.intercept

    def controller(self, greedy: bool = False) -> Controller:
        from jax.tree_util import Partial

        return Controller((), Partial(_step, self.gain, self.intercept))


def _step(gain: Any, intercept: Any, memory: Any, state: Any, key: Any) -> tuple[Any, Any]:
    return memory, gain @ state + intercept
