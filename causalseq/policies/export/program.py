"""A policy as NumPy source code, and the constants that the code reads."""

import textwrap
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from causalseq.policies.choice import Labels
from causalseq.policies.legend import Legend
from causalseq.stats.least_squares import Units


class Constant(NamedTuple):
    value: Any
    comment: str


@dataclass
class Program:
    """Its functions take and give `(n, ...)` arrays, and use only what `recording` can record.

    Text from a log enters only as a constant's value, or through `literals.text`.

    Attributes:
        respond: The name of the function from states to actions, or to the probabilities of
            `labels`. None if a state alone does not fix the action.
        memory: The width of each part of the memory, which begins as zeros. If there is any,
            `_step(states, memory)` gives the actions and the next memory. With `labels`, it also
            takes `choose`, from probabilities to indices, and gives those for the actions.
    """

    state_names: tuple[str, ...]
    legend: Legend
    labels: Labels | None = None
    respond: str | None = None
    memory: dict[str, int] = field(default_factory=dict)
    functions: dict[str, str] = field(default_factory=dict)
    constants: dict[str, Constant] = field(default_factory=dict)

    def constant(self, name: str, value: Any, comment: str = "") -> str:
        """Add one, and return the name that it got."""
        name = self._unused(name)
        self.constants[name] = Constant(value, comment)
        return name

    def function(self, name: str, summary: str, *body: str, takes: str = "states") -> str:
        """Add one, and return the name that it got. Each part of `body` has its own margin."""
        name = self._unused(name)
        lines = [f'"""{summary}"""', *(textwrap.dedent(part).strip() for part in body if part)]
        self.functions[name] = f"def {name}({takes}):\n" + textwrap.indent(
            "\n".join(lines), " " * 4
        )
        return name

    def helper(self, name: str, summary: str, body: str) -> str:
        """A function of `x`, which is added once however many parts need it."""
        return name if name in self.functions else self.function(name, summary, body, takes="x")

    def standardised(self, units: Units) -> str:
        """The source of `units.standard(states)`."""
        centre = self.constant("STATE_CENTRE", units.centre)
        comment = "One over the standard deviation, or zero for a column that never varied."
        return f"(states - {centre}) * {self.constant('STATE_SCALE', units.gain, comment)}"

    def in_units(self, units: Units, outputs: str) -> str:
        """The source of `units.natural(outputs)`."""
        centre = self.constant("ACTION_CENTRE", units.centre)
        return f"{centre} + {self.constant('ACTION_SPREAD', units.spread)} * {outputs}"

    def softmax(self, logits: str) -> str:
        """The source of the probabilities for these logits."""
        body = """
            weights = np.exp(x - x.max(axis=1, keepdims=True))
            return weights / weights.sum(axis=1, keepdims=True)
        """
        return f"{self.helper('_softmax', 'Probabilities from logits.', body)}({logits})"

    @property
    def columns(self) -> dict[str, str]:
        """What each input is, in order."""
        return {name: self.legend.meaning(name) for name in self.state_names}

    @property
    def actions(self) -> dict[str, str]:
        """What each output is, in order, if the log is known."""
        return {name: self.legend.meaning(name) for name in self.legend.action_names or ()}

    @property
    def facts(self) -> dict[str, Any]:
        """What a caller must know, as JSON holds it."""
        return {
            "state_names": list(self.state_names),
            "action_names": list(self.actions),
            "meanings": self.columns | self.actions,
            "labels": None if self.labels is None else list(self.labels),
            "step_duration": self.legend.step_duration,
            "where": self.legend.recipe.get("where"),
        }

    def compiled(self) -> dict[str, Any]:
        """The functions, by name."""
        names = {name: constant.value for name, constant in self.constants.items()}
        names |= {"np": np, "STATE": self.columns}
        exec("\n".join(self.functions.values()), names)
        return names

    def _unused(self, name: str) -> str:
        names = chain([name], (f"{name}_{number}" for number in count(2)))
        return next(x for x in names if x not in self.functions and x not in self.constants)
