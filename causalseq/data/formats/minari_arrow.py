"""Minari's Arrow and Parquet storage: a folder for each episode, with a row an observation."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset

from causalseq.data.formats import arrow
from causalseq.data.formats.keyed import Stored
from causalseq.data.formats.minari import described_table, leaf_spaces
from causalseq.data.recipe import Recipe
from causalseq.data.table import Table
from causalseq.errors import InputError

_PADDED = ("actions", "rewards", "terminations", "truncations")  # with a last row of zeros


def open_table(path: Path, recipe: Recipe) -> Table:
    """The table in a data set's `data` folder, with the keys and shapes of its HDF5 twin."""
    metadata = json.loads((path / "metadata.json").read_bytes())
    form, spaces = metadata["data_format"], leaf_spaces(metadata)
    labels = sorted(int(folder.name) for folder in path.iterdir() if folder.name.isdecimal())
    files = [sorted((path / str(label)).glob(f"[!._]*.{form}")) for label in labels]
    if not (files and all(files)):
        raise InputError(f"{path} lacks its episodes' .{form} files. Copy the whole data set.")
    episodes = [pyarrow.dataset.dataset(own, format=form) for own in files]
    leaves = {}
    for route, kind in arrow.leaves(episodes[0].schema):
        key = ".".join(route)
        indexed = re.sub(r"\.(\d+)(?=\.|$)", r"._index_\1", key)  # the parts of a Tuple
        leaves[indexed if indexed in spaces else key] = route, kind

    def stored(key: str) -> Iterator[Stored]:
        route, kind = leaves[key]
        shape = spaces.get(key, {}).get("shape", [kind.list_size] if _is_vector(kind) else [])
        return (_stored(episode, route, kind, tuple(shape)) for episode in episodes)

    first = {key: next(stored(key)) for key in leaves}
    pictures = [key for key, (_, kind) in leaves.items() if pa.types.is_binary(kind)]
    return described_table(path, recipe, metadata, first, stored, labels, pictures)


def _is_vector(kind: pa.DataType) -> bool:
    return pa.types.is_fixed_size_list(kind)


def _stored(
    episode: pyarrow.dataset.Dataset, route: arrow.Route, kind: pa.DataType, shape: tuple[int, ...]
) -> Stored:
    rows = episode.count_rows() - (route[0] in _PADDED)

    def read() -> np.ndarray:
        column = arrow.leaf(episode.to_table(columns=[route[0]]), route)[:rows]
        return np.asarray(arrow.flat(column)).reshape(rows, *shape)

    cell = kind.value_type if _is_vector(kind) else kind
    dtype = cell.to_pandas_dtype() if pa.types.is_primitive(cell) else object
    return Stored((rows, *shape), np.dtype(dtype), read)
