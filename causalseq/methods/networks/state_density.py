"""DoubIL's stage 1, p(s | z), learned from the log: a mixture density network in NumPyro.

The first stage gives the mean. Along the principal axes of what it misses, a mixture of normals
whose weights, means and scales depend on z gives the rest.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions as dist
from numpyro.infer.util import log_density
from scipy.special import ndtri

from causalseq.methods.networks.padding import in_blocks
from causalseq.policies.mlp import MLP, Network
from causalseq.training.regression import on_rows
from causalseq.training.sample import Sample
from causalseq.training.trainer import HURRIED, train

COMPONENTS = 4
# Exact dynamics leave some directions of the state no spread at all, and so no density.
_LEAST_VARIANCE = 1e-6
_SCORED_ROWS = 2048


def program(network: Network, size: int, instruments: Any, shocks: Any = None) -> Any:
    """The `size` shocks of each step: its state less the predicted one, along each axis."""
    outputs = network(instruments).reshape(len(instruments), -1, 1 + 2 * size)
    logits, means, logs = outputs[..., 0], outputs[..., 1 : 1 + size], outputs[..., 1 + size :]
    components = dist.Normal(means, jnp.exp(3 * jnp.tanh(logs / 3))).to_event(1)
    mixture = dist.MixtureSameFamily(dist.Categorical(logits=logits), components)
    with numpyro.plate("steps", len(instruments)):
        return numpyro.sample("shocks", mixture, obs=shocks)


@dataclass(frozen=True)
class StateDensity:
    """Call it with some rows to draw one standardised state for each.

    Attributes:
        means: The first stage's predictions.
        axes: (axis, state) moves of the state for a shock of one.
    """

    sample: Sample
    network: Network
    instruments: np.ndarray
    means: np.ndarray
    axes: np.ndarray

    @classmethod
    def fitted(
        cls,
        sample: Sample,
        instruments: np.ndarray,
        means: np.ndarray,
        rows: np.ndarray,
        components: int = COMPONENTS,
    ) -> Self:
        """By maximum likelihood, on those of `rows` that are not held out."""
        (training, held), misses = sample.split(rows), sample.states - means
        variances, axes = np.linalg.eigh(misses[training].T @ misses[training] / len(training))
        scales = np.sqrt(np.maximum(variances, _LEAST_VARIANCE))
        instruments, shocks = (x.astype(np.float32) for x in (instruments, misses @ axes / scales))
        scored = np.resize(sample.random.permutation(held), _SCORED_ROWS)
        network = train(
            on_rows(_loss, sample, instruments, shocks),
            _spread_apart(instruments.shape[1], len(scales), components, sample.random),
            training,
            lambda each: 2 * len(scales) * float(_loss(each, instruments[scored], shocks[scored])),
            "Learning the first stage's density",
            HURRIED,
        ).model
        return cls(sample, network, instruments, means, (axes * scales).T)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        draw = partial(_draw, self.network, len(self.axes))
        shocks = in_blocks(draw, self.sample.random, self.instruments[rows])
        return self.means[rows] + shocks @ self.axes


def _spread_apart(inputs: int, size: int, components: int, random: np.random.Generator) -> Network:
    """Components that start alike would stay alike, so their means start at normal quantiles."""
    quantiles = ndtri((np.arange(components) + 0.5) / components)
    means = 0.7 * random.permuted(np.tile(quantiles[:, None], size), axis=0)
    logs = np.broadcast_to(np.log(1 - means.var(0)) / 2, means.shape)
    levels = np.column_stack([np.zeros(components), means, logs]).ravel()
    network = Network.fresh(inputs, len(levels), MLP(32, 1), random)
    return network.tilted(np.vstack([np.zeros((inputs, len(levels))), levels]))


@jax.jit
def _loss(network: Network, instruments: Any, shocks: Any) -> jax.Array:
    arguments = network, shocks.shape[1], instruments, shocks
    return -log_density(program, arguments, {}, {})[0] / shocks.size


@partial(jax.jit, static_argnums=1)
def _draw(network: Network, size: int, seed: Any, instruments: Any) -> jax.Array:
    return numpyro.handlers.seed(program, jax.random.key(seed))(network, size, instruments)
