"""Categorical columns, as an indicator for each label but the first."""

from dataclasses import replace

import numpy as np

from causalseq.data import limits
from causalseq.data.checks import check_names
from causalseq.data.evaluation import Evaluator
from causalseq.data.expressions import Expression
from causalseq.data.labels import lookalikes
from causalseq.data.plan import ColumnPlan
from causalseq.data.scope import at_lag, indicator
from causalseq.errors import InputError
from causalseq.phrases import counted, listed


def with_indicators(
    plan: ColumnPlan, evaluate: Evaluator, kept: np.ndarray
) -> tuple[ColumnPlan, list[str]]:
    """The plan with each categorical column spelt out, and notices. Known levels are kept."""
    levels, notices = dict(plan.recipe.levels), []
    for name, category in plan.categories.items():
        codes = evaluate(category.parts[0])[kept]
        seen = evaluate.vocabulary.labels(codes)
        if name not in levels:
            _check_count(name, len(seen))
            levels[name] = seen
            notices += lookalikes(f"labels of {name!r}", seen)
            if len(seen) > 1:
                notices.append(f"The indicators of {name!r} are relative to {seen[0]!r}.")
        elif new := [label for label in seen if label not in levels[name]]:
            rows = np.isin(codes, list(map(evaluate.vocabulary.code, new))).sum()
            notices.append(
                f"In {counted(rows, 'row')}, {name!r} has a label that the fitted log lacks "
                f"({listed(list(map(repr, new)))}), and counts as missing."
            )

    def spelt_out(terms: dict[str, Expression]) -> list[tuple[str, Expression]]:
        spelt: list[tuple[str, Expression]] = []
        for name, term in terms.items():
            if (category := term.unlagged).kind != "category":
                spelt.append((name, term))
                continue
            labels = levels[category.value]
            parts = {f"{category.value}={x}": indicator(category, x) for x in labels[1:] or labels}
            spelt += at_lag(parts, 0 if term is category else term.value).items()
        return spelt

    state, extra = spelt_out(plan.state), spelt_out(plan.extra)
    check_names([name for name, _ in state], list(plan.action), [name for name, _ in extra])
    recipe = replace(plan.recipe, levels=levels)
    return replace(plan, recipe=recipe, state=dict(state), extra=dict(extra)), notices


def _check_count(name: str, count: int) -> None:
    if count == 0:
        raise InputError(f"The categorical column {name!r} never has a value. Check the column.")
    if count > limits.CATEGORIES:
        raise InputError(
            f"The categorical column {name!r} has {count:,} labels, and the limit is "
            f"{limits.CATEGORIES}. If it is a quantity, leave it out of categorical."
        )
