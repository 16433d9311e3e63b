"""Demonstrations as a pandas table."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from causalseq.data.demonstrations import Demonstrations

if TYPE_CHECKING:
    import pandas as pd


def to_frame(demos: Demonstrations) -> pd.DataFrame:
    """See `Demonstrations.to_frame`."""
    import pandas as pd

    columns: dict[str, Any] = dict(zip(demos.state_names, demos.states.T, strict=True))
    columns |= zip(demos.action_names, demos.actions.T, strict=True)
    columns |= zip(demos.extra_names, demos.extras.T, strict=True)
    if demos.action_labels is not None:
        indices = np.nan_to_num(demos.actions[:, 0], nan=-1).astype(int)
        labels = pd.Series(demos.action_labels)
        if (indices < 0).any():
            labels = labels.convert_dtypes()  # Whole numbers stay whole beside an empty cell.
        columns[demos.action_names[0]] = labels.array.take(indices, allow_fill=True)
    if demos.group_labels is not None:
        columns[unused("group", columns)] = pd.Series(demos.group_labels).array.take(demos.episode)
    return pd.DataFrame(_episode_and_step(demos, taken=columns) | columns)


def row_keys(demos: Demonstrations) -> pd.DataFrame:
    """What names each row: the log's own columns after `read_like`, else `episode` and `step`."""
    import pandas as pd

    return pd.DataFrame(demos._keys or _episode_and_step(demos, taken=demos.action_names))


def _episode_and_step(demos: Demonstrations, taken: Collection[str]) -> dict[str, Any]:
    import pandas as pd

    labels = pd.Series(list(demos.episode_labels)).array.take(demos.episode)
    return {unused("episode", taken): labels, unused("step", taken): demos.step.astype(np.int64)}


def unused(name: str, taken: Collection[str]) -> str:
    """`name`, with underscores added until it is none of the user's own columns."""
    return unused(name + "_", taken) if name in taken else name
