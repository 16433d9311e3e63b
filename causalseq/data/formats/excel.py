"""Excel workbooks (.xlsx)."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from xml.parsers import expat

import numpy as np
import openpyxl

from causalseq.data import limits
from causalseq.data.formats.header import drop_summary, find_header, numbered_header
from causalseq.data.recipe import Recipe
from causalseq.data.table import Table
from causalseq.errors import InputError


def open_table(path: Path, recipe: Recipe) -> Table:
    """The table on the first sheet whose header holds most of the wanted columns."""
    with zipfile.ZipFile(path) as archive:
        limits.check_unpacked(path, sum(member.file_size for member in archive.infolist()))
    with _open(path) as book:
        heads = {sheet.title: _head(sheet) for sheet in book.worksheets}
    headers = {
        title: find_header(head, recipe.mentioned()) if recipe.header else numbered_header(head)
        for title, head in heads.items()
    }
    title = max(headers, key=lambda title: (headers[title].score[0], bool(headers[title].names)))
    header = headers[title]
    if not header.names:
        raise InputError(f"Every sheet of {path} is empty. Check that it was saved whole.")

    def fetch(names: list[str]) -> dict[str, Any]:
        places = [header.names.index(name) for name in names]
        cells, firsts, nothing = [], [], [None] * len(places)
        with _open(path) as book:
            for row in islice(_rows(book[title]), header.last_row + 1, limits.SHEET_ROWS + 1):
                cells.append([row[p] if p < len(row) else None for p in places] if row else nothing)
                firsts.append(_first_cell(row) if row else None)
            if header.last_row + 1 + len(cells) > limits.SHEET_ROWS:
                raise InputError(
                    f"Sheet {title!r} of {path} has a cell below row {limits.SHEET_ROWS:,}, the "
                    "limit of a workbook. Open it and save it again, or save it as CSV."
                )
            merged = _merged(book[title]) if any(None in row for row in cells) else []
        table.blank = np.array([cell is None for cell in firsts], dtype=bool)
        drop_summary(table, firsts)
        columns = np.array(cells, dtype=object).reshape(-1, len(names)).T
        for left, top, _, bottom in merged:  # Only the first cell holds the value that all show.
            if (first := top - header.last_row - 2) in range(len(cells)) and left - 1 in places:
                column = columns[places.index(left - 1)]
                column[first : first + bottom - top + 1] = column[first]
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


def _first_cell(row: tuple[Any, ...]) -> Any:
    return next((cell for cell in row if cell is not None and str(cell).strip()), None)


def _merged(sheet: Any) -> list[tuple[int, ...]]:
    """The bounds of each range of merged cells, which openpyxl drops when it streams a sheet."""
    ranges = []

    def note(tag: str, attributes: dict[str, str]) -> None:
        if tag.rpartition(":")[2] == "mergeCell":
            ranges.append(openpyxl.utils.range_boundaries(attributes["ref"]))

    parser = expat.ParserCreate()
    parser.StartElementHandler = note
    with sheet._get_source() as source:
        parser.ParseFile(source)
    return ranges


def _head(sheet: Any) -> list[list[str]]:
    rows = islice(_rows(sheet), limits.HEADER_LINES)
    return [["" if cell is None else str(cell) for cell in row] for row in rows]
