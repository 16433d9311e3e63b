"""ResiduIL: leave no residual that a critic can predict from the instruments."""

from __future__ import annotations

from dataclasses import dataclass

from causalseq.methods.base import Offline, Problem
from causalseq.methods.linear import Solution
from causalseq.methods.routing import Lags, by_instruments, checked_lags


@dataclass(frozen=True)
class ResiduIL(Offline):
    """Instrumental-variable imitation as the game `min_π max_f E[2(a − π(s))·f(z) − f(z)²]`.

    With a linear policy and critic the equilibrium is two-stage least squares, solved exactly.

    Args:
        lag: As for `DoubIL`.
    """

    lag: Lags = None

    def __post_init__(self) -> None:
        checked_lags(self.lag)

    def _solve(self, problem: Problem) -> Solution:
        return by_instruments(problem, "ResiduIL", self.lag)
