"""Finds the header among a sheet's first rows, by the columns that the user asked for."""

import re
from collections.abc import Iterable, Sequence
from statistics import mode
from typing import NamedTuple

from causalseq.data.table import folded


class Header(NamedTuple):
    """A candidate header. A greater `score` is a better one."""

    score: tuple[int, bool, int]
    row: int
    names: list[str]


def find_header(rows: Sequence[Sequence[str]], mentioned: Iterable[str]) -> Header:
    """The row with most of the mentioned names; failing that, the first as wide as the data."""
    wanted = set(map(folded, mentioned))
    usual = mode([len(row) for row in rows if any(row)] or [0])
    best = Header((-1, False, 0), 0, [])
    for index, row in enumerate(rows):
        names = [cell.strip().lstrip("\ufeff") for cell in row]
        if names and folded(names[0]) not in wanted:
            names[0] = re.sub(r"^#\s+|^#(?=\w)", "", names[0])  # As numpy.savetxt writes it.
        found = {folded(name) for name in names}
        matches = len(wanted & (found | {name.rpartition(".")[0] for name in found}))
        score = matches, len(row) == usual, sum(name[:1] not in "0123456789+-." for name in names)
        if score > best.score and any(names):
            best = Header(score, index, names)
        if best.score[0] and best.score[1] and index > best.row + 50:
            break  # The data have begun.
    return best
