"""A fitted law, for the population and for each group."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from causalseq.errors import InputError, suggest
from causalseq.policies.base import Controller, bound
from causalseq.policies.choice import ChoicePolicy, Labels
from causalseq.policies.linear import LinearPolicy, MaybeLinear
from causalseq.policies.shapes import unpacked
from causalseq.stats.logistic import softmax

if TYPE_CHECKING:
    from causalseq.policies.formula import Formula


@dataclass(frozen=True, eq=False, repr=False)
class ParametricPolicy(MaybeLinear):
    """A law at the population's `values`.

    Attributes:
        varying: The names of the parameters that differ between the `groups`.
        by_group: (group, value).
    """

    state_names: tuple[str, ...]
    formula: Formula
    values: np.ndarray
    varying: tuple[str, ...] = ()
    groups: tuple[Any, ...] = ()
    by_group: np.ndarray | None = None

    @property
    def parameters(self) -> dict[str, Any]:
        """By name, as the law reads them."""
        named = unpacked(self.values.copy(), self.formula.shapes)
        return {name: value if value.ndim else float(value) for name, value in named.items()}

    def __call__(self, states: ArrayLike) -> np.ndarray:
        return self._outputs(self._checked(states))

    def of(self, group: Any) -> Self:
        if self.by_group is None:
            return super().of(group)
        names = list(map(str, self.groups))
        if group not in self.groups and str(group) not in names:
            raise InputError(f"The log has no group {group!r}. {suggest(str(group), names)}")
        at = self.groups.index(group) if group in self.groups else names.index(str(group))
        return self._at(self.by_group[at])._with_legend(self._legend)

    def _at(self, values: np.ndarray) -> Self:
        return replace(self, values=values, varying=(), groups=(), by_group=None)

    def _outputs(self, states: np.ndarray) -> np.ndarray:
        """NaN where the state is incomplete, even in a column that the law does not read."""
        rows = states.reshape(-1, states.shape[-1])
        outputs = self.formula(self.values[None], rows) + rows @ np.zeros((rows.shape[1], 1))
        return outputs.reshape(*states.shape[:-1], len(self.formula.outputs))

    def _controller(self, greedy: bool = False) -> Controller:
        return Controller((), bound(_step, bound(self.formula.step, self.values)))

    @property
    def _settled(self) -> LinearPolicy | None:
        if not self.formula.linear:
            return None
        return LinearPolicy(self.state_names, *self.parameters.values())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self.formula.shapes)})"


@dataclass(frozen=True, eq=False, repr=False)
class ParametricChoice(ChoicePolicy, ParametricPolicy):
    """A law that gives the logits of discrete actions."""

    @property
    def labels(self) -> Labels:  # type: ignore[override]
        return self.formula.outputs

    def _probabilities(self, states: np.ndarray) -> np.ndarray:
        return softmax(self._outputs(states))

    def _function(self) -> Any:
        return bound(_chances, bound(self.formula.step, self.values))


def law_of(policy: object) -> ParametricPolicy | None:
    """The fitted law that a policy is, or that it wraps in habits."""
    inner = getattr(policy, "network", policy)
    return inner if isinstance(inner, ParametricPolicy) else None


def _step(law: Any, memory: Any, state: Any, key: Any) -> tuple[Any, Any]:
    return memory, law(state)


def _chances(law: Any, state: Any) -> Any:
    return softmax(law(state))
