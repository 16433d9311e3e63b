"""Finds a sheet's header by the columns that the user asked for, and the rows that are not data."""

import re
from collections.abc import Iterable, Sequence
from statistics import mode
from typing import NamedTuple

import numpy as np

from causalseq.data.labels import folded
from causalseq.data.table import Table

_NUMBER = re.compile(r"(?i)\s*[-+−]?([.,]?\d[\d.,: /]*(e[-+]?\d+)?|inf|infinity)\s*")
_NUMERALS = "0123456789+-."
_SUMMARY = re.compile(r"(grand )?totals?:?|sum:?|mean:?|average:?")


class Header(NamedTuple):
    """A candidate header. A greater `score` is a better one."""

    score: tuple[int, bool, int]
    row: int
    names: list[str]
    last_row: int = 0  # The row of units, if one follows the names.


def find_header(rows: Sequence[Sequence[str]], mentioned: Iterable[str]) -> Header:
    """The row with most of the mentioned names; failing that, the first as wide as the data."""
    wanted = set(map(folded, mentioned))
    numeric_names = any(name[:1] in _NUMERALS for name in wanted)
    usual = mode([len(row) for row in rows if any(row)] or [0])
    best = Header((-1, False, 0), 0, [])
    for index, row in enumerate(rows):
        names = [cell.strip().lstrip("\ufeff") for cell in row]
        if names and folded(names[0]) not in wanted:
            names[0] = re.sub(r"^#\s+|^#(?=\w)", "", names[0])  # As numpy.savetxt writes it.
        words = [name for name in names if name[:1] not in _NUMERALS]
        found = set(map(folded, names if numeric_names else words))
        matches = len(wanted & (found | {name.rpartition(".")[0] for name in found}))
        score = matches, len(row) == usual, len(words)
        if score > best.score and any(names):
            best = Header(score, index, names)
        if best.score[0] and best.score[1] and index > best.row + 50:
            break  # The data have begun.
    below = [*rows[best.row + 1 : best.row + 3], [], []]
    return best._replace(last_row=best.row + _is_units(below[0], below[1]))


def numbered_header(rows: Sequence[Sequence[str]]) -> Header:
    """The names c1, c2, ... for a sheet with no header, above the first row as wide as its data."""
    widths = [max((i + 1 for i, cell in enumerate(row) if cell.strip()), default=0) for row in rows]
    usual = mode([len(row) for row in rows if any(row)] or [0])
    # Titles are narrower than the data, and hold no number.
    starts = (
        index
        for index, row in enumerate(rows)
        if widths[index] >= usual or any(map(_NUMBER.fullmatch, row))
    )
    first = next(starts, 0)
    width = max(widths[first:], default=0)
    return Header((0, True, 0), first - 1, [f"c{i + 1}" for i in range(width)], first - 1)


def _is_units(row: Sequence[str], following: Sequence[str]) -> bool:
    """Whether a row has no number at all, and words where the following one has numbers."""
    over_numbers = [
        cell
        for cell, below in zip(row, following, strict=False)
        if _NUMBER.fullmatch(below) and cell.strip()
    ]
    return len(over_numbers) >= 2 and not any(map(_NUMBER.fullmatch, row))


def drop_summary(table: Table, first_cells: Sequence[object]) -> None:
    """Blank the last row if it is a spreadsheet's totals, going by the last rows' first cells."""
    filled = np.flatnonzero(~table.blank[len(table.blank) - len(first_cells) :])[-2:]
    summaries = [bool(_SUMMARY.fullmatch(folded(str(first_cells[row])))) for row in filled]
    if summaries == [False, True]:
        row = len(table.blank) - len(first_cells) + int(filled[-1])
        table.blank[row] = True
        table.notices.append(f"Left out a row of totals: {table.locate(row)}.")
