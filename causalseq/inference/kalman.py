"""A policy with ARMA noise, and perhaps a noisy sensor, as a NumPyro program.

The likelihood is exact, by a Kalman filter. Its hidden state holds each action's noise and offset
and, if the sensor is noisy, the true state. All data are standardised.
"""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax.scipy.linalg import block_diag

from causalseq.inference.arma import Noise

Parameters = dict[str, jax.Array]
# Wide on the scale of standardised data.
_PRIOR_SCALE, _FIRST_STATE_VARIANCE = 20.0, 100.0
_JITTER = 1e-9


class Padded(NamedTuple):
    """Unbroken runs, side by side: `states` and `actions` are (step, run, column)."""

    states: jax.Array
    actions: jax.Array
    known: jax.Array


def program(noise: Noise, shapes: dict[str, tuple[int, ...]], log: Padded) -> None:
    """Weak normal priors on the unconstrained parameters, and the log's exact likelihood."""
    parameters = {}
    for name, shape in shapes.items():
        scale = {"partial": 2.0, "log_offset": 2.0}.get(name, _PRIOR_SCALE)
        parameters[name] = numpyro.sample(name, dist.Normal(0, scale).expand(shape).to_event())
    numpyro.factor("log", log_densities(noise, parameters, log).sum())


def log_densities(noise: Noise, parameters: Parameters, log: Padded) -> jax.Array:
    """(step, run): each step's log density given the steps before it.

    The covariance does not depend on the data, so all runs share its recursion.
    """
    gain, level = parameters["slopes"][:, :-1], parameters["slopes"][:, -1]
    transition, shocks, prior, reading = (
        block_diag(*blocks)
        for blocks in zip(
            *(_noise_system(noise, parameters, a) for a in range(len(gain))), strict=True
        )
    )
    if "sensor" in parameters:
        width = gain.shape[1]
        drift, push, constant = jnp.split(
            parameters["dynamics"], [width, width + len(gain)], axis=1
        )
        root = jnp.zeros((width, width)).at[jnp.tril_indices(width)].set(parameters["process"])
        transition, shocks = block_diag(drift, transition), block_diag(root @ root.T, shocks)
        prior = block_diag(_FIRST_STATE_VARIANCE * jnp.eye(width), prior)
        reading = jnp.vstack([jnp.eye(width, len(prior)), jnp.hstack([gain, reading])])
        errors = jnp.append(parameters["sensor"] ** 2, jnp.zeros(len(gain)))
        observed = jnp.concatenate([log.states, log.actions - level], axis=-1)
        inputs = log.actions @ push.T + constant[:, 0]
        inputs = jnp.pad(inputs, ((0, 0), (0, 0), (0, len(prior) - width)))
    else:
        errors, observed = jnp.zeros(len(gain)), log.actions - log.states @ gain.T - level
        inputs = jnp.zeros((len(observed), 1, 1))

    def step(belief: tuple[jax.Array, jax.Array], row: tuple[jax.Array, jax.Array]) -> tuple:
        (mean, covariance), (values, pushed), density = belief, row, jnp.zeros(())
        for index, loading in enumerate(reading):  # one at a time, so that nothing is inverted
            shared = covariance @ loading
            variance = loading @ shared + errors[index] + _JITTER
            surprise = values[:, index] - mean @ loading
            density -= (jnp.log(2 * jnp.pi * variance) + surprise**2 / variance) / 2
            mean += jnp.outer(surprise, shared / variance)
            covariance -= jnp.outer(shared, shared / variance)
        return (
            mean @ transition.T + pushed,
            transition @ covariance @ transition.T + shocks,
        ), density

    start = jnp.zeros((observed.shape[1], len(prior))), prior
    return jnp.where(log.known, jax.lax.scan(step, start, (observed, inputs))[1], 0)


def _noise_system(noise: Noise, parameters: Parameters, action: int) -> tuple[jax.Array, ...]:
    """One action's transition, shock and first covariances, and reading (Harvey's form)."""
    size, scale = (
        max(noise.autoregressive, noise.order + 1),
        jnp.exp(parameters["log_shock"][action]),
    )
    feedback = jnp.zeros(0)
    for index in range(noise.autoregressive):
        newest = 0.99999 * jnp.tanh(parameters["partial"][action, index])
        feedback = jnp.append(feedback - newest * feedback[::-1], newest)
    transition = jnp.eye(size, k=1).at[: len(feedback), 0].set(feedback)
    loading = jnp.eye(size)[0]
    if noise.order:
        loading = loading.at[1 : noise.order + 1].set(parameters["weights"][action])
    prior = shocks = scale**2 * jnp.outer(loading, loading)
    # The stationary covariance is a sum over the past; each doubling adds as many terms again.
    power = transition
    for _ in range(20 if noise.autoregressive else (size - 1).bit_length()):
        prior, power = prior + power @ prior @ power.T, power @ power
    if not noise.offset:
        return transition, shocks, prior, jnp.eye(1, size)
    variance = (scale * jnp.exp(parameters["log_offset"][action, 0])) ** 2
    return (
        block_diag(transition, jnp.ones((1, 1))),
        block_diag(shocks, jnp.zeros((1, 1))),
        block_diag(prior, variance.reshape(1, 1)),
        jnp.eye(1, size + 1).at[0, -1].set(1),
    )
