"""Reads demonstrations from files."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from causalseq.data import limits
from causalseq.data.demonstrations import Demonstrations, Names
from causalseq.data.formats import open_tables
from causalseq.data.plan import make_plan
from causalseq.data.recipe import Recipe
from causalseq.data.table import Table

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
    exogenous: Names | None = None,
    group: str | None = None,
    where: str | None = None,
    missing: float | str | Sequence[float | str] | None = None,
    categorical: Names | None = None,
    header: bool = True,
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
        exogenous: State or extra columns that no action ever affects, such as a set point.
        group: The column that says who demonstrated each episode.
        where: The rows that are evidence of the policy, as in `"mode == 1 and speed > 1"`. The
            others leave gaps in time.
        missing: Codes that mean an empty cell, as in `[-9999]`.
        categorical: State or extra columns of labels, to be read as indicators.
        header: False if text or a workbook has no header. Its columns are then `c1`, `c2`, ...

    Raises:
        InputError: If the log cannot be read as asked. The message names the cause and the fix.
    """
    recipe = Recipe.of(
        state=state,
        action=action,
        episode=episode,
        time=time,
        extra=extra,
        derive=derive,
        discrete=discrete,
        exogenous=exogenous,
        group=group,
        where=where,
        missing=missing,
        categorical=categorical,
        encoding=encoding,
        decimal=decimal,
        header=header,
    )
    return from_tables(open_tables([path, *more], recipe), recipe)


def from_tables(
    tables: Sequence[Table], recipe: Recipe, predicting: bool = False
) -> Demonstrations:
    """What `recipe` makes of `tables`. Its names are looked up before any slow import or read."""
    plan = make_plan(tables[0], recipe, states_only=predicting)
    from causalseq.data.assembly import assemble

    try:
        return assemble(tables, plan, predicting)
    except MemoryError:
        raise limits.too_large(tables[0].source) from None


def read_like(paths: Paths, demos: Demonstrations, **given: Any) -> Demonstrations:
    """Read a new log the way that `demos` were read, to predict its actions.

    Only the columns that the states need must be there; absent actions are NaN, as are whole rows
    that fail `where`. `row_keys` gives the result's rows in the log's own episode and time values.
    Arguments of `read` that are `given` replace those of `demos`, but `missing` adds to its.
    """
    given["missing"] = [*(demos.recipe or {}).get("missing", ()), *(given.get("missing") or ())]
    recipe = Recipe.of(
        **(demos.recipe or {"episode": "episode", "time": "step"})
        | {"state": demos.state_names, "action": demos.action_names, "extra": demos.extra_names}
        | {"discrete": demos.action_labels or False}
        | {name: value for name, value in given.items() if value}
    )
    new = from_tables(open_tables([paths], recipe), recipe, predicting=True)
    old_step, new_step = demos.step_duration, new.step_duration
    if old_step and new_step and not np.isclose(old_step, new_step, rtol=0.05, atol=0):
        notice = f"This log's steps last {new_step:.4g}, and the fitted log's {old_step:.4g}."
        return replace(new, notices=(*new.notices, notice))
    return new
