"""The forward algorithm for one episode, derived from a model's own mechanisms.

A hypothesis is one value for the discrete constants and for the discrete latent variables of the
last `plan.reach` steps. Each step tries every value of the present ones, weighs the hypotheses by
the evidence, and merges those that differ only in what has become too old to matter. Under each
hypothesis, a Kalman filter follows the linear-Gaussian latent variables.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import logsumexp

from causalseq.scm.elimination import Plan, options
from causalseq.scm.entries import IMPOSSIBLE, Masked, MaskedValues, fill, settled, with_past
from causalseq.scm.kalman_step import filtered
from causalseq.scm.simulation import shifted
from causalseq.scm.system import System, Values, lag_of, name_of, node


class Hypotheses(NamedTuple):
    """Log weights, shaped (constants, recent steps), and the remembered values under each."""

    step: Any
    weights: Any
    entries: MaskedValues
    covariance: Any


class Branches(NamedTuple):
    """One step's results, shaped (constants, recent steps, present)."""

    entries: MaskedValues
    scores: Values
    covariance: Any


def begin(system: System, plan: Plan, given: MaskedValues, scored: Collection[str]) -> Hypotheses:
    """The hypotheses before step 0, with weights that are not yet normalised."""

    def one(choice: MaskedValues) -> tuple[MaskedValues, jax.Array, jax.Array]:
        opened = partial(with_past, system, plan)
        entries, scores, covariance = filtered(
            system, plan, plan.constants, ({}, jnp.zeros((0, 0))), given | choice, 1, scored, opened
        )
        return opened(entries), total(scores.values()), covariance

    choices, count = enumerated(plan, timed=False)
    windows = enumerated(plan, timed=True)[1] ** plan.reach
    entries, weights, covariance = jax.tree.map(
        lambda x: jnp.repeat(x[:, None], windows, 1), jax.vmap(one, axis_size=count)(choices)
    )
    return Hypotheses(jnp.zeros((), jnp.int32), weights - math.log(windows), entries, covariance)


def branch(
    system: System, plan: Plan, state: Hypotheses, given: MaskedValues, scored: Collection[str]
) -> Branches:
    choices, count = enumerated(plan, timed=True)

    def one(*belief: Any) -> Any:
        def under(choice: MaskedValues) -> Any:
            return filtered(
                system, plan, plan.timed, belief, given | choice, state.step, scored, shifted
            )

        return jax.vmap(under, axis_size=count)(choices)

    return Branches(*jax.vmap(jax.vmap(one))(state.entries, state.covariance))


def weigh(plan: Plan, state: Hypotheses, scores: Collection[Any]) -> tuple[jax.Array, jax.Array]:
    """Normalised log weights after the evidence, and its log probability.

    Evidence that no hypothesis allows changes nothing.
    """
    before = jnp.repeat(state.weights[..., None], enumerated(plan, timed=True)[1], -1)
    after = jnp.maximum(before + total(scores), IMPOSSIBLE)
    if after.size == 1:  # exponentials would be most of a Kalman step's cost
        return jnp.zeros_like(after), after.sum()
    evidence = logsumexp(after)
    unmoved = before - math.log(before.shape[-1])
    return jnp.where(possible(evidence), after - evidence, unmoved), evidence


def merge(state: Hypotheses, weights: jax.Array, branches: Branches) -> Hypotheses:
    """The hypotheses a step later, summed over the oldest step that they remember."""
    constants, windows, count = weights.shape

    def oldest_first(array: Any) -> Any:
        return array.reshape(constants, count, windows, *array.shape[3:])

    kept = {key: x for key, x in shifted(branches.entries).items() if key in state.entries}
    merged = weights[..., 0] if count == 1 else logsumexp(oldest_first(weights), axis=1)
    belief = jax.tree.map(lambda x: oldest_first(x)[:, 0], (kept, branches.covariance))
    return Hypotheses(state.step + 1, merged, *belief)


# Compiled even within other compiled code, so that its many uses are traced once.
@partial(jax.jit, static_argnames=("scored", "by_step"))
def log_probabilities(
    system: System,
    plan: Plan,
    constants: MaskedValues,
    series: MaskedValues,
    scored: frozenset[str],
    by_step: bool = False,
) -> jax.Array:
    """Terms whose sum is that of one episode's `scored` variables, with the latent ones summed out.

    With `by_step`, each is one step's given those before it. The first has the constants' too.
    """
    state = begin(system, plan, constants, scored)
    if plan.gaussian.latent or any(variable.timed for variable in plan.summed):
        return _forward(system, plan, state, series, scored)[0]

    # No step needs another's score, and outside a loop gradients are many times cheaper.
    def under(entries: MaskedValues, weight: jax.Array) -> jax.Array:
        return _all_steps(system, plan, entries, series, scored).at[0].add(weight)

    terms = jax.vmap(under)(*jax.tree.map(lambda x: x[:, 0], (state.entries, state.weights)))
    if not by_step:
        return logsumexp(terms.sum(1))[None]
    return jnp.diff(logsumexp(terms.cumsum(1), 0), prepend=0) if plan.summed else terms[0]


def draw_summed(
    system: System,
    plan: Plan,
    constants: MaskedValues,
    series: MaskedValues,
    scored: Collection[str],
    key: jax.Array,
) -> tuple[MaskedValues, MaskedValues]:
    """A posterior draw of the discrete constants, and of the others, by sampling backward."""
    weights = _forward(system, plan, begin(system, plan, constants, scored), series, scored)[1]
    steps, _, windows, count = weights.shape
    first, second = jax.random.split(key)
    pick = jax.random.categorical(first, weights[-1].ravel())
    constant, last = jnp.divmod(pick, windows * count)

    def earlier(window: jax.Array, row: Any) -> tuple[jax.Array, jax.Array]:
        oldest = jnp.argmax(row.reshape(count, windows)[:, window])
        return jnp.divmod(oldest * windows + window, count)

    noisy = weights[:-1, constant].reshape(steps - 1, windows * count)
    noisy += jax.random.gumbel(second, noisy.shape)
    path = jnp.append(jax.lax.scan(earlier, last // count, noisy, reverse=True)[1], last % count)
    return (
        jax.tree.map(lambda x: jnp.asarray(x)[constant], enumerated(plan, timed=False)[0]),
        jax.tree.map(lambda x: jnp.asarray(x)[path], enumerated(plan, timed=True)[0]),
    )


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


def _forward(
    system: System, plan: Plan, state: Hypotheses, series: MaskedValues, scored: Collection[str]
) -> tuple[jax.Array, jax.Array]:
    """By step: the log probability of its evidence, and the branches' log weights after it."""

    def step(state: Hypotheses, given: MaskedValues) -> tuple[Hypotheses, Any]:
        branches = branch(system, plan, state, given, scored)
        weights, evidence = weigh(plan, state, branches.scores.values())
        return merge(state, weights, branches), (evidence, weights)

    return jax.lax.scan(step, state, series)[1]


def _all_steps(
    system: System,
    plan: Plan,
    starts: MaskedValues,
    series: MaskedValues,
    scored: Collection[str],
) -> jax.Array:
    clock = jnp.arange(steps := len(series[system.action].known))
    past = {}
    if remembered := [key for key, _ in plan.past if name_of(key) not in series]:

        def onward(entries: MaskedValues, row: Any) -> tuple[MaskedValues, MaskedValues]:
            given, t = row
            following = shifted(
                fill(system, plan, plan.timed, starts | entries, given, t, ()).entries
            )
            return {key: following[key] for key in entries}, {k: entries[k] for k in remembered}

        past = jax.lax.scan(onward, {key: starts[key] for key, _ in plan.past}, (series, clock))[1]
    for key in (key for key, _ in plan.past if key not in remembered):
        variable = system[name_of(key)]
        whole = jax.vmap(lambda entry, t, v=variable: settled(plan, v, entry, t, starts))(
            series[variable.name], clock
        )
        before = [starts[node(variable.name, lag)] for lag in range(lag_of(key), 0, -1)]
        past[key] = jax.tree.map(
            lambda rest, *first: jnp.concatenate([jnp.stack(first), rest])[:steps], whole, *before
        )

    def step(past: MaskedValues, given: MaskedValues, t: Any) -> jax.Array:
        return total(
            fill(system, plan, plan.timed, starts | past, given, t, scored).scores.values()
        )

    return jax.vmap(step)(past, series, clock)
