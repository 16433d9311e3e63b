"""Counts and lists, as messages spell them."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex

_WIDTH = 88


def counted(number: SupportsIndex, noun: str) -> str:
    """The number with its noun, as in "1 step" or "2,400 steps"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[Any], most: int = 8) -> str:
    """The first few names, and how many follow."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more


def conjoined(items: Iterable[object], joiner: str = "and", most: int = 8) -> str:
    """Items as part of a sentence, as in "x, y and z", with the tail of a long list counted."""
    words = list(map(str, items))
    if len(words) > most + 1:
        words[most:] = [f"{len(words) - most:,} more"]
    return f" {joiner} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def wrapped(text: str, first: str = "", rest: str = "") -> str:
    # Names and options must stay whole, to be copied.
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def bulleted(title: str, items: Sequence[str]) -> str:
    """A titled list, or nothing if it is empty."""
    return "\n".join([title, *(wrapped(item, "  - ", "    ") for item in items)]) if items else ""
