"""robomimic's layout: an HDF5 group for each demonstration, under `data`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from causalseq.data.formats.groups import arrays_in, episode_arrays, jpeg_keys
from causalseq.data.formats.keyed import keyed_table
from causalseq.data.recipe import Recipe
from causalseq.data.table import Table
from causalseq.phrases import listed


def demos_table(path: Path, recipe: Recipe, file: Any, demos: Mapping[int, str]) -> Table:
    """The table of a robomimic file. The state is `obs`: `states` is the simulator's own."""
    first, stored = episode_arrays(path, file, demos)
    masks = _masks(file, [place.rpartition("/")[2] for place in demos.values()])
    table = keyed_table(
        str(path), recipe, first, stored, list(demos), ["obs"], jpeg_keys(first), masks
    )
    if partial := [name for name, chosen in masks.items() if not chosen.all()]:
        table.pooled(f"The demonstrations of all masks ({listed(partial)})", partial[0], recipe)
    return table


def _masks(file: Any, names: list[str]) -> dict[str, np.ndarray]:
    """Whether each demonstration is in each mask, which is a list of their names."""
    lists = arrays_in(file["mask"]) if hasattr(file.get("mask"), "keys") else {}
    return {
        f"mask.{key}": np.isin(names, members[:].astype(bytes).astype(str)).astype(int)
        for key, members in lists.items()
        if members.size <= 100 * len(names)  # It may name some that were cut from the file.
    }
