"""A policy plus a correction."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from causalseq.policies.base import Controller, Policy, bound
from causalseq.policies.linear import LinearPolicy


@dataclass(frozen=True, eq=False)
class CorrectedPolicy(Policy):
    """The sum of two policies without memory."""

    state_names: tuple[str, ...]
    base: Policy
    correction: Policy

    def __call__(self, states: ArrayLike) -> np.ndarray:
        return self.base(states) + self.correction(states)

    def _controller(self, greedy: bool = False) -> Controller:
        steps = self.base._controller(greedy).step, self.correction._controller().step
        return Controller((), bound(_step, steps))


def corrected(base: Policy, gain: np.ndarray, intercept: np.ndarray) -> Policy:
    """`base(state) + gain @ state + intercept`. A linear policy stays one."""
    if isinstance(base, LinearPolicy):
        return LinearPolicy(base.state_names, base.gain + gain, base.intercept + intercept)
    return CorrectedPolicy(base.state_names, base, LinearPolicy(base.state_names, gain, intercept))


def _step(steps: Any, memory: Any, state: Any, key: Any) -> tuple[Any, Any]:
    return memory, sum(step((), state, key)[1] for step in steps)
