"""An expert's logged states and actions, checked once and held as flat arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from causalseq.data.timeline import Timeline
from causalseq.phrases import counted, listed

if TYPE_CHECKING:
    import pandas as pd

Names = str | Sequence[str]


@dataclass(frozen=True)
class Fault:
    """Something in a log that would mislead a fit.

    Attributes:
        kind: The code of the check that it fails.
        finding: What was seen, and where.
        advice: How to mend it.
        flags: The same as words of a command line, if arguments alone can mend it.
    """

    kind: str
    finding: str
    advice: str
    flags: Sequence[str] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Demonstrations:
    """Episodes of states and actions, one row a step, sorted by episode and then by step.

    Make them with `causalseq.read`, `from_frame` or `from_arrays`. NaN marks a missing cell, so a
    final observation is a row whose action is NaN.

    Attributes:
        states: (rows, state) floats.
        actions: (rows, action) floats. A discrete action is its index into `action_labels`.
        extras: (rows, extra) floats: further recorded columns that a graph may name.
        episode: Each row's episode, counted from 0.
        step: Each row's step: 0 at its episode's first row, and skipping where time skips.
        state_names: The state columns. A lagged one is named like `gap[t-10]`.
        action_names: The action columns.
        extra_names: The extra columns.
        episode_labels: What the log calls each episode.
        action_labels: What the log calls each discrete action; None if actions are continuous.
        notices: What reading the log gave reason to say.
        skipped_images: The camera streams that were left out.
        step_duration: The time between steps in the time column's unit (seconds for dates).
        exogenous_names: The state and extra columns that no action ever affects.
        group_labels: Who demonstrated each episode; None if the log does not say.
    """

    states: np.ndarray
    actions: np.ndarray
    extras: np.ndarray
    episode: np.ndarray
    step: np.ndarray
    state_names: tuple[str, ...]
    action_names: tuple[str, ...]
    extra_names: tuple[str, ...]
    episode_labels: Sequence[Any]
    action_labels: tuple[Any, ...] | None = None
    notices: tuple[str, ...] = ()
    skipped_images: tuple[str, ...] = ()
    step_duration: float | None = None
    # Not public: the arguments that the log was read with, as `Recipe.record` gives them.
    recipe: dict[str, Any] | None = None
    # In a log read for prediction, each row's own episode and time values.
    _keys: Mapping[str, np.ndarray] | None = None
    exogenous_names: tuple[str, ...] = ()
    group_labels: tuple[Any, ...] | None = None
    # What reading found that would mislead a fit. Each is also among the notices.
    _faults: tuple[Fault, ...] = ()

    @classmethod
    def from_arrays(
        cls,
        states: Any,
        actions: Any,
        *,
        state: Names | None = None,
        action: Names | None = None,
        extra: Mapping[str, Any] | None = None,
        discrete: bool | Sequence[Any] = False,
        exogenous: Names | None = None,
        group: Sequence[Any] | np.ndarray | None = None,
    ) -> Demonstrations:
        """Demonstrations from NumPy or JAX arrays.

        Large contiguous float64 arrays are shared, not copied: leave them unchanged afterwards.

        Args:
            states: (episode, step, dim), (episode, step) for a scalar, or a list with one
                (step, dim) array an episode. An episode may end with one more state than actions.
            actions: Shaped like `states`.
            state: Names for the state's parts; `s0`, `s1`, ... if left out.
            action: Names for the action's parts; `a0`, `a1`, ... if left out.
            extra: Further recorded arrays by name, shaped like `states` or `actions`.
            discrete: True if the actions are labels. Or every possible label, in order, so that
                an action that the expert never took keeps its place.
            exogenous: The names of the state's parts, or the extras, that no action ever affects.
            group: Who demonstrated each episode: one label an episode.

        Examples:
            >>> Demonstrations.from_arrays(np.zeros((3, 50, 2)), np.zeros((3, 50)))
            Demonstrations(3 episodes, 150 steps; state: s0, s1; action: a0)
        """
        from causalseq.data.arrays import from_arrays

        return from_arrays(states, actions, state, action, extra or {}, discrete, exogenous, group)

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        *,
        state: Names,
        action: Names,
        episode: Names | None = None,
        time: Names | None = None,
        extra: Names | None = None,
        derive: Mapping[str, str] | None = None,
        discrete: bool | Sequence[Any] | None = None,
        exogenous: Names | None = None,
        group: str | None = None,
        where: str | None = None,
        missing: float | str | Sequence[float | str] | None = None,
        categorical: Names | None = None,
    ) -> Demonstrations:
        """Demonstrations from a pandas table. The arguments are those of `causalseq.read`.

        Examples:
            >>> import pandas as pd
            >>> frame = pd.DataFrame({"t": [0.0, 0.5, 1.0], "speed": [4.0, 5.0, 5.5]})
            >>> demos = Demonstrations.from_frame(
            ...     frame, state="speed", action="accel", time="t", derive={"accel": "rate(speed)"}
            ... )
            >>> demos.actions.ravel()
            array([ 2.,  1., nan])
        """
        from causalseq.data.formats.frame import frame_table
        from causalseq.data.reading import from_tables
        from causalseq.data.recipe import Recipe

        recipe = Recipe.of(
            state=state,
            action=action,
            episode=episode,
            time=time,
            extra=extra,
            derive=derive,
            discrete=discrete,
            exogenous=exogenous,
            group=group,
            where=where,
            missing=missing,
            categorical=categorical,
        )
        return from_tables([frame_table(frame)], recipe)

    def to_frame(self) -> pd.DataFrame:
        """A table of `episode`, `step`, the states, the actions, the extras and any `group`.

        Episodes and discrete actions carry the log's own labels.
        """
        from causalseq.data.export import to_frame

        return to_frame(self)

    @property
    def episodes(self) -> int:
        """The number of episodes."""
        return int(self.episode[-1]) + 1 if len(self.episode) else 0

    @cached_property
    def usable(self) -> np.ndarray:
        """Whether each row has its whole state and its whole action."""
        usable = np.ones(len(self.step), dtype=bool)
        for values in (self.states, self.actions):
            if values.size and np.isnan(values.min()):  # One quick pass clears a complete array.
                usable &= ~np.isnan(values).any(axis=1)
        return usable

    @property
    def steps(self) -> int:
        """The number of usable rows."""
        return int(np.count_nonzero(self.usable))

    @property
    def discrete(self) -> bool:
        """Whether actions are labels rather than quantities."""
        return self.action_labels is not None

    def earlier(self, lag: int, rows: slice = slice(None)) -> np.ndarray:
        """For each of `rows`, the row `lag` steps earlier in its episode, or -1 if there is none.

        A negative lag looks ahead.
        """
        return self._timeline.earlier(lag, rows)

    @cached_property
    def _timeline(self) -> Timeline:
        return Timeline(self.episode, self.step)

    def __repr__(self) -> str:
        parts = {"state": self.state_names, "action": self.action_names, "extra": self.extra_names}
        columns = "; ".join(f"{role}: {listed(names)}" for role, names in parts.items() if names)
        sizes = f"{counted(self.episodes, 'episode')}, {counted(self.steps, 'step')}"
        return f"Demonstrations({sizes}; {columns})"
