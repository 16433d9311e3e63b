"""Fit a learner to the actions that it should have taken."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from causalseq.methods.cloning.coding import Coding
from causalseq.methods.cloning.learners import Dense, Gated, Learner, Table, fresh_layers
from causalseq.methods.cloning.regression import Split, at_most
from causalseq.policies.mlp import MLP
from causalseq.policies.recurrent import Recurrent
from causalseq.progress import track

_ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.99))
_ROWS, _STEPS = 256, 1600  # in a minibatch of single rows, and in one of sequences
_PIECE = 256
_CHUNKS, _PATIENCE = 30, 5


class Examples(NamedTuple):
    """Shaped (sequence, step, ...). A weight of zero marks padding."""

    inputs: Any
    targets: Any
    weights: Any


def resting(weights: Any) -> Any:
    """Adam's moments before its first step. It works on one flat vector, which compiles sooner."""
    size = sum(np.size(leaf) for leaf in jax.tree.leaves(weights))
    shapes = jax.eval_shape(_ADAM.init, np.zeros(size))
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


def descended(weights: Any, moments: Any, gradient: Any, rate: Any) -> tuple[Any, Any]:
    """One step of Adam: the weights and its moments. `rate` may have one for each leading part."""
    flat, unflatten = ravel_pytree(gradient)
    direction, moments = _ADAM.update(flat, moments)
    rates = jax.tree.broadcast(rate, weights)
    return jax.tree.map(lambda w, r, d: w - r * d, weights, rates, unflatten(direction)), moments


def minibatches(learner: Learner, random: np.random.Generator, steps: int) -> np.ndarray | None:
    """For `refitted`, (update, member) numbers from 0 to 1; None if the fit is exact."""
    if isinstance(learner, Gated):
        return random.random((50, int(np.clip(_STEPS // steps, 4, 64))))
    if isinstance(learner, Dense) and (learner.discrete or not learner.linear):
        return random.random((200, _ROWS))
    return None


def refitted(
    learner: Learner, moments: Any, examples: Examples, draws: Any, rate: Any
) -> tuple[Learner, Any]:
    """The exact fit where there is one; else some steps of Adam, at `rate` times its usual size."""
    if isinstance(learner, Table):
        return _averaged(learner, examples), moments
    if isinstance(learner, Dense):
        if draws is None:
            return _least_squares(learner, examples), moments
        examples = jax.tree.map(lambda x: x.reshape(-1, 1, *x.shape[2:]), examples)
    present = jnp.cumsum(examples.weights[:, 0] > 0)
    ranks = jnp.minimum((draws * present[-1]).astype(int), present[-1] - 1)
    picks = jnp.searchsorted(present, ranks, side="right")

    def step(carry: Any, pick: Any) -> tuple[Any, None]:
        weights, moments = carry
        batch = jax.tree.map(lambda x: x[pick], examples)
        gradient = jax.grad(lambda w: _loss(replace(learner, weights=w), batch))(weights)
        return descended(weights, moments, gradient, rate * learner.rate), None

    (weights, moments), _ = jax.lax.scan(step, (learner.weights, moments), picks)
    return replace(learner, weights=weights), moments


def cloned_network(coding: Coding, split: Split, seed: int) -> Learner:
    """An `MLP` or a `Recurrent` trained on the log, stopped by its loss on held-out episodes."""
    random, shape = np.random.default_rng(seed), coding.shape
    inputs, targets = coding.inputs(), coding.targets()
    learner: Learner
    if isinstance(shape, Recurrent):
        line = np.zeros(coding.sizes), np.zeros(coding.sizes[1])
        learner, length = Gated.of(coding, shape.width, line, random), _PIECE
        # A log leaves most histories untried. Large first weights would stay on as an arbitrary
        # response to the state there, which no later data correct.
        learner.weights["drive"][: coding.sizes[0]] *= 0.1
    else:
        assert isinstance(shape, MLP)
        layers = fresh_layers(inputs.shape[1], targets.shape[1], shape, random)
        learner, length = Dense.of(coding, layers), 1
    train, held = (
        jax.device_put(_sequences(inputs, targets, coding.demos.episode, rows, length, most))
        for rows, most in ((split.train, 500_000), (split.held, 20_000))
    )
    best: Learner = learner
    moments, lowest, rate, misses = resting(learner.weights), np.inf, 1.0, 0
    for chunk in track(range(_CHUNKS), "Cloning"):
        draws = minibatches(learner, random, train.weights.shape[1])
        learner, moments, loss = _chunk(learner, moments, train, held, draws, rate)
        if loss > 0.998 * lowest or chunk >= _CHUNKS - _PATIENCE:
            rate, misses = rate / 2, misses + 1
        if loss < lowest:
            best, lowest = learner, float(loss)
        if misses == _PATIENCE:
            break
    return best


@jax.jit
def _chunk(
    learner: Learner, moments: Any, train: Examples, held: Examples, draws: Any, rate: float
) -> tuple[Learner, Any, Any]:
    learner, moments = refitted(learner, moments, train, draws, rate)
    return learner, moments, _loss(learner, held)


def _sequences(
    inputs: np.ndarray,
    targets: np.ndarray,
    episode: np.ndarray,
    rows: np.ndarray,
    length: int,
    most: int,
) -> Examples:
    """The rows in pieces of one episode each, of at most `length` steps and `most` in all."""
    offset = np.arange(len(rows)) - np.searchsorted(episode[rows], episode[rows])
    piece, step = np.cumsum(offset % length == 0) - 1, offset % length
    places = np.full((piece[-1] + 1, step.max() + 1), -1)
    places[piece, step] = rows
    places = places[at_most(np.arange(len(places)), most // places.shape[1])]
    real = places >= 0
    values = (np.where(real[..., None], part[places], 0) for part in (inputs, targets))
    return Examples(*values, real.astype(float))  # type: ignore[call-arg]


def _loss(learner: Learner, examples: Examples) -> Any:
    outputs = learner.apply(examples.inputs)[0]
    if learner.discrete:
        each = optax.softmax_cross_entropy(outputs, examples.targets)
    else:
        each = jnp.mean((outputs - examples.targets) ** 2, axis=-1)
    return jnp.sum(each * examples.weights) / examples.weights.sum()


def _averaged(table: Table, examples: Examples) -> Table:
    """Each row becomes the mean of its targets. A row with none stays as it was."""
    rows, weights = table.rows(examples.inputs), examples.weights[..., None]
    sums = jnp.zeros_like(table.weights).at[rows].add(weights * examples.targets)
    counts = jnp.zeros_like(table.weights[:, :1]).at[rows].add(weights)
    means = sums / jnp.where(counts > 0, counts, 1)
    means = jnp.log(means + 1e-12) if table.discrete else means
    return replace(table, weights=jnp.where(counts > 0, means, table.weights))


def _least_squares(learner: Dense, examples: Examples) -> Dense:
    """A damped Newton step, so that each round mends the rounding of the last."""
    inputs, targets, weights = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), examples)
    design = jnp.column_stack([inputs, jnp.ones(len(inputs))])
    weighted = design.T * (weights / weights.sum())
    products = weighted @ design
    products += jnp.diag(1e-4 * jnp.diag(products) + 1e-9)
    move = jnp.linalg.solve(products, weighted @ (targets - learner.apply(inputs)[0]))
    ((gain, bias),) = learner.weights
    return replace(learner, weights=((gain + move[:-1], bias + move[-1]),))
