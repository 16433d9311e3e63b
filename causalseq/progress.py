"""A progress bar for long work."""

import sys
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
_showing = ContextVar("showing", default=False)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items` under a bar on standard error, if that is a terminal with no bar yet."""
    if _showing.get() or not sys.stderr.isatty():
        yield from items
        return
    from rich import console, progress

    _showing.set(True)
    try:
        yield from progress.track(
            items, description, total=total, console=console.Console(stderr=True), transient=True
        )
    finally:
        _showing.set(False)
