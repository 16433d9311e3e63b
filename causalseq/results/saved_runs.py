"""Saved runs. docs/saved-runs.md describes the format."""

from __future__ import annotations

import dataclasses
import json
import os
import re
import shutil
import uuid
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from causalseq.errors import InputError

if TYPE_CHECKING:
    from causalseq.results.result import Fit

FORMAT, VERSION = "causalseq run", 2
_MANIFEST = "run.json"
_CONTENTS = re.compile(r"contents-[0-9a-f]{12}")
_PACKED = {"policy": "policy", "bc": "bc", "reward": "reward", "experts": "_experts"}
# Version 1 knew a check by its name alone.
_VERSION_1_CODES = {
    "Capacity": "capacity",
    "Cloning against instruments": "hausman",
    "Constant context": "constant_context",
    "Expert without memory": "memoryless_expert",
    "Exploration": "exploration",
    "Held-out strength": "held_out_strength",
    "Joint instrument strength": "instrument_strength",
    "Linear expert": "linearity",
    "Markov states": "markov",
    "Moment violation": "moment_violation",
    "Noise model against instruments": "hausman",
    "Over-identification": "overidentification",
    "Posterior predictive": "posterior_predictive",
    "Precision": "precision",
    "Residual autocorrelation": "residual_autocorrelation",
    "Sampler": "sampler",
    "Sampling": "sampler",
    "Steady expert": "steady_expert",
    "The past adds nothing": "past_adds_nothing",
    "Unpredictable shocks": "innovations",
}


def check_destination(path: str | os.PathLike[str]) -> Path:
    """Refuse a place where saving a run would mix with, or replace, something else."""
    folder = Path(path)
    existing = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not existing.is_dir():
        raise InputError(f"Cannot save a run in {folder}: {existing} is a file. Name a folder.")
    if existing != folder:
        return folder
    if (folder / _MANIFEST).exists():
        _manifest(folder)
    elif not all(_CONTENTS.fullmatch(entry.name) for entry in folder.iterdir()):
        raise InputError(f"{folder} holds files that are not a saved run. Name a new folder.")
    return folder


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    """Write new contents beside any old ones, then switch the manifest to them in one step."""
    folder = check_destination(path)
    contents = folder / f"contents-{uuid.uuid4().hex[:12]}"
    contents.mkdir(parents=True)
    try:
        _write(fit, contents)
    except BaseException:
        shutil.rmtree(contents)
        raise
    os.replace(contents / _MANIFEST, folder / _MANIFEST)
    (folder / "report.html").unlink(missing_ok=True)  # it described the run that was replaced
    for entry in folder.iterdir():
        if _CONTENTS.fullmatch(entry.name) and entry != contents:
            shutil.rmtree(entry)


def load(path: str | os.PathLike[str], like: Any = None) -> Fit:
    """Open a run that `fit.save` or `causalseq fit --out` wrote.

    Args:
        path: The run's folder.
        like: If the policy is your own Equinox module, a module of the same structure.
    """
    folder = Path(path)
    manifest = _manifest(folder)
    try:
        return _read(manifest, folder / manifest["contents"], like)
    except InputError:
        raise
    except (
        OSError,
        EOFError,
        ImportError,
        KeyError,
        TypeError,
        ValueError,
        zipfile.BadZipFile,
    ) as error:
        raise InputError(
            f"The run in {folder} is damaged ({error!r}). Restore the whole folder, or fit again."
        ) from error


def _manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
    except (OSError, ValueError):
        manifest = None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise InputError(
            f"{folder} is not a saved run: it has no readable {_MANIFEST} of causalseq's. Name a "
            "folder that fit.save or --out wrote."
        )
    if manifest.get("version") not in range(1, VERSION + 1):
        raise InputError(
            f"The run in {folder} has format version {manifest.get('version')}, and this "
            f"causalseq reads up to {VERSION}. Upgrade causalseq."
        )
    return manifest


def _write(fit: Fit, contents: Path) -> None:
    import numpy as np

    from causalseq.data import save_demonstrations
    from causalseq.policies.storage import pack

    arrays: dict[str, Any] = {}
    groups = None
    if fit.posterior is not None:
        groups = {
            name: group.to_dataset().to_dict(data="array")
            for name, group in fit.posterior.children.items()
        }
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "contents": contents.name,
        "method": fit.method,
        "lag": fit.lag,
        "graph": None if fit.graph is None else str(fit.graph),
        "diagnosis": _record(fit.diagnosis),
        **{key: pack(getattr(fit, name), key, arrays) for key, name in _PACKED.items()},
        "posterior": pack(groups, "posterior", arrays),
    }
    # pandas holds labels as objects, which NumPy could only pickle.
    arrays = {key: a.astype(str) if a.dtype == object else a for key, a in arrays.items()}
    np.savez(contents / "arrays.npz", allow_pickle=False, **arrays)
    save_demonstrations(fit.demos, contents)
    (contents / _MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
    for file in contents.iterdir():
        with file.open("rb+") as written:
            os.fsync(written.fileno())


def _read(manifest: dict[str, Any], contents: Path, like: Any) -> Fit:
    import numpy as np
    import xarray as xr

    from causalseq.data import load_demonstrations
    from causalseq.diagnosis.check import Code
    from causalseq.diagnosis.wording import Diagnosis, WordedCheck
    from causalseq.graph import Graph
    from causalseq.policies.storage import unpack
    from causalseq.results.result import Fit

    with np.load(contents / "arrays.npz") as arrays:
        packed = {name: unpack(manifest[key], arrays, like) for key, name in _PACKED.items()}
        groups = unpack(manifest["posterior"], arrays)
    diagnosis = _with_tuples(manifest["diagnosis"])
    checks = diagnosis["checks"]
    if manifest["version"] == 1:
        checks = [check | {"code": _VERSION_1_CODES[check["name"]]} for check in checks]
    diagnosis["checks"] = tuple(WordedCheck(**c | {"code": Code(c["code"])}) for c in checks)
    posterior = None
    if groups is not None:
        datasets = {name: xr.Dataset.from_dict(group) for name, group in groups.items()}
        posterior = xr.DataTree.from_dict(datasets)
    return Fit(
        method=manifest["method"],
        demos=load_demonstrations(contents),
        diagnosis=Diagnosis(**diagnosis),
        lag=manifest["lag"],
        graph=None if manifest["graph"] is None else Graph.parse(manifest["graph"]),
        posterior=posterior,
        **packed,
    )


def _record(diagnosis: Any) -> dict[str, Any]:
    record = dataclasses.asdict(diagnosis)
    del record["_remarks"]
    for check in record["checks"]:
        del check["facts"]
    return record


def _with_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_tuples(item) for key, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
