"""The one spelling of a time index, as in `gap[t-10]`: for columns, graphs and models alike."""

import re

INDEX = r"\[\s*t\s*(?:[-+−]\s*[0-9]{1,30}\s*)?\]"
_INDEXED = re.compile(rf"(.+)({INDEX})", re.DOTALL)


def index_text(lag: int | None) -> str:
    return "" if lag is None else f"[t{-lag:+d}]" if lag else "[t]"


def index_lag(index: str) -> int:
    """The lag in text that matches `INDEX`."""
    return -int("".join(index[1:-1].split())[1:].replace("−", "-") or 0)


def split_index(text: str) -> tuple[str, int | None]:
    """`"gap[t-10]"` as `("gap", 10)`. A name with no index has the lag None."""
    if text.endswith("]") and (match := _INDEXED.fullmatch(text)):
        return match[1], index_lag(match[2])
    return text, None


def unlagged(column: str) -> tuple[str, int]:
    """The column that this one comes from, and how many steps behind that it runs."""
    name, lag = split_index(column)
    return (name, lag) if lag and lag > 0 else (column, 0)


def lagged(column: str, steps: int) -> str:
    """The name of a column some `steps` earlier.

    Examples:
        >>> lagged("gap", 0), lagged("gap", 2), lagged("gap[t-10]", 2)
        ('gap', 'gap[t-2]', 'gap[t-12]')
    """
    name, lag = unlagged(column)
    return name + index_text(lag + steps or None)
