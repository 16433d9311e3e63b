"""Holding out part of a log. Steps are not independent, so whole episodes or blocks of time go."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from causalseq.data import Demonstrations
from causalseq.stats.clusters import block_edges

# The rows to train on, and those that are held out.
Split = tuple[np.ndarray, np.ndarray]
_GAP = 10


class Fold(NamedTuple):
    """Masks over a log's rows: those `held` out, and those with a gap around them (`near`)."""

    held: np.ndarray
    near: np.ndarray

    def split(self, rows: np.ndarray) -> Split:
        """Those of `rows` to train on, and those held out. A side that has none gets them all."""
        training, held = rows[~self.near[rows]], rows[self.held[rows]]
        return training if len(training) else rows, held if len(held) else rows


def held_out(demos: Demonstrations, random: np.random.Generator, evenly: bool = False) -> Fold:
    """A fifth of the log, chosen at random.

    Args:
        evenly: Take every fifth block, which covers a log that changes from its start to its end.
            It suits only a fit that finishes on all the rows: episodes that cycle through five
            tasks would have one task held out whole.
    """
    if evenly:
        return _fold(demos, blocks(demos) % 5 == random.integers(5))
    return next(folds(demos, random, 5))


def folds(demos: Demonstrations, random: np.random.Generator, count: int) -> Iterator[Fold]:
    """Up to `count` folds, which hold out each block that has a usable row once."""
    block = blocks(demos)
    shuffled = random.permutation(np.unique(block[demos.usable]))
    for index in range(min(count, len(shuffled))):
        yield _fold(demos, np.isin(block, shuffled[index::count]))


def blocks(demos: Demonstrations) -> np.ndarray:
    """Each row's block: an episode, or a stretch of a long one. A fold holds out whole blocks."""
    edges = block_edges(demos, _block_length(demos))
    return np.repeat(np.arange(len(edges) - 1), np.diff(edges))


def _block_length(demos: Demonstrations) -> float:
    return len(demos.step) / (10 if demos.episodes >= 10 else 20)


def _fold(demos: Demonstrations, held: np.ndarray) -> Fold:
    near, gap = held.copy(), int(min(_GAP, _block_length(demos) // 10))
    for lag in range(-gap, gap + 1):
        neighbours = demos.earlier(lag)[held]
        near[neighbours[neighbours >= 0]] = True
    return Fold(held, near)
