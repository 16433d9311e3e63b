"""One step of a Kalman filter whose matrices are the Jacobians of a model's mechanisms.

The entries hold the mean of the filter's state z. With standard normal shocks e, a step is affine:

    miss = miss(0) + H (z, e)     which the log says is zero
    z′   = z′(0)   + F (z, e)
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import block_diag

from causalseq.scm.elimination import Plan
from causalseq.scm.entries import Filled, Masked, MaskedValues, fill, shock_of
from causalseq.scm.system import ModelVariable, System, Values
from causalseq.stats import kalman


def shaken(plan: Plan, variables: Sequence[ModelVariable]) -> list[ModelVariable]:
    """Those whose shocks the filter sums over."""
    names = plan.gaussian.latent | plan.gaussian.observed
    return [variable for variable in variables if variable.words and variable.name in names]


def filtered(
    system: System,
    plan: Plan,
    variables: Sequence[ModelVariable],
    belief: tuple[MaskedValues, jax.Array],
    given: MaskedValues,
    step: Any,
    scored: Collection[str],
    onward: Callable[[MaskedValues], MaskedValues],
) -> tuple[MaskedValues, Values, jax.Array]:
    """`fill`'s entries and scores given this step's evidence, and the next state's covariance.

    Args:
        belief: The entries so far, and the covariance of those that are carried.
        given: Any shocks in it are the means of those that the filter sums over.
        onward: From this step's entries to those that the next one starts with.
    """
    (entries, covariance), part = belief, plan.gaussian
    if not part.latent:
        return *fill(system, plan, variables, entries, given, step, scored)[:2], covariance
    carried = [key for key in part.carried if key in entries]
    noisy = shaken(plan, variables)
    zero, unravel = ravel_pytree(
        ([jnp.zeros_like(entries[key].value) for key in carried], [v.zeros() for v in noisy])
    )

    def run(point: jax.Array) -> Filled:
        moves, shocks = unravel(point)
        by_key = dict(zip(carried, moves, strict=True))
        by_key |= {initial: by_key[key] for initial, key in part.twins if key in by_key}
        moved = {k: Masked(entries[k].value + x, entries[k].known) for k, x in by_key.items()}
        nudged = {
            (key := shock_of(v.name)): Masked(x + given.get(key, Masked(0.0)).value)
            for v, x in zip(noisy, shocks, strict=True)
        }
        return fill(system, plan, variables, entries | moved, given | nudged, step, scored)

    def linear(point: jax.Array) -> tuple[tuple[jax.Array, Values], Filled]:
        filled = run(point)
        following = onward(filled.entries)
        state = ravel_pytree([jnp.zeros(0), *(following[key].value for key in part.carried)])[0]
        return (state, {name: miss.value.ravel() for name, miss in filled.misses.items()}), filled

    zero = zero.astype(covariance.dtype)
    (transition, slopes), (_, scores, misses) = jax.jacfwd(linear, has_aux=True)(zero)
    # What the action moves comes last, so that a belief before the action has not seen it.
    later = system.after(system.decision, system.action)
    names = sorted((v.name for v in variables if v.name in misses), key=later.__contains__)
    rows, values = [jnp.zeros((0, len(zero)))], [jnp.zeros(0)]
    for name in names:
        # Past an episode's end nothing counts, so a log without gaps needs no mask here.
        told = ((step != 0) | (not system[name].starts)) & (plan.gapless or misses[name].known)
        rows.append(jnp.where(told, slopes[name], 0))
        values.append(jnp.where(misses[name].known, -misses[name].value.ravel(), 0))
    joint = block_diag(covariance, jnp.eye(len(zero) - len(covariance)))
    emission, none = jnp.vstack(rows), jnp.zeros(())
    model = kalman.StateSpace(transition, none, joint, emission, jnp.zeros(len(emission)))
    after, densities = kalman.condition_on(
        model, kalman.Belief(zero[None], joint), jnp.concatenate(values)[None]
    )
    remaining = iter(densities)
    for name in names:
        density = sum(next(remaining)[0] for _ in range(system[name].size))
        scores[name] += jnp.where(misses[name].known, density, 0)
    covariance = kalman.predict(model, after, none).covariance
    unsure = jnp.diag(covariance) > kalman.rounding(transition, joint)
    return run(after.mean[0]).entries, scores, jnp.where(jnp.outer(unsure, unsure), covariance, 0)
