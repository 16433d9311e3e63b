"""Progress on a terminal, for long work."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
_taken = ContextVar("taken", default=False)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items` under a bar on standard error, if that is a terminal with no bar yet.

    Use it straight in a `for` statement. A variable or a comprehension that holds it lives on in
    the traceback of a Ctrl-C, and so would the bar.
    """
    if _taken.get() or not sys.stderr.isatty():
        yield from items
        return
    from rich import console, progress

    with hidden():
        yield from progress.track(
            items, description, total=total, console=console.Console(stderr=True), transient=True
        )


@contextmanager
def working(description: str) -> Iterator[None]:
    """A spinner, shown where `track` would show a bar, for work whose length is not known."""
    if _taken.get() or not sys.stderr.isatty():
        yield
        return
    from rich.console import Console

    with Console(stderr=True).status(description), hidden():
        yield


@contextmanager
def hidden() -> Iterator[None]:
    """Show no progress within, since the terminal already shows some."""
    before = _taken.get()
    _taken.set(True)
    try:
        yield
    finally:
        _taken.set(before)
