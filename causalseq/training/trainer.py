"""The trainer: rounds of stochastic gradient descent, stopped by a score on held-out episodes.

A round's batches have one shape whatever the size of the log, so a loss is compiled once for each
shape of network.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from causalseq.errors import InputError
from causalseq.progress import track

STEPS, BATCH = 100, 256


class Pace(NamedTuple):
    """A round's learning rate and weight decay."""

    rate: float
    decay: float


# Strong decay finds the few directions that matter. Weak decay then lets sharp corners form.
FAST, LOOSE = Pace(1e-2, 0.1), Pace(1e-2, 0.01)
SLOW, SLOWEST = Pace(2.5e-3, 0.04), Pace(6e-4, 0.04)
# Each stage's pace, its most rounds, and the rounds without progress that end it.
Schedule = tuple[tuple[Pace, int, int], ...]
THOROUGH: Schedule = ((FAST, 60, 6), (LOOSE, 40, 6), (SLOW, 10, 2), (SLOWEST, 10, 2))
# For a network that only helps to fit the policy.
HURRIED: Schedule = ((FAST, 30, 3), (SLOW, 4, 1))


@dataclass(frozen=True)
class Objective:
    """`loss(model, *batch)`, and `batches(model, rows)`, which draws `STEPS` batches from rows.

    A round takes `steps` of them. Left out, it passes about three times over a short log, so that
    training can stop before it overfits.
    """

    loss: Callable[..., Any]
    batches: Callable[[Any, np.ndarray], tuple[Any, ...]]
    steps: int | None = None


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
    objective: Objective,
    model: Any,
    rows: np.ndarray,
    score: Callable[[Any], float],
    title: str,
    schedule: Schedule = THOROUGH,
) -> Trained:
    """Descend until `score` stops falling, then again at other paces while that helps.

    `score` is a held-out row's mean deviance, such as the logarithm of the mean squared error.
    """
    # A useless move that is lucky by z standard errors gains up to z² over the held-out rows.
    luck = 2 / (len(rows) / 4)
    best = Trained(model, score(model), objective, ())
    for pace, most, patience in schedule:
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
    from causalseq.training.adam import Descent

    steps = objective.steps or int(np.clip(3 * len(rows) / BATCH, 20, STEPS))
    descent = Descent(objective.loss, model)
    for index, pace in enumerate(paces):
        descent.advance(
            objective.batches(model, rows), steps, *pace, min(memory, index / (index + 2))
        )
        if not np.isfinite(descent.average).all():
            raise InputError(
                "Training diverged: the network's weights are no longer finite. If the policy is "
                "your own module, check that it and its gradient are finite on standardised "
                "states, which may be negative or zero. Otherwise look for wild values in the log."
            )
        model = descent.model
        yield model


def last(models: Iterable[Any], default: Any) -> Any:
    return [default, *models][-1]


def sampled(
    arrays: Sequence[np.ndarray], rows: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """One round's batches of these arrays' rows."""
    chosen = random.choice(rows, (STEPS, BATCH))
    return tuple(array[chosen] for array in arrays)
