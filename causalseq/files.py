"""Writes a file whole or not at all, and says how to mend what the operating system refuses."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from causalseq.errors import InputError

_FIXES = {
    (errno.EACCES, errno.EPERM, errno.EROFS): "Change its permissions, or choose another place.",
    (errno.ENOSPC, errno.EDQUOT, errno.EFBIG): "Free some space, or choose another disk.",
    (errno.ENOENT, errno.ENOTDIR): "Check the path, and that its folder exists.",
    (errno.EISDIR,): "Name a file, not a folder.",
}


class FileError(InputError, OSError):
    """The operating system refused to read or write a file."""


def file_error(task: str, error: OSError) -> FileError:
    """The refusal of a `task` such as "write log.csv"."""
    fix = next((fix for codes, fix in _FIXES.items() if error.errno in codes), None)
    cause = os.strerror(error.errno) if error.errno else str(error)
    refusal = FileError(f"Cannot {task}: {cause}. {fix or 'Choose another place.'}")
    refusal.errno = error.errno
    return refusal


@contextmanager
def attempting(task: str) -> Iterator[None]:
    """Turn the operating system's errors into the refusal of `task`."""
    try:
        yield
    except (FileError, BrokenPipeError):
        raise
    except OSError as error:
        raise file_error(task, error) from error


def require_writable(path: Path) -> None:
    if not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "not writable", str(path))


@contextmanager
def written_whole(path: Path) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` only once it is complete and on disk."""
    with attempting(f"write {path}"):
        target = Path(os.path.realpath(path))
        if path.exists() and not path.is_file():  # a pipe has nothing to lose
            with path.open("wb") as stream:
                yield stream
            return
        draft = target.with_name(f".draft-{uuid.uuid4().hex[:12]}")
        try:
            with draft.open("wb") as file:
                if target.exists():
                    require_writable(target)  # a rename would pass over its protection
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
