"""One BLAS thread while the library works. On its small matrices, more only wait for each other."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

# The limit holds for the whole process, so the last of any overlapping calls lifts it.
_lock, _limit, _calls = threading.Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    global _calls
    with _lock:
        if not _calls:
            _limit.enter_context(_libraries().limit(limits=1))
        _calls += 1
    try:
        yield
    finally:
        with _lock:
            _calls -= 1
            if not _calls:
                _limit.close()


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401 (it has its own BLAS, which can be limited only once loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
