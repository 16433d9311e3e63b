"""Excel workbooks (.xlsx)."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl

from causalseq.data import limits
from causalseq.data.formats.header import drop_summary, find_header
from causalseq.data.recipe import Recipe
from causalseq.data.table import Table
from causalseq.errors import InputError


def open_table(path: Path, recipe: Recipe) -> Table:
    """The table on the first sheet whose header holds most of the wanted columns."""
    with zipfile.ZipFile(path) as archive:
        limits.check_unpacked(path, sum(member.file_size for member in archive.infolist()))
    with _open(path) as book:
        headers = {
            sheet.title: find_header(_head(sheet), recipe.mentioned()) for sheet in book.worksheets
        }
    title = max(headers, key=lambda title: headers[title].score[0])
    header = headers[title]
    if not header.names:
        raise InputError(f"Every sheet of {path} is empty. Check that it was saved whole.")

    def fetch(names: list[str]) -> dict[str, Any]:
        places = [header.names.index(name) for name in names]
        cells, firsts = [], []
        with _open(path) as book:
            for row in islice(_rows(book[title]), header.last_row + 1, None):
                cells.append([row[place] if place < len(row) else None for place in places])
                firsts.append(next((c for c in row if c is not None and str(c).strip()), None))
        table.blank = np.array([cell is None for cell in firsts], dtype=bool)
        drop_summary(table, firsts)
        columns = np.array(cells, dtype=object).reshape(-1, len(names)).T
        return dict(zip(names, columns, strict=True))

    table = Table(
        str(path), header.names, fetch, first_line=header.last_row + 2, point_may_group=True
    )
    if twins := [name for name in headers if name != title and headers[name].names == header.names]:
        table.notices = [f"Only sheet {title!r} was read, though {twins[0]!r} has its columns too."]
    return table


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # About styles that it does not keep.
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            yield book


def _rows(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # Some programs write a wrong size, which would cut the table short.
    return sheet.iter_rows(values_only=True)


def _head(sheet: Any) -> list[list[str]]:
    rows = islice(_rows(sheet), limits.HEADER_LINES)
    return [["" if cell is None else str(cell) for cell in row] for row in rows]
