"""Policies with one row for each distinct state."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from causalseq.data import Demonstrations
from causalseq.errors import InputError
from causalseq.policies.base import Controller, ExpertDraws, Policy, bound
from causalseq.policies.choice import ChoicePolicy, Labels, as_probabilities
from causalseq.policies.policy_class import PolicyClass, Traits

MOST_STATES = 4096


@dataclass(frozen=True)
class Tabular(PolicyClass):
    """The class of policies with one row for each distinct state, of which there may be 4,096.

    In a state that it has never met, the policy chooses uniformly among discrete actions, and
    takes the mean of continuous ones.
    """

    @property
    def traits(self) -> Traits:
        return Traits(tabular=True)


@dataclass(frozen=True, eq=False)
class StateIndex:
    """Numbers the distinct `states`, compared in single precision. All others get one more row."""

    states: np.ndarray

    @classmethod
    def of(cls, states: np.ndarray) -> StateIndex:
        distinct = distinct_states(states)
        if len(distinct) > MOST_STATES:
            raise too_many_states()
        return cls(distinct)

    def rows(self, states: np.ndarray) -> np.ndarray:
        flat = states.astype(np.float32).reshape(-1, states.shape[-1]).tolist()
        find, other = self._rows.get, len(self.states)
        return np.array([find(tuple(s), other) for s in flat], int).reshape(states.shape[:-1])

    def read(self, table: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Each state's row of `table`; NaN for a state with a missing part."""
        return np.where(np.isnan(states).any(-1, keepdims=True), np.nan, table[self.rows(states)])

    @cached_property
    def _rows(self) -> dict[tuple[float, ...], int]:
        return {tuple(state): row for row, state in enumerate(self.states.tolist())}


@dataclass(frozen=True, eq=False)
class TabularPolicy(ChoicePolicy):
    """`table` is (row, action) probabilities. Its last row is for states that were never met."""

    state_names: tuple[str, ...]
    labels: Labels
    index: StateIndex
    table: np.ndarray

    def _probabilities(self, states: np.ndarray) -> np.ndarray:
        return self.index.read(self.table, states)

    def _function(self) -> Any:
        return _reader(self.index.states, self.table)


@dataclass(frozen=True, eq=False)
class LookupPolicy(Policy):
    """`table` is (row, action) quantities. Its last row is for states that were never met."""

    state_names: tuple[str, ...]
    index: StateIndex
    table: np.ndarray

    def __call__(self, states: ArrayLike) -> np.ndarray:
        return self.index.read(self.table, self._checked(states))

    def _controller(self, greedy: bool = False) -> Controller:
        return Controller((), bound(_step, _reader(self.index.states, self.table)))


@dataclass(frozen=True, eq=False)
class TabularDraws(ExpertDraws):
    """`tables` is (chain, draw, row, action). `labels` is None for continuous actions."""

    labels: Labels | None
    index: StateIndex
    tables: np.ndarray

    def squared_errors(self, demos: Demonstrations, actions: np.ndarray) -> np.ndarray:
        theirs = actions[demos.usable]
        if self.labels is not None:
            theirs = as_probabilities(theirs, self.labels)
        rows = self.index.rows(demos.states[demos.usable])
        pairs, counts = np.unique(np.column_stack([rows, theirs]), axis=0, return_counts=True)
        rows, theirs, shares = pairs[:, 0].astype(int), pairs[:, 1:], counts / counts.sum()

        def squared(table: np.ndarray) -> np.ndarray:
            miss = np.abs(table[rows] - theirs)
            return shares @ (miss if self.labels is None else miss.sum(1, keepdims=True) / 2) ** 2

        return np.array([[squared(table) for table in chain] for chain in self.tables])

    def policy(self, draw: tuple[int, int], state_names: tuple[str, ...]) -> Policy:
        if self.labels is None:
            return LookupPolicy(state_names, self.index, self.tables[draw])
        return TabularPolicy(state_names, self.labels, self.index, self.tables[draw])


def distinct_states(states: np.ndarray) -> np.ndarray:
    return np.unique(states.astype(np.float32) + 0, axis=0)  # adding 0 merges -0.0 with 0.0


def too_many_states() -> InputError:
    return InputError(
        f"Tabular holds at most {MOST_STATES:,} distinct states, and there are more. Round the "
        "states, or choose a policy that generalises, such as Linear() or MLP()."
    )


def row_of(known: Any, states: Any) -> Any:
    """`StateIndex.rows` for compiled code."""
    import jax.numpy as jnp

    same = (known == states[..., None, :].astype(jnp.float32)).all(-1)
    return jnp.where(same, jnp.arange(len(known)), len(known)).min(-1)


def _reader(known: np.ndarray, table: np.ndarray) -> Any:
    """The table as a function of one state. Tables of similar size share a compilation."""
    padding = (0, max(32, 1 << len(known).bit_length()) - len(known)), (0, 0)
    return bound(_read, np.pad(known, padding, "edge"), np.pad(table, padding, "edge"))


def _read(known: Any, table: Any, state: Any) -> Any:
    import jax.numpy as jnp

    return jnp.asarray(table)[row_of(known, jnp.asarray(state))]


def _step(reader: Any, memory: Any, state: Any, key: Any) -> tuple[Any, Any]:
    return memory, reader(state)
