"""Builds demonstrations from tables, whichever format those came from."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from causalseq.data import limits
from causalseq.data.checks import finish, within_range
from causalseq.data.demonstrations import Demonstrations
from causalseq.data.expressions import Evaluator, Expression
from causalseq.data.labels import encode_actions, folded, lookalikes
from causalseq.data.plan import ColumnPlan, make_plan
from causalseq.data.recipe import Recipe
from causalseq.data.table import Table
from causalseq.data.timeline import Timeline
from causalseq.phrases import counted, listed
from causalseq.progress import track

if TYPE_CHECKING:
    from causalseq.data.cells import Cells
    from causalseq.data.rows import Rows


def assemble(tables: Sequence[Table], recipe: Recipe, predicting: bool = False) -> Demonstrations:
    """The demonstrations that `recipe` makes of `tables`. If `predicting`, only states matter."""
    plan = make_plan(tables[0], recipe, states_only=predicting)
    limits.check_size(0, len(plan.state | plan.action | plan.extra))
    sheets = _load(tables, plan)
    from causalseq.data.rows import Rows

    values, action_labels = _numbers(sheets, plan)
    notices = list(dict.fromkeys(notice for table in tables for notice in table.notices))
    notices += _left_out(tables[0], recipe, plan) + lookalikes("actions", action_labels or ())
    if action_labels and any(set(t.columns) & _label_column(plan) for t in plan.state.values()):
        coding = listed([f"{label} = {index}" for index, label in enumerate(action_labels)])
        notices.append(f"In the state, the action's labels are numbered: {coding}.")
    rows = Rows(sheets, plan, values)
    evaluate = Evaluator(rows.values, Timeline(rows.episode, rows.step), rows.time)
    states, actions, extras = (
        _stack(terms, evaluate, rows) for terms in (plan.state, plan.action, plan.extra)
    )
    if plan.recipe.discrete and action_labels is None:
        (name,) = plan.action
        indices, action_labels = encode_actions(name, actions[:, 0], _declared(plan))
        actions = indices[:, None]
    demos = Demonstrations(
        states=states,
        actions=actions,
        extras=extras,
        episode=rows.episode.astype(np.int32),
        step=rows.step,
        state_names=tuple(plan.state),
        action_names=tuple(plan.action),
        extra_names=tuple(plan.extra),
        episode_labels=tuple(rows.labels),
        action_labels=action_labels,
        notices=(*notices, *rows.notices, *lookalikes("episodes", rows.labels)),
        skipped_images=tuple(dict.fromkeys(image for table in tables for image in table.images)),
        step_duration=rows.spacing,
        recipe=plan.recipe.record(),
    )
    return replace(demos, _keys=rows.keys()) if predicting else finish(demos)


def _load(tables: Sequence[Table], plan: ColumnPlan) -> list[Cells]:
    from causalseq.data.cells import Cells

    sheets, rows = [], 0
    for table in track(tables, "Reading", len(tables)):
        columns = table.load([*plan.columns, *plan.episode, *plan.time])
        sheets.append(Cells(table, columns, plan.recipe.decimal))
        rows += sheets[-1].rows
        limits.check_size(rows, len(plan.state | plan.action | plan.extra))
    return sheets


def _declared(plan: ColumnPlan) -> tuple[Any, ...] | None:
    return plan.recipe.discrete if isinstance(plan.recipe.discrete, tuple) else None


def _label_column(plan: ColumnPlan) -> set[str]:
    """The column that holds a discrete action as it is, if there is one."""
    terms = plan.action.values() if plan.recipe.discrete else []
    return {term.value for term in terms if term.kind == "column"}


def _numbers(
    sheets: Sequence[Cells], plan: ColumnPlan
) -> tuple[dict[str, np.ndarray], tuple[Any, ...] | None]:
    """Every column in use as floats, and the action's labels if those are words."""
    values, labels, declared = {}, None, _declared(plan)
    acted = {term.value for term in plan.action.values()}
    for name in plan.columns:
        words: list[Any] = [None] * len(sheets)
        worded = False
        if name in _label_column(plan):
            words = [sheet.action_words(name, bool(declared)) for sheet in sheets]
            worded = any(cells is not None for cells in words)
            worded |= any(isinstance(label, str) for label in declared or ())
        fix = "If the actions are labels, pass discrete=True (--discrete)." if name in acted else ""
        parts = [
            sheet.numbers(name, fix) if cells is None else cells
            for sheet, cells in zip(sheets, words, strict=True)
        ]
        values[name] = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if worded:
            values[name], labels = encode_actions(name, values[name], declared)
    return values, labels


def _stack(terms: dict[str, Expression], evaluate: Evaluator, rows: Rows) -> np.ndarray:
    stacked = np.empty((len(rows.step), len(terms)))
    for index, (name, term) in enumerate(terms.items()):
        values = evaluate(term)
        if term.kind != "column" and not within_range(values):
            infinite = np.abs(values) > limits.MAGNITUDE
            values = np.where(infinite, np.nan, values)
            rows.notices.append(
                f"{name!r} is infinite in {counted(np.count_nonzero(infinite), 'row')}, first in "
                f"{rows.locate(int(infinite.argmax()))}, and counts as missing there."
            )
        stacked[:, index] = values
    return stacked


def _left_out(table: Table, given: Recipe, plan: ColumnPlan) -> list[str]:
    notices = []
    if table.images:
        notices.append(f"Images were left out: {listed(table.images)}.")
    if not given.state and table.left_out:
        notices.append(
            f"Left out of the state, as a copy of the previous action: {listed(table.left_out)}. "
            "Name it in state to keep it."
        )
    likely = [name for name in table.names if re.fullmatch(r"episode(.?id|.?index)?", folded(name))]
    if likely and not plan.recipe.episode:
        notices.append(
            f"The log was read as one episode, though it has a column {likely[0]!r}. Name that "
            "with episode= (--episode), or lags will cross from one episode into the next."
        )
    return notices
