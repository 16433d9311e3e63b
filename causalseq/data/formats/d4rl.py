"""D4RL's layout: flat arrays, in which a flag marks the row that ends an episode."""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from causalseq.data import limits
from causalseq.data.formats.keyed import Arrays, keyed_table
from causalseq.data.labels import folded
from causalseq.data.recipe import Recipe
from causalseq.data.table import END_FLAGS, Table
from causalseq.errors import InputError

_STARTS = ("episode_starts", "episode_start", "is_first")
_TIME_LIMITS = ("timeouts", "timeout")
_LABELS = ("episode", "episode_index", "episode_id")
MARKS = (*END_FLAGS, *_STARTS, *_LABELS)


def flat_table(
    source: str,
    recipe: Recipe,
    arrays: Arrays,
    stored: Callable[[str], Iterable[Any]],
    pictures: Collection[str] = (),
) -> Table:
    """The table of flat `arrays`. The arguments are those of `keyed_table`, for one episode."""
    arrays = {key: array for key, array in arrays.items() if not key.startswith("metadata.")}
    table = keyed_table(source, recipe, arrays, stored, pictures=pictures)
    (episode,) = table.roles.episode
    if labelled := [key for key in _LABELS if key in arrays and arrays[key].shape]:
        table.roles = replace(table.roles, episode=(labelled[0],))
        return table
    flags = [key for key in arrays if folded(key) in MARKS and arrays[key].shape]
    pair = "observations", "next_observations"
    follows = not set(flags) & set(_TIME_LIMITS) and set(pair) <= set(table.names)
    fetch = table.fetch

    def read(key: str, rows: int) -> np.ndarray:
        """An array that has an entry for each step, but perhaps the final observation."""
        (array,) = (_checked(source, key, array, rows)[:] for array in stored(key))
        return array

    def fetch_with_episodes(keys: list[str]) -> dict[str, np.ndarray]:
        columns = dict(fetch(keys))
        if episode not in keys:
            return columns
        rows = len(columns[episode])
        starts = np.zeros(rows + 2, dtype=bool)
        for key in flags:
            marked = np.flatnonzero(read(key, rows).astype(bool).reshape(-1))
            starts[marked + (folded(key) in END_FLAGS)] = True
        # A last flag before a final observation opens no episode.
        starts[min([rows, *(lengths[key] for key in flags)]) :] = False
        if follows:
            starts[_resets(*(read(key, rows) for key in pair))] = True
        if not (flags or starts.any()):
            table.notices.append(
                f"{source} has no flags such as terminals or timeouts, so it was read as one "
                "episode. If it holds several, add them, or name an array as episode (--episode)."
            )
        columns[episode] = np.cumsum(starts[:rows]) - starts[:1]
        return columns

    lengths = {key: arrays[key].shape[0] for key in flags}
    table.fetch = fetch_with_episodes
    return table


def _checked(source: str, key: str, array: Any, rows: int) -> Any:
    limits.check_size(array.shape[0], width := math.prod(array.shape[1:]))
    is_flag = folded(key) in MARKS
    if abs(array.shape[0] - rows) > 1 or (is_flag and width != 1):
        raise InputError(
            f"In {source}, {key!r} has {math.prod(array.shape) if is_flag else array.shape[0]:,} "
            f"entries for {rows:,} steps. Store one entry a step in every array."
        )
    return array


def _resets(observations: np.ndarray, following: np.ndarray) -> np.ndarray:
    """Rows that do not follow from the row before: time limits that the file left unflagged."""
    moved = ~np.isclose(observations[1:], following[: len(observations) - 1], equal_nan=True)
    rows = np.flatnonzero(moved.any(axis=tuple(range(1, moved.ndim)))) + 1
    # If most rows jump, the two arrays are simply not recorded alike.
    return rows if len(rows) * 2 < len(observations) else rows[:0]
