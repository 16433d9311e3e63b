"""Reads the cells of a loaded table as numbers or as labels."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from causalseq.data.checks import check_finite
from causalseq.data.labels import EXACT, NUMBER, Vocabulary, as_number, encode
from causalseq.data.table import Table
from causalseq.errors import InputError

_NO_LABEL = ["", "na", "n/a", "nan", "<na>", "#n/a"]
_NO_NUMBER = [*_NO_LABEL, "-nan", "nat", "null", "none"]
_TYPED = (float, np.floating, Decimal, bool, np.bool_)
_OTHER = {".": ",", ",": "."}


def _grouped(mark: str) -> str:
    """Numbers with thousands set apart, such as 1,234.5 if the decimal `mark` is a point."""
    return rf"^[-+]?[1-9]\d{{0,2}}([{_OTHER[mark]}'’ \x{{a0}}\x{{202f}}]\d{{3}})+([{mark}]\d*)?$"


def _matches(text: Any, pattern: str) -> Any:
    return pc.fill_null(pc.match_substring_regex(text, pattern), False)


def _first(flags: Any) -> int:
    return pc.index(flags, True).as_py()


def _proves(text: Any, mark: str) -> bool:
    """Whether some cell is a number only if `mark` is the decimal mark."""
    if _first(pc.match_substring(text, mark)) < 0:
        return False
    fraction = _matches(text, rf"^[-+−]?(\d*|\d{{1,3}}(\D\d{{3}})+)[{mark}]\d+([eE][-+]?\d+)?$")
    return _first(pc.and_not(fraction, _matches(text, _grouped(_OTHER[mark])))) >= 0


def _without(text: Any, words: list[str]) -> Any:
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(words)), None, text)


class Cells:
    """Some columns of one table, with what is needed to read their text and to point at a cell."""

    def __init__(self, table: Table, columns: Mapping[str, pd.Series], decimal: str | None):
        self.table, self.columns, self.decimal = table, columns, decimal
        self.rows = len(next(iter(columns.values())))
        self.blank = table.blank if table.blank is not None and table.blank.any() else None

    def without(self, codes: Sequence[Any], names: Sequence[str]) -> "Cells":
        """These cells, but empty where one of the named columns holds one of the `codes`."""
        if not codes:
            return self
        numbers = np.array([as_number(code) for code in codes], dtype=float)
        with np.errstate(over="ignore"):  # A log in single precision holds the code rounded.
            rounded = numbers.astype(np.float32)
        numbers = np.append(numbers, rounded[np.isfinite(rounded)])
        words = pa.array([str(code).lower() for code in codes])
        columns = dict(self.columns)
        for name in names:
            coded = np.isin(self.parse(name)[0], numbers)
            if not self.is_numeric(name):
                coded |= np.asarray(pc.is_in(pc.utf8_lower(self.text(name)), words))
            columns[name] = columns[name].mask(coded)
        return Cells(self.table, columns, self.decimal)

    def is_numeric(self, name: str) -> bool:
        """Whether the column's type is already a number's."""
        return self.columns[name].dtype.kind in "biuf"

    def text(self, name: str) -> Any:
        """The column as Arrow text with no surrounding space, null where it is empty."""
        try:
            text = pc.utf8_trim_whitespace(pa.array(self.columns[name].astype("string[pyarrow]")))
        except UnicodeError:
            raise InputError(
                f"Column {name!r} of {self.table.source} holds binary data. Choose another."
            ) from None
        if _first(empty := pc.equal(text, "")) >= 0:
            text = pc.if_else(empty, None, text)
        return text if self.blank is None else pc.if_else(self.blank, None, text)

    def refuse(self, name: str, row: int, reason: str) -> InputError:
        """The refusal of one cell."""
        value = str(self.columns[name].iloc[row]).strip()[:60]
        return InputError(f"Column {name!r} holds {value!r} in {self.table.locate(row)}, {reason}")

    def numbers(self, name: str, fix: str = "", stray: str = "") -> np.ndarray:
        """The column as finite floats, NaN where it is empty.

        A word is refused, with the advice `fix` if most cells are words, and otherwise `stray`.
        """
        values, words = self.parse(name)
        if words.size:
            mostly = words.size > np.count_nonzero(~np.isnan(values))
            advice = fix if mostly else stray
            reason = f"which is not a number. {advice or 'Correct the cell, or empty it.'}"
            raise self.refuse(name, words[0], reason)
        check_finite(name, values, self.table.locate)
        return values

    def labels(self, name: str, vocabulary: Vocabulary) -> np.ndarray:
        """The column as the codes of its numbers and words, NaN where it is empty."""
        values, _ = self.parse(name)
        if self.columns[name].dtype == np.float32:  # as it was typed: 0.1, not 0.10000000149
            return np.asarray(pa.array(values, pa.float32()).cast(pa.string()).cast(pa.float64()))
        inexact = values > EXACT
        if self.is_numeric(name) and not inexact.any():
            return values
        text, worded = self.text(name), np.isnan(values) | inexact
        self._note_merged(name, text.filter(~worded), values[~worded])
        words = pc.if_else(worded, _without(text, _NO_LABEL), None)
        indices, distinct = encode(words.to_pandas())
        codes = np.array([*map(vocabulary.code, distinct), np.nan])
        return np.where(indices < 0, values, codes[indices])

    def _note_merged(self, name: str, text: Any, values: np.ndarray) -> None:
        cells = pd.DataFrame({"text": text.to_pandas(), "value": values}).drop_duplicates("text")
        if len(twins := cells[cells.value.duplicated(keep=False)]):
            first, second = twins.text[twins.value == twins.value.iloc[0]][:2]
            self.table.notices.append(
                f"In {name!r}, {first} and {second} are one number, and count as one label. If "
                "they are two, add a letter to one."
            )

    def parse(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The column as floats, and the rows that hold something else."""
        column = self.columns[name]
        if self.is_numeric(name):
            values, words = column.to_numpy(dtype=float, na_value=np.nan), np.empty(0, dtype=int)
        elif column.dtype == object:  # A cell that already is a number has no decimal mark.
            typed = self._typed(name)
            values, words = self._parse_text(name, pc.if_else(typed, None, self.text(name)))
            values = np.where(typed, column.where(typed).to_numpy(dtype=float), values)
        else:
            values, words = self._parse_text(name, self.text(name))
        return values if self.blank is None else np.where(self.blank, np.nan, values), words

    def _typed(self, name: str) -> np.ndarray:
        column = self.columns[name]
        if column.dtype != object:
            return np.zeros(self.rows, dtype=bool)
        return np.array([isinstance(cell, _TYPED) for cell in column.to_numpy()], dtype=bool)

    def _parse_text(self, name: str, text: Any) -> tuple[np.ndarray, np.ndarray]:
        if self.decimal != "," and not self.table.point_may_group:
            try:
                return np.asarray(pc.cast(text, pa.float64())), np.empty(0, dtype=int)
            except pa.ArrowInvalid:
                pass  # Some cell needs the slower reading below.
        text = self._plain_numbers(name, _without(text, _NO_NUMBER))
        valid = _matches(text, NUMBER)
        words = np.flatnonzero(np.asarray(pc.and_not(pc.is_valid(text), valid)))
        return np.asarray(pc.cast(pc.if_else(valid, text, None), pa.float64())), words

    def _plain_numbers(self, name: str, text: Any) -> Any:
        """Every number respelt with a decimal point, an ASCII sign and no thousands marks."""
        text = pc.replace_substring(text, "−", "-")
        mark = self._decimal_mark(name, text)
        ungrouped = pc.replace_substring_regex(text, rf"[^-+\d{mark}]", "")
        text = pc.if_else(_matches(text, _grouped(mark)), ungrouped, text)
        if mark == ",":
            text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
        truth = pc.index_in(pc.utf8_lower(text), pa.array(["false", "true"]))
        if truth.null_count == text.null_count:
            return pc.cast(truth, pa.string())
        return text

    def _decimal_mark(self, name: str, text: Any) -> str:
        if self.decimal:
            return self.decimal
        marks = [mark for mark in ".," if _proves(text, mark)]
        if len(marks) == 2:  # The rarer spelling is the mistake.
            return max(marks, key=lambda mark: pc.sum(pc.count_substring(text, mark)).as_py())
        if marks:
            return marks[0]
        either = "[.,]" if self.table.point_may_group else ","
        row = _first(_matches(text, rf"^[-+]?\d{{1,3}}{either}\d{{3}}$"))
        if row < 0:
            return "," if _first(_matches(text, r"^[-+]?\d{1,3}(\.\d{3}){2,}$")) >= 0 else "."
        if len(self._proven_marks) == 1:
            return self._proven_marks[0]
        raise self.refuse(
            name,
            row,
            "which may be a fraction or a number of thousands. Name the decimal mark with "
            'decimal="," or decimal="." (--decimal).',
        )

    @cached_property
    def _proven_marks(self) -> list[str]:
        written = [name for name in self.columns if not self.is_numeric(name)]
        texts = [pc.if_else(self._typed(name), None, self.text(name)) for name in written]
        return [mark for mark in ".," if any(_proves(text, mark) for text in texts)]

    def episodes(self, name: str, may_lack: bool = False) -> Any:
        """The column as episode labels: numbers, unless that would alter or merge any.

        If a row `may_lack` a label, then `NA` and its kin mean that it does.
        """
        if self.is_numeric(name):
            return self.columns[name]
        text = _without(self.text(name), _NO_LABEL) if may_lack else self.text(name)
        distinct = pc.drop_null(pc.unique(text))
        if _first(pc.invert(_matches(distinct, r"^(0|-?[1-9]\d{0,17})([.,]0+)?$"))) < 0:
            whole = pc.cast(pc.replace_substring_regex(text, r"[.,]0+$", ""), pa.int64())
            return pd.Series(pd.arrays.ArrowExtensionArray(whole))
        return text.to_pandas()

    def action_words(self, name: str, declared: bool) -> np.ndarray | None:
        """A discrete action's cells if they are words, or None if they are numbers."""
        if self.columns[name].dtype.kind == "b":
            return self.columns[name].to_numpy(dtype=object, na_value=None)
        values, words = self.parse(name)
        numbers = int(np.count_nonzero(~np.isnan(values)))
        stray = numbers > 0 and 0 < words.size <= max(1, numbers // 20) and not declared
        if self.is_numeric(name) or stray:
            return None
        text = _without(self.text(name), _NO_LABEL)
        if words.size or _first(pc.is_in(pc.utf8_lower(text), pa.array(["false", "true"]))) >= 0:
            own = self.columns[name].to_numpy(dtype=object)
            return np.where(np.asarray(pc.is_valid(text)), own, "")
        return None
