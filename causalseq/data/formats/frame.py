"""pandas tables."""

from typing import Any

import numpy as np
import pandas as pd

from causalseq.data.arrays import part_names
from causalseq.data.table import Table
from causalseq.errors import InputError


def frame_table(frame: pd.DataFrame) -> Table:
    """A frame's columns and the named levels of its index. A cell may hold a vector."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            f"from_frame takes a pandas DataFrame, not a {type(frame).__name__}. Convert it, or "
            "use causalseq.read for a file."
        )
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if levels:
        frame = frame.reset_index(levels)
    names = [".".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in frame.columns]
    columns = {
        name: column.reset_index(drop=True)
        for name, (_, column) in zip(names, frame.items(), strict=True)
    }
    widths = {name: _width(column) for name, column in columns.items()}

    def fetch(keys: list[str]) -> dict[str, Any]:
        return {k: _stack(k, columns[k], widths[k]) if widths[k] else columns[k] for k in keys}

    vectors = {name: part_names(name, width) for name, width in widths.items() if width}
    return Table("the frame", names, fetch, vectors)


def _width(column: pd.Series) -> int:
    """The size of the vectors in a column, or 0 if it holds none."""
    if column.dtype.kind != "O" or (first := column.first_valid_index()) is None:
        return 0
    cell = column[first]
    is_vector = isinstance(cell, list) or getattr(cell, "ndim", 0) > 0
    return np.array(cell, dtype=object).size if is_vector else 0


def _stack(name: str, column: pd.Series, width: int) -> np.ndarray:
    stacked = np.full((len(column), width), np.nan)
    for row, cell in column.dropna().items():
        try:
            stacked[row] = np.asarray(cell, dtype=float).reshape(width)
        except (TypeError, ValueError):
            raise InputError(
                f"Column {name!r} holds {str(cell)[:60]!r} in row {row} (counting from 0), which "
                f"is not {width} numbers like the first. Correct the cell, or empty it."
            ) from None
    return stacked
