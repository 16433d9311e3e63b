"""Stochastic gradient descent in compiled rounds.

A round's batches have one shape whatever the size of the log, so a loss is compiled once for each
shape of network. Between rounds, the caller scores the network on held-out episodes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from causalseq.errors import InputError
from causalseq.methods.neural.network import single
from causalseq.progress import track

STEPS, BATCH = 100, 256
_ADAM = optax.scale_by_adam(b2=0.99)


class Pace(NamedTuple):
    """A round's learning rate and weight decay."""

    rate: float
    decay: float


# Strong decay finds the few directions that matter. Weak decay then lets sharp corners form.
FAST, LOOSE = Pace(1e-2, 0.1), Pace(5e-3, 0.02)
SLOW, SLOWEST = Pace(2.5e-3, 0.04), Pace(6e-4, 0.04)
# Each stage's pace, its most rounds, and the rounds without progress that end it.
_STAGES = ((FAST, 60, 6), (LOOSE, 40, 6), (SLOW, 10, 2), (SLOWEST, 10, 2))


@dataclass(frozen=True)
class Objective:
    """`loss(model, *batch)`, and `batches(model, rows)`, which draws `STEPS` batches from rows."""

    loss: Callable[..., Any]
    batches: Callable[[Any, np.ndarray], tuple[Any, ...]]


@dataclass(frozen=True)
class Trained:
    """The model with the lowest held-out `score`, and the pace of each round that led to it."""

    model: Any
    score: float
    objective: Objective
    paces: tuple[Pace, ...]

    def finished(self, rows: np.ndarray) -> Any:
        """The model after the last part of its training again, on `rows`: held-out ones too."""
        again = self.paces[math.ceil(2 * self.paces.count(FAST) / 3) :]
        return last(rounds(self.objective, self.model, rows, again), self.model)


def train(
    objective: Objective, model: Any, rows: np.ndarray, score: Callable[[Any], float], title: str
) -> Trained:
    """Descend until `score` stops falling, then again at other paces while that helps.

    `score` is a held-out row's mean deviance, such as the logarithm of the mean squared error.
    """
    # A useless move that is lucky by z standard errors gains up to z² over the held-out rows.
    luck = 2 / (len(rows) / 4)
    best = Trained(model, score(model), objective, ())
    for pace, most, patience in _STAGES:
        start, stale = best, 0
        descent = rounds(objective, start.model, rows, [pace] * most)
        for count, candidate in enumerate(track(descent, title, most), 1):
            value, stale = score(candidate), stale + 1
            if value < best.score:
                best, stale = Trained(candidate, value, objective, start.paces + (pace,) * count), 0
            if stale >= patience:
                break
        if best.score > start.score - luck:
            best = start
            if pace == SLOW:
                break
    return best


def rounds(
    objective: Objective, model: Any, rows: np.ndarray, paces: Iterable[Pace], memory: float = 0.5
) -> Iterator[Any]:
    """The model after each round, averaged over its steps and, by `memory`, over earlier rounds."""
    # A round passes about three times over a short log, so that it can stop before it overfits.
    steps = int(np.clip(3 * len(rows) / BATCH, 20, STEPS))
    trained, fixed = eqx.partition(single(model), eqx.is_inexact_array)
    leaves, tree = jax.tree.flatten(trained)
    layout = tree, tuple(leaf.shape for leaf in leaves)
    average = weights = np.concatenate([leaf.ravel() for leaf in leaves])
    moments = optax.ScaleByAdamState(np.int32(0), np.zeros_like(weights), np.zeros_like(weights))
    # Only matrices decay, and wide ones need smaller steps.
    settings = [(min(1, 96 / max(leaf.shape)), 1) if leaf.ndim > 1 else (1, 0) for leaf in leaves]
    speed, decays = np.repeat(settings, [leaf.size for leaf in leaves], axis=0).T.astype(np.float32)
    for index, pace in enumerate(paces):
        batches = single(objective.batches(model, rows))
        weights, moments, drift = _round(
            objective.loss,
            layout,
            fixed,
            weights,
            moments,
            batches,
            steps,
            pace.rate * speed,
            pace.decay * decays,
            average,
        )
        average = average + (1 - min(memory, index / (index + 2))) / steps * np.asarray(drift)
        if not np.isfinite(average).all():
            raise InputError(
                "Training diverged: the network's weights are no longer finite. If the policy is "
                "your own module, check that it and its gradient are finite on standardised "
                "states, which may be negative or zero. Otherwise look for wild values in the log."
            )
        model = eqx.combine(_unpacked(average, layout), fixed)
        yield model


def last(models: Iterable[Any], default: Any) -> Any:
    return [default, *models][-1]


def sampled(
    arrays: Sequence[np.ndarray], rows: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """One round's batches of these arrays' rows."""
    chosen = random.choice(rows, (STEPS, BATCH))
    return tuple(array[chosen] for array in arrays)


def _unpacked(weights: Any, layout: Any) -> Any:
    tree, shapes = layout
    edges = pairwise(accumulate(map(math.prod, shapes), initial=0))
    leaves = [weights[a:b].reshape(shape) for (a, b), shape in zip(edges, shapes, strict=True)]
    return jax.tree.unflatten(tree, leaves)


@partial(jax.jit, static_argnums=(0, 1))
def _round(
    loss: Any,
    layout: Any,
    fixed: Any,
    weights: Any,
    moments: Any,
    batches: Any,
    steps: Any,
    rate: Any,
    decay: Any,
    origin: Any,
) -> tuple[Any, Any, Any]:
    """AdamW on one flat vector, which compiles far quicker than a step for each array.

    It also returns the sum, over the steps, of the weights less `origin`.
    """

    def step(index: Any, carry: Any) -> Any:
        weights, moments, drift = carry
        batch = [array[index] for array in batches]

        def batch_loss(trained: Any) -> Any:
            return loss(eqx.combine(trained, fixed), *batch)

        slopes = jax.tree.leaves(jax.grad(batch_loss)(_unpacked(weights, layout)))
        gradient = jnp.concatenate([slope.ravel() for slope in slopes])
        updates, moments = _ADAM.update(gradient, moments)
        weights -= rate * (updates + decay * weights * (updates != 0))  # frozen weights stay
        return weights, moments, drift + (weights - origin)

    return jax.lax.fori_loop(0, steps, step, (weights, moments, jnp.zeros_like(weights)))
