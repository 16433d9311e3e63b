"""Who demonstrated each episode."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from causalseq.data.cells import Cells
from causalseq.data.labels import encode
from causalseq.data.rows import Rows
from causalseq.errors import InputError


def group_labels(
    sheets: Sequence[Cells], name: str, rows: Rows, kept: np.ndarray, optional: bool
) -> tuple[Any, ...]:
    """Each episode's label in the column `name`, which one of its `kept` rows is enough to give."""
    cells = pd.concat([sheet.episodes(name, may_lack=True) for sheet in sheets], ignore_index=True)
    codes, labels = encode(cells)
    codes = np.where(kept, codes[rows.origin], -1)
    own = np.full(len(rows.labels), -1)
    np.maximum.at(own, rows.episode, codes)
    differing = np.flatnonzero((codes >= 0) & (codes != own[rows.episode]))
    if not optional and differing.size:
        row = int(differing[0])
        episode = rows.episode[row]
        raise InputError(
            f"Episode {rows.labels[episode]} has two values of the group {name!r}: "
            f"{labels[own[episode]]!r}, and {labels[codes[row]]!r} in {rows.locate(row)}. An "
            f"episode has one demonstrator, so add {name!r} to episode= (--episode)."
        )
    if not optional and (unlabelled := np.flatnonzero(kept & (own[rows.episode] < 0))).size:
        row = int(unlabelled[0])
        raise InputError(
            f"Episode {rows.labels[rows.episode[row]]} has no value for the group {name!r}, from "
            f"{rows.locate(row)}. Fill it in, or leave the episode out with where= (--where)."
        )
    return tuple(labels[code] if code >= 0 else None for code in own)
