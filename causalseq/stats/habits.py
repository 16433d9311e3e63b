"""An expert's habits, as columns in which its action is linear once its inertia is known.

    z[t] = s[t − delay]
    m[t] = ρ m[t−1] + (1 − ρ) (π(z[t]) + Σ (integral · z + drift) + derivative · (z[t] − z[t−1]))

The `drift` is what a set point other than zero adds to the integral at each step.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from causalseq.stats.arma import Runs

# What the expert's memory holds before an episode's first step:
#   settled   The first state had always held, and m had settled on π of it.
#   rest      The first state had always held, and m is zero.
#   zero      All earlier states are zero, and so is m.
#   idle      The first state had always held, and m stays zero through the first step.
#   level     The first state had always held, and m is a constant, such as an operating point.
#   unknown   Anything: the log begins in mid-run.
#   drawn     The same, but the integral is normal given the first state, with the spread of the
#             noise's offset. Over many short runs, leaving it free would bias the gains.
Opening = Literal["settled", "rest", "zero", "idle", "level", "unknown", "drawn"]
OPENINGS: tuple[Opening, ...] = get_args(Opening)
_ZERO = np.zeros(())


@dataclass(frozen=True)
class Habits:
    """Which habits one action has. It is false if there are none.

    Attributes:
        delays: How late the expert reacts to each state column; empty for not at all.
        unsummed: The state columns that the integral leaves out. The one past the last stands for
            its drift.
    """

    delays: tuple[int, ...] = ()
    inertia: bool = False
    integral: bool = False
    derivative: bool = False
    opening: Opening = "settled"
    unsummed: tuple[int, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.count)

    @property
    def count(self) -> int:
        return bool(self.delays) + self.inertia + self.integral + self.derivative

    @property
    def reach(self) -> int:
        """The furthest lag at which a state is read."""
        return max(self.delays, default=0) + self.derivative

    @property
    def mid_run(self) -> bool:
        return self.opening in ("unknown", "drawn")

    @property
    def opens_settled(self) -> bool:
        """An unknown past is best guessed to be like the first state."""
        return self.opening == "settled" or self.mid_run

    def nests(self, other: Habits) -> bool:
        return (
            other.delays in ((), self.delays)
            and self.inertia >= other.inertia
            and self.integral >= other.integral
            and self.derivative >= other.derivative
        )

    def opened(self, opening: Opening) -> Habits:
        """With this opening, or with the first of `OPENINGS` that makes no difference from it."""
        delays = self.delays if any(self.delays) else ()
        if opening == "drawn" and not self.integral:
            opening = "unknown"
        if (opening == "zero" and not self.reach) or (opening == "level" and not self.inertia):
            opening = "rest"
        if (opening == "rest" and not self.inertia) or not replace(self, delays=delays):
            opening = "settled"
        return replace(self, delays=delays, opening=opening, unsummed=self.unsummed * self.integral)


class Wanted(NamedTuple):
    """What is said of each habit: None if the data decide, False, True, or its value."""

    delay: Any = None
    inertia: Any = None
    integral: Any = None
    derivative: Any = None
    limits: Any = None

    def value(self, habit: str) -> Any:
        """None unless the habit is fixed at a value."""
        said = getattr(self, habit)
        return None if isinstance(said, bool) else said

    def requires(self, habit: str) -> bool:
        return bool(np.any(getattr(self, habit)))

    def allows(self, habits: Habits) -> bool:
        has = bool(habits.delays), habits.inertia, habits.integral, habits.derivative
        fixed = self.value("delay")
        return (fixed is None or not np.any(np.subtract(habits.delays or 0, fixed))) and all(
            getattr(self, habit) is None or self.requires(habit) == present
            for habit, present in zip(self._fields, has, strict=False)
        )

    def fewest(self, width: int) -> Habits:
        """The habits that are required, for a state of `width` columns."""
        delays = np.broadcast_to(self.delay or 0, width).astype(int).tolist()
        others = (self.requires(habit) for habit in ("inertia", "integral", "derivative"))
        return Habits(tuple(delays) if any(delays) else (), *others)  # type: ignore[arg-type]


NO_HABITS = Wanted(False, False, False, False, False)


@dataclass(frozen=True, eq=False)
class Law:
    """A linear expert with habits, in the log's units. A habit that it lacks is zero.

    The leading axes are free, such as (action,) or (draw, action). `gain`, `delays`, `integral` and
    `derivative` have a last axis of states. `opening` is an index into `OPENINGS`, and `first` is
    the constant of the opening `level`.
    """

    gain: np.ndarray
    intercept: np.ndarray
    delays: np.ndarray
    inertia: np.ndarray
    integral: np.ndarray
    drift: np.ndarray
    derivative: np.ndarray
    opening: np.ndarray
    first: np.ndarray

    @classmethod
    def of(cls, slopes: np.ndarray, inertia: Any, habits: Habits, centre: np.ndarray) -> Law:
        """From the (..., column) slopes of `columns`."""
        width, shape = len(centre), slopes.shape[:-1]
        sizes = [width, (width + 1) * habits.integral, width * habits.derivative]
        gain, summed, derivative, level = np.split(slopes, np.cumsum(sizes), axis=-1)
        none = _zeros(gain.shape) if shape else np.zeros(width)
        integral, drift = none, np.zeros(shape)
        if habits.integral:
            integral = summed[..., :-1]
            drift = (summed[..., -1] - integral @ centre) * (width not in habits.unsummed)
        return cls(
            gain,
            level[..., -1] - gain @ centre,
            np.full(gain.shape, habits.delays or 0, np.int16),
            np.full(shape, inertia, float),
            integral,
            drift,
            derivative if habits.derivative else none,
            np.full(shape, OPENINGS.index(habits.opening), np.int8),
            level[..., :-1].sum(-1),
        )

    @classmethod
    def joined(cls, laws: Sequence[Law], join: Callable[[list], np.ndarray] = np.stack) -> Law:
        return cls(
            **{name: _arranged(join, [vars(law)[name] for law in laws]) for name in vars(laws[0])}
        )

    def __getitem__(self, index: Any) -> Law:
        """Along the leading axes."""
        return Law.joined([self], lambda each: each[0][index])

    @property
    def habits(self) -> Habits:
        """Of a law for one action."""
        accumulates = self.integral.any() or self.drift.any()
        has = map(bool, (self.inertia, accumulates, self.derivative.any()))
        habits = Habits(tuple(self.delays.tolist()), *has)  # type: ignore[arg-type]
        return habits.opened(OPENINGS[self.opening])

    @property
    def weights(self) -> np.ndarray:
        """Of the settled response, with the intercept last."""
        return np.concatenate([self.gain, self.intercept[..., None]], axis=-1)

    def slopes(self, habits: Habits, centre: np.ndarray) -> np.ndarray:
        """Undo `of`."""
        summed = [self.integral, (self.drift + self.integral @ centre)[..., None]]
        level = (self.intercept + self.gain @ centre)[..., None]
        parts = [self.gain, *summed * habits.integral, *[self.derivative] * habits.derivative]
        first = [self.first[..., None]] * (habits.opening == "level")
        return np.concatenate([*parts, *first, level], axis=-1)

    def actions(self, states: np.ndarray, runs: Runs) -> np.ndarray:
        """m, for a law of one action."""
        habits, centre = self.habits, states[0]
        moving, before = columns(states, runs, habits, centre)
        slopes = self.slopes(habits, centre)[:, None]
        return smoothed(moving @ slopes, float(self.inertia), runs, before @ slopes)[:, 0]

    def step_response(self, steps: int) -> np.ndarray:
        """(..., state, step): how the action answers a unit step in each state, at step 0."""
        since = np.arange(steps) - self.delays[..., None]
        inertia = self.inertia[..., None, None]
        pushes = self.gain[..., None] + self.integral[..., None] * (since + 1)
        response = (pushes + self.derivative[..., None] * (since == 0)) * (since >= 0)
        response *= 1 - inertia
        for step in range(1, steps):
            response[..., step] += inertia[..., 0] * response[..., step - 1]
        return response


def _zeros(shape: tuple[int, ...]) -> np.ndarray:
    """They take no memory, as thousands of draws of a wide law's absent habit would."""
    return np.broadcast_to(_ZERO, shape)


def _arranged(arrange: Callable[[list], np.ndarray], arrays: list[np.ndarray]) -> np.ndarray:
    """Rearranged along their leading axes. `_zeros` stay so."""
    if all(each.base is _ZERO for each in arrays):
        shape = arrange([each[..., :0] for each in arrays]).shape[:-1]
        return _zeros((*shape, arrays[0].shape[-1]))
    return arrange(arrays)


def seen(states: np.ndarray, runs: Runs, habits: Habits, further: int = 0) -> np.ndarray:
    """z, or z from some `further` steps before."""
    if not (habits.delays or further):
        return states
    lags = np.array(habits.delays or [0] * states.shape[1]) + further
    rows = np.maximum(np.arange(len(states))[:, None] - lags, runs.start[:, None])
    values = np.take_along_axis(states, rows, axis=0)
    return values * (runs.position[:, None] >= lags) if habits.opening == "zero" else values


def acting(runs: Runs, habits: Habits) -> np.ndarray:
    """(row, 1): 1 where the expert responds at all."""
    return 1.0 * ((runs.position > 0) | (habits.opening != "idle"))[:, None]


def columns(
    states: np.ndarray, runs: Runs, habits: Habits, centre: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What the expert responds to, with states measured from `centre`, and then a constant.

    The second array has the columns' smoothed values ahead of each run.
    """
    late = seen(states, runs, habits)
    one = acting(runs, habits)
    present = (late - centre) * one
    remembered = [runs.summed(np.hstack([present, one]))] if habits.integral else []
    if habits.derivative:
        remembered.append((late - seen(states, runs, habits, further=1)) * one)
    if habits.opening == "level":  # a column that is all in the past
        remembered.append(0 * one)
    moving = np.hstack([present, *remembered, one])
    before = moving[runs.position == 0] * habits.opens_settled
    before[:, len(centre) : -1] = 0
    before[:, -2:-1] += habits.opening == "level"
    return moving, before


def smoothed(values: np.ndarray, inertia: float, runs: Runs, before: np.ndarray) -> np.ndarray:
    """m, for each column of `values`. `before` is m ahead of each run's first step."""
    if not (inertia and values.size):  # LAPACK writes out of bounds if given no columns
        return values
    pushes = np.multiply(values, 1 - inertia, order="F")
    pushes[runs.firsts] += inertia * before
    return runs.solved(np.array([[1.0], [-inertia]]), pushes)


def time_constant(inertia: np.ndarray) -> np.ndarray:
    """In steps: how long the action takes to go 63% of the way."""
    return np.where(inertia > 0, -1 / np.log(np.maximum(inertia, 1e-300)), 0)
