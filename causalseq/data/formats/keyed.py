"""Tables of named arrays with one entry a step, as HDF5 files and .npz archives hold them."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from causalseq.data import limits
from causalseq.data.arrays import part_names
from causalseq.data.export import unused
from causalseq.data.recipe import Recipe
from causalseq.data.table import Table
from causalseq.errors import InputError

Arrays = Mapping[str, Any]  # NumPy arrays, or HDF5 data sets that are read only when indexed.

STATE_KEYS = ("observations", "observation", "obs", "states", "state")
ACTION_KEYS = ("actions", "action", "acts")
_PREVIOUS_ACTION = re.compile(r"(^|\.)((prev|previous|last)_?)?actions?$")


def keyed_table(
    source: str,
    first: Arrays,
    read: Callable[[str], Sequence[np.ndarray]],
    labels: Sequence[Any] = (0,),
    observations: Sequence[str] = STATE_KEYS,
) -> Table:
    """A table of episodes that all have the same keys.

    Args:
        source: What messages call it.
        first: The first episode's arrays, by key. Nested keys are joined with dots.
        read: Gives one key's array for every episode.
        labels: The episodes' labels.
        observations: Names that the observations may have, the likeliest first.
    """
    first = {key: array for key, array in first.items() if array.shape}
    images = [key for key, array in first.items() if _is_image(array)]
    shapes = {key: first[key].shape[1:] for key in first if key not in images}
    widths = {key: math.prod(shape) for key, shape in shapes.items()}
    observed = under(first, observations)
    acted = under(shapes, ACTION_KEYS)
    numeric = [key for key in observed if key in shapes and first[key].dtype.kind in "biuf"]
    copies = [key for key in numeric if _is_previous_action(key, first, acted)]
    episode = unused("episode", first)

    def fetch(keys: list[str]) -> dict[str, Any]:
        limits.check_size(0, sum(widths.get(key, 1) for key in keys))
        stored = [key for key in keys if key != episode]
        for key in stored:
            limits.check_size(len(first[key]), widths[key])
        parts = {key: read(key) for key in stored}
        lengths = np.max([[len(array) for array in arrays] for arrays in parts.values()], axis=0)
        limits.check_size(int(lengths.sum()), sum(widths[key] for key in stored))
        columns = {key: _join(source, key, parts[key], lengths, labels) for key in stored}
        return columns | {episode: np.repeat(labels, lengths)}

    return Table(
        source,
        [*(key for key in shapes if widths[key]), episode],
        fetch,
        vectors={key: part_names(key, widths[key]) for key in shapes if shapes[key]},
        roles=Recipe(tuple(key for key in numeric if key not in copies), tuple(acted), (episode,)),
        nested=True,
        left_out=copies,
        images=[key for key in images if not key.startswith("next_")],
    )


def under(keys: Arrays, names: Sequence[str]) -> list[str]:
    """The keys in or under the first of `names` that is there."""
    groups = ([key for key in keys if key.partition(".")[0] == name] for name in names)
    return next(filter(None, groups), [])


def _is_image(array: Any) -> bool:
    shape, kind = array.shape[1:], array.dtype
    if kind.kind == "O":  # Minari keeps each JPEG as a run of bytes.
        return (kind.metadata or {}).get("vlen") == np.uint8
    return len(shape) >= 3 or (len(shape) == 2 and (kind == np.uint8 or math.prod(shape) >= 1024))


def _is_previous_action(key: str, arrays: Arrays, acted: list[str]) -> bool:
    if _PREVIOUS_ACTION.search(key):
        return True
    if len(acted) != 1 or "." not in key or arrays[key].shape[1:] != arrays[acted[0]].shape[1:]:
        return False
    seen = arrays[key][1:200]
    actions = arrays[acted[0]][: len(seen)]
    return len(np.unique(seen, axis=0)) > 2 and np.array_equal(seen, actions)


def _join(
    source: str, key: str, arrays: Sequence[np.ndarray], lengths: np.ndarray, labels: Sequence[Any]
) -> np.ndarray:
    """One key's episodes end to end, with an empty cell beside each final observation."""
    sizes = np.array([len(array) for array in arrays])
    if (wrong := np.flatnonzero(lengths - sizes > 1)).size:
        raise InputError(
            f"In episode {labels[wrong[0]]} of {source}, {key!r} has {sizes[wrong[0]]:,} steps "
            f"and another key has {lengths[wrong[0]]:,}. Choose keys with one entry a step."
        )
    joined = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
    if joined.dtype.kind in "SO":
        joined = joined.astype(bytes).astype(str)
    if joined.ndim > 1:
        joined = joined.reshape(len(joined), math.prod(joined.shape[1:]))
    if (sizes < lengths).any():
        joined = joined.astype(float if joined.dtype.kind in "biuf" else object)
        joined = np.insert(joined, np.cumsum(sizes)[sizes < lengths], np.nan, axis=0)
    return joined
