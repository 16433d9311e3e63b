"""Progress on a terminal, for long work."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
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


@contextmanager
def working(description: str) -> Iterator[None]:
    """A spinner, shown where `track` would show a bar, for work whose length is not known."""
    if _showing.get() or not sys.stderr.isatty():
        yield
        return
    from rich.console import Console

    with Console(stderr=True).status(description):
        yield
