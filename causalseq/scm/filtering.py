"""The forward algorithm for one episode, derived from a model's own mechanisms.

A hypothesis is one value for the discrete constants and for the discrete latent variables of the
last `plan.reach` steps. Each step tries every value of the present ones, weighs the hypotheses by
the evidence, and merges those that differ only in what has become too old to matter.

Every value is paired with whether it is known. A term that reads a gap in the log is left out.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import logsumexp

from causalseq.scm.elimination import Plan, options
from causalseq.scm.simulation import shifted, started
from causalseq.scm.system import ModelVariable, System, Values, lag_of, name_of, node

IMPOSSIBLE = -1e20  # finite, so that gradients and differences stay defined
_TOLERANCE = 1e-4


class Masked(NamedTuple):
    value: Any
    known: Any = True


MaskedValues = dict[str, Masked]


class Hypotheses(NamedTuple):
    """Log weights, shaped (constants, recent steps), and the remembered values under each."""

    step: Any
    weights: Any
    entries: MaskedValues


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


def begin(system: System, plan: Plan, given: MaskedValues, scored: Collection[str]) -> Hypotheses:
    """The hypotheses before step 0, with weights that are not yet normalised."""

    def one(choice: MaskedValues) -> tuple[MaskedValues, jax.Array]:
        entries, scores = fill(system, plan, plan.constants, {}, given | choice, 1, scored)
        for key, origin in plan.past:
            entries[key] = entries[origin] if origin else Masked(system[name_of(key)].zeros())
        return entries, total(scores.values())

    choices, count = enumerated(plan, timed=False)
    entries, weights = jax.vmap(one, axis_size=count)(choices)
    windows = enumerated(plan, timed=True)[1] ** plan.reach
    entries, weights = jax.tree.map(
        lambda x: jnp.repeat(x[:, None], windows, 1), (entries, weights)
    )
    return Hypotheses(jnp.zeros((), jnp.int32), weights - math.log(windows), entries)


def branch(
    system: System, plan: Plan, state: Hypotheses, given: MaskedValues, scored: Collection[str]
) -> tuple[MaskedValues, Values]:
    """This step's entries and log probabilities, shaped (constants, recent steps, present)."""
    choices, count = enumerated(plan, timed=True)

    def one(entries: MaskedValues) -> tuple[MaskedValues, Values]:
        def under(choice: MaskedValues) -> tuple[MaskedValues, Values]:
            return fill(system, plan, plan.timed, entries, given | choice, state.step, scored)

        return jax.vmap(under, axis_size=count)(choices)

    constants, windows = state.weights.shape
    return jax.vmap(jax.vmap(one, axis_size=windows), axis_size=constants)(state.entries)


def weigh(plan: Plan, state: Hypotheses, scores: Collection[Any]) -> tuple[jax.Array, jax.Array]:
    """Normalised log weights after the evidence, and its log probability.

    Evidence that no hypothesis allows changes nothing.
    """
    before = jnp.repeat(state.weights[..., None], enumerated(plan, timed=True)[1], -1)
    after = jnp.maximum(before + total(scores), IMPOSSIBLE)
    evidence = logsumexp(after)
    unmoved = before - math.log(before.shape[-1])
    return jnp.where(possible(evidence), after - evidence, unmoved), evidence


def merge(state: Hypotheses, weights: jax.Array, entries: MaskedValues) -> Hypotheses:
    """The hypotheses a step later, summed over the oldest step that they remember."""
    constants, windows, count = weights.shape

    def oldest_first(array: Any) -> Any:
        return array.reshape(constants, count, windows, *array.shape[3:])

    kept = {key: entry for key, entry in shifted(entries).items() if key in state.entries}
    merged = weights[..., 0] if count == 1 else logsumexp(oldest_first(weights), axis=1)
    return Hypotheses(state.step + 1, merged, jax.tree.map(lambda x: oldest_first(x)[:, 0], kept))


def log_probability(
    system: System,
    plan: Plan,
    constants: MaskedValues,
    series: MaskedValues,
    scored: Collection[str],
    steps: int,
) -> jax.Array:
    """That of one episode's `scored` variables, with the discrete latent ones summed out."""
    state = begin(system, plan, constants, scored)
    recurrent = any(name_of(key) not in series for key, _ in plan.past)
    if not recurrent and not any(variable.timed for variable in plan.summed):
        # No step needs another's result, and without a loop gradients are many times cheaper.
        def under(entries: MaskedValues) -> jax.Array:
            return _all_steps(system, plan, entries, series, scored, steps)

        starts = jax.tree.map(lambda x: x[:, 0], state.entries)
        return logsumexp(
            state.weights[:, 0] + jax.vmap(under, axis_size=len(state.weights))(starts)
        )

    def step(state: Hypotheses, given: MaskedValues) -> tuple[Hypotheses, jax.Array]:
        entries, scores = branch(system, plan, state, given, scored)
        weights, evidence = weigh(plan, state, scores.values())
        return merge(state, weights, entries), evidence

    return jax.lax.scan(step, state, series, length=steps)[1].sum()


def fill(
    system: System,
    plan: Plan,
    variables: Sequence[ModelVariable],
    entries: MaskedValues,
    given: MaskedValues,
    step: Any,
    scored: Collection[str],
) -> tuple[MaskedValues, Values]:
    """`entries` with `variables` added, given or computed, and the scored ones' log probability."""
    entries, scores = dict(entries), {}
    for variable in variables:
        name = variable.name
        if name in given and name not in scored:
            entries[variable.key] = _settled(plan, variable, given[name], step, entries)
            continue
        values = values_in(entries)
        outcome = system.outcome(variable, values)
        informed = jnp.all(jnp.array([True, *(entries[key].known for key in variable.reads)]))
        if name not in given:
            entries[variable.key] = _settled(
                plan, variable, Masked(outcome, informed), step, entries
            )
            continue
        value, known = given[name]
        score = outcome.log_prob(value).sum() if variable.words else _match(outcome, value)
        absent = _stand_in(plan, variable, value)
        score = jnp.where(known & informed, score, absent)
        if variable.starts:  # its probability at step 0 is that of its initial value
            at_start = _match(values[f"{name}[0]"], value) if variable in plan.summed else absent
            score = jnp.where(step == 0, at_start, score)
        scores[name] = jnp.maximum(score, IMPOSSIBLE)
        entry = Masked(value, known if name in plan.logged else informed)
        entries[variable.key] = _settled(plan, variable, entry, step, entries)
    return entries, scores


def values_in(entries: MaskedValues) -> Values:
    return {key: entry.value for key, entry in entries.items()}


def total(scores: Collection[Any]) -> jax.Array:
    return sum(scores, jnp.zeros(()))


def possible(evidence: Any) -> Any:
    return evidence > IMPOSSIBLE / 10


def enumerated(plan: Plan, timed: bool) -> tuple[MaskedValues, int]:
    """Every joint value of the summed constants, or of the summed others, and their number."""
    variables = [variable for variable in plan.summed if variable.timed == timed]
    counts = [options(variable) for variable in variables]
    picks = np.indices(counts).reshape(len(counts), math.prod(counts))
    choices = {}
    for variable, pick in zip(variables, picks, strict=True):
        table = np.array(list(itertools.product(variable.levels or (), repeat=variable.size)))
        values: Any = table[pick].reshape(-1, *variable.shape).astype(variable.kind)
        choices[variable.name] = Masked(values, np.ones(len(pick), bool))
    return choices, math.prod(counts)


def _settled(
    plan: Plan, variable: ModelVariable, entry: Masked, step: Any, entries: MaskedValues
) -> Masked:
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


def _all_steps(
    system: System,
    plan: Plan,
    starts: MaskedValues,
    series: MaskedValues,
    scored: Collection[str],
    steps: int,
) -> jax.Array:
    clock = jnp.arange(steps)
    past = {}
    for key, _ in plan.past:
        variable = system[name_of(key)]
        whole = jax.vmap(lambda entry, t, v=variable: _settled(plan, v, entry, t, starts))(
            series[variable.name], clock
        )
        before = [starts[node(variable.name, lag)] for lag in range(lag_of(key), 0, -1)]
        past[key] = jax.tree.map(
            lambda rest, *first: jnp.concatenate([jnp.stack(first), rest])[:steps], whole, *before
        )

    def step(past: MaskedValues, given: MaskedValues, t: Any) -> jax.Array:
        return total(fill(system, plan, plan.timed, starts | past, given, t, scored)[1].values())

    return jax.vmap(step)(past, series, clock).sum()
