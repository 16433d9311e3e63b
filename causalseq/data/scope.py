"""The names in reach of a recipe: derived columns first, then the table's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from causalseq.data.expressions import Expression, parse, split_lag
from causalseq.data.recipe import Recipe
from causalseq.data.table import Table
from causalseq.errors import InputError, NoSuchColumn
from causalseq.lags import index_text
from causalseq.phrases import listed

Terms = list[tuple[str, Expression]]


def origin(term: Expression) -> Any:
    """The table's column, or the derived term, that a term repeats, lags or indicates."""
    if term.kind in ("lag", "category") or (term.parts and term.parts[0].kind == "category"):
        return origin(term.parts[0])
    return term.value if term.kind in ("column", "labels") else term


def _lag_of(term: Expression) -> int:
    return term.value + _lag_of(term.parts[0]) if term.kind == "lag" else 0


def indicator(category: Expression, label: Any) -> Expression:
    """1 where a categorical column has this label, and 0 where it has another."""
    return Expression("compare", category, Expression("text", value=label), value=np.equal)


def at_lag(terms: dict[str, Expression], lag: int) -> dict[str, Expression]:
    if lag == 0:
        return terms
    return {n + index_text(lag): Expression("lag", term, value=lag) for n, term in terms.items()}


class Scope:
    """If `lenient`, a column that cannot be derived is refused only once it is needed."""

    def __init__(self, table: Table, recipe: Recipe, lenient: bool) -> None:
        self.table = table
        self.derived: dict[str, Expression] = {}
        self.underivable: dict[str, NoSuchColumn] = {}
        for name, expression in recipe.derive.items():
            try:
                self.derived[name] = parse(f"derive {name!r}", expression, self.single)
            except NoSuchColumn as error:
                if not lenient:
                    raise NoSuchColumn(f"Cannot derive {name!r}: {error}") from None
                self.underivable[name] = error
        columns = [split_lag(name)[0] for name in recipe.categorical]
        labelled = dict(self.terms(columns, optional=lenient))
        origins = set(map(origin, labelled.values()))
        labelled |= {name: term for name, term in self.derived.items() if origin(term) in origins}
        self.absent_categories = {name for name, term in labelled.items() if not term.sources}
        self.categories = {
            name: Expression("category", term.as_labels(), value=name)
            for name, term in labelled.items()
            if term.sources
        }

    def find(self, name: str) -> dict[str, Expression]:
        """The terms that a name stands for: several, if it is a vector's."""
        if found := self._literal(name):
            return found
        base, lag = split_lag(name)
        if not (found := self._literal(base)):
            raise self.table.missing(base, self.derived)
        return at_lag(found, lag)

    def _literal(self, name: str) -> dict[str, Expression]:
        if name in self.underivable:  # The table's own column of that name is not the one meant.
            raise self.underivable[name]
        if name in self.derived:
            return {name: self.derived[name]}
        return {
            part: self.derived.get(part) or Expression("column", value=key)
            for part, key in self.table.find(name).items()
        }

    def single(self, name: str) -> Expression:
        found = self.find(name)
        if len(found) > 1:
            raise InputError(f"{name!r} is a vector. Name one of its parts: {listed(list(found))}.")
        return found.popitem()[1]

    def terms(self, names: Sequence[str], optional: bool = False) -> Terms:
        terms: Terms = []
        for name in names:
            try:
                terms += self.find(name).items()
            except NoSuchColumn:
                if not optional:
                    raise
                terms.append((name, Expression("number", value=float("nan"))))
        return terms

    def inputs(self, names: Sequence[str], optional: bool = False) -> Terms:
        """As `terms`, where a column may be categorical, or an indicator such as `gear=high`."""
        categories = {
            (origin(term), _lag_of(term.parts[0])): term
            for term in reversed(self.categories.values())
        }
        inputs: Terms = []
        for name in names:
            base, lag = split_lag(name)
            if column := next((c for c in self.categories if base.startswith(f"{c}=")), None):
                term = indicator(self.categories[column], base[len(column) + 1 :])
                inputs += at_lag({base: term}, lag).items()
                continue
            absent = next((c for c in self.absent_categories if base.startswith(f"{c}=")), None)
            for part, term in self.terms([absent if absent and not optional else name], optional):
                typed = lag if term.kind == "lag" else 0  # A column's own name may end in [t-1].
                if category := categories.get((origin(term), _lag_of(term) - typed)):
                    term = Expression("lag", category, value=typed) if typed else category
                inputs.append((part, term))
        return inputs

    def keys(self, names: Sequence[str], optional: bool) -> list[str]:
        if optional and not all(map(self.table.find, names)):
            return []
        terms = self.terms(names)
        for name, term in terms:
            if term.kind != "column":
                raise InputError(
                    f"{name!r} is lagged or derived, but episode, time and group must be columns "
                    f"of {self.table.source}. Name the columns that it comes from."
                )
        return list(dict.fromkeys(term.value for _, term in terms))
