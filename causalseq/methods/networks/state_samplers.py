"""DoubIL's stage 1, p(s | z): a density in NumPyro that is learned from the log, or a simulator.

Each gives a function that draws one standardised state for each of some rows.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions as dist
from numpyro.infer.util import log_density

from causalseq.errors import InputError
from causalseq.policies.mlp import MLP, Network
from causalseq.policies.policy_class import Trainable
from causalseq.scm.environment import Simulator
from causalseq.training.sample import Sample
from causalseq.training.trainer import BATCH, Objective, sampled, train

# Exact dynamics leave some directions of the state no spread at all, and so no density.
_LEAST_VARIANCE = 1e-6


def program(spread: Network, instruments: Any, shocks: Any = None) -> Any:
    """The first-stage residual along each principal axis. Its size depends on the instruments."""
    scale = jnp.exp(3 * jnp.tanh(spread(instruments) / 3))
    with numpyro.plate("steps", len(instruments)):
        return numpyro.sample("shocks", dist.Normal(0, scale).to_event(1), obs=shocks)


def learned_sampler(
    sample: Sample, instruments: np.ndarray, means: np.ndarray, rows: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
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
        drawn = _in_blocks(partial(_draw, spread), sample.random, instruments[rows])
        return means[rows] + drawn * scales @ directions.T

    return draw


@jax.jit
def _loss(spread: Network, instruments: Any, shocks: Any) -> jax.Array:
    return -log_density(program, (spread, instruments, shocks), {}, {})[0] / shocks.size


@jax.jit
def _draw(spread: Network, seed: Any, instruments: Any) -> jax.Array:
    return numpyro.handlers.seed(program, jax.random.key(seed))(spread, instruments)


def simulated_sampler(
    sample: Sample, simulator: Simulator, cloned: Trainable, lag: int, rows: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Step from the state `lag` steps earlier, which all `rows` have, under the cloned policy."""
    demos, states, actions = sample.demos, sample.state_units, sample.action_units
    sizes = simulator.observation_size, simulator.action_size
    if simulator.discrete or sizes != (len(states.centre), len(actions.centre)):
        raise InputError(
            f"env has {sizes[0]} numbers a state and {sizes[1]} an action, and the log has "
            f"{len(states.centre)} and {len(actions.centre)}. Pass the environment of this log."
        )
    residuals = (sample.actions - cloned.on(sample.states)) * demos.usable[:, None]
    earlier = {back: demos.earlier(back) for back in range(lag, 0, -1)}

    def draw(wanted: np.ndarray) -> np.ndarray:
        # The noise is another row's run of residuals, which keeps its size and its memory.
        drawn, donors = sample.states[earlier[lag][wanted]], sample.random.choice(rows, len(wanted))
        for sources in earlier.values():
            noise = residuals[sources[donors]] * (sources[donors] >= 0)[:, None]
            taken = actions.natural(cloned.on(drawn) + noise)
            origins = states.natural(drawn)
            drawn = states.standard(
                _in_blocks(partial(_step, simulator), sample.random, origins, taken)
            )
        if not np.isfinite(drawn).all():
            raise InputError(
                "env gave NaN or infinity from a logged state. Mend it, or leave it out."
            )
        return drawn

    return draw


@jax.jit
def _step(simulator: Simulator, seed: Any, states: Any, actions: Any) -> jax.Array:
    def one(state: Any, action: Any, keys: jax.Array) -> jax.Array:
        return simulator.step(simulator.start_from(state, keys[0]), action, keys[1])[1]

    return jax.vmap(one)(states, actions, jax.random.split(jax.random.key(seed), (len(states), 2)))


def _in_blocks(
    compiled: Callable[..., Any], random: np.random.Generator, *arrays: np.ndarray
) -> np.ndarray:
    """`compiled(seed, *blocks)` over all rows, in blocks of one size so that it compiles once."""
    count, size = len(arrays[0]), 10 * BATCH
    blocks = np.resize(np.arange(count), (-(-count // size), size))
    drawn = [
        compiled(random.integers(2**31), *(array[block] for array in arrays)) for block in blocks
    ]
    return np.concatenate(drawn, dtype=float)[:count]
