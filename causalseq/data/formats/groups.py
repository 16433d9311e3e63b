"""What the HDF5 layouts share: opening a file, and reading a group for each episode."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from causalseq.data.formats.keyed import Arrays
from causalseq.errors import InputError


def open_file(path: Path) -> Any:
    """The file, open for reading."""
    return h5py.File(path, "r")


def numbered(group: Any, prefix: str) -> dict[int, str]:
    """The paths of the members named like `episode_7`, by number and in order."""
    members = group.keys() if hasattr(group, "keys") else []
    names = [name for name in members if re.fullmatch(rf"{prefix}_\d+", name)]
    return dict(sorted((int(name[len(prefix) + 1 :]), f"{group.name}/{name}") for name in names))


def arrays_in(group: Any) -> dict[str, Any]:
    """Every data set under a group, by its path with dots for slashes."""
    members: dict[str, Any] = {}
    group.visititems(members.__setitem__)
    return {name.replace("/", "."): it for name, it in members.items() if getattr(it, "shape", ())}


def stored_at(path: Path, places: Iterable[str]) -> Iterator[Any]:
    """The data sets at these paths in the file, unread."""
    with open_file(path) as file:
        for place in places:
            if not getattr(stored := file.get(place), "shape", None):
                raise InputError(
                    f"{path} has no {place.lstrip('/')}, though its first episode has that key. "
                    "Choose keys that every episode has."
                )
            yield stored


def jpeg_keys(arrays: Arrays) -> list[str]:
    """The arrays of JPEG files. Those of a still scene are all of one length, as vectors are."""
    return [
        key
        for key, array in arrays.items()
        if array.dtype == np.uint8 and array.ndim == 2 and array.size
        if array[0, :3].tobytes() == b"\xff\xd8\xff"
    ]


def episode_arrays(
    path: Path, file: Any, groups: Mapping[int, str]
) -> tuple[Arrays, Callable[[str], Iterator[Any]]]:
    """In a file with one group an episode, the first one's arrays, and any key's for them all."""
    group = file[next(iter(groups.values()))]
    first = arrays_in(group)
    inner = {key: array.name.removeprefix(group.name) for key, array in first.items()}
    return first, lambda key: stored_at(path, (place + inner[key] for place in groups.values()))
