"""The plant f of `s[t+1] = f(s[t], a[t]) + w[t]`, its logged inputs, and a user's function."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from causalseq.data import Demonstrations
from causalseq.errors import InputError
from causalseq.replay.roles import Roles
from causalseq.stats.route import Term, values_of, whole_steps
from causalseq.stats.subsamples import at_most

Kind = Literal["linear", "delayed", "nonlinear", "function", "model"]
MOST_ROWS = 20_000


@dataclass(frozen=True)
class Plant:
    """`predict` takes the `(n, input)` values at a step, and gives the next step's own columns.

    `unexplained` is the share of each one's motion that a learned plant misses on held-out steps.
    """

    kind: Kind
    inputs: tuple[Term, ...]
    predict: Callable[[np.ndarray], np.ndarray]
    unexplained: np.ndarray | None = None


class Transitions(NamedTuple):
    """The `rows` of a log that have a next step, and how far the own columns then move."""

    rows: np.ndarray
    motion: np.ndarray

    @classmethod
    def of(cls, demos: Demonstrations, own: np.ndarray) -> Transitions:
        following = demos.earlier(-1)
        motion = (demos.states[following] - demos.states)[:, own]
        known = demos.usable & (following >= 0) & ~np.isnan(motion).any(axis=1)
        rows = at_most(np.flatnonzero(known), MOST_ROWS)
        return cls(rows, motion[rows])


def logged_inputs(demos: Demonstrations, inputs: tuple[Term, ...]) -> np.ndarray:
    """(row, input). What the log lacks is taken to be the present value, or else the mean."""
    values = values_of(demos, inputs)
    for column in np.flatnonzero(np.isnan(values).any(axis=0)):
        now = values_of(demos, [Term(inputs[column].column)])[:, 0]
        known = ~np.isnan(now)
        now[~known] = now[known].mean() if known.any() else 0
        np.copyto(values[:, column], now, where=np.isnan(values[:, column]))
    return values


def given_plant(demos: Demonstrations, roles: Roles, function: Callable[..., Any]) -> Plant:
    width = len(demos.state_names)
    wanted = (
        f"plant= takes a Model, or a function from (n, {width}) states and "
        f"(n, {len(demos.action_names)}) actions to the (n, {width}) next states"
    )
    if not callable(function):
        raise InputError(f"{wanted}, not a {type(function).__name__}.")

    def predict(values: np.ndarray) -> np.ndarray:
        following = np.asarray(function(values[:, :width].copy(), values[:, width:].copy()), float)
        if following.shape not in ((len(values), width), (len(values),) * (width == 1)):
            raise InputError(f"{wanted}. For {len(values):,} it gave shape {following.shape}.")
        return following.reshape(-1, width)[:, roles.own]

    return Plant("function", whole_steps(demos, [0]), predict)
