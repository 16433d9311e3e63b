"""What the learner is held to: the expert's moments, under the expert's own noise."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from causalseq.data import Demonstrations
from causalseq.policies.base import Policy
from causalseq.stats.clusters import partition

_FLAT = 1e-8  # a direction with less of the states' variance is one that the log does not show
_REACH = 5.0  # standard deviations; a run that blows up counts as this far out, and no further
_FINEST = 1e-3  # the least standard error of a moment
_TAILS = 4.0
_EFFORT = 0.02  # a correction starts to count at this share of the residuals' variance
_STRAYING = 0.25  # the share of an episode that straying would take up


class Frame(NamedTuple):
    """Coordinates in which the states are white. The first `shown` are those that the log moves."""

    centre: Any
    axes: Any
    shown: Any

    @classmethod
    def of(cls, logged: np.ndarray, visited: np.ndarray) -> Frame:
        """A direction that the expert never moves in takes its scale from the learner's states."""
        centre = logged[0] + (logged - logged[0]).mean(0)
        logged, visited = logged - centre, visited - centre
        scale = np.where(np.ptp(logged, axis=0) > 0, logged.std(0), _reach(visited))
        scale[scale == 0] = 1
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov((logged / scale).T, bias=True)))
        axes, flat = axes / scale[:, None], variances < _FLAT
        strayed = _reach(visited @ axes)
        unseen = flat & (strayed > 100 * _FLAT**0.5)
        shown = axes[:, ~flat] / np.sqrt(variances[~flat])
        return cls(centre, np.hstack([shown, axes[:, unseen] / strayed[unseen]]), shown.shape[1])

    def inputs(self, states: Any) -> Any:
        """A constant, and then the coordinates."""
        white = (states - self.centre) @ self.axes
        xp = white.__array_namespace__()
        return xp.concatenate([xp.ones_like(states[..., :1]), white], axis=-1)


class Target(NamedTuple):
    """The expert's first and second moments of the state, and of the action's residual.

    The residual is about the policy that matching starts from. Unlike the action, it hardly varies
    with the luck of the starting states, so its moments are the sharp ones.
    """

    frame: Frame
    spread: Any
    moments: Any
    weights: Any
    survival: Any
    stretches: Any

    @classmethod
    def of(cls, demos: Demonstrations, frame: Frame, residuals: np.ndarray, acts: bool) -> Target:
        """Each moment is weighed by its precision. Unless `acts`, only the state's are."""
        rows = np.flatnonzero(demos.usable)
        spread = np.maximum(residuals.std(0), 0.1 * demos.actions[rows].std(0))
        spread[spread == 0] = 1
        values = np.hstack([frame.inputs(demos.states[rows]), residuals / spread])
        values = np.clip(values, -_REACH, _REACH)
        blocks = partition(demos, 1)
        stretches = np.split(values, np.searchsorted(rows, blocks.first_rows[1:]))
        moments = values.T @ values / len(values)
        misses = np.array([part.T @ part - len(part) * moments for part in stretches])
        variance = (misses**2).sum(0) / len(values) ** 2 * len(misses) / max(len(misses) - 1, 1)
        # What no stretch of the log shows, the expert may still do in about one of that many.
        column = np.arange(len(moments))
        unseen = (column > frame.shown) & (column <= frame.axes.shape[1])
        variance += (unseen | unseen[:, None]) * (_STRAYING / len(misses)) ** 2
        weights = np.triu(1 / (variance + _FINEST**2))
        if not acts:
            weights[:, -len(spread) :] = 0
        # An expert that ends its episodes also falls short of another episode's length.
        lengths = np.sort(np.bincount(demos.episode))
        shorter = lengths @ (2 * np.arange(len(lengths), 0, -1) - 1) / len(lengths)
        return cls(frame, spread, moments, weights, shorter / lengths.sum(), len(misses))

    def distance(self, states: Any, residuals: Any, scheduled: Any, change: Any) -> Any:
        """A chi-square with heavy tails, so that no moment that cannot be met outweighs the rest.

        Such tails hardly tell a few lost episodes from many, so each of the `scheduled` steps
        after an episode has ended, or is lost for good, also counts against the learner.
        Of the corrections that match equally well, the gentlest is nearest.
        """
        inputs = self.frame.inputs(states)
        live = scheduled & jnp.isfinite(inputs).all(-1) & jnp.isfinite(residuals).all(-1)
        near = live & (jnp.abs(inputs) < _REACH).all(-1)
        step = jnp.arange(live.shape[1])
        # What a learner does once it is lost for good must not count, or inaction would look best.
        counts = (live & (step <= (near * step).max(1, keepdims=True)))[..., None]
        values = jnp.concatenate([inputs, counts * residuals / self.spread], axis=-1)
        values = jnp.where(live[..., None], jnp.clip(values, -_REACH, _REACH), 0)
        sums = jnp.einsum("esi,esj->ij", values, values)
        moments = sums / jnp.maximum(live.sum(), 1)
        squares = self.weights * (moments - self.moments) ** 2
        effort = jnp.where(counts, (inputs @ change / self.spread) ** 2, 0).sum() / scheduled.sum()
        misfit = jnp.log1p(squares / _TAILS).sum() + 2 * jnp.log1p(effort / _EFFORT)
        lasted = jnp.maximum(counts.sum(), 1) / scheduled.sum()
        dying = jnp.maximum(jnp.log(self.survival / lasted), 0)
        return _TAILS * (misfit + 2 * self.stretches * dying)


def _reach(values: np.ndarray) -> np.ndarray:
    """Each column's typical distance from zero, when it is not zero. A blow-up does not sway it."""
    sizes = [np.abs(column[np.isfinite(column) & (column != 0)]) for column in values.T]
    return np.array([np.median(size) if len(size) else 0.0 for size in sizes])


class Replay:
    """Each demonstration's sequence of residuals about a policy."""

    def __init__(self, demos: Demonstrations, policy: Policy, steps: int) -> None:
        rows = demos.usable
        self.residuals = demos.actions[rows] - policy(demos.states[rows])
        kept, episode = np.unique(demos.episode[rows], return_inverse=True)
        self.sequences = np.zeros((len(kept), steps, demos.actions.shape[1]))
        self.sequences[episode, demos.step[rows]] = self.residuals
        self.lengths = np.zeros(len(kept), dtype=int)
        np.maximum.at(self.lengths, episode, demos.step[rows] + 1)

    def draw(
        self, episodes: int, random: np.random.Generator, white: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Noise for whole episodes, and which of their steps the demonstrations would hold.

        The sign is flipped at random, and the start is a fresh one. Without that any gain would
        retrace its own demonstrations exactly.
        """
        chosen = np.resize(random.permutation(len(self.lengths)), episodes)
        noise = self.sequences[chosen]
        if white:
            noise = random.choice(self.residuals, noise.shape[:2])
        signs = random.choice([-1.0, 1.0], (episodes, 1, 1))
        return signs * noise, np.arange(noise.shape[1]) < self.lengths[chosen, None]
