"""D4RL's layout: flat arrays, in which a flag marks the row that ends an episode."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from causalseq.data import limits
from causalseq.data.formats.keyed import Arrays, keyed_table
from causalseq.data.table import Table
from causalseq.errors import InputError

_ENDS = ("terminals", "timeouts", "dones", "terminations", "truncations")
_LABELS = ("episode", "episode_index", "episode_id")


def flat_table(source: str, arrays: Arrays, read: Callable[[str], np.ndarray]) -> Table:
    """The table of flat `arrays`, where `read` gives one of them in full."""
    arrays = {key: array for key, array in arrays.items() if not key.startswith("metadata.")}
    table = keyed_table(source, arrays, lambda key: [read(key)])
    (episode,) = table.roles.episode
    if labelled := [key for key in _LABELS if key in arrays]:
        table.roles = replace(table.roles, episode=(labelled[0],))
        return table
    flags = [key for key in (*_ENDS, "episode_starts") if key in arrays]
    follows = "timeouts" not in flags and {"observations", "next_observations"} <= set(table.names)
    fetch = table.fetch

    def fetch_with_episodes(keys: list[str]) -> dict[str, np.ndarray]:
        columns = dict(fetch(keys))
        rows = len(columns[episode])
        starts = np.zeros(rows, dtype=bool)
        for key in flags:
            flag = read(key).astype(bool).ravel()
            if not rows - 1 <= len(flag) <= rows:
                raise InputError(
                    f"In {source}, {key!r} has {len(flag):,} entries for {rows:,} steps. Store "
                    "one entry a step in every array."
                )
            marked = (
                np.flatnonzero(flag) if key == "episode_starts" else np.flatnonzero(flag[:-1]) + 1
            )
            starts[marked] = True
        if follows:
            starts[_resets(read("observations"), read("next_observations"))] = True
        columns[episode] = np.cumsum(starts) - starts[:1]
        return columns

    for key in flags:
        limits.check_size(len(arrays[key]), 1)
    table.fetch = fetch_with_episodes
    return table


def _resets(observations: np.ndarray, following: np.ndarray) -> np.ndarray:
    """Rows that do not follow from the row before: time limits that the file left unflagged."""
    moved = ~np.isclose(observations[1:], following[: len(observations) - 1], equal_nan=True)
    rows = np.flatnonzero(moved.any(axis=tuple(range(1, moved.ndim)))) + 1
    # If most rows jump, the two arrays are simply not recorded alike.
    return rows if len(rows) * 2 < len(observations) else rows[:0]
