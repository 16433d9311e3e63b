"""DoubIL: model where the state would have been without recent noise, and imitate there."""

from __future__ import annotations

from dataclasses import dataclass

from causalseq.methods.base import Offline, Problem
from causalseq.methods.linear import Solution
from causalseq.methods.routing import Lags, by_instruments, checked_lags


@dataclass(frozen=True)
class DoubIL(Offline):
    """Generative instrumental-variable imitation.

    Stage 1 models `p(s[t] | z)` for an instrument `z`, such as an earlier state. Stage 2 minimises
    `E[(a − π(s′))·(a − π(s″))]` over two independent draws `s′`, `s″` from it. For a linear policy
    the minimum is two-stage least squares, which is solved exactly.

    Args:
        lag: The states this many steps back are the instruments; several lags are stacked. Left
            out, they come from the graph, or from the data if there is no graph.
    """

    lag: Lags = None

    def __post_init__(self) -> None:
        checked_lags(self.lag)

    def _solve(self, problem: Problem) -> Solution:
        return by_instruments(problem, "DoubIL", self.lag)
