"""Fit a learner to the actions that it should have taken: a log's, or an expert's answers."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from causalseq.stats.subsamples import at_most
from causalseq.training.adam import descended
from causalseq.training.coding import Coding
from causalseq.training.learners import Dense, Examples, Gated, Learner, fresh_layers
from causalseq.training.splits import Fold
from causalseq.training.trainer import BATCH, Objective, train

_SEQUENCE_STEPS = 1600  # in a minibatch of sequences
_PIECE = 256
# Steps in a round. With fewer, a short log stops training early; more only slow a memory down.
_ROUND = 50


def cloned_learner(coding: Coding, fold: Fold, seed: int) -> Learner:
    """An `MLP` or a `Recurrent` trained on the log, stopped by its loss on held-out episodes."""
    random, demos, shape = np.random.default_rng(seed), coding.demos, coding.shape
    inputs, targets = coding.inputs(), coding.targets()
    learner: Learner
    if shape.traits.recurrent:
        line = np.zeros(coding.sizes), np.zeros(coding.sizes[1])
        learner, length = Gated.of(coding, line, random), _PIECE
        # A log leaves most histories untried. Large first weights would stay on as an arbitrary
        # response to the state there, which no later data correct.
        learner.weights["drive"][: coding.sizes[0]] *= 0.1
    else:
        layers = fresh_layers(inputs.shape[1], targets.shape[1], shape, random)
        learner, length = Dense.of(coding, layers), 1
    training, held = fold.split(np.flatnonzero(demos.usable))
    examples = _sequences(inputs, targets, demos.episode, training, length, 500_000)
    judged = jax.device_put(_sequences(inputs, targets, demos.episode, held, length, 20_000))
    size = _batch_size(learner, examples.weights.shape[1])

    def batches(learner: Learner, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        chosen = random.integers(len(examples.weights), size=(_ROUND, size))
        return tuple(part[chosen] for part in examples)

    def deviance(learner: Learner) -> float:
        loss = float(_loss(learner, *judged))
        return 2 * loss if demos.discrete else np.log(loss + 1e-12) * coding.sizes[1]

    objective = Objective(Learner.loss, batches, _ROUND)
    return train(objective, learner, training, deviance, "Cloning").model


def minibatches(learner: Learner, random: np.random.Generator, steps: int) -> np.ndarray | None:
    """For `refitted`, (update, member) numbers from 0 to 1; None if the fit is exact."""
    updates = 50 if learner.recurrent else 200
    return None if learner.exact else random.random((updates, _batch_size(learner, steps)))


def refitted(
    learner: Learner, moments: Any, examples: Examples, draws: Any, rate: Any
) -> tuple[Learner, Any]:
    """In compiled code, the exact fit; or else steps of Adam, at `rate` times their usual size."""
    if learner.exact:
        return learner.solved(examples), moments
    if not learner.recurrent:
        examples = jax.tree.map(lambda x: x.reshape(-1, 1, *x.shape[2:]), examples)
    present = jnp.cumsum(examples.weights[:, 0] > 0)
    ranks = jnp.minimum((draws * present[-1]).astype(int), present[-1] - 1)
    picks = jnp.searchsorted(present, ranks, side="right")

    def step(carry: Any, pick: Any) -> tuple[Any, None]:
        weights, moments = carry
        batch = jax.tree.map(lambda x: x[pick], examples)
        gradient = jax.grad(lambda w: replace(learner, weights=w).loss(*batch))(weights)
        return descended(weights, moments, gradient, rate * learner.rate), None

    (weights, moments), _ = jax.lax.scan(step, (learner.weights, moments), picks)
    return replace(learner, weights=weights), moments


def _batch_size(learner: Learner, steps: int) -> int:
    return int(np.clip(_SEQUENCE_STEPS // steps, 4, 64)) if learner.recurrent else BATCH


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
    values = (
        np.where(real[..., None], part[places], 0).astype(np.float32) for part in (inputs, targets)
    )
    return Examples(*values, real.astype(np.float32))  # type: ignore[call-arg]


_loss = jax.jit(Learner.loss)
