"""Put a report on disk whole, or not at all."""

from __future__ import annotations

import os
import uuid
from pathlib import Path
from typing import TYPE_CHECKING

from causalseq.errors import InputError
from causalseq.report.pages import page

if TYPE_CHECKING:
    from causalseq.results.result import Fit


def write_report(fit: Fit, path: str | os.PathLike[str]) -> None:
    """Write the page to `path`. An earlier page there stays until the new one is complete."""
    if not isinstance(path, str | os.PathLike) or "\0" in os.fsdecode(path):
        raise InputError(f"The report needs a file's path, such as 'report.html', not {path!r}.")
    try:
        target = Path(os.path.realpath(os.path.expanduser(path)))
        if fault := _fault(target):
            raise InputError(f"Cannot write the report to {path}: {fault}")
        draft = target.with_name(f".report-{uuid.uuid4().hex[:12]}")
        draft.touch()  # before the slow part, so that a read-only folder is refused at once
        try:
            draft.write_text(page(fit), encoding="utf-8", errors="replace")
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write the report to {path}: {error.strerror}. Choose another place."
        ) from error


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
