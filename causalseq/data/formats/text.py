"""Delimited text: CSV and its relatives, compressed or not."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from causalseq.data import limits
from causalseq.data.formats.header import Header, drop_summary, find_header, numbered_header
from causalseq.data.recipe import Recipe
from causalseq.data.table import Table
from causalseq.errors import InputError
from causalseq.phrases import counted

_DELIMITERS = ",;\t| "
_HEAD_CHARACTERS = 2**20


class _Layout(NamedTuple):
    header: Header
    delimiter: str
    skipped: int  # Lines before the first row.
    width: int  # Cells in a row, which may end with a delimiter that the header lacks.
    row_names: bool = False


def open_table(path: Path, recipe: Recipe) -> Table:
    """The table in a text file, below whatever lines precede its header."""
    encoding = recipe.encoding or "utf-8"
    with _open(path, encoding) as file:
        head = file.read(_HEAD_CHARACTERS)
    if "\0" in head:
        raise _not_text(path, encoding)
    lines = io.StringIO(head.lstrip("\ufeff"), newline=None).readlines()[: limits.HEADER_LINES]
    if recipe.header:
        layouts = [_layout(lines, delimiter, recipe) for delimiter in _DELIMITERS]
        layout = max(layouts, key=lambda it: (it.header.score[0], it.delimiter != " ", it.width))
    else:  # With no names to go by: a comma may be a decimal mark, and a space may be padding.
        lines = ["\n" if line.startswith("#") else line for line in lines]
        order = "\t;| ," if recipe.decimal == "," else "\t;|, "
        filled = [re.sub(r'"[^"]*"', "_", line).strip(" \n") for line in lines if line.strip()]
        delimiter = max(order, key=lambda it: 2 * sum(it in line for line in filled) > len(filled))
        layout = _layout(lines, delimiter, recipe)
    if not layout.header.names:
        raise InputError(f"{path} holds only blank lines. Check that it was saved whole.")

    def fetch(names: list[str]) -> dict[str, Any]:
        columns, table.blank, first_cells = _read(path, encoding, layout, names)
        drop_summary(table, first_cells)
        return columns

    table = Table(
        str(path),
        layout.header.names,
        fetch,
        first_line=layout.skipped + 1,
        point_may_group=layout.delimiter == ";",
    )
    if layout.row_names:
        table.notices.append(
            f"The header of {path} is one cell short, so the first column was taken for row names, "
            "as R writes them."
        )
    return table


@contextmanager
def _open(path: Path, encoding: str) -> Iterator[io.TextIOWrapper]:
    try:
        with io.TextIOWrapper(pa.input_stream(path), encoding=encoding) as file:
            yield file
    except UnicodeError:
        raise _not_text(path, encoding) from None


def _not_text(path: Path, encoding: str) -> InputError:
    return InputError(
        f"{path} is not {encoding.upper()} text. If it is text, name its encoding with encoding= "
        "(--encoding), such as cp1252 or utf-16. Otherwise its format is not one that is read."
    )


def _single_spaced(line: str) -> str:
    return " ".join(line.split()) + "\n"


def _layout(lines: list[str], delimiter: str, recipe: Recipe) -> _Layout:
    spaced = (_single_spaced(line.removeprefix("# ")) for line in lines)
    reader = csv.reader(
        spaced if delimiter == " " else lines, delimiter=delimiter, skipinitialspace=True
    )
    rows, ends = [], []
    try:
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:
        pass  # Under the wrong delimiter, a quote may never close. The rows so far will do.
    header = find_header(rows, recipe.mentioned()) if recipe.header else numbered_header(rows)
    skipped = ends[header.last_row] if ends and header.last_row >= 0 else 0
    if _has_row_names(header, rows[header.last_row + 1 :], lines[skipped:]):
        header = header._replace(names=["", *header.names])
        return _Layout(header, delimiter, skipped, len(header.names), row_names=True)
    named = max((index + 1 for index, name in enumerate(header.names) if name), default=0)
    below = [row for row in rows[header.last_row + 1 :] if len(row) >= named]
    widths = [len(row) for row in below if not any(row[len(header.names) :])]
    return _Layout(header, delimiter, skipped, mode(widths or [len(header.names)]))


def _has_row_names(header: Header, rows: list[list[str]], lines: list[str]) -> bool:
    """Whether each row opens with a name of its own, for which the header has no cell."""
    rows = [row for row in rows[:-1] if row] or rows  # The last may have been cut short.
    if not (rows and all(len(row) == len(header.names) + 1 and row[-1:] != [""] for row in rows)):
        return False
    firsts = [row[0] for row in rows]
    # A time or a measurement there would mean that it is the last name that is missing.
    name = r"[^\W\d].*|\d+" if lines[0].startswith('"') else r"[^\W\d].*"
    counts = firsts == [str(number + 1) for number in range(len(firsts))]
    distinct = len(set(firsts)) == len(firsts) > 1
    return counts or (distinct and all(re.fullmatch(name, first) for first in firsts))


def _read(
    path: Path, encoding: str, layout: _Layout, names: list[str]
) -> tuple[dict[str, Any], np.ndarray, list[str]]:
    """The named columns as text, which rows are blank, and the last rows' first cells."""
    import pandas as pd

    places = [layout.header.names.index(name) for name in names]
    batches, blanks, rows = [], [], 0
    with _open(path, encoding) as file:
        for _ in range(layout.skipped):
            file.readline()
        while block := _next_block(file).removeprefix("\ufeff"):
            if layout.delimiter == " ":
                block = "".join(map(_single_spaced, block.splitlines()))
            batch = _parse(block, layout, path, first_line=layout.skipped + rows + 1)
            rows += len(batch)
            limits.check_size(rows, len(names))
            batches.append(batch.select(places))
            blanks.append(_blank(batch, layout.header.names))
    if not rows:
        raise InputError(f"{path} has a header but no rows. Check that it was saved whole.")
    columns = map(pd.arrays.ArrowStringArray, pa.concat_tables(batches).columns)
    first_cells = batch[0][-100:].to_pylist()
    return dict(zip(names, columns, strict=True)), np.concatenate(blanks), first_cells


def _next_block(file: io.TextIOWrapper) -> str:
    """Some megabytes of whole rows."""
    block = file.read(2**24) + file.readline()
    if block.count('"') % 2:  # The block may end inside a quoted cell.
        block += file.read()
    return block


def _parse(block: str, layout: _Layout, path: Path, first_line: int) -> pa.Table:
    columns = [str(index) for index in range(layout.width)]

    def parse(text: str) -> pa.Table:
        data = text.encode()
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=columns, block_size=min(len(data) + 1, 2**30)),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.large_string())),
        )

    # Arrow sees no quote that follows a space, and lets an unclosed one swallow the rest.
    if '"' not in block or (block.count('"') % 2 == 0 and f'{layout.delimiter} "' not in block):
        try:
            return parse(block)
        except pa.ArrowInvalid:
            pass  # Some row is too long or too short.
    return parse(_evened(block, layout, path, first_line))


def _evened(block: str, layout: _Layout, path: Path, first_line: int) -> str:
    """The block with comments blanked and every row of one width, if that moves no value."""
    evened = io.StringIO()
    writer = csv.writer(evened, delimiter=layout.delimiter, quoting=csv.QUOTE_ALL)
    strict = block.count('"') % 2 == 1
    reader = csv.reader(
        io.StringIO(block), delimiter=layout.delimiter, skipinitialspace=True, strict=strict
    )
    named = max(index + 1 for index, name in enumerate(layout.header.names) if name)
    try:
        for row in reader:
            if len(row) != layout.width and (not "".join(row).strip() or row[0].startswith("#")):
                row = []
            elif len(row) < named or "".join(row[layout.width :]).strip():
                raise InputError(
                    f"Line {first_line + reader.line_num - 1} of {path} has "
                    f"{counted(len(row), 'cell')}, but the header has {named}: "
                    f"{layout.delimiter.join(row)[:80]!r}. Complete or remove the line; if it is "
                    "the last, the file may be truncated."
                )
            writer.writerow((row + [""] * layout.width)[: layout.width])
    except csv.Error as error:
        raise InputError(
            f"Cannot read {path} up to line {first_line + reader.line_num - 1} ({error}). Look "
            "for a quote that is never closed."
        ) from None
    return evened.getvalue()


def _blank(batch: pa.Table, header: list[str]) -> np.ndarray:
    """Which rows are empty throughout, are comments, or repeat the header as joined files do."""
    import pyarrow.compute as pc

    blank = np.ones(len(batch), dtype=bool)
    for column, name in zip(batch.columns, header, strict=False):
        nothing = pa.array(["", name, f"\ufeff{name}"], pa.large_string())
        blank &= np.asarray(pc.is_in(pc.utf8_trim_whitespace(column), nothing))
        if not blank.any():
            break
    # Among numbers, # 12 is a comment or a row that was commented out. Elsewhere it may be a label.
    if pc.any(pc.starts_with(first := batch[0], "#")).as_py():
        among_numbers = pc.any(pc.match_substring_regex(first, r"^[-+.]?\d")).as_py()
        blank |= np.asarray(pc.match_substring_regex(first, r"^#(\s|$|[-+.]?\d)")) & among_numbers
    return blank
