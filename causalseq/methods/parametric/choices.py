"""Discrete actions, drawn from the softmax of the law's logits."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from causalseq.data import Demonstrations
from causalseq.methods.parametric.likelihood import StepLikelihood, Terms
from causalseq.stats.logistic import log_normalised, softmax


class Choices(StepLikelihood):
    def __init__(self, demos: Demonstrations, clusters: np.ndarray, withheld: Any = False) -> None:
        self._demos, self.clusters = demos, clusters
        self.rows = np.flatnonzero(demos.usable & np.logical_not(withheld))
        self.states = demos.states[self.rows]
        self._chosen = np.arange(len(self.rows)), demos.actions[self.rows, 0].astype(int)

    def densities(self, outputs: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
        steps = log_normalised(np.asfortranarray(outputs))[self._chosen]
        return np.bincount(self.clusters[self.rows], steps, self.count)

    def terms(
        self, outputs: np.ndarray, slopes: np.ndarray, nuisance: np.ndarray
    ) -> Iterator[Terms]:
        chances = softmax(outputs)[..., None]
        centred = slopes - (chances * slopes).sum(1, keepdims=True)
        yield Terms(self.rows, centred[self._chosen], np.sqrt(chances) * centred)

    def traced(self, outputs: Any, nuisance: Any) -> Any:
        return log_normalised(outputs)[self._chosen].sum()

    def without(self, withheld: np.ndarray) -> Choices:
        return Choices(self._demos, self.clusters, withheld)
