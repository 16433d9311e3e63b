"""Puts a report on disk, in place of nothing but another page."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from causalseq.errors import InputError
from causalseq.files import attempting, written_whole
from causalseq.report.pages import page
from causalseq.threads import one_blas_thread

if TYPE_CHECKING:
    from causalseq.results.result import Fit


@one_blas_thread()
def write_report(fit: Fit, path: str | os.PathLike[str]) -> None:
    """Write the page to `path`. An earlier page there stays until the new one is complete."""
    if not isinstance(path, str | os.PathLike) or "\0" in os.fsdecode(path):
        raise InputError(f"The report needs a file's path, such as 'report.html', not {path!r}.")
    target = Path(os.path.expanduser(path))
    with attempting(f"write the report to {path}"):
        if fault := _fault(Path(os.path.realpath(target))):
            raise InputError(f"Cannot write the report to {path}: {fault}")
    with written_whole(target) as file:  # opened first, so that a bad place is refused at once
        file.write(page(fit).encode(errors="replace"))


def _fault(target: Path) -> str | None:
    if target.is_dir():
        return f"it is a folder. Name a file in it, such as {target / 'report.html'}."
    if not target.parent.is_dir():
        return f"there is no folder {target.parent}. Create it first."
    if target.exists() and not _is_page(target):
        return "that would replace something that is not a web page. Name an .html file."
    return None


def _is_page(target: Path) -> bool:
    if not target.is_file():
        return False
    with target.open("rb") as file:
        opening = file.read(14).lower()
    return target.suffix.lower() in (".html", ".htm") or opening in (b"", b"<!doctype html")
