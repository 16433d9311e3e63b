"""Turns the names in a recipe into terms over a table's columns."""

from dataclasses import dataclass, replace

from causalseq.data.checks import check_names
from causalseq.data.expressions import Expression, parse, split_lag
from causalseq.data.recipe import Recipe
from causalseq.data.table import NoSuchColumn, Table
from causalseq.errors import InputError
from causalseq.phrases import listed


@dataclass
class ColumnPlan:
    """How to compute each column of the demonstrations.

    Attributes:
        recipe: The recipe, with the source's own roles filled in and vectors spelt out.
        state, action, extra: The term behind each name.
        episode, time: The table's columns for these roles.
    """

    recipe: Recipe
    state: dict[str, Expression]
    action: dict[str, Expression]
    extra: dict[str, Expression]
    episode: list[str]
    time: list[str]

    @property
    def columns(self) -> list[str]:
        """The table's columns that the terms read."""
        terms = (self.state | self.action | self.extra).values()
        return list(dict.fromkeys(column for term in terms for column in term.columns))


def make_plan(table: Table, recipe: Recipe, states_only: bool = False) -> ColumnPlan:
    """Look up every name of `recipe`. With `states_only`, whatever no state needs may be absent."""
    recipe = recipe.completed(table.roles)
    for role, names in (("state", recipe.state), ("action", recipe.action)):
        if not names:
            raise InputError(
                f"Say which columns of {table.source} are the {role}, with {role}= (--{role}). "
                f"It has {listed(list(filter(None, table.names)), 20)}."
            )
    scope = _Scope(table)
    for name, expression in recipe.derive.items():
        try:
            scope.derived[name] = parse(name, expression, scope.single)
        except NoSuchColumn as error:
            if not states_only:
                raise NoSuchColumn(f"Cannot derive {name!r}: {error}") from None
            scope.underivable[name] = error

    state = scope.terms(recipe.state)
    action = scope.terms(recipe.action, optional=states_only)
    extra = scope.terms(recipe.extra, optional=states_only)
    check_names(*([name for name, _ in role] for role in (state, action, extra)))
    _check_roles(state, action, bool(recipe.discrete))
    spelt = replace(
        recipe, state=tuple(dict(state)), action=tuple(dict(action)), extra=tuple(dict(extra))
    )
    # Rows that stand alone need no order. Otherwise a missing key would corrupt lags silently.
    alone = states_only and not any(term.spans_steps for _, term in state)
    episode, time = (scope.keys(names, alone) for names in (recipe.episode, recipe.time))
    if both := set(episode) & set(time):
        raise InputError(f"{both.pop()!r} is both the episode and the time. Drop one.")
    plan = ColumnPlan(spelt, dict(state), dict(action), dict(extra), episode, time)
    if not plan.columns:
        raise InputError(f"The state and the action read no column of {table.source}. Name some.")
    return plan


def _check_roles(
    state: list[tuple[str, Expression]], action: list[tuple[str, Expression]], discrete: bool
) -> None:
    acted = {term.value for _, term in action if term.kind == "column"}
    for name, term in state:
        if term.kind == "lag" and term.value < 0:
            raise InputError(
                f"The state {name!r} lies in the future, which no expert sees. Use [t-1] for the "
                "step before."
            )
        if term.kind == "column" and term.value in acted:
            check_names([term.value], [term.value], [])
    if discrete and len(action) > 1:
        raise InputError(
            f"A discrete action is one column of labels, but action names {len(action)}: "
            f"{listed(list(dict(action)))}. Choose one, or combine them with derive."
        )


class _Scope:
    """The names in reach: derived columns first, then the table's."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.derived: dict[str, Expression] = {}
        self.underivable: dict[str, NoSuchColumn] = {}

    def find(self, name: str) -> dict[str, Expression]:
        if found := self._literal(name):
            return found
        base, lag = split_lag(name)
        if not (found := self._literal(base)):
            raise self.underivable.get(base) or self.table.missing(base, self.derived)
        if lag == 0:
            return found
        return {
            f"{part}[t{-lag:+}]": Expression("lag", term, value=lag) for part, term in found.items()
        }

    def _literal(self, name: str) -> dict[str, Expression]:
        if name in self.derived:
            return {name: self.derived[name]}
        return {
            part: Expression("column", value=key) for part, key in self.table.find(name).items()
        }

    def single(self, name: str) -> Expression:
        found = self.find(name)
        if len(found) > 1:
            raise InputError(f"{name!r} is a vector. Name one of its parts: {listed(list(found))}.")
        return found.popitem()[1]

    def terms(self, names: tuple[str, ...], optional: bool = False) -> list[tuple[str, Expression]]:
        terms: list[tuple[str, Expression]] = []
        for name in names:
            try:
                terms += self.find(name).items()
            except NoSuchColumn:
                if not optional:
                    raise
                terms.append((name, Expression("number", value=float("nan"))))
        return terms

    def keys(self, names: tuple[str, ...], optional: bool) -> list[str]:
        if optional and not all(map(self.table.find, names)):
            return []
        terms = self.terms(names)
        for name, term in terms:
            if term.kind != "column":
                raise InputError(
                    f"{name!r} is lagged or derived, but episode and time must be columns of "
                    f"{self.table.source}. Name the columns that it comes from."
                )
        return list(dict.fromkeys(term.value for _, term in terms))
