"""Demonstrations, and one reader for each format that they come in.

A reader in `formats` gives a `Table`. `plan` looks up the user's names in it, `values` and `times`
read its `cells`, `rows` orders them on a `grid` of steps, `conditions` says which count, and
`assembly` puts these together. `faults` names what would mislead a fit, from its `symptoms`.
"""

from causalseq.data.archive import load_demonstrations, save_demonstrations
from causalseq.data.demonstrations import Demonstrations
from causalseq.data.export import row_keys
from causalseq.data.quality import column_warnings
from causalseq.data.reading import read, read_like
from causalseq.data.selection import select_episodes, select_rows, with_state_order

__all__ = [
    "Demonstrations",
    "column_warnings",
    "load_demonstrations",
    "read",
    "read_like",
    "row_keys",
    "save_demonstrations",
    "select_episodes",
    "select_rows",
    "with_state_order",
]
