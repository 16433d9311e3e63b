"""Which rows `where` keeps, and what it chose them by."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from causalseq.data.evaluation import Evaluator
from causalseq.data.expressions import Expression
from causalseq.data.labels import lookalikes
from causalseq.data.plan import ColumnPlan
from causalseq.errors import InputError
from causalseq.phrases import counted, listed


def kept_rows(
    plan: ColumnPlan, evaluate: Evaluator, predicting: bool
) -> tuple[np.ndarray, list[str]]:
    """Which rows count, and notices. One that may not meet the condition is no evidence.

    To predict, the doubt goes the other way: a row is left out only if it plainly fails.
    """
    typed, notices = plan.recipe.where, _doubtful_text(plan, evaluate)
    if plan.where is None:
        if typed:
            notices.append(f"All rows count: this log lacks a column of the condition {typed!r}.")
        return np.ones(len(evaluate.time), dtype=bool), notices
    truth = evaluate(plan.where)
    kept = (truth != 0) & (predicting | ~np.isnan(truth))
    if not (kept.any() or predicting):
        raise InputError(" ".join([f"No row meets {typed!r}.", *(notices or ["Loosen it."])]))
    if left_out := np.count_nonzero(~kept):
        unknown = np.count_nonzero(~kept & np.isnan(truth))
        doubt = f", {unknown:,} of them for an empty cell" if unknown else ""
        notices.append(f"{typed!r} leaves out {left_out:,} of {counted(len(kept), 'row')}{doubt}.")
    return kept, notices


def cut_by(
    where: Expression, evaluate: Evaluator, chosen: Callable[[Expression], bool]
) -> np.ndarray:
    """The rows that fail the condition only through the `chosen` ones among its thresholds."""
    unknown = np.broadcast_to(np.nan, evaluate.time.shape)
    doubted = {term: unknown for term in _within(where) if term.is_threshold and chosen(term)}
    return (evaluate(where) == 0) & np.isnan(replace(evaluate, known=doubted)(where))


def _within(*terms: Expression) -> Iterator[Expression]:
    """Each term under these, once: derived columns may share parts many times over."""
    seen, waiting = set(terms), list(terms)
    while waiting:
        yield (term := waiting.pop())
        waiting += [part for part in dict.fromkeys(term.parts) if part not in seen]
        seen.update(term.parts)


def _doubtful_text(plan: ColumnPlan, evaluate: Evaluator) -> list[str]:
    """A notice for each quoted text that its column never holds, or also spells another way."""
    notices = []
    for term in _within(*plan.terms.values(), *filter(None, [plan.where])):
        sides = {part.unlagged.kind: part.unlagged for part in term.parts}
        if sides.keys() == {"labels", "text"}:
            codes, text = evaluate(sides["labels"]), sides["text"].value
            name, labels = sides["labels"].value, evaluate.vocabulary.labels(codes)
            if evaluate.vocabulary.code(text) not in codes:
                held = listed(list(map(repr, labels))) or "nothing"
                notices.append(f"{name!r} is never {text!r}: it holds {held}.")
            notices += lookalikes(f"labels of {name!r}", labels)
    return list(dict.fromkeys(notices))
