"""Reads the columns that a plan uses, from all its tables, as floats."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from causalseq.data.cells import Cells
from causalseq.data.expressions import Source
from causalseq.data.labels import Vocabulary, encode
from causalseq.data.plan import ColumnPlan
from causalseq.data.scope import origin

_STRAY = "Correct the cell, or if it means no value, list it in missing= (--missing)."


def read_values(
    sheets: Sequence[Cells], plan: ColumnPlan, vocabulary: Vocabulary
) -> tuple[dict[Source, np.ndarray], np.ndarray | None]:
    """Every column in use, and a discrete action's own cells if they are words.

    Such an action's numbers only tell its words apart, until it is known which rows count.
    """
    values, action_cells = {}, None
    for kind, name in plan.sources:
        if kind == "labels":
            values[kind, name] = _joined([sheet.labels(name, vocabulary) for sheet in sheets])
        elif name == label_column(plan) and (cells := _words(sheets, name, plan)) is not None:
            codes, action_cells = encode(cells)[0], cells
            values[kind, name] = np.where(codes < 0, np.nan, codes)
        else:
            fix = _fix_for_words(name, plan)
            values[kind, name] = _joined([sheet.numbers(name, fix, _STRAY) for sheet in sheets])
    return values, action_cells


def label_column(plan: ColumnPlan) -> str | None:
    """The column that holds a discrete action as it is, if there is one."""
    terms = plan.action.values() if plan.recipe.discrete else []
    return next((term.value for term in terms if term.kind == "column"), None)


def declared(plan: ColumnPlan) -> tuple[Any, ...] | None:
    return plan.recipe.discrete if isinstance(plan.recipe.discrete, tuple) else None


def _words(sheets: Sequence[Cells], name: str, plan: ColumnPlan) -> np.ndarray | None:
    labels = declared(plan) or ()
    words = [sheet.action_words(name, bool(labels)) for sheet in sheets]
    if all(cells is None for cells in words) and not any(isinstance(x, str) for x in labels):
        return None
    pairs = zip(sheets, words, strict=True)
    return _joined(
        [s.numbers(name, stray=_STRAY) if cells is None else cells for s, cells in pairs]
    )


def _fix_for_words(name: str, plan: ColumnPlan) -> str:
    if name in map(origin, plan.action.values()):
        return "If the actions are labels, pass discrete=True (--discrete)."
    if name in map(origin, plan.terms.values()):
        return f"If the column holds labels, pass categorical=[{name!r}] (--categorical)."
    return f"If the column holds labels, compare it with quoted text, as in {name} == 'text'."


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
