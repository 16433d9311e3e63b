"""The exogenous noise: random words, drawn ahead of the mechanisms that turn them into values.

Each variable has a stream of its own, named after it, so an intervention on one leaves the noise
of all others as it was. Drawing outside the loop over steps is also what makes simulation quick.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri
from numpyro import distributions as dist

from causalseq.scm.system import ModelVariable, Values

KEY_WORDS = 2
_BINARY = (dist.BernoulliProbs, dist.BernoulliLogits)
_CATEGORICAL = (dist.CategoricalProbs, dist.CategoricalLogits)
GAUSSIAN = (dist.Normal, dist.MultivariateNormal)
SHOCKED = (*GAUSSIAN, dist.LogNormal)
_INVERTED = (*GAUSSIAN, dist.Uniform, *_BINARY, *_CATEGORICAL)


def stream(name: str, seed: int, shape: tuple[int, ...]) -> np.ndarray:
    """The words of one variable. More episodes, on the first axis, extend the same stream."""
    size = math.prod(shape)
    generator = np.random.PCG64([seed, zlib.crc32(name.encode())])
    return generator.random_raw((size + 1) // 2).view(np.uint32)[:size].reshape(shape)


def from_seed(variables: Sequence[ModelVariable], seed: int, episodes: int, steps: int) -> Values:
    """Words by variable, shaped (episode, step, word), or (episode, word) for a constant."""
    noise = {}
    for variable in variables:
        if variable.words:
            shape = (episodes, *([steps] if variable.timed else []), variable.words)
            drawn = (variable.words,) if variable.shared else shape
            noise[variable.name] = np.broadcast_to(stream(variable.name, seed, drawn), shape)
    return noise


def from_key(variables: Sequence[ModelVariable], key: jax.Array) -> Values:
    """Words by variable for one step of one episode, inside compiled code."""
    ends = np.cumsum([0, *(variable.words for variable in variables)])
    words = jax.random.bits(key, (int(ends[-1]),), jnp.uint32)
    return {v.name: words[ends[i] : ends[i + 1]] for i, v in enumerate(variables) if v.words}


def as_key(words: Any) -> jax.Array:
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def words_for(distribution: dist.Distribution) -> int:
    inverted = type(_core(distribution)) in _INVERTED
    return math.prod(distribution.shape()) if inverted else KEY_WORDS


def realise(distribution: dist.Distribution, words: Any) -> jax.Array:
    """The draw that `words` stand for: by the inverse CDF for common families, else as a key."""
    core = _core(distribution)
    if type(core) not in _INVERTED:
        return distribution.sample(as_key(words))
    # 23 bits and a half are exact in single precision, and keep clear of both 0 and 1.
    uniform = (((words >> 9).astype(float) + 0.5) / 2**23).reshape(distribution.shape())
    if isinstance(core, GAUSSIAN):
        return shocked(core, ndtri(uniform))
    if isinstance(core, dist.Uniform):
        return core.low + (core.high - core.low) * uniform
    if isinstance(core, _BINARY):
        return (uniform < core.probs).astype(int)
    below = jnp.cumsum(core.probs, axis=-1)
    return jnp.sum(below < uniform[..., None] * below[..., -1:], axis=-1)


def family(distribution: Any) -> type:
    """A distribution's class, whatever its shape."""
    return type(_core(distribution))


def shocked(distribution: dist.Distribution, shock: Any) -> jax.Array:
    """The draw that standard normals stand for, in one of the families that are `SHOCKED`."""
    core = _core(distribution)
    if isinstance(core, dist.MultivariateNormal):
        return core.loc + (core.scale_tril @ shock[..., None])[..., 0]
    normal = core.loc + core.scale * shock
    return jnp.exp(normal) if isinstance(core, dist.LogNormal) else normal


def normal_parts(distribution: dist.Distribution) -> tuple[jax.Array, jax.Array]:
    """The mean of a `GAUSSIAN` distribution, and the root of its variance."""
    core = _core(distribution)
    return core.loc, core.scale if isinstance(core, dist.Normal) else core.scale_tril


def _core(distribution: dist.Distribution) -> Any:
    while isinstance(distribution, dist.Independent | dist.ExpandedDistribution):
        distribution = distribution.base_dist
    return distribution
