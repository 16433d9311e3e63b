"""What the HDF5 layouts share: opening a file, and reading a group for each episode."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from causalseq.data import limits
from causalseq.data.formats.keyed import keyed_table
from causalseq.data.table import Table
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


def read_keys(path: Path, places: Sequence[str]) -> list[np.ndarray]:
    """The data sets at these paths in the file."""
    arrays, size = [], 0
    with open_file(path) as file:
        for place in places:
            if (stored := file.get(place)) is None:
                raise InputError(
                    f"{path} has no {place.lstrip('/')}, though its first episode has that key. "
                    "Choose keys that every episode has."
                )
            size += stored.nbytes
            limits.check_unpacked(path, size)
            arrays.append(stored[()])
    return arrays


def grouped_table(path: Path, file: Any, groups: Mapping[int, str], observations: str) -> Table:
    """The table of a file with one group an episode, whose state is under `observations`."""
    group = file[next(iter(groups.values()))]
    first = arrays_in(group)
    inner = {key: array.name.removeprefix(group.name) for key, array in first.items()}

    def read(key: str) -> list[np.ndarray]:
        return read_keys(path, [place + inner[key] for place in groups.values()])

    return keyed_table(str(path), first, read, list(groups), [observations])
