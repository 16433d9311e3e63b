"""Tables that the commands write."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from causalseq.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_SUFFIXES = (".csv", ".tsv", ".parquet")
_FORMULA_MARKS = ("=", "+", "-", "@")


def check_table_path(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"--out must end in one of {', '.join(_SUFFIXES)}, not {path.name!r}.")
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent} for --out. Make it first.")


def write_table(table: pd.DataFrame, path: Path | None) -> None:
    """Write by the path's suffix, or as CSV on standard output."""
    suffix = path.suffix.lower() if path else ".csv"
    if suffix == ".parquet":
        table.to_parquet(path, index=False)
        return
    words = table.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz", "timedelta"])
    table = table.assign(**{name: words[name].map(_as_text) for name in words})
    separator = "\t" if suffix == ".tsv" else ","
    table.rename(columns=_as_text).to_csv(path or sys.stdout, index=False, sep=separator)


def _as_text(cell: object) -> object:
    """A spreadsheet would run `=1+1`, so such text gets the apostrophe that marks it as text."""
    if not (isinstance(cell, str) and cell.startswith(_FORMULA_MARKS)):
        return cell
    return cell if cell[0] in "+-" and cell[1:].replace(".", "", 1).isdigit() else f"'{cell}"
