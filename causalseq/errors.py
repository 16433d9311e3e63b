"""The one error that refused input raises."""

import difflib
from collections.abc import Iterable

from causalseq.phrases import listed


class InputError(ValueError):
    """Input was refused. The message names the cause and the fix."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists the first few."""
    names = list(known)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from {listed(list(map(repr, names)), 12)}."


def whole_number(name: str, value: object, least: int = 1, most: int | None = None) -> int:
    """`value` as an int, refused unless it is a whole number within the bounds."""
    if hasattr(value, "__index__") and not isinstance(value, bool):
        number = value.__index__()
        if number >= least and (most is None or number <= most):
            return number
    bounds = f"of at least {least}" if most is None else f"from {least} to {most:,}"
    raise InputError(f"{name} must be a whole number {bounds}, not {value!r}.")
