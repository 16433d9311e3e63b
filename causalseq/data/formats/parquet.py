"""Parquet files, whose columns may hold vectors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from causalseq.data import limits
from causalseq.data.arrays import part_names
from causalseq.data.formats import arrow
from causalseq.data.recipe import Recipe
from causalseq.data.table import Table


def open_table(path: Path, recipe: Recipe) -> Table:
    """The table in one Parquet file."""
    return parquet_table(str(path), [path])


def parquet_table(source: str, files: Sequence[Path]) -> Table:
    """One table of the rows of all these files, which have the same columns."""
    with pq.ParquetFile(files[0]) as file:
        leaves = [(".".join(route), route, kind) for route, kind in arrow.leaves(file.schema_arrow)]
        routes = {key: route for key, route, _ in leaves}
        images = [key for key, _, kind in leaves if arrow.is_image(kind)]
        widths = {key: _width(file, route) for key, route, kind in leaves if arrow.is_list(kind)}

    def fetch(keys: list[str]) -> dict[str, Any]:
        rows = sum(pq.read_metadata(path).num_rows for path in files)
        limits.check_size(rows, sum(widths.get(key, 1) for key in keys))
        parts = [_read(path, {key: routes[key] for key in keys}, widths) for path in files]
        import pandas as pd

        return {
            key: np.concatenate([part[key] for part in parts])
            if key in widths
            else pd.concat([part[key] for part in parts], ignore_index=True)
            for key in keys
        }

    vectors = {key: part_names(key, w) for key, w in widths.items() if w <= limits.COLUMNS}
    names = [key for key, _, _ in leaves if key not in images]
    return Table(source, names, fetch, vectors, images=images)


def _width(file: pq.ParquetFile, route: arrow.Route) -> int:
    """A vector's size, from its first value unless the file declares it too large to read."""
    if not file.metadata.num_rows:
        return 1
    key, group = ".".join(route), file.metadata.row_group(0)
    chunks = map(group.column, range(group.num_columns))
    sizes = [
        chunk.num_values for chunk in chunks if chunk.path_in_schema.startswith(f"{key}.list.")
    ]
    if (declared := max(sizes, default=0) // max(group.num_rows, 1)) > limits.COLUMNS:
        return declared
    values = (arrow.leaf(b, route).drop_null() for b in file.iter_batches(1024, columns=[key]))
    return max(next((len(arrow.flat(some[:1])) for some in values if len(some)), 1), 1)


def _read(path: Path, routes: dict[str, arrow.Route], widths: dict[str, int]) -> dict[str, Any]:
    with pq.ParquetFile(path) as file:
        table = file.read(columns=list(routes))
    columns = {}
    for key, route in routes.items():
        if key in widths:
            columns[key] = arrow.vectors(path, key, arrow.leaf(table, route), widths[key])
        else:  # pandas' own types, such as periods, are extensions that are worth keeping.
            column = arrow.leaf(table, route) if route[1:] else table[key]
            columns[key] = column.to_pandas().reset_index(drop=True)
    return columns
