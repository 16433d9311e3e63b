"""Reads time columns, be they numbers, dates or clock readings, as one number a row."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from causalseq.data.cells import Cells
from causalseq.data.labels import folded

_MONTH = 365.2425 * 86_400 / 12
_CALENDAR = ["year", "month", "day", "hour", "minute", "second"]
_FRACTIONS = {r"nsecs?|nanos(ec(ond)?s?)?": 1e-9, r"usecs?|micros(ec(ond)?s?)?": 1e-6}
_DAY_AND_MONTH = r"^(\d{1,2})([/.-])(\d{1,2})[/.-](\d{4}|\d{2})\b(.*)$"
_NOT_A_TIME = "which is not a number, a date or a time of day. Correct the cell, or empty it."


def read_time(cells: Cells, names: Sequence[str]) -> np.ndarray:
    """Each row's time, NaN where it has none. Dates and clock readings are in seconds.

    Several columns run from coarse to fine, as in year and quarter.
    """
    parts = [_read_column(cells, name) for name in names]
    if len(names) >= 3 and [folded(name) for name in names] == _CALENDAR[: len(names)]:
        fields = pd.DataFrame(dict(zip(_CALENDAR, (values for values, _ in parts), strict=False)))
        dates = pd.to_datetime(fields, errors="coerce")
        if (wrong := np.flatnonzero(dates.isna() & fields.notna().all(axis=1))).size:
            raise cells.refuse(names[2], wrong[0], "whose date does not exist. Correct it.")
        return _seconds(dates)
    time, in_seconds = parts[0]
    for name, (finer, finer_in_seconds) in zip(names[1:], parts[1:], strict=True):
        units = [u for word, u in _FRACTIONS.items() if re.search(rf"({word})$", folded(name))]
        if in_seconds and finer_in_seconds:
            time = time + finer
        elif units:
            time = time - np.fmin.reduce(time) + finer * units[0]
        elif (levels := np.unique(finer[~np.isnan(finer)])).size:
            spacing = np.diff(levels).min() if len(levels) > 1 else 1.0
            coarse = time / 86_400 if in_seconds else time
            time, in_seconds = coarse * (np.ptp(levels) + spacing) + finer - levels[0], False
        else:
            time = finer
    return time


def _read_column(cells: Cells, name: str) -> tuple[np.ndarray, bool]:
    """The column as numbers, and whether they are seconds."""
    column = cells.columns[name]
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M":
        return _seconds(pd.to_datetime(column)), True
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy(dtype=float, na_value=np.nan), True
    values, words = cells.parse(name)
    numbers = np.flatnonzero(~np.isnan(values))
    if words.size <= numbers.size:
        return cells.numbers(name), False
    if numbers.size:
        raise cells.refuse(name, numbers[0], "unlike the other times. Write them all one way.")
    text = cells.text(name).to_pandas().iloc[words]
    read, in_seconds = _read_text(cells, name, text)
    if (wrong := words[np.isnan(read)]).size:
        raise cells.refuse(name, wrong[0], _NOT_A_TIME)
    values = values.copy()
    values[words] = read
    return values, in_seconds


def _read_text(cells: Cells, name: str, text: pd.Series) -> tuple[np.ndarray, bool]:
    first = text.iloc[0]
    if re.fullmatch(r"(\d+ days?,? )?\d+(:\d\d){1,2}([.,]\d+)?( ?[AaPp][Mm])?", first):
        return _clock_seconds(text), True
    if re.fullmatch(r"\d{4}[- ]?[Qq][1-4]", first):
        year, quarter = text.str.extract(r"^(\d{4})[- ]?[Qq]([1-4])$").astype(float).to_numpy().T
        return (year * 4 + quarter) * 3 * _MONTH, True
    if counter := re.fullmatch(r"([^\W\d]+[-_ ]?)\d+", first):  # Such as Q1 or step_10.
        counts = text.str.extract(rf"^{re.escape(counter[1])}(\d+)$")[0].astype(float)
        if counts.notna().all():
            return counts.to_numpy(), False
    if re.match(_DAY_AND_MONTH, first):
        text = _year_first(cells, name, text)
    # Only a spelling with a full year is safe to leave to pandas.
    text = text.where(text.str.contains(r"\d{4}|\d-[A-Za-z]{3}-\d")).str.replace(
        r"(:\d\d),(\d)", r"\1.\2", regex=True
    )
    spelt_out = re.search(r"[A-Za-z]{2}|^\d{4}[/.]", first)
    dates = pd.to_datetime(
        text, format="mixed" if spelt_out else "ISO8601", utc=True, errors="coerce"
    )
    return _seconds(dates), True


def _clock_seconds(text: pd.Series) -> np.ndarray:
    pattern = r"(?i)^(?:(\d+) days?,? )?(\d+):(\d\d)(?::(\d\d))?(?:[.,](\d+))? ?([ap]m)?$"
    fields = text.str.extract(pattern)
    days, first, second, third = fields[[0, 1, 2, 3]].astype(float).to_numpy().T
    fraction = ("0." + fields[4].fillna("0")).astype(float).to_numpy()
    if np.isnan(third).all() and fields[4].notna().any():  # 12:30.5 is minutes and seconds.
        return first * 60 + second + fraction
    afternoon = fields[5].fillna("").str.lower().eq("pm").to_numpy(dtype=bool)
    hours = np.where(fields[5].isna(), first, first % 12 + 12 * afternoon)
    return (np.nan_to_num(days) * 24 + hours) * 3600 + second * 60 + np.nan_to_num(third) + fraction


def _year_first(cells: Cells, name: str, text: pd.Series) -> pd.Series:
    """Dates such as 25/12/2024 in ISO order, where the column shows which part is the day."""
    first, mark, second, year, rest = (part for _, part in text.str.extract(_DAY_AND_MONTH).items())
    day_first = mark.iloc[0] == "." or first.astype(float).max() > 12
    month_first = second.astype(float).max() > 12
    if not (day_first or month_first) and (first + mark + second).nunique() > 1:
        raise cells.refuse(
            name,
            text.index[0],
            "and no date there shows whether the day or the month comes first. Write the dates "
            "as year-month-day.",
        )
    day, month = (first, second) if day_first else (second, first)
    short = year.astype(float)
    year = (short + np.select([short < 50, short < 100], [2000, 1900])).astype("Int64")
    return year.astype("string") + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + rest


def _seconds(dates: pd.Series) -> np.ndarray:
    """Seconds since the first date. In a monthly or sparser series, months are equally long."""
    known = dates.dropna()
    if len(known) > 1 and (known == known.dt.normalize()).all():
        days = np.unique((known - known.min()).dt.days)
        if len(days) > 1 and (known.dt.day.nunique() == 1 or (known.dt.day >= 26).all()):
            months = (dates.dt.year * 12 + dates.dt.month).to_numpy(dtype=float, na_value=np.nan)
            if np.diff(days).min() >= 26:
                return (months - np.nanmin(months)) * _MONTH
    return (dates - known.min()).dt.total_seconds().to_numpy(dtype=float, na_value=np.nan)
