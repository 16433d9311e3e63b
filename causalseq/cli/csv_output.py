"""Tables that the commands write."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from causalseq.errors import InputError
from causalseq.files import written_whole

if TYPE_CHECKING:
    import pandas as pd

_SUFFIXES = (".csv", ".tsv", ".parquet")
_FORMULA_MARKS = ("=", "+", "-", "@")


def check_table_path(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"--out must end in one of {', '.join(_SUFFIXES)}, not {path.name!r}.")
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent} for --out. Make it first.")


def check_paths(logs: Sequence[Path], out: Path | None) -> None:
    """Refuse a log that is not there, and an `--out` that cannot be written or is one of them."""
    if out is not None:
        check_table_path(out)
    for log in logs:
        if not log.exists():
            raise InputError(f"There is no file {log}. Check the path.")
        if out is not None and out.exists() and out.samefile(log):
            raise InputError(f"--out would overwrite the log {log}. Name another file.")


def write_table(table: pd.DataFrame, path: Path | None) -> None:
    """Write by the path's suffix, or as CSV on standard output."""
    if path is None:
        _for_spreadsheets(table).to_csv(sys.stdout, index=False)
        return
    suffix = path.suffix.lower()
    separator = "\t" if suffix == ".tsv" else ","
    with written_whole(path) as file:
        if suffix == ".parquet":
            table.to_parquet(file, index=False)
        else:
            _for_spreadsheets(table).to_csv(file, index=False, sep=separator)


def _for_spreadsheets(table: pd.DataFrame) -> pd.DataFrame:
    words = table.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz", "timedelta"])
    table = table.assign(**{name: words[name].map(_as_text) for name in words})
    return table.rename(columns=_as_text)


def _as_text(cell: object) -> object:
    """A spreadsheet would run `=1+1`, so such text gets the apostrophe that marks it as text."""
    if not (isinstance(cell, str) and cell.startswith(_FORMULA_MARKS)):
        return cell
    return cell if cell[0] in "+-" and cell[1:].replace(".", "", 1).isdigit() else f"'{cell}"
