"""Stretches of a log that are close to independent: whole episodes, or blocks of time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from causalseq.data import Demonstrations, select_rows
from causalseq.inference.arma import Runs

_MOST_CELLS = 400
_FEWEST_CLUSTERS = 10
_AFFORDABLE = (6000, 24_000)


@dataclass(frozen=True)
class Partition:
    """Cell `i` holds rows `edges[i]:edges[i + 1]`, and `first_cells` opens each cluster of cells.

    The posterior treats clusters as independent, and allows any dependence within one.
    """

    edges: np.ndarray
    first_cells: np.ndarray
    unit: str

    def by_cluster(self, by_cell: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_cell, self.first_cells)


def partition(demos: Demonstrations, instruments: int) -> Partition:
    """Episodes if there are enough of them, of like size; otherwise blocks of time."""
    rows = len(demos.step)
    edges = cell_edges(demos, min(1.5 * np.sqrt(rows), rows / _FEWEST_CLUSTERS))
    firsts = np.flatnonzero(demos.step[edges[:-1]] == 0)
    sizes = np.diff(edges[firsts], append=rows).astype(float)
    effective = rows**2 / (sizes**2).sum()
    if effective > max(_FEWEST_CLUSTERS - 2, instruments):
        return Partition(edges, firsts, "episodes")
    return Partition(edges, np.arange(len(edges) - 1), "blocks of time")


def cell_edges(demos: Demonstrations, length: float, most: int = _MOST_CELLS) -> np.ndarray:
    """Cut each episode into equal pieces of about `length` rows; join pieces past `most`."""
    rows = len(demos.step)
    starts = np.flatnonzero(demos.step == 0)
    sizes = np.diff(starts, append=rows)
    pieces = np.maximum(np.round(sizes / max(length, rows / most, 1)), 1).astype(int)
    owner = np.repeat(np.arange(len(starts)), pieces)
    within = np.arange(len(owner)) - (np.cumsum(pieces) - pieces)[owner]
    edges = np.append(starts[owner] + within * sizes[owner] // pieces[owner], rows)
    if len(owner) > most:
        edges = np.unique(edges[np.searchsorted(edges, np.linspace(0, rows, most + 1))])
    return edges


def study_sample(demos: Demonstrations, most_rows: int = 24_000) -> Demonstrations:
    """The log itself or, if it is long, evenly spread stretches of it to try explanations on."""
    rows = len(demos.step)
    if rows <= 1.25 * most_rows:
        return demos
    edges = cell_edges(demos, 1000, most=rows)
    count = int(np.ceil((len(edges) - 1) * most_rows / rows))
    chosen = np.linspace(0, len(edges) - 2, count).astype(int)
    kept = np.concatenate([np.arange(edges[cell], edges[cell + 1]) for cell in chosen])
    return select_rows(demos, kept)


def affordable_sample(demos: Demonstrations) -> Demonstrations:
    """As much of the log as many likelihoods can be fitted to in seconds."""
    cost = len(demos.action_names) * (len(demos.state_names) + 8)
    return study_sample(demos, int(np.clip(600_000 // cost, *_AFFORDABLE)))


def depth(demos: Demonstrations) -> int:
    """How many unbroken steps lie behind a fair share of the usable rows."""
    sample = study_sample(demos)
    position = Runs(sample.episode[sample.usable], sample.step[sample.usable]).position
    enough = max(30, len(position) // 10)
    return int(np.sort(position)[-enough]) if len(position) >= enough else 0
