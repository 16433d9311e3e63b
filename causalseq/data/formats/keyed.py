"""Tables of named arrays with one entry a step, as HDF5 files and .npz archives hold them."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from causalseq.data import limits
from causalseq.data.arrays import part_names
from causalseq.data.export import unused
from causalseq.data.recipe import Recipe
from causalseq.data.table import Table
from causalseq.errors import InputError
from causalseq.phrases import listed

Arrays = Mapping[str, Any]  # NumPy arrays, HDF5 data sets or `Stored` arrays.

STATE_KEYS = ("observations", "observation", "obs", "states", "state")
ACTION_KEYS = ("actions", "action", "acts")
_PREVIOUS_ACTION = re.compile(r"(^|\.)((prev|previous|last)_?)?actions?$")


@dataclass(frozen=True)
class Stored:
    """An array whose shape is known, and which is read only when it is indexed."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[], np.ndarray]

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.read()[index]

    def part(self, index: int | slice) -> "Stored":
        """One entry or a run of entries along the first axis, still unread."""
        rows = (len(range(self.shape[0])[index]),) if isinstance(index, slice) else ()
        return Stored((*rows, *self.shape[1:]), self.dtype, lambda: self[index])


def keyed_table(
    source: str,
    recipe: Recipe,
    first: Arrays,
    stored: Callable[[str], Iterable[Any]],
    labels: Sequence[Any] = (0,),
    observations: Sequence[str] = STATE_KEYS,
    pictures: Collection[str] = (),
    by_episode: Mapping[str, np.ndarray] | None = None,
) -> Table:
    """A table of episodes that all have the same keys.

    Args:
        source: What messages call it.
        recipe: What the user asked for.
        first: The first episode's arrays, by key. Nested keys are joined with dots.
        stored: Gives one key's array for every episode, unread.
        labels: The episodes' labels.
        observations: Names that the observations may have, the likeliest first.
        pictures: Keys that hold images, though their shapes may not show it.
        by_episode: Further columns, with one value an episode.
    """
    first = {key: array for key, array in first.items() if array.shape}
    images = [key for key, array in first.items() if key in pictures or _is_image(array)]
    shapes = {key: first[key].shape[1:] for key in first if key not in images}
    widths = {key: math.prod(shape) for key, shape in shapes.items()}
    observed = [key for key in under(first, observations) if key in shapes]
    acted = under(shapes, ACTION_KEYS)
    numeric = [key for key in observed if first[key].dtype.kind in "biuf"]
    copies = [key for key in numeric if _is_previous_action(key, first, acted)]
    episode = unused("episode", first)
    constant: dict[str, Any] = {episode: labels, **(by_episode or {})}

    def fetch(keys: list[str]) -> dict[str, Any]:
        stepwise = [key for key in keys if key not in constant] or [*acted, *shapes][:1]
        width = sum(widths[key] for key in stepwise)
        limits.check_size(0, width)
        declared = [array.shape[0] for array in stored(stepwise[0])]
        limits.check_size(sum(declared), width)
        parts = {
            key: [
                _read(array, length, shapes[key], f"In episode {label} of {source}, {key!r}")
                for array, length, label in zip(stored(key), declared, labels, strict=True)
            ]
            for key in stepwise
        }
        lengths = np.max([list(map(len, arrays)) for arrays in parts.values()], axis=0)
        columns = {key: _join(source, key, parts[key], lengths, labels) for key in stepwise}
        asked = [key for key in constant if key in keys or key == episode]
        return columns | {key: np.repeat(constant[key], lengths) for key in asked}

    table = Table(
        source,
        [*(key for key in shapes if widths[key]), *constant],
        fetch,
        # Too wide a vector is refused once it is fetched, so its parts need no names.
        vectors={
            k: part_names(k, w) for k, w in widths.items() if shapes[k] and w <= limits.COLUMNS
        },
        roles=Recipe(tuple(key for key in numeric if key not in copies), tuple(acted), (episode,)),
        nested=True,
        left_out=copies,
        images=[key for key in images if not key.startswith("next_")],
    )
    if not recipe.state and (texts := [key for key in observed if key not in numeric]):
        table.notices.append(
            f"Left out of the state, as text: {listed(texts)}. If the expert used it, name it in "
            "state and in categorical."
        )
    return table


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
    limits.check_size(arrays[key].shape[0], math.prod(arrays[key].shape[1:]))
    seen = arrays[key][1:200]
    actions = arrays[acted[0]][: len(seen)]
    return len(np.unique(seen, axis=0)) > 2 and np.array_equal(seen, actions)


def _read(array: Any, length: int, shape: tuple[int, ...], subject: str) -> np.ndarray:
    """The array, if it declares about `length` steps of this `shape`."""
    if array.shape[1:] != shape:
        raise InputError(
            f"{subject} has the shape {array.shape[1:]} at each step, unlike the first episode's "
            f"{shape}. Choose keys that are alike in every episode."
        )
    _check_length(subject, array.shape[0], length)
    limits.check_unpacked(subject, math.prod(array.shape) * array.dtype.itemsize)
    return array[:]


def _check_length(subject: str, own: int, other: int) -> None:
    if abs(own - other) > 1:
        raise InputError(
            f"{subject} has {own:,} steps and another key has {other:,}. Choose keys with one "
            "entry a step."
        )


def _join(
    source: str, key: str, arrays: Sequence[np.ndarray], lengths: np.ndarray, labels: Sequence[Any]
) -> np.ndarray:
    """One key's episodes end to end, with an empty cell beside each final observation."""
    sizes = np.array([len(array) for array in arrays])
    worst = int(np.argmax(lengths - sizes))
    _check_length(f"In episode {labels[worst]} of {source}, {key!r}", sizes[worst], lengths[worst])
    joined = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
    if joined.dtype.kind in "SO":
        decode = np.frompyfunc(lambda x: x.decode() if isinstance(x, bytes) else x, 1, 1)
        joined = decode(joined)
    if joined.ndim > 1:
        joined = joined.reshape(len(joined), math.prod(joined.shape[1:]))
    if (sizes < lengths).any():
        joined = joined.astype(float if joined.dtype.kind in "biuf" else object)
        joined = np.insert(joined, np.cumsum(sizes)[sizes < lengths], np.nan, axis=0)
    return joined
