"""The folder of a saved run, which holds one whole run whatever befalls those who save to it."""

from __future__ import annotations

import json
import os
import re
import shutil
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Any

from causalseq.errors import InputError, WrongModule
from causalseq.files import attempting, require_writable
from causalseq.results.run_format import FORMAT, VERSION, read_contents, write_contents

if TYPE_CHECKING:
    from causalseq.results.result import Fit

_MANIFEST, _REPORT, _LOCK = "run.json", "report.html", ".lock"
_CONTENTS = re.compile(r"contents-[0-9a-f]{12}")


def check_destination(path: str | os.PathLike[str]) -> Path:
    """Refuse a place that cannot be written, or where a run would mix with something else."""
    folder = Path(path).expanduser()
    with attempting(f"save a run in {folder}"):
        existing = next(place for place in (folder, *folder.absolute().parents) if place.exists())
        if not existing.is_dir():
            raise InputError(f"Cannot save a run in {folder}: {existing} is a file. Name a folder.")
        require_writable(existing)
        entries = set(os.listdir(folder)) - {_LOCK} if existing == folder else set()
        # Asked after the listing, since another save may add the manifest at any moment.
        if _manifest(folder) is None and not _only_a_run(entries):
            raise InputError(f"{folder} holds files that are not a saved run. Name a new folder.")
    return folder


def save(fit: Fit, path: str | os.PathLike[str], with_report: bool = False) -> None:
    """Write new contents beside any old ones, then switch the manifest to them in one step."""
    from filelock import FileLock

    folder = check_destination(path)
    with attempting(f"save the run in {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / _LOCK):  # or each of two savers would remove the other's contents
            contents = folder / f"contents-{uuid.uuid4().hex[:12]}"
            try:
                _write(fit, contents)
            except BaseException:
                shutil.rmtree(contents, ignore_errors=True)
                raise
            os.replace(contents / _MANIFEST, folder / _MANIFEST)
            (folder / _REPORT).unlink(missing_ok=True)  # it described the run that was replaced
            for entry in folder.iterdir():
                if _CONTENTS.fullmatch(entry.name) and entry != contents:
                    shutil.rmtree(entry, ignore_errors=True)  # the next save tries again
            if with_report:
                fit.report(folder / _REPORT)


def load(path: str | os.PathLike[str], like: Any = None) -> Fit:
    """Open a run that `fit.save` or `causalseq fit --out` wrote.

    Args:
        path: The run's folder.
        like: If the policy is your own law, its `Parametric`; and if it is a model's, that
            `Model`. If it is your own Equinox module, a module of the same structure.
    """
    folder = Path(path).expanduser()
    with attempting(f"open the run in {folder}"):
        while (manifest := _manifest(folder)) is not None:
            try:
                return read_contents(manifest, folder / manifest["contents"], like)
            except Exception as error:  # a damaged field can raise anything
                if _manifest(folder) != manifest:
                    continue  # a save replaced the run while it was being read
                if isinstance(error, PermissionError | WrongModule):
                    raise
                raise _damaged(folder, f"{type(error).__name__}: {error!s:.200}") from error
        if any(folder.glob("contents-*")):
            raise _damaged(folder, f"its {_MANIFEST} is missing or unreadable")
    raise InputError(
        f"{folder} is not a saved run: it has no {_MANIFEST} of causalseq's. Name a folder that "
        "fit.save or --out wrote."
    )


def _write(fit: Fit, contents: Path) -> None:
    contents.mkdir()
    manifest = write_contents(fit, contents)
    (contents / _MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
    for file in contents.iterdir():
        with file.open("rb+") as written:
            os.fsync(written.fileno())


def _manifest(folder: Path) -> dict[str, Any] | None:
    """None unless the folder has one of ours that says where its contents are."""
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError, RecursionError):
        return None
    match manifest:
        case {"format": name, "version": int(version)} if name == FORMAT and version > VERSION:
            raise InputError(
                f"The run in {folder} has format version {version}, and this causalseq reads up "
                f"to {VERSION}. Upgrade causalseq."
            )
        case {"format": name, "version": int(version), "contents": str(contents)}:
            if name == FORMAT and version >= 1 and _CONTENTS.fullmatch(contents):
                return manifest
    return None


def _only_a_run(entries: set[str]) -> bool:
    """Whether a folder holds nothing but what a damaged or interrupted save leaves."""
    others = {name for name in entries if not _CONTENTS.fullmatch(name)}
    return not others or (others != entries and others <= {_MANIFEST, _REPORT})


def _damaged(folder: Path, detail: str) -> InputError:
    return InputError(
        f"The run in {folder} is damaged ({detail}). Restore the whole folder, or fit again."
    )
