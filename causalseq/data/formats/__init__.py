"""Chooses the reader for a path. Each reader is imported only when it is needed."""

import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from causalseq.data import limits
from causalseq.data.recipe import Recipe
from causalseq.data.table import Table
from causalseq.errors import InputError, suggest

_KINDS = {
    "text": "delimited text",
    "parquet": "Parquet",
    "excel": "an .xlsx workbook",
    "npz": "an .npz archive",
    "hdf5": "HDF5",
    "lerobot": "a LeRobot data set",
    "minari_arrow": "a Minari data set",
}
_SUFFIXES = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsx": "excel",
    ".xlsm": "excel",
    ".npz": "npz",
    ".hdf5": "hdf5",
    ".h5": "hdf5",
}
_SIGNATURES = {b"PAR1": "parquet", b"\x89HDF": "hdf5"}
_FOREIGN = {".xls", ".ods", ".json", ".jsonl", ".pkl", ".pickle", ".npy", ".pt", ".mat", ".zip"}
_FORMATS = "delimited text, Parquet, .xlsx, .npz, Minari, D4RL, robomimic and LeRobot"
# What the parsers raise on bytes that are not what they expect. XML errors are SyntaxErrors.
_DAMAGE = (OSError, EOFError, ValueError, LookupError, TypeError, SyntaxError, RuntimeError)


def open_tables(paths: Iterable[Any], recipe: Recipe) -> list[Table]:
    """A table for each path. An item of `paths` may itself be a list of paths."""
    found = [_recognise(path) for path in _each_path(paths)]
    if not found:
        raise InputError("No file was given. Pass a path, or a list that holds at least one.")
    return [_open(path, reader, recipe) for path, reader in found]


def _each_path(paths: Iterable[Any]) -> Iterator[Path]:
    for path in paths:
        if isinstance(path, str | os.PathLike):
            yield Path(os.path.expanduser(path))
        elif isinstance(path, list | tuple | Iterator) and not hasattr(path, "read"):
            yield from _each_path(path)
        else:
            raise InputError(
                f"read takes paths, not a {type(path).__name__}. For data in memory, use "
                "Demonstrations.from_frame or from_arrays."
            )


def _recognise(path: Path) -> tuple[Path, str]:
    """The file or folder to read, and its reader's name."""
    try:
        if path.is_dir():
            return _recognise_folder(path)
        if not path.exists():
            near = sorted(os.listdir(path.parent)) if path.parent.is_dir() else []
            hint = suggest(path.name, near)
            fix = hint if hint.startswith("Did") else "Check the path."
            raise InputError(f"The file {path} does not exist. {fix}")
        if not path.is_file():
            raise InputError(f"{path} is not a regular file. Save the stream to a file first.")
        with path.open("rb") as file:
            signature = file.read(4)
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}. Check the path.") from None
    if not signature:
        raise InputError(f"{path} is empty. Check that it was saved or copied whole.")
    if path.suffix.lower() in _FOREIGN:
        raise InputError(
            f"{path} is a {path.suffix} file, and the formats read are {_FORMATS}. Save it as one "
            "of those, or load it yourself and use Demonstrations.from_frame or from_arrays."
        )
    reader = _SIGNATURES.get(signature) or _SUFFIXES.get(path.suffix.lower(), "text")
    if reader == "text" and path.stat().st_size > limits.FILE_BYTES:
        raise InputError(
            f"{path} is larger than the limit of {limits.FILE_BYTES >> 30} GiB for text. Save the "
            "columns that you need as Parquet."
        )
    return path, reader


def _recognise_folder(folder: Path) -> tuple[Path, str]:
    if (folder / "meta" / "info.json").is_file():
        return folder, "lerobot"
    for data in (folder / "data", folder):
        if (data / "main_data.hdf5").is_file():
            return _recognise(data / "main_data.hdf5")
        if (data / "metadata.json").is_file() and any(data.glob("[0-9]*/part-*")):
            return data, "minari_arrow"
    if len(files := [*folder.glob("*.hdf5"), *folder.glob("*.h5")]) == 1:
        return _recognise(files[0])
    raise InputError(
        f"{folder} is a folder, but neither a LeRobot data set (it has no meta/info.json) nor a "
        "Minari one (it has no data/main_data.hdf5, nor episodes in Arrow or Parquet). To read "
        "files in it, give their paths."
    )


def _open(path: Path, reader: str, recipe: Recipe) -> Table:
    module = import_module(f"{__name__}.{reader}")
    with _refusing_damage(path, reader):
        table = module.open_table(path, recipe)
    table.fetch = _refusing_damage(path, reader)(table.fetch)
    return table


@contextmanager
def _refusing_damage(path: Path, reader: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except MemoryError:
        raise limits.too_large(path) from None
    except (*_DAMAGE, BadZipFile, zlib.error) as error:
        detail = " ".join(str(error).split())[:200]
        raise InputError(
            f"{path} is truncated, damaged or not {_KINDS[reader]} ({detail}). Copy or export "
            "it again."
        ) from None
