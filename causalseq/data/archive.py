"""Demonstrations in a saved run: a JSON file of names and an .npz file of numbers."""

import json
import os
import zipfile
from dataclasses import asdict
from pathlib import Path

import numpy as np

from causalseq.data.demonstrations import Demonstrations, Fault
from causalseq.data.labels import plain
from causalseq.errors import InputError

_VERSION = 2
_ARRAYS = ("states", "actions", "extras", "episode", "step")
_LISTS = (
    "state_names",
    "action_names",
    "extra_names",
    "episode_labels",
    "notices",
    "skipped_images",
    "exogenous_names",
)
_OPTIONAL = ("action_labels", "step_duration", "recipe", "group_labels")
_NOT_IN_VERSION_1: dict[str, object] = {"exogenous_names": [], "group_labels": None, "faults": []}


def save_demonstrations(demos: Demonstrations, folder: str | os.PathLike[str]) -> None:
    """Write `demonstrations.json` and `demonstrations.npz` into `folder`."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    record = {"version": _VERSION, **{name: list(getattr(demos, name)) for name in _LISTS}}
    record |= {name: getattr(demos, name) for name in _OPTIONAL}
    record["faults"] = list(map(asdict, demos._faults))
    np.savez(folder / "demonstrations.npz", **{name: getattr(demos, name) for name in _ARRAYS})
    text = json.dumps(record, indent=1, default=plain)
    (folder / "demonstrations.json").write_text(text + "\n", encoding="utf-8")


def load_demonstrations(folder: str | os.PathLike[str]) -> Demonstrations:
    """The demonstrations that `save_demonstrations` wrote into `folder`."""
    folder = Path(folder)
    try:
        record = json.loads((folder / "demonstrations.json").read_text(encoding="utf-8"))
        if record["version"] > _VERSION:
            raise InputError(f"{folder} was saved by a newer causalseq. Upgrade to read it.")
        if record["version"] == 1:
            record |= _NOT_IN_VERSION_1
        with (folder / "demonstrations.npz").open("rb") as file, np.load(file) as archive:
            fields = {name: archive[name] for name in _ARRAYS}
        fields |= {name: tuple(record[name]) for name in _LISTS}
        fields |= {name: record[name] for name in _OPTIONAL}
        fields |= {n: record[n] and tuple(record[n]) for n in ("action_labels", "group_labels")}
        fields["_faults"] = tuple(Fault(**fault) for fault in record["faults"])
        demos = Demonstrations(**fields)
        _check_shapes(demos)
    except InputError:
        raise
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(
            f"The demonstrations saved in {folder} are missing or damaged ({error}). Copy the "
            "whole folder, or fit and save again."
        ) from None
    return demos


def _check_shapes(demos: Demonstrations) -> None:
    rows = len(demos.step)
    names = demos.state_names, demos.action_names, demos.extra_names
    shapes = [getattr(demos, name).shape for name in _ARRAYS]
    expected = [*((rows, len(role)) for role in names), (rows,), (rows,)]
    labels = demos.episode_labels, demos.group_labels or demos.episode_labels
    if shapes != expected or set(map(len, labels)) != {demos.episodes}:
        raise ValueError("the two files do not belong together")
