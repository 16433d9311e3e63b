"""DoubIL's first stage from the log alone: a conditional density of the state, in NumPyro."""

from __future__ import annotations

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer.util import log_density

from causalseq.methods.networks.state_draws import Draw, in_blocks
from causalseq.policies.mlp import MLP, Network
from causalseq.training.sample import Sample
from causalseq.training.trainer import Objective, sampled, train

# Exact dynamics leave some directions of the state no spread at all, and so no density.
_LEAST_VARIANCE = 1e-6


def program(spread: Network, instruments: Any, shocks: Any = None) -> Any:
    """The first-stage residual along each principal axis. Its size depends on the instruments."""
    scale = jnp.exp(3 * jnp.tanh(spread(instruments) / 3))
    with numpyro.plate("steps", len(instruments)):
        return numpyro.sample("shocks", dist.Normal(0, scale).to_event(1), obs=shocks)


def learned_first_stage(
    sample: Sample, instruments: np.ndarray, means: np.ndarray, rows: np.ndarray
) -> Draw:
    """Fit the density around `means`, the first stage's predictions, by maximum likelihood."""
    training, held = sample.split(rows)
    misses = sample.states - means
    variances, directions = np.linalg.eigh(misses[training].T @ misses[training] / len(training))
    scales = np.sqrt(np.maximum(variances, _LEAST_VARIANCE))
    instruments, shocks = (
        x.astype(np.float32) for x in (instruments, misses @ directions / scales)
    )
    scored = np.resize(held, 2048) if len(held) < 2048 else sample.random.choice(held, 2048)
    spread = train(
        Objective(_loss, lambda _, rows: sampled((instruments, shocks), rows, sample.random)),
        Network.fresh(instruments.shape[1], len(scales), MLP(32, 1), sample.random),
        training,
        lambda spread: 2 * len(scales) * float(_loss(spread, instruments[scored], shocks[scored])),
        "Learning the first stage's spread",
    ).model

    def draw(rows: np.ndarray) -> np.ndarray:
        drawn = in_blocks(partial(_draw, spread), sample.random, instruments[rows])
        return means[rows] + drawn * scales @ directions.T

    return draw


@jax.jit
def _loss(spread: Network, instruments: Any, shocks: Any) -> jax.Array:
    return -log_density(program, (spread, instruments, shocks), {}, {})[0] / shocks.size


@jax.jit
def _draw(spread: Network, seed: Any, instruments: Any) -> jax.Array:
    return numpyro.handlers.seed(program, jax.random.key(seed))(spread, instruments)
