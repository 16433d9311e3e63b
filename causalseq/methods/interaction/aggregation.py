"""DAgger's round: add the expert's labels to all the earlier ones, and fit them again."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from causalseq.data import Demonstrations
from causalseq.errors import InputError
from causalseq.methods.interaction.rollouts import Episodes, Exploration
from causalseq.methods.interaction.session import Session
from causalseq.training.adam import resting
from causalseq.training.learners import Examples, Learner
from causalseq.training.supervised import minibatches, refitted

_MOST_VALUES = 250_000_000


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Aggregation:
    """`examples` has room for every round, and the first `filled` of its episodes are in use."""

    learner: Learner
    moments: Any
    examples: Examples
    filled: Any

    @classmethod
    def of(cls, learner: Learner, episodes: int, steps: int) -> Aggregation:
        sizes = (learner.width,), (learner.sizes[1],), ()
        if (values := episodes * steps * (learner.width + learner.sizes[1])) > _MOST_VALUES:
            raise InputError(
                f"DAgger would hold {values:,} values, and the limit is {_MOST_VALUES:,}. Ask for "
                "fewer rounds or episodes, or a shorter history."
            )
        examples = Examples(*(np.zeros((episodes, steps, *size)) for size in sizes))
        return cls(learner, resting(learner.weights), examples, np.int32(0))

    def exploration(self, episodes: int) -> Exploration:
        """The policy as it will be deployed, greedy or sampling; and beside it, with mistakes."""
        kind = (np.arange(episodes) % 4)[:, None, None]
        if self.learner.discrete:
            return Exploration(kind > 0, 0.05 * (kind == 3))
        return Exploration(0.1 * kind)

    def draws(self, random: np.random.Generator, episodes: int, steps: int) -> Any:
        return minibatches(self.learner, random, steps)

    def updated(self, episodes: Episodes, draws: Any, done: Any) -> Aggregation:
        # A few runaway episodes must not outweigh all the rest.
        distance = jnp.mean((episodes.inputs / self.learner.reach) ** 2, axis=-1)
        new = Examples(episodes.inputs, episodes.labels, episodes.live / (1 + 1e6 * distance))
        examples = jax.tree.map(
            lambda kept, part: jax.lax.dynamic_update_slice_in_dim(kept, part, self.filled, 0),
            self.examples,
            new,
        )
        learner = self.learner.meet(episodes.states, episodes.live)
        rate = jnp.minimum(1, 2 * (1 - done)) ** 1.5
        learner, moments = refitted(learner, self.moments, examples, draws, rate)
        return Aggregation(learner, moments, examples, self.filled + len(episodes.live))


def survey(session: Session) -> Demonstrations:
    """One round of a linear clone's episodes, with the expert's labels as their actions."""
    arena, coding = session.arena, session.coding
    trainee = Aggregation.of(session.learners()[0], 1, 1)
    with arena.collector(coding, np.random.default_rng(session.problem.seed)) as collect:
        episodes = jax.tree.map(np.asarray, collect(trainee))
    near = (np.abs(episodes.states) < 100).all(-1) & np.isfinite(episodes.labels).all(-1)
    lengths = np.cumprod(episodes.live & near, axis=1).sum(1)
    if not lengths.any():
        return arena.demos
    states = coding.states.natural(episodes.states.astype(float))
    whole = np.round(states)  # coding in single precision must not hide that states are labels
    states = whole if np.allclose(states, whole, atol=1e-4, rtol=0) else states
    choices = arena.demos.action_labels
    labels = episodes.labels if choices is None else np.take(choices, episodes.labels.argmax(-1))
    seen, answers = (
        [row[:n] for row, n in zip(x, lengths, strict=True) if n] for x in (states, labels)
    )
    return Demonstrations.from_arrays(seen, answers, discrete=choices or False)
