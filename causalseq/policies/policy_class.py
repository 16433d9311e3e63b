"""What a method may ask of the class of policies that it is to fit."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from causalseq.data import Demonstrations
from causalseq.stats.habits import Wanted
from causalseq.stats.least_squares import Units


class Traits(NamedTuple):
    """With none of them set, the class is a network of the library's own.

    Attributes:
        linear: The action, or its logits, are linear in the parameters, so a fit can be exact.
        tabular: There is one row of parameters for each distinct state.
        recurrent: The size of its recurrent memory, if it has one.
        history: How many earlier steps it reads.
        foreign: It is the user's own code, which can be trained but not rebuilt or extended.
        parametric: It is a law whose parameters have priors, and may differ between groups.
        habits: If it may have a delay, inertia and the like, what is said of each.
    """

    linear: bool = False
    tabular: bool = False
    recurrent: int = 0
    history: int = 0
    foreign: bool = False
    parametric: bool = False
    habits: Wanted | None = None

    @property
    def remembers(self) -> bool:
        return bool(self.recurrent or self.history)

    @property
    def deconfoundable(self) -> bool:
        """Whether instruments, adjustment and noise models can fit it."""
        return not (self.tabular or self.recurrent)


class Trainable(Protocol):
    """A pytree of weights that maps standardised states to standardised actions."""

    def __call__(self, inputs: Any) -> Any:
        """The outputs, in compiled code."""

    def on(self, inputs: np.ndarray) -> np.ndarray:
        """The outputs for any number of rows, from and to NumPy."""

    def started(self, inputs: np.ndarray, targets: np.ndarray) -> Trainable:
        """Where training on these rows should start."""

    def policy(self, state_names: tuple[str, ...], states: Units, actions: Units) -> Any:
        """The fitted policy, in the log's own units."""

    @property
    def exposed(self) -> Any:
        """The `Network` itself, if its last layer can be read and moved; otherwise None."""


class PolicyClass(ABC):
    """A frozen dataclass that is passed as `policy=`."""

    @property
    @abstractmethod
    def traits(self) -> Traits: ...

    def _network(self, states: int, actions: int, random: np.random.Generator) -> Trainable:
        """Untrained weights, for a class that is neither linear, tabular nor recurrent."""
        raise NotImplementedError

    def _declared(self, demos: Demonstrations) -> Any:
        """The `Declared` law of a parametric class, over this log."""
        raise NotImplementedError

    def _without_history(self) -> Self:
        return replace(self, history=0) if self.traits.history else self  # type: ignore[type-var]
