"""The shape that every method has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from causalseq.errors import InputError
from causalseq.inference.cells import affordable_sample
from causalseq.inference.structure import Dynamics, dynamics
from causalseq.policies.linear import Linear

if TYPE_CHECKING:
    from causalseq.data import Demonstrations
    from causalseq.graph import Graph
    from causalseq.inference.result import Fit
    from causalseq.methods.linear import Solution


@dataclass(frozen=True)
class Problem:
    """Everything that `fit` was given. `policy` is a policy class, or None for the default."""

    demos: Demonstrations
    policy: Any = None
    graph: Graph | None = None
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    env: Any = None
    expert: Any = None
    seed: int = 0

    @cached_property
    def dynamics(self) -> Dynamics:
        """What the log shows of how its states move, which several steps of a fit ask."""
        return dynamics(affordable_sample(self.demos))


class Method(ABC):
    """A frozen dataclass of settings, every one with a default, that can solve a `Problem`.

    `fit` refuses a problem that lacks the method's `access` before the method sees it.
    """

    access: ClassVar[Literal["offline", "online", "interactive"]] = "offline"

    @abstractmethod
    def _run(self, problem: Problem) -> Fit:
        """Fit a policy. `fit` adds the warnings that concern the log itself."""


class Offline(Method):
    """A method for continuous actions whose linear case has an exact solution."""

    def _run(self, problem: Problem) -> Fit:
        from causalseq.methods.linear import conclude, require_continuous

        name = type(self).__name__
        require_continuous(problem.demos, name)
        if getattr(problem.policy, "history", 0):
            from causalseq.methods.history import with_history

            return with_history(self, problem)
        if problem.policy is None or isinstance(problem.policy, Linear):
            return conclude(problem, self._solve(problem))
        if is_sequential(problem.policy):
            raise InputError(
                f"{name} cannot fit a {type(problem.policy).__name__} policy. Use Linear or MLP, "
                "with history= if the expert has memory."
            )
        from causalseq.methods.neural import fit_network

        return fit_network(self, problem)

    @abstractmethod
    def _solve(self, problem: Problem) -> Solution:
        """Estimate a linear policy."""


def is_sequential(policy: Any) -> bool:
    """Whether a policy class is one of those that only cloning and the online methods fit."""
    return type(policy).__module__ in ("causalseq.policies.recurrent", "causalseq.policies.tabular")
