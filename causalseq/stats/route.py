"""A way to identify the policy, in terms of the log's columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from causalseq.data import Demonstrations
from causalseq.lags import lagged

_MEMORIES, _SPREAD = (9, 20, 40, 80, 160), 10


class Term(NamedTuple):
    """A column of the log, `lag` steps before the action."""

    column: str
    lag: int = 0

    def __str__(self) -> str:
        return lagged(self.column, self.lag)


@dataclass(frozen=True)
class Route:
    """The moment conditions `E[(action − policy(regressors)) · instruments | given] = 0`.

    In plain regression and in adjustment, the regressors are their own instruments.

    Attributes:
        regressors: What the policy reads.
        instruments: What the estimate rests on.
        given: What is conditioned on.
        surplus: Further valid instruments. They only test the route, by over-identification.
        memory: If the route claims that noise is uncorrelated beyond some lag, that lag.
        conditions: If not empty, what each instrument alone is conditioned on.
    """

    regressors: tuple[Term, ...]
    instruments: tuple[Term, ...]
    given: tuple[Term, ...] = ()
    surplus: tuple[Term, ...] = ()
    memory: int | None = None
    conditions: tuple[tuple[Term, ...], ...] = ()

    @property
    def lag(self) -> int:
        """The nearest lag among the instruments from the past; 0 if there are none."""
        return min((term.lag for term in self.instruments if term.lag > 0), default=0)

    @property
    def is_regression(self) -> bool:
        return self.instruments == self.regressors


def terms(columns: Iterable[str], lags: Iterable[int]) -> tuple[Term, ...]:
    names = tuple(columns)
    return tuple(Term(name, lag) for lag in lags for name in names)


def present_state(demos: Demonstrations) -> tuple[Term, ...]:
    return terms(demos.state_names, [0])


def whole_steps(demos: Demonstrations, lags: Iterable[int]) -> tuple[Term, ...]:
    """The states and the actions at these lags."""
    return terms(demos.state_names + demos.action_names, lags)


def lagged_route(demos: Demonstrations, lags: Sequence[int]) -> Route:
    """The states at `lags` as instruments; lag 0 alone is plain regression."""
    nearest = min(lags)
    further = [lag for lag in (nearest + 1, nearest + 2) if lag not in lags]
    surplus = terms(demos.state_names, further) + terms(demos.action_names, [nearest + 1])
    instruments = terms(demos.state_names, sorted(lags))
    return Route(present_state(demos), instruments, surplus=surplus, memory=nearest)


def spread_lags(demos: Demonstrations) -> list[list[int]]:
    """Sets of lags from 0, each spread evenly over twice the memory of the one before."""
    furthest = np.median(np.diff(np.flatnonzero(demos.step == 0), append=len(demos.step))) / 4
    memories = [each for each in _MEMORIES if each <= furthest] or [max(int(furthest), 1)]
    return [
        sorted({*np.linspace(0, each, _SPREAD).round().astype(int).tolist()}) for each in memories
    ]


def column_of(demos: Demonstrations, name: str) -> np.ndarray:
    """The named column, as a view."""
    for names, values in (
        (demos.state_names, demos.states),
        (demos.action_names, demos.actions),
        (demos.extra_names, demos.extras),
    ):
        if name in names:
            return values[:, names.index(name)]
    raise KeyError(name)


def values_of(demos: Demonstrations, wanted: Sequence[Term]) -> np.ndarray:
    """(rows, term) values, NaN where the log does not reach."""
    return gather(demos, [(column_of(demos, name), lag) for name, lag in wanted]).T


def gather(
    demos: Demonstrations, series: Sequence[tuple[np.ndarray, int]], rows: slice = slice(None)
) -> np.ndarray:
    """(series, rows) values of `(values, lag)` pairs, NaN where the log does not reach."""
    start, stop, _ = rows.indices(len(demos.step))
    lags = {lag for _, lag in series}
    steps = demos.step[max(start - max(lags, default=0), 0) : stop]
    unbroken = ((np.diff(steps) == 1) | (steps[1:] == 0)).all()
    sources: dict[int, tuple[slice | np.ndarray, np.ndarray]] = {}
    for lag in lags:
        if lag == 0 or (unbroken and 0 < lag <= start):  # a slice is much quicker than an index
            sources[lag] = slice(start - lag, stop - lag), np.flatnonzero(demos.step[rows] < lag)
        else:
            earlier = demos.earlier(lag, rows)
            sources[lag] = earlier, np.flatnonzero(earlier < 0)
    gathered = np.empty((len(series), stop - start))
    for line, (values, lag) in zip(gathered, series, strict=True):
        source, absent = sources[lag]
        line[:] = values[source]
        line[absent] = np.nan
    return gathered
