"""Holding out part of a log. Steps are not independent, so whole episodes or blocks of time go."""

from typing import NamedTuple

import numpy as np

from causalseq.data import Demonstrations
from causalseq.stats.clusters import block_edges

_GAP = 10


class Fold(NamedTuple):
    """Masks over a log's rows: those `held` out, and those with a gap around them (`near`)."""

    held: np.ndarray
    near: np.ndarray

    def split(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of `rows` to train on, and those held out. A side that has none gets them all."""
        training, held = rows[~self.near[rows]], rows[self.held[rows]]
        return training if len(training) else rows, held if len(held) else rows


def held_out(demos: Demonstrations, random: np.random.Generator) -> Fold:
    """A fifth of the log."""
    return fold(demos, int(random.integers(5)), 5)


def fold(demos: Demonstrations, index: int, count: int) -> Fold:
    """Every `count`th episode or block, so that a log that changes over time is covered evenly."""
    length = len(demos.step) / (10 if demos.episodes >= 10 else 20)
    edges = block_edges(demos, length)
    held = np.repeat(np.arange(len(edges) - 1) % count == index, np.diff(edges))
    near, gap = held.copy(), int(min(_GAP, length // 10))
    for lag in range(-gap, gap + 1):
        neighbours = demos.earlier(lag)[held]
        near[neighbours[neighbours >= 0]] = True
    return Fold(held, near)
