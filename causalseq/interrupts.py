"""Keeps a Ctrl-C from being lost."""

import _thread
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ExtensionFileLoader
from types import FrameType

_RETRY_SECONDS = 0.2


@contextmanager
def interruptible() -> Iterator[None]:
    """After a Ctrl-C, raise `KeyboardInterrupt` again and again until the block is left.

    Python drops one that lands in a callback, and JAX has a callback in every garbage collection.
    Some imports swallow one too. A program's own signal handler is left alone.
    """
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    pressed = False
    left, usual_hook = threading.Event(), sys.unraisablehook

    def repeat() -> None:
        while not left.wait(_RETRY_SECONDS):
            _thread.interrupt_main()

    def interrupt(_: int, frame: FrameType | None) -> None:
        nonlocal pressed
        if not pressed:
            pressed = True
            repeater.start()
        elif isinstance(sys.exception(), KeyboardInterrupt):
            return  # one is on its way out, and its clean-up must finish
        if not left.is_set() and not _loading_extension(frame):
            raise KeyboardInterrupt

    def report(dropped: "sys.UnraisableHookArgs") -> None:
        if dropped.exc_type is not KeyboardInterrupt:
            usual_hook(dropped)

    repeater = threading.Thread(target=repeat, daemon=True)
    sys.unraisablehook = report
    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        left.set()
        if pressed:
            repeater.join()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.unraisablehook = usual_hook
    if pressed:
        raise KeyboardInterrupt


def _loading_extension(frame: FrameType | None) -> bool:
    """Whether a compiled module is starting up. An exception makes JAX's abort the process."""
    return any(
        caller.f_code.co_name in ("create_module", "exec_module")
        and isinstance(caller.f_locals.get("self"), ExtensionFileLoader)
        for caller, _ in traceback.walk_stack(frame)
    )
