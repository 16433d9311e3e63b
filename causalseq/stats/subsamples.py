"""Parts of a long log, on which costly steps are affordable."""

import numpy as np

from causalseq.data import Demonstrations, select_rows
from causalseq.stats.arma import Runs
from causalseq.stats.clusters import block_edges

_AFFORDABLE = (6000, 24_000)


def study_rows(demos: Demonstrations, most_rows: int) -> np.ndarray | None:
    """Evenly spread stretches of a long log; None if it is short enough to take whole."""
    rows = len(demos.step)
    if rows <= 1.25 * most_rows:
        return None
    edges = block_edges(demos, 1000, most=rows)
    count = int(np.ceil((len(edges) - 1) * most_rows / rows))
    chosen = np.linspace(0, len(edges) - 2, count).astype(int)
    return np.concatenate([np.arange(edges[block], edges[block + 1]) for block in chosen])


def study_sample(demos: Demonstrations, most_rows: int = _AFFORDABLE[1]) -> Demonstrations:
    """The log itself or, if it is long, its `study_rows`."""
    rows = study_rows(demos, most_rows)
    return demos if rows is None else select_rows(demos, rows)


def affordable_rows(demos: Demonstrations) -> int:
    """How many rows of the log many likelihoods can be fitted to in seconds."""
    cost = len(demos.action_names) * (len(demos.state_names) + 8)
    return int(np.clip(600_000 // cost, *_AFFORDABLE))


def affordable_sample(demos: Demonstrations) -> Demonstrations:
    return study_sample(demos, affordable_rows(demos))


def at_most(rows: np.ndarray, most: int) -> np.ndarray:
    """Some of the rows, in order. They are random, as a stride might keep step with episodes."""
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def consecutive_rows(demos: Demonstrations, most: int = 20_000) -> tuple[np.ndarray, np.ndarray]:
    """Usable rows that follow a usable row, and the rows that they follow."""
    before = demos.earlier(1)
    rows = at_most(np.flatnonzero(demos.usable & (before >= 0) & demos.usable[before]), most)
    return rows, before[rows]


def usable_runs(demos: Demonstrations) -> Runs:
    return Runs(demos.episode[demos.usable], demos.step[demos.usable])


def depth(demos: Demonstrations) -> int:
    """How many unbroken steps lie behind a fair share of the usable rows."""
    position = usable_runs(study_sample(demos)).position
    enough = max(30, len(position) // 10)
    return int(np.sort(position)[-enough]) if len(position) >= enough else 0
