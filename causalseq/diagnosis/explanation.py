"""What a log is taken to be: the expert's habits, its noise, and how the states come about."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Literal

from causalseq.data import Demonstrations
from causalseq.stats.arma import Noise
from causalseq.stats.habits import Habits
from causalseq.stats.route import Term

# What moves the state besides the last step: nothing, noise of its own, or the action's noise too.
Disturbance = Literal["none", "own", "shared"]


@dataclass(frozen=True)
class Explanation:
    """Its parts combine freely. The default is an unconfounded log.

    Attributes:
        noise: The shape of the noise that is added to the expert's action.
        habits: Those of each action; empty if no action has any.
        sensor: Whether the logged state is a noisy reading of the one that the expert saw.
        disturbance: What else moves the state.
        limits: Whether the action is clipped.
    """

    noise: Noise = Noise()  # noqa: RUF009 (it is frozen)
    habits: tuple[Habits, ...] = ()
    sensor: bool = False
    disturbance: Disturbance = "own"
    limits: bool = False

    @property
    def all_habits(self) -> Habits:
        """Those that any action has, with each column's longest delay."""
        delays = zip(*(each.delays for each in self.habits if each.delays), strict=True)
        return Habits(
            tuple(map(max, delays)),
            any(each.inertia for each in self.habits),
            any(each.integral for each in self.habits),
            any(each.derivative for each in self.habits),
        )

    def habits_of(self, action: int) -> Habits:
        return self.habits[action] if self.habits else Habits()

    @property
    def size(self) -> int:
        """How many parts it has beyond a plain regression's."""
        return self.noise.size + self.all_habits.count

    @property
    def finite(self) -> bool:
        """Whether old enough states are instruments."""
        return self.size == self.noise.order and not self.limits

    def with_order(self, order: int) -> Explanation:
        return replace(self, noise=replace(self.noise, order=order))

    def with_habits(self, habits: Sequence[Habits]) -> Explanation:
        return replace(self, habits=tuple(habits) if any(habits) else ())

    def nests(self, other: Explanation) -> bool:
        pairs = ((self.habits_of(action), theirs) for action, theirs in enumerate(other.habits))
        return self.noise.nests(other.noise) and all(ours.nests(theirs) for ours, theirs in pairs)

    def state(self, demos: Demonstrations) -> tuple[str, ...] | None:
        """The `state=` that holds all that this expert reads; None if it accumulates."""
        habits = self.all_habits
        read = [
            Term(name, lag + further)
            for each in self.habits
            for further in range(1 + each.derivative)
            for name, lag in zip(demos.state_names, each.delays or repeat(0), strict=False)
        ]
        read += [Term(name, 1) for name in demos.action_names if habits.inertia]
        return None if habits.integral else tuple(dict.fromkeys(map(str, read)))
