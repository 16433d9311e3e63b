"""Builds demonstrations from tables, whichever format those came from."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from causalseq.data import limits
from causalseq.data.categories import with_indicators
from causalseq.data.cells import Cells
from causalseq.data.checks import finish, within_range
from causalseq.data.conditions import kept_rows
from causalseq.data.demonstrations import Demonstrations
from causalseq.data.demonstrators import group_labels
from causalseq.data.evaluation import Evaluator
from causalseq.data.expressions import Expression
from causalseq.data.faults import with_faults
from causalseq.data.labels import Vocabulary, encode_actions, folded, lookalikes
from causalseq.data.plan import ColumnPlan
from causalseq.data.rows import Rows
from causalseq.data.selection import select_rows
from causalseq.data.table import END_FLAGS, Table
from causalseq.data.table_faults import faults_in_states, faults_in_table
from causalseq.data.timeline import Timeline
from causalseq.data.values import declared, label_column, read_values
from causalseq.phrases import counted, listed
from causalseq.progress import track


def assemble(tables: Sequence[Table], plan: ColumnPlan, predicting: bool) -> Demonstrations:
    """The demonstrations that `plan` makes of `tables`. If `predicting`, only states matter."""
    sheets, vocabulary = _load(tables, plan), Vocabulary()
    coded = [name for name in plan.columns + plan.group if name not in plan.episode + plan.time]
    cleared = [sheet.without(plan.recipe.missing, coded) for sheet in sheets]
    values, action_cells = read_values(cleared, plan, vocabulary)
    rows = Rows(sheets, plan, values)
    evaluate = Evaluator(rows.values, Timeline(rows.episode, rows.step), rows.time, vocabulary)
    kept, on_rows = kept_rows(plan, evaluate, predicting)
    action_labels, on_actions = _number_words(plan, rows, action_cells, kept)
    plan, on_categories = with_indicators(plan, evaluate, kept)
    limits.check_size(len(kept), len(plan.terms))
    evaluate = replace(evaluate, levels=plan.recipe.levels, known={})
    states, actions, extras = (
        _stack(terms, evaluate, rows, kept) for terms in (plan.state, plan.action, plan.extra)
    )
    if plan.recipe.discrete and action_labels is None:
        indices, action_labels = encode_actions(
            next(iter(plan.action)), actions[:, 0], declared(plan)
        )
        actions = indices[:, None]
    groups = group_labels(cleared, plan.group[0], rows, kept, predicting) if plan.group else None
    notices = [
        *dict.fromkeys(notice for table in tables for notice in table.notices),
        *_left_out(tables[0], plan),
        *on_actions + on_rows + on_categories + rows.notices,
        *lookalikes("episodes", rows.labels) + lookalikes("groups", groups or ()),
    ]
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
        notices=tuple(notices),
        skipped_images=tuple(dict.fromkeys(image for table in tables for image in table.images)),
        step_duration=rows.spacing,
        recipe=plan.recipe.record(),
        exogenous_names=plan.exogenous_names,
        group_labels=groups,
    )
    if predicting:
        faults = faults_in_states(plan, evaluate, kept, rows.locate)
        return with_faults(replace(demos, _keys=rows.keys()), faults)
    return with_faults(
        _only(demos, kept), faults_in_table(demos, plan, evaluate, kept, rows.locate)
    )


def _load(tables: Sequence[Table], plan: ColumnPlan) -> list[Cells]:
    sheets, rows = [], 0
    for table in track(tables, "Reading", len(tables)):
        columns = table.load([*plan.columns, *plan.episode, *plan.time, *plan.group])
        sheets.append(Cells(table, columns, plan.recipe.decimal))
        rows += sheets[-1].rows
        limits.check_size(rows, len(plan.terms))
    return sheets


def _number_words(
    plan: ColumnPlan, rows: Rows, cells: np.ndarray | None, kept: np.ndarray
) -> tuple[tuple[Any, ...] | None, list[str]]:
    """If the action's `cells` are words, number them in `rows`. Gives the labels, and notices."""
    if cells is None or (name := label_column(plan)) is None:
        return None, []
    indices, labels = encode_actions(name, cells[rows.origin], declared(plan), kept)
    rows.values["column", name] = indices
    notices = lookalikes("actions", labels)
    if any(("column", name) in term.sources for term in plan.state.values()):
        coding = listed([f"{label} = {index}" for index, label in enumerate(labels)])
        notices.append(f"In the state, the action's labels are numbered: {coding}.")
    return labels, notices


def _stack(
    terms: dict[str, Expression], evaluate: Evaluator, rows: Rows, kept: np.ndarray
) -> np.ndarray:
    stacked = np.empty((len(rows.step), len(terms)))
    for index, (name, term) in enumerate(terms.items()):
        values = evaluate(term) if kept.all() else np.where(kept, evaluate(term), np.nan)
        if term.kind != "column" and not within_range(values):
            infinite = np.abs(values) > limits.MAGNITUDE
            values = np.where(infinite, np.nan, values)
            rows.notices.append(
                f"{name!r} is infinite in {counted(np.count_nonzero(infinite), 'row')}, first in "
                f"{rows.locate(int(infinite.argmax()))}, and counts as missing there."
            )
        stacked[:, index] = values
    return stacked


def _only(demos: Demonstrations, kept: np.ndarray) -> Demonstrations:
    if kept.all():
        return finish(demos)
    places = np.flatnonzero(kept)
    between = (np.diff(places) - 1)[np.diff(demos.episode[places]) == 0].sum()
    return finish(select_rows(demos, places), left_out=int(between))


def _left_out(table: Table, plan: ColumnPlan) -> list[str]:
    notices = []
    if table.images:
        notices.append(f"Images were left out: {listed(table.images)}.")
    named = {*plan.columns, *(column.rpartition(".")[0] for column in plan.columns)}
    if copies := [key for key in table.left_out if key not in named]:
        notices.append(
            f"Left out of the state, as a copy of the previous action: {listed(copies)}. "
            "Name it in state to keep it."
        )
    if plan.recipe.episode:
        return notices
    one_episode = "The log was read as one episode, though it has a column"
    crossing = "or lags will cross from one episode into the next."
    if labels := [n for n in table.names if re.fullmatch(r"episode(.?id|.?index)?", folded(n))]:
        notices.append(
            f"{one_episode} {labels[0]!r}. Name that with episode= (--episode), {crossing}"
        )
    elif flags := [name for name in table.names if folded(name) in END_FLAGS]:
        notices.append(
            f"{one_episode} {flags[0]!r}. If that ends episodes, number them in a column and name "
            f"it with episode= (--episode), {crossing}"
        )
    return notices
