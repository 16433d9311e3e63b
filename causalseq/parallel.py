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

import causalseq
from causalseq.copying import pickled
from causalseq.errors import InputError
from causalseq.interrupts import interruptible
from causalseq.progress import hidden, track


def run_all(
    work: Callable[[Any], Any], tasks: Sequence[Any], executor: Any, description: str
) -> list[Any]:
    """`work(task)` for each task, in order. The exception takes the place of a failed result."""
    if executor is None:
        results = []
        with interruptible():
            for task in track(tasks, description):
                results.append(_attempt(work, task))
        return results
    if hasattr(executor, "get_executor"):  # a Dask client
        executor = executor.get_executor(pure=False)
    if not hasattr(executor, "submit"):
        raise InputError(
            f"executor must be a concurrent.futures executor or a Dask client, not {executor!r}."
        )
    if isinstance(executor, ThreadPoolExecutor):
        call: tuple[Any, ...] = (_run_quietly, work)
    else:
        call = (_run_packed, _packed(work), os.getpid())
    futures = []
    try:
        for task in tasks:
            futures.append(_submit(executor, *call, task))
        with interruptible():  # only now, or forked workers would inherit its handler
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
        return pickled(work)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"The work cannot be sent to other processes ({error}). Use a ThreadPoolExecutor, or "
            "keep open files and locks out of the model and the methods."
        ) from error


@lru_cache(maxsize=4)
def _unpacked(packed: bytes) -> Any:
    # Unpickling makes new functions, and JAX would compile them again for every task.
    return pickle.loads(packed)


def _run_quietly(work: Callable[[Any], Any], task: Any) -> Any:
    with hidden():  # workers share the terminal on which the caller's bar stands
        return work(task)


def _run_packed(packed: bytes, sender: int, task: Any) -> Any:
    if os.getpid() in (sender, causalseq._IMPORTED_IN):
        return _run_quietly(_unpacked(packed), task)
    # A forked worker inherits JAX without its threads, and would hang. It relays instead.
    helper: Any = _fresh_interpreter()
    try:
        pickle.dump((packed, task), helper.stdin)
        helper.stdin.flush()
        result = pickle.load(helper.stdout)
    except BaseException as error:
        # Left alive after Ctrl-C, it would give this task's answer to the next one.
        _fresh_interpreter.cache_clear()
        helper.kill()
        status = helper.wait()
        if isinstance(error, EOFError | BrokenPipeError):
            raise RuntimeError(f"The worker ended with status {status}.") from None
        raise
    if isinstance(result, Exception):
        raise result
    return result


@cache
def _fresh_interpreter() -> subprocess.Popen[bytes]:
    command = [sys.executable, "-c", "from causalseq.parallel import _serve; _serve()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    pipe = subprocess.PIPE
    # In a session of its own, Ctrl-C reaches it only through its worker, and prints no traceback.
    return subprocess.Popen(
        command, stdin=pipe, stdout=pipe, env=environment, start_new_session=True
    )


def _serve() -> None:
    """Answer a forked worker's tasks until it ends."""
    with os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # what a task prints must not get among the answers
        while sys.stdin.buffer.peek():  # type: ignore[union-attr]
            packed, task = pickle.load(sys.stdin.buffer)
            answers.write(cloudpickle.dumps(_attempt(_run_packed, packed, os.getpid(), task)))
            answers.flush()
