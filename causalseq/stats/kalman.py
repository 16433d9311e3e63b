"""The exact likelihood of a linear-Gaussian state-space model, by a Kalman filter.

    z[t+1] = F z[t] + input[t] + w[t]       w ~ N(0, Q),  z[0] ~ N(0, P)
    y[t]   = H z[t] + v[t]                  v ~ N(0, diag r)

The covariance does not depend on the data, so many runs share its recursion.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import block_diag
from jax.scipy.stats import norm


class StateSpace(NamedTuple):
    """F, Q, P, H and r, in that order."""

    transition: jax.Array
    process_covariance: jax.Array
    first_covariance: jax.Array
    emission: jax.Array
    emission_variances: jax.Array


class Belief(NamedTuple):
    """The filter's belief: a (run, z) `mean`, and the `covariance` that all runs share."""

    mean: jax.Array
    covariance: jax.Array


def log_densities(
    model: StateSpace, observed: jax.Array, inputs: jax.Array, sides: jax.Array | None = None
) -> jax.Array:
    """(step, run): the log density of each of (step, run, y) given the steps before it.

    Where `sides` is 1 or −1, y is only known to lie above or below its value. It is for one run.
    """

    def step(belief: Belief, row: tuple[Any, ...]) -> tuple[Belief, jax.Array]:
        belief, densities = condition_on(model, belief, row[0], row[2])
        return predict(model, belief, row[1]), sum(densities, jnp.zeros(()))

    mean = jnp.zeros((observed.shape[1], len(model.transition)))
    return jax.lax.scan(step, Belief(mean, model.first_covariance), (observed, inputs, sides))[1]


def predict(model: StateSpace, belief: Belief, inputs: jax.Array) -> Belief:
    """m ← F m + input,  P ← F P F' + Q."""
    forward = model.transition
    covariance = forward @ belief.covariance @ forward.T + model.process_covariance
    return Belief(belief.mean @ forward.T + inputs, covariance)


def condition_on(
    model: StateSpace, belief: Belief, values: jax.Array, sides: jax.Array | None = None
) -> tuple[Belief, list[jax.Array]]:
    """The belief after y, and each y's log density. For each row h of H, so nothing is inverted:

    S = h'P h + r,  K = P h / S,  m ← m + K (y − h'm),  P ← P − δ K S K'.

    δ is 1, unless y is censored. Then it and the innovation are as in `censoring`. A y that is
    known already tells nothing, and has no density.
    """
    (mean, covariance), densities = belief, []
    for index, row in enumerate(model.emission):
        shared = covariance @ row
        variance = row @ shared + model.emission_variances[index]
        fresh = variance > rounding(row, belief.covariance)
        shared, variance = jnp.where(fresh, shared, 0), jnp.where(fresh, variance, 1)
        innovation, learned = values[:, index] - mean @ row, jnp.ones(1)
        own = -(jnp.log(2 * jnp.pi * variance) + innovation**2 / variance) / 2
        if sides is not None:
            side, spread = sides[:, index], jnp.sqrt(variance)
            alpha = side * innovation / spread
            beyond = norm.logcdf(-alpha)
            hazard = jnp.exp(norm.logpdf(alpha) - beyond)
            own = jnp.where(side == 0, own, beyond)
            innovation = jnp.where(side == 0, innovation, side * spread * hazard)
            learned = jnp.where(side == 0, 1, hazard * (hazard - alpha))
        densities.append(jnp.where(fresh, own, 0))
        mean += jnp.outer(innovation, shared / variance)
        covariance -= learned * jnp.outer(shared, shared / variance)
    return Belief(mean, covariance), densities


def rounding(rows: jax.Array, covariance: jax.Array) -> jax.Array:
    """The most variance that rounding leaves in `rows @ z`, once conditioning has fixed that."""
    return jnp.finfo(covariance.dtype).eps ** 0.75 * (rows**2 @ jnp.abs(jnp.diag(covariance)))


def arma(feedback: jax.Array, weights: jax.Array, scale: jax.Array) -> StateSpace:
    """Stationary ARMA noise whose shocks have this `scale`, in Harvey's form."""
    size = max(len(feedback), len(weights) + 1)
    transition = jnp.eye(size, k=1).at[: len(feedback), 0].set(feedback)
    loading = jnp.eye(size)[0].at[1 : len(weights) + 1].set(weights)
    first = shocks = scale**2 * jnp.outer(loading, loading)
    # The stationary covariance is a sum over the past; each doubling adds as many terms again.
    power = transition
    for _ in range(20 if len(feedback) else (size - 1).bit_length()):
        first, power = first + power @ first @ power.T, power @ power
    return StateSpace(transition, shocks, first, jnp.eye(1, size), jnp.zeros(1))


def fading(rate: Any, variance: Any) -> StateSpace:
    """A normal draw for each run, times `rate` to the power of the step."""
    one = jnp.ones((1, 1))
    return StateSpace(rate * one, 0 * one, variance * one, one, jnp.zeros(1))


def summed(*models: StateSpace) -> StateSpace:
    """The sum of independent series."""
    *matrices, emissions, variances = zip(*models, strict=True)
    transition, process, first = (block_diag(*blocks) for blocks in matrices)
    return StateSpace(
        transition, process, first, jnp.hstack(emissions), sum(variances, jnp.zeros(1))
    )
