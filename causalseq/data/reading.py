"""Reads demonstrations from files."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from causalseq.data.assembly import assemble
from causalseq.data.demonstrations import Demonstrations, Names
from causalseq.data.formats import open_tables
from causalseq.data.recipe import Recipe

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def read(
    path: Paths,
    *more: str | os.PathLike[str],
    state: Names | None = None,
    action: Names | None = None,
    episode: Names | None = None,
    time: Names | None = None,
    extra: Names | None = None,
    derive: Mapping[str, str] | None = None,
    discrete: bool | Sequence[Any] | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> Demonstrations:
    """Read a log: delimited text, Parquet, .xlsx, .npz, Minari, D4RL, robomimic or LeRobot.

    A data-set layout names its own columns, so its path alone is enough.

    Args:
        path: A file, a data set's folder, or a list of them. Several paths are separate episodes.
        *more: Further paths.
        state: The column or columns that the expert saw. `"gap[t-10]"` is `gap` ten steps earlier.
        action: The column or columns that the expert chose.
        episode: The column or columns that name the episode. Left out, a file is one episode.
        time: The time column, or several from coarse to fine. Left out, rows are in order.
        extra: Further recorded columns that a graph may name.
        derive: New columns by name, as in `{"accel": "rate(speed)", "gap": "lead - own"}`.
        discrete: True if the action is a label, or the list of all labels. Left out, actions are
            continuous unless the source says otherwise.
        encoding: The encoding of a text file that is not UTF-8.
        decimal: `"."` or `","`, for a file whose numbers do not show which mark it uses.

    Raises:
        InputError: If the log cannot be read as asked. The message names the cause and the fix.
    """
    recipe = Recipe.of(state, action, episode, time, extra, derive, discrete, encoding, decimal)
    return assemble(open_tables([path, *more], recipe), recipe)


def read_like(
    paths: Paths, demos: Demonstrations, encoding: str | None = None, decimal: str | None = None
) -> Demonstrations:
    """Read a new log the way that `demos` were read, to predict its actions.

    Only the columns that the states need must be there; absent actions are NaN. `row_keys` gives
    the result's rows in the log's own episode and time values.
    """
    given = {"encoding": encoding, "decimal": decimal}
    recipe = Recipe.of(
        **(demos.recipe or {"episode": "episode", "time": "step"})
        | {"state": demos.state_names, "action": demos.action_names, "extra": demos.extra_names}
        | {"discrete": demos.action_labels or False}
        | {name: value for name, value in given.items() if value}
    )
    new = assemble(open_tables([paths], recipe), recipe, predicting=True)
    old_step, new_step = demos.step_duration, new.step_duration
    if old_step and new_step and not np.isclose(old_step, new_step, rtol=0.05, atol=0):
        notice = f"This log's steps last {new_step:.4g}, and the fitted log's {old_step:.4g}."
        return replace(new, notices=(*new.notices, notice))
    return new
