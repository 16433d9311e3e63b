"""LeRobot data sets, versions 2 and 3: Parquet files described by meta/info.json."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from causalseq.data.formats.parquet import parquet_table
from causalseq.data.recipe import Recipe
from causalseq.data.table import Table
from causalseq.errors import InputError
from causalseq.phrases import listed

_STATE = ("observation.state", "observation.environment_state")


def open_table(path: Path, recipe: Recipe) -> Table:
    """The frames of a data set. The `episode_index` column is trusted over meta/episodes."""
    info = json.loads((path / "meta" / "info.json").read_text(encoding="utf-8-sig"))
    version = str(info["codebase_version"])
    if not version.startswith(("v2.", "v3.")):
        raise InputError(
            f"{path} is in LeRobot format {version}, and the versions read are v2 and v3. Convert "
            "it with LeRobot's own script."
        )
    files = sorted((path / "data").glob("**/[!.]*.parquet"))
    if not files:
        raise InputError(f"{path} has no Parquet files under data/. Download the whole data set.")
    frames = sum(map(_frames, files))
    table = parquet_table(str(path), files)
    features = dict(info["features"])
    table.images = [key for key, it in features.items() if it["dtype"] in ("image", "video")]
    table.names = [key for key in table.names if key not in table.images]
    table.vectors = {
        key: _part_names(key, features.get(key, {}), len(parts), table.names) or parts
        for key, parts in table.vectors.items()
    }
    observed = [key for key in table.names if key.startswith("observation.")]
    state = [key for key in observed if key.startswith(_STATE)] or observed
    table.nested, table.tick = True, 1 / (info.get("fps") or 1)
    notices = table.notices
    chosen = state if recipe.state else _each_once(table, state)
    table.roles = Recipe(tuple(chosen), ("action",), ("episode_index",), ("frame_index",))
    if "task_index" in table.names:
        tasks = table.load(["task_index"])["task_index"].dropna().unique()
        if len(tasks) > 1:
            table.pooled(f"The {len(tasks)} tasks", f"task_index == {min(tasks)}", recipe)
    if not recipe.state and (others := [key for key in observed if key not in state]):
        notices.append(f"Left out of the state: {listed(others)}. Name them in state to keep them.")
    if frames != (promised := info.get("total_frames", frames)):
        notices.append(
            f"meta/info.json counts {promised:,} frames, and data/ holds {frames:,}: the data set "
            "may be incomplete."
        )
    return table


def _each_once(table: Table, keys: list[str]) -> list[str]:
    """The state, without the columns that repeat a number of `observation.state`."""
    whole, beside = _STATE[0], [key for key in keys if key.startswith(f"{_STATE[0]}.")]
    if whole not in keys or not beside:
        return keys
    parts = {key: list(table.vectors.get(key, [key])) for key in keys}
    cells = table.load([part for key in (whole, *beside) for part in parts[key]])
    repeated = [
        part
        for key in beside
        for part in parts[key]
        if any(np.array_equal(cells[part], cells[own]) for own in parts[whole])
    ]
    if repeated:
        table.notices.append(f"Left out of the state, as {whole} repeats them: {listed(repeated)}.")
    return [part for key in keys for part in parts[key] if part not in repeated]


def _frames(file: Path) -> int:
    try:
        return pq.read_metadata(file).num_rows
    except (OSError, ValueError):
        raise InputError(
            f"{file} is truncated, damaged or not Parquet. Download it again; in a git clone, run "
            "`git lfs pull`."
        ) from None


def _part_names(key: str, feature: dict[str, Any], width: int, taken: Sequence[str]) -> list[str]:
    """The joints' names, if info.json gives a usable list, perhaps inside a list or a mapping."""
    names = feature.get("names") or []
    if isinstance(names, dict):
        grouped = all(isinstance(group, list) for group in names.values())
        names = list(names.values()) if grouped else sorted(names, key=names.__getitem__)
    flat = [name for item in names for name in (item if isinstance(item, list) else [item])]
    parts = [f"{key}.{name}" for name in flat]
    return parts if len(parts) == len(set(parts) - set(taken)) == width else []
