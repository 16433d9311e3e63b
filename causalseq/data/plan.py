"""Turns the names in a recipe into terms over a table's columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from causalseq.data import limits
from causalseq.data.checks import check_names
from causalseq.data.expressions import Expression, Source, parse
from causalseq.data.recipe import Recipe
from causalseq.data.scope import Scope, Terms, origin
from causalseq.data.table import Table
from causalseq.errors import InputError, NoSuchColumn
from causalseq.phrases import listed


@dataclass
class ColumnPlan:
    """How to compute each column of the demonstrations.

    Attributes:
        recipe: The recipe, with the source's own roles filled in and vectors spelt out.
        state, action, extra: The term behind each name.
        episode, time, group: The table's columns for these roles.
        where: The condition that a row must meet, if there is one that the table can answer.
        categories: The term that gives each categorical column's labels.
        exogenous: The origins of the columns that no action affects.
    """

    recipe: Recipe
    state: dict[str, Expression]
    action: dict[str, Expression]
    extra: dict[str, Expression]
    episode: list[str]
    time: list[str]
    group: list[str]
    where: Expression | None
    categories: dict[str, Expression]
    exogenous: set[Any]

    @property
    def terms(self) -> dict[str, Expression]:
        return self.state | self.action | self.extra

    @property
    def sources(self) -> list[Source]:
        """The table's columns that the terms and the condition read, and how."""
        terms = [*self.terms.values(), *filter(None, [self.where])]
        return list(dict.fromkeys(source for term in terms for source in term.sources))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for _, column in self.sources))

    @property
    def exogenous_names(self) -> tuple[str, ...]:
        return tuple(name for name, term in self.terms.items() if origin(term) in self.exogenous)


def make_plan(table: Table, recipe: Recipe, states_only: bool = False) -> ColumnPlan:
    """Look up every name of `recipe`. With `states_only`, whatever no state needs may be absent."""
    recipe = recipe.completed(table.roles)
    for role, names in (("state", recipe.state), ("action", recipe.action)):
        if not names:
            raise InputError(
                f"Say which columns of {table.source} are the {role}, with {role}= (--{role}). "
                f"It has {listed(list(filter(None, table.names)), 20)}."
            )
    scope = Scope(table, recipe, lenient=states_only)
    state = scope.inputs(recipe.state)
    action = scope.terms(recipe.action, optional=states_only)
    extra = scope.inputs(recipe.extra, optional=states_only)
    limits.check_size(0, len(state + action + extra))
    check_names(*([name for name, _ in role] for role in (state, action, extra)))
    recipe = replace(
        recipe,
        state=tuple(dict(state)),
        action=tuple(dict(action)),
        extra=tuple(dict(extra)),
        discrete=_discrete(table, recipe, action),
    )
    _check_roles(state, action, bool(recipe.discrete))
    where = _condition(scope, recipe.where, optional=states_only)
    # Rows that stand alone need no order. Otherwise a missing key would corrupt lags silently.
    alone = states_only and not any(term.spans_steps for _, term in state)
    episode, time = (scope.keys(names, alone) for names in (recipe.episode, recipe.time))
    if (
        where
        and where.spans_steps
        and ((recipe.episode and not episode) or (recipe.time and not time))
    ):
        where = None
    if both := set(episode) & set(time):
        raise InputError(f"{both.pop()!r} is both the episode and the time. Drop one.")
    group = scope.keys(recipe.group, states_only) if episode or not recipe.episode else []
    if len(group) > 1:
        raise InputError(f"group must be one column, and {recipe.group[0]!r} is a vector.")
    used = {origin(term) for _, term in state + extra}
    bare = {part for _, term in state + extra for part in (term.unlagged, *term.unlagged.parts)}
    if not states_only:
        _check_among("categorical", recipe.categorical, scope, used, action)
        _check_among("exogenous", recipe.exogenous, scope, used, action)
    plan = ColumnPlan(
        recipe,
        *(dict(state), dict(action), dict(extra), episode, time, group, where),
        categories={name: term for name, term in scope.categories.items() if term in bare},
        exogenous={origin(term) for _, term in scope.terms(recipe.exogenous, states_only)},
    )
    if not any(term.sources for term in plan.terms.values()):
        raise InputError(f"The state and the action read no column of {table.source}. Name some.")
    return plan


def _condition(scope: Scope, where: str | None, optional: bool) -> Expression | None:
    try:
        return parse("choose rows", where, scope.single) if where else None
    except NoSuchColumn as error:
        if optional:
            return None
        raise NoSuchColumn(f"Cannot choose rows by {where!r}: {error}") from None


def _discrete(table: Table, recipe: Recipe, action: Terms) -> bool | tuple[Any, ...] | None:
    """What the user says of the action's labels, or else what the source does."""
    columns = [term.value for _, term in action if term.kind == "column"]
    labelled = [column for column in columns if column in table.labelled]
    if not labelled or recipe.discrete not in (None, True):
        return recipe.discrete
    if len(action) > 1:
        raise InputError(
            f"The action space of {table.source} is {table.action_space}, with labels in "
            f"{listed(labelled)}, but an action is one label or else all quantities. Choose from "
            f"{listed(list(dict(action)))} with action= (--action), or combine labels with derive."
        )
    return table.labelled[labelled[0]]


def _check_among(
    argument: str, names: Sequence[str], scope: Scope, used: set[Any], action: Terms
) -> None:
    """Refuse a name that is not among the state and extra columns."""
    acted = {origin(term) for _, term in action if term.kind != "lag"}
    for name in names:
        origins = {origin(term) for term in scope.find(name).values()}
        if origins & acted and (argument == "exogenous" or not origins & used):
            fix = "Drop it." if argument == "exogenous" else "Use discrete=True (--discrete)."
            raise InputError(f"{argument} names {name!r}, which is the action. {fix}")
        if not origins & used:
            raise InputError(
                f"{argument} names {name!r}, which is not a state or extra column. Add it to "
                "state= (--state) if the expert saw it, or else to extra= (--extra)."
            )


def _check_roles(state: Terms, action: Terms, discrete: bool) -> None:
    acted = {term.value for _, term in action if term.kind == "column"}
    for name, term in state:
        if term.kind == "lag" and term.value < 0:
            raise InputError(
                f"The state {name!r} lies in the future, which no expert sees. Use [t-1] for the "
                "step before."
            )
        if not term.spans_steps and (column := origin(term)) in acted:
            check_names([column], [column], [])
    if discrete and len(action) > 1:
        raise InputError(
            f"A discrete action is one column of labels, but action names {len(action)}: "
            f"{listed(list(dict(action)))}. Choose one, or combine them with derive."
        )
