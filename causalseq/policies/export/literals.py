"""Values as Python source that reads back exactly, and in which text stays text."""

import textwrap
from typing import Any

import numpy as np

_WIDTH = 100
_MARGIN = " " * 4
_MOST_LISTED = 20_000  # Python needs some 500 bytes for each number that it compiles


def text(value: str) -> str:
    """`repr` escapes quotes, backslashes, line breaks and all else that is not printable."""
    quoted = repr(str(value))
    return quoted if '"' in value else f'"{quoted[1:-1]}"'


def literal(value: Any, room: int = _WIDTH) -> str:
    """On one line if it needs no more than `room`."""
    if isinstance(value, str):
        return text(value)
    if isinstance(value, np.ndarray) and value.ndim:
        return _array(value, room)
    if isinstance(value, dict):
        pairs = [f"{text(key)}: {literal(item, room - 4)}" for key, item in value.items()]
        return _enclosed("{}", pairs, 0)
    if isinstance(value, list | tuple | np.ndarray) and np.iterable(value):
        return _listed(value, room)
    if value is None or isinstance(value, int | np.integer | np.bool_):
        return str(value)
    return (
        str(value)
        if np.isfinite(value)
        else str(value).replace("inf", "np.inf").replace("nan", "np.nan")
    )


def _array(values: np.ndarray, room: int) -> str:
    kind = ", dtype=np.float32" * (values.dtype == np.float32)
    if values.size <= _MOST_LISTED:
        return f"np.array({_listed(values, room - len(f'np.array(){kind}'))}{kind})"
    numbers = _filled(list(map(str, values.ravel())), " ")
    return f'np.array("""\n{numbers}\n""".split(), dtype=np.{values.dtype}).reshape{values.shape}'


def _listed(values: Any, room: int) -> str:
    return _enclosed("[]", [literal(item, _WIDTH - 8) for item in _rows(values)], room)


def _rows(values: Any) -> list[Any]:
    """An array's rows as lists, so that only the whole is wrapped in `np.array`."""
    nested = isinstance(values, np.ndarray) and values.ndim > 1
    return [_rows(row) for row in values] if nested else list(values)


def _enclosed(brackets: str, items: list[str], room: int) -> str:
    opening, closing = brackets[0], brackets[1]
    line = ", ".join(items)
    if len(line) + 2 <= room and "\n" not in line:
        return opening + line + closing
    if all(item[0] in "-0123456789" for item in items):
        return f"{opening}\n{_filled(items, ', ')},\n{closing}"
    return f"{opening}\n" + textwrap.indent("".join(f"{x},\n" for x in items), _MARGIN) + closing


def _filled(numbers: list[str], separator: str) -> str:
    each = max((_WIDTH - 12) // (max(map(len, numbers)) + len(separator)), 1)
    lines = (separator.join(numbers[at : at + each]) for at in range(0, len(numbers), each))
    return f"{separator.strip()}\n".join(_MARGIN + line for line in lines)
