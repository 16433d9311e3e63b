"""Run many independent tasks, here or on any executor, so that one failure loses no others."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from functools import cache, lru_cache
from typing import Any

import cloudpickle

from causalseq.errors import InputError
from causalseq.progress import track

_IMPORTED_IN = os.getpid()


def run_all(
    work: Callable[[Any], Any], tasks: Sequence[Any], executor: Any, description: str
) -> list[Any]:
    """`work(task)` for each task, in order. The exception takes the place of a failed result."""
    if executor is None:
        return [_attempt(work, task) for task in track(tasks, description, len(tasks))]
    if hasattr(executor, "get_executor"):  # a Dask client
        executor = executor.get_executor(pure=False)
    if not hasattr(executor, "submit"):
        raise InputError(
            f"executor must be a concurrent.futures executor or a Dask client, not {executor!r}."
        )
    if isinstance(executor, ThreadPoolExecutor):
        call: tuple[Any, ...] = (work,)
    else:
        call = (_run_packed, _packed(work), os.getpid())
    futures = [_submit(executor, *call, task) for task in tasks]
    try:
        for _ in track(as_completed(futures), description, len(futures)):
            pass
    finally:
        for future in futures:  # after Ctrl-C, leave nothing queued
            future.cancel()
    return [_attempt(future.result) for future in futures]


def _attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        return error


def _submit(executor: Any, *call: Any) -> Future[Any]:
    future = _attempt(executor.submit, *call)
    if isinstance(future, Exception):  # a pool that has broken refuses further work
        error, future = future, Future()
        future.set_exception(error)
    return future


def _packed(work: Any) -> bytes:
    try:
        return cloudpickle.dumps(work)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"The work cannot be sent to other processes ({error}). Use a ThreadPoolExecutor, or "
            "keep open files and locks out of the model and the methods."
        ) from error


@lru_cache(maxsize=4)
def _unpacked(packed: bytes) -> Any:
    # Unpickling makes new functions, and JAX would compile them again for every task.
    return pickle.loads(packed)


def _run_packed(packed: bytes, sender: int, task: Any) -> Any:
    if os.getpid() == sender or os.getpid() == _IMPORTED_IN:
        return _unpacked(packed)(task)
    # A forked worker inherits JAX without its threads, and would hang. It relays instead.
    helper: Any = _fresh_interpreter()
    try:
        pickle.dump((packed, task), helper.stdin)
        helper.stdin.flush()
        result = pickle.load(helper.stdout)
    except (EOFError, BrokenPipeError):
        _fresh_interpreter.cache_clear()
        raise RuntimeError(f"The worker ended with status {helper.wait()}.") from None
    if isinstance(result, Exception):
        raise result
    return result


@cache
def _fresh_interpreter() -> subprocess.Popen[bytes]:
    command = [sys.executable, "-c", "from causalseq.parallel import _serve; _serve()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)


def _serve() -> None:
    """Answer a forked worker's tasks until it ends."""
    with os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # what a task prints must not get among the answers
        while sys.stdin.buffer.peek():  # type: ignore[union-attr]
            packed, task = pickle.load(sys.stdin.buffer)
            answers.write(cloudpickle.dumps(_attempt(_run_packed, packed, os.getpid(), task)))
            answers.flush()
