"""robomimic's layout: an HDF5 group for each demonstration, under `data`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from causalseq.data.formats.groups import grouped_table
from causalseq.data.table import Table


def demos_table(path: Path, file: Any, demos: Mapping[int, str]) -> Table:
    """The table of a robomimic file. The state is `obs`: `states` is the simulator's own."""
    return grouped_table(path, file, demos, "obs")
