"""Parquet files, whose columns may hold vectors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from causalseq.data import limits
from causalseq.data.arrays import part_names
from causalseq.data.recipe import Recipe
from causalseq.data.table import Table
from causalseq.errors import InputError


def open_table(path: Path, recipe: Recipe) -> Table:
    """The table in one Parquet file."""
    return parquet_table(str(path), [path])


def parquet_table(source: str, files: Sequence[Path]) -> Table:
    """One table of the rows of all these files, which have the same columns."""
    with pq.ParquetFile(files[0]) as file:
        schema = file.schema_arrow
        images = [field.name for field in schema if _is_image(field.type)]
        names = [name for name in schema.names if name not in images]
        lists = [field.name for field in schema if _is_list(field.type)]
        first = next(file.iter_batches(1024, columns=lists), None) if lists else None
    widths = {name: _width(first[name]) for name in lists} if first else {}

    def fetch(keys: list[str]) -> dict[str, Any]:
        rows = sum(pq.read_metadata(path).num_rows for path in files)
        limits.check_size(rows, sum(widths.get(key, 1) for key in keys))
        parts = [_read(path, keys, widths) for path in files]
        import pandas as pd

        return {
            key: np.concatenate([part[key] for part in parts])
            if key in widths
            else pd.concat([part[key] for part in parts], ignore_index=True)
            for key in keys
        }

    vectors = {name: part_names(name, width) for name, width in widths.items()}
    return Table(source, names, fetch, vectors, images=images)


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _is_image(kind: pa.DataType) -> bool:
    """Whether this is how the `datasets` library stores a picture."""
    return pa.types.is_struct(kind) and {field.name for field in kind} == {"bytes", "path"}


def _flat(column: pa.Array) -> pa.Array:
    return _flat(column.flatten()) if _is_list(column.type) else column


def _width(column: pa.Array) -> int:
    return max(len(_flat(column.drop_null()[:1])), 1)


def _read(path: Path, keys: list[str], widths: dict[str, int]) -> dict[str, Any]:
    with pq.ParquetFile(path) as file:
        table = file.read(columns=keys)
    return {
        key: _vectors(path, key, table[key].combine_chunks(), widths[key])
        if key in widths
        else table[key].to_pandas().reset_index(drop=True)
        for key in keys
    }


def _vectors(path: Path, key: str, column: pa.Array, width: int) -> np.ndarray:
    present = column.drop_null()
    values = _flat(present)
    lengths = np.asarray(present.value_lengths())
    if len(values) != len(present) * width or (lengths != lengths[:1]).any():
        raise InputError(
            f"The vectors in column {key!r} of {path} do not all have {width} parts. Give every "
            "row the same number."
        )
    if pa.types.is_string(values.type):
        raise InputError(f"Column {key!r} of {path} holds lists of text. Choose numeric columns.")
    stacked = np.full((len(column), width), np.nan)
    stacked[np.asarray(column.is_valid())] = np.asarray(values).reshape(-1, width)
    return stacked
