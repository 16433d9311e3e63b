"""One pass through a model's mechanisms, for one step of one episode under one hypothesis.

Every value is paired with whether it is known. A term that reads a gap in the log is left out.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from causalseq.scm.elimination import Plan, options
from causalseq.scm.noise import shocked
from causalseq.scm.simulation import shifted, started
from causalseq.scm.system import ModelVariable, System, Values, name_of

IMPOSSIBLE = -1e20  # finite, so that gradients and differences stay defined
_TOLERANCE = 1e-4


class Masked(NamedTuple):
    value: Any
    known: Any = True


MaskedValues = dict[str, Masked]


class Filled(NamedTuple):
    """Values by key; and by name, log probabilities and what the Kalman filter has yet to score.

    A miss is how far a variable's mechanism is from its logged value.
    """

    entries: MaskedValues
    scores: Values
    misses: MaskedValues


def shock_of(name: str) -> str:
    """Where `given` may hold the standard normals from which a variable is made."""
    return f"{name}[shock]"


def masked(system: System, logged: dict[str, np.ndarray]) -> MaskedValues:
    """Padded logs as entries. Gaps are filled with a logged value, at which gradients exist."""
    entries = {}
    for name, grid in logged.items():
        known = ~np.isnan(grid).reshape(*grid.shape[:2], -1).any(axis=-1)
        filler = grid[known][0] if known.any() else 0.0
        filled = np.where(known.reshape(known.shape + (1,) * (grid.ndim - 2)), grid, filler)
        entries[name] = Masked(filled.astype(system[name].kind), known)
    return entries


def first_given(system: System, given: MaskedValues) -> MaskedValues:
    """Step 0 of the logged variables, under the names of the constants that it tells."""
    return {f"{n}[0]" if system[n].timed else n: entry for n, entry in given.items()}


def fill(
    system: System,
    plan: Plan,
    variables: Sequence[ModelVariable],
    entries: MaskedValues,
    given: MaskedValues,
    step: Any,
    scored: Collection[str],
) -> Filled:
    """`entries` with `variables` added, given or computed, and the `scored` ones' scores."""
    entries, scores, misses = dict(entries), {}, {}
    for variable in variables:
        name = variable.name
        if name in given and name not in scored:
            entries[variable.key] = settled(plan, variable, given[name], step, entries)
            continue
        values = values_in(entries)
        outcome = system.outcome(variable, values)
        if shock_of(name) in given:
            outcome = shocked(outcome, given[shock_of(name)].value)
        informed = all_known(entries, variable.reads)
        if name not in given:
            entries[variable.key] = settled(
                plan, variable, Masked(outcome, informed), step, entries
            )
            continue
        value, known = given[name]
        score: Any
        if name in plan.gaussian.observed:
            score, misses[name] = 0.0, Masked(variable.cast(outcome) - value, known & informed)
        else:
            score = outcome.log_prob(value).sum() if variable.words else _match(outcome, value)
        absent = _stand_in(plan, variable, value)
        score = jnp.where(known & informed, score, absent)
        if variable.starts:  # its probability at step 0 is that of its initial value
            at_start = _match(values[f"{name}[0]"], value) if variable in plan.summed else absent
            score = jnp.where(step == 0, at_start, score)
        scores[name] = jnp.maximum(score, IMPOSSIBLE)
        entry = Masked(value, known if name in plan.logged else informed)
        entries[variable.key] = settled(plan, variable, entry, step, entries)
    return Filled(entries, scores, misses)


def with_past(system: System, plan: Plan, constants: MaskedValues) -> MaskedValues:
    """The entries before step 0."""
    return constants | {
        key: constants[origin] if origin else Masked(system[name_of(key)].zeros(), jnp.array(True))
        for key, origin in plan.past
    }


def unrolled(
    system: System,
    plan: Plan,
    constants: MaskedValues,
    series: MaskedValues,
    read: Callable[[MaskedValues, Any], Any],
) -> tuple[MaskedValues, Any]:
    """The constants and, for each step, `read(entries, step)`. All that is random is given."""

    def step(entries: MaskedValues, row: Any) -> tuple[MaskedValues, Any]:
        entries = fill(system, plan, plan.timed, entries, row[0], row[1], ()).entries
        return shifted(entries), read(entries, row[1])

    first = fill(system, plan, plan.constants, {}, constants, 1, ()).entries
    clock = jnp.arange(len(series[system.action].known))
    return first, jax.lax.scan(step, with_past(system, plan, first), (series, clock))[1]


def values_in(entries: MaskedValues) -> Values:
    return {key: entry.value for key, entry in entries.items()}


def all_known(entries: MaskedValues, keys: Sequence[str]) -> jax.Array:
    return reduce(jnp.logical_and, (entries[key].known for key in keys), jnp.array(True))


def settled(
    plan: Plan, variable: ModelVariable, entry: Masked, step: Any, entries: MaskedValues
) -> Masked:
    """A variable's entry in its own shape and kind, with its initial value at step 0."""
    if variable.name in plan.logged or not variable.starts:
        return Masked(variable.cast(entry.value), jnp.asarray(entry.known))
    value = started(variable, variable.cast(entry.value), step, values_in(entries))
    return Masked(value, jnp.where(step == 0, entries[f"{variable.name}[0]"].known, entry.known))


def _match(expected: Any, value: Any) -> jax.Array:
    """The log probability of `value` under a mechanism that has no noise."""
    close = jnp.allclose(jnp.asarray(expected) * 1.0, value * 1.0, _TOLERANCE, _TOLERANCE)
    return jnp.where(close, 0.0, IMPOSSIBLE)


def _stand_in(plan: Plan, variable: ModelVariable, value: Any) -> Any:
    """The score of a value that has no bearing on the log: a proper one, so that it drops out."""
    if variable.name in plan.logged:
        return 0.0
    return -math.log(options(variable)) if variable in plan.summed else -jnp.sum(value**2) / 2
