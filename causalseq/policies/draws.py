"""Posterior draws of the expert's policy."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from causalseq.policies.base import Controller, Policy

if TYPE_CHECKING:
    from causalseq.data import Demonstrations


class ExpertDraws(ABC):
    """What the expert's noise-free policy may be, as draws indexed by (chain, draw)."""

    @abstractmethod
    def squared_errors(self, demos: Demonstrations, actions: np.ndarray) -> np.ndarray:
        """(chain, draw, action): each draw's mean squared distance from `actions`.

        `actions` has one row for each row of `demos`, and the mean is over the usable ones.
        """

    def squared_errors_of(self, demos: Demonstrations, policy: Policy) -> np.ndarray:
        """`squared_errors` of a policy's actions on the log."""
        return self.squared_errors(demos, policy.predict(demos))

    @abstractmethod
    def controllers(self, count: int) -> Controller:
        """`count` draws of each chain, spread evenly, with one leading axis on every leaf."""


def thinned(draws: np.ndarray, count: int) -> np.ndarray:
    """`count` evenly spread draws of each chain, with the chains laid end to end."""
    kept = draws[:, np.linspace(0, draws.shape[1] - 1, count).astype(int)]
    return kept.reshape(-1, *draws.shape[2:])
