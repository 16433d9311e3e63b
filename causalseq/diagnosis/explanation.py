"""What a log is taken to be: the expert's habits, its noise, and how the states come about."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from causalseq.data import Demonstrations
from causalseq.stats.arma import Noise
from causalseq.stats.route import Term

# What moves the state besides the last step: nothing, noise of its own, or the action's noise too.
Disturbance = Literal["none", "own", "shared"]


@dataclass(frozen=True)
class Habits:
    """What the expert reads besides the present state. It is false if there is nothing.

    Attributes:
        delays: How late the expert reacts to each state column; empty for not at all.
        inertia: Whether each action also follows its own last value.
    """

    delays: tuple[int, ...] = ()
    inertia: bool = False

    def __bool__(self) -> bool:
        return self.inertia or bool(self.delays)

    def nests(self, other: Habits) -> bool:
        return self.inertia >= other.inertia and other.delays in ((), self.delays)

    def state_terms(self, demos: Demonstrations) -> list[Term]:
        return list(map(Term, demos.state_names, self.delays or [0] * len(demos.state_names)))

    def action_terms(self, demos: Demonstrations) -> list[Term]:
        return [Term(name, 1) for name in demos.action_names if self.inertia]

    def state(self, demos: Demonstrations) -> tuple[str, ...]:
        """The `state=` that holds all that this expert reads."""
        return tuple(dict.fromkeys(map(str, self.state_terms(demos) + self.action_terms(demos))))


@dataclass(frozen=True)
class Explanation:
    """Its parts combine freely. The default is an unconfounded log.

    Attributes:
        noise: The shape of the noise that is added to the expert's action.
        habits: What the expert reads of the past.
        sensor: Whether the logged state is a noisy reading of the one that the expert saw.
        disturbance: What else moves the state.
    """

    noise: Noise = Noise()  # noqa: RUF009 (it is frozen)
    habits: Habits = Habits()
    sensor: bool = False
    disturbance: Disturbance = "own"

    @property
    def size(self) -> int:
        """How many parameters each action needs beyond a plain regression's."""
        return self.noise.size + self.habits.inertia + bool(self.habits.delays)

    @property
    def finite(self) -> bool:
        """Whether old enough states are instruments."""
        return self.size == self.noise.order

    @property
    def only_noise(self) -> bool:
        """Whether the action is a function of the logged state, plus noise that moves it alone."""
        return not (self.habits or self.sensor or self.disturbance == "shared")

    def with_order(self, order: int) -> Explanation:
        return replace(self, noise=replace(self.noise, order=order))

    def nests(self, other: Explanation) -> bool:
        return self.habits.nests(other.habits) and self.noise.nests(other.noise)
