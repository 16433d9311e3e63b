"""Arrow's nested columns, as Parquet files and Minari hold them."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from causalseq.errors import InputError

Route = tuple[str, ...]  # A column's name, and then those of the fields within it.


def leaves(fields: Iterable[pa.Field], route: Route = ()) -> Iterator[tuple[Route, pa.DataType]]:
    """Every column, with each struct opened into its fields."""
    for field in fields:
        kind = _stored_type(field.type)
        if pa.types.is_struct(kind) and not is_image(kind):
            yield from leaves(kind, (*route, field.name))
        else:
            yield (*route, field.name), kind


def leaf(table: pa.Table | pa.RecordBatch, route: Sequence[str]) -> pa.Array:
    column = table[route[0]]
    column = _storage(column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column)
    for name in route[1:]:
        column = _storage(column.flatten()[column.type.get_field_index(name)])
    return column


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_image(kind: pa.DataType) -> bool:
    """Whether this is how the `datasets` library stores a picture."""
    return pa.types.is_struct(kind) and {field.name for field in kind} == {"bytes", "path"}


def flat(column: pa.Array) -> pa.Array:
    return flat(_storage(column.flatten())) if is_list(column.type) else column


def vectors(source: object, key: str, column: pa.Array, width: int) -> np.ndarray:
    """(rows, width) floats, NaN where a row has no vector."""
    present = column.drop_null()
    values = flat(present)
    lengths = np.asarray(present.value_lengths())
    if len(values) != len(present) * width or (lengths != lengths[:1]).any():
        raise InputError(
            f"The vectors in column {key!r} of {source} do not all have {width} parts. Give every "
            "row the same number."
        )
    if not pa.types.is_primitive(values.type) and not pa.types.is_decimal(values.type):
        held = "records" if pa.types.is_struct(values.type) else "text"
        raise InputError(
            f"Column {key!r} of {source} holds lists of {held}. Choose numeric columns."
        )
    stacked = np.full((len(column), width), np.nan)
    stacked[np.asarray(column.is_valid())] = np.asarray(values).reshape(-1, width)
    return stacked


# A tensor has its own type only once the library that wrote it has been imported.
def _stored_type(kind: pa.DataType) -> pa.DataType:
    return kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind


def _storage(column: pa.Array) -> pa.Array:
    return column.storage if isinstance(column, pa.ExtensionArray) else column
