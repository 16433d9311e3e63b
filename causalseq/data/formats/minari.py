"""Minari's layout: an HDF5 group for each episode, with one more observation than actions."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from causalseq.data import limits
from causalseq.data.formats.groups import grouped_table
from causalseq.data.table import Table


def episodes_table(path: Path, file: Any, episodes: Mapping[int, str]) -> Table:
    """The table of a Minari file. Its action space says whether actions are discrete."""
    table = grouped_table(path, file, episodes, "observations")
    described = path.with_name("metadata.json")
    # Before version 0.5, the description was in the HDF5 file's attributes.
    metadata = json.loads(described.read_bytes()) if described.is_file() else file.attrs
    space = json.loads(metadata["action_space"]) if "action_space" in metadata else {}
    if space.get("type") == "Discrete":
        start, count = int(space.get("start", 0)), int(space["n"])
        few = count <= limits.DISCRETE_ACTIONS
        labels = tuple(range(start, start + count)) if few else True
        table.roles = replace(table.roles, discrete=labels)
    return table
