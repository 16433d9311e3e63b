"""The optimiser: Optax's Adam on one flat vector, which compiles far sooner than one an array."""

import math
from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

_ADAM = optax.scale_by_adam(b2=0.99)


def resting(weights: Any) -> Any:
    """Adam's moments before its first step."""
    leaves = jax.tree.leaves(weights)
    zeros = np.zeros(sum(map(np.size, leaves)), jnp.result_type(*leaves))
    return optax.ScaleByAdamState(np.int32(0), zeros, zeros)


def descended(
    weights: Any, moments: Any, gradient: Any, rate: Any, decay: Any = 0.0, clip: bool = True
) -> tuple[Any, Any]:
    """One step of AdamW: the weights and the moments. `rate` may have one for each leading part.

    Args:
        clip: Whether to cap the gradient's norm at one, as data that the learner makes call for.
    """
    flat, unflatten = ravel_pytree(gradient)
    if clip:
        flat = optax.clip_by_global_norm(1.0).update(flat, optax.EmptyState())[0]
    direction, moments = _ADAM.update(flat, moments)

    def moved(weights: Any, rate: Any, direction: Any) -> Any:
        return weights - rate * (direction + decay * weights * (direction != 0))  # frozen ones stay

    rates = jax.tree.broadcast(rate, weights)
    return jax.tree.map(moved, weights, rates, unflatten(direction)), moments


class Descent:
    """Compiled rounds of steps on `loss(model, *batch)`, and a running `average` of the weights."""

    def __init__(self, loss: Callable[..., Any], model: Any) -> None:
        trained, self._fixed = eqx.partition(_single(model), eqx.is_inexact_array)
        leaves, tree = jax.tree.flatten(trained)
        self._loss, self._layout = loss, (tree, tuple(leaf.shape for leaf in leaves))
        self.average = np.concatenate([leaf.ravel() for leaf in leaves])
        self._state = self.average, resting(self.average)
        # Only matrices decay, and wide ones need smaller steps.
        settings = [(min(1, 96 / max(x.shape)), 1) if x.ndim > 1 else (1, 0) for x in leaves]
        self._speeds, self._decays = _single(
            np.repeat(settings, [x.size for x in leaves], 0).T * 1.0
        )

    @property
    def model(self) -> Any:
        return eqx.combine(_unpacked(self.average, self._layout), self._fixed)

    def advance(self, batches: Any, steps: int, rate: float, decay: float, kept: float) -> None:
        """Take `steps` of the `batches`. The old average keeps the share `kept` of the new one."""
        pace = rate * self._speeds, decay * self._decays
        self._state, drift = _round(
            self._loss,
            self._layout,
            self._fixed,
            self._state,
            _single(batches),
            steps,
            pace,
            self.average,
        )
        self.average = self.average + (1 - kept) / steps * np.asarray(drift)


@partial(jax.jit, static_argnums=(0, 1))
def _round(
    loss: Any, layout: Any, fixed: Any, state: Any, batches: Any, steps: Any, pace: Any, origin: Any
) -> tuple[Any, Any]:
    """The weights and moments after `steps`, and the sum over them of weights less `origin`."""

    def step(index: Any, carry: Any) -> Any:
        (weights, moments), drift = carry

        def batch_loss(trained: Any) -> Any:
            return loss(eqx.combine(trained, fixed), *(array[index] for array in batches))

        gradient = ravel_pytree(jax.grad(batch_loss)(_unpacked(weights, layout)))[0]
        weights, moments = descended(weights, moments, gradient, pace[0], pace[1], clip=False)
        return (weights, moments), drift + (weights - origin)

    return jax.lax.fori_loop(0, steps, step, (state, jnp.zeros_like(origin)))


def _unpacked(weights: Any, layout: Any) -> Any:
    """Unlike `ravel_pytree`'s inverse, it keeps NumPy arrays and can be a static argument."""
    tree, shapes = layout
    edges = pairwise(accumulate(map(math.prod, shapes), initial=0))
    leaves = [weights[a:b].reshape(shape) for (a, b), shape in zip(edges, shapes, strict=True)]
    return jax.tree.unflatten(tree, leaves)


def _single(arrays: Any) -> Any:
    """A pytree of NumPy arrays, with the floats in single precision."""

    def convert(leaf: Any) -> np.ndarray:
        array = np.asarray(leaf)
        return array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array

    return jax.tree.map(convert, arrays)
