"""What a policy's inputs and outputs stand for, which only the log that it was fitted to knows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from causalseq.data import Demonstrations
from causalseq.data.expressions import mentioned
from causalseq.lags import unlagged
from causalseq.phrases import counted

_ROWS = 256
_BLURRED = 1e-3  # of a column's standard deviation


@dataclass(frozen=True)
class Legend:
    """An exported file carries it, since the log does not go with the file.

    Attributes:
        recipe: The arguments that the log was read with.
        blurred: The state columns that lie too far from zero for single precision to resolve.
    """

    action_names: tuple[str, ...] | None = None
    step_duration: float | None = None
    recipe: Mapping[str, Any] = field(default_factory=dict)
    blurred: tuple[str, ...] = ()

    @classmethod
    def of(cls, demos: Demonstrations) -> Legend:
        states = demos.states[:: len(demos.states) // _ROWS + 1]
        states = states[np.isfinite(states).all(1)]
        blurred: list[int] = []
        if len(states):
            with np.errstate(all="ignore"):
                rounding = np.abs(states - states.astype(np.float32)).mean(0)
                spread = (states - states[0]).std(0)
            blurred = np.flatnonzero((spread > 0) & (rounding > _BLURRED * spread)).tolist()
        names = tuple(demos.state_names[column] for column in blurred)
        return cls(demos.action_names, demos.step_duration, demos.recipe or {}, names)

    def meaning(self, column: str) -> str:
        """How to make a column from what was logged."""
        name, lag = unlagged(column)
        indicated = (
            (category, label)
            for category, labels in self.recipe.get("levels", {}).items()
            for label in labels
            if name == f"{category}={label}"
        )
        source, label = next(indicated, (name, None))
        said = [] if label is None else [f"1 if {source} is {label!r}, and otherwise 0"]
        if lag:
            said.insert(0, f"{name}, {counted(lag, 'step')} earlier")
        derived, needed = [], {source}
        for each, expression in reversed(self.recipe.get("derive", {}).items()):
            if each in needed:
                derived.append(f"{each} = {expression}")
                needed |= mentioned(expression)
        return "; ".join(said + derived) or "as logged"


def attach_legend(demos: Demonstrations, *policies: Any) -> None:
    """Tell a fit's policies, of which any may be None, what their log's columns are."""
    legend = Legend.of(demos)
    for policy in filter(None, policies):
        policy._with_legend(legend)
