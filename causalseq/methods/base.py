"""The shape that every method has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

if TYPE_CHECKING:
    from causalseq.data import Demonstrations
    from causalseq.graph import Graph
    from causalseq.inference.result import Fit


@dataclass(frozen=True)
class Problem:
    """Everything that `fit` was given. `policy` is a policy class, or None to let the method pick."""

    demos: Demonstrations
    policy: Any = None
    graph: Graph | None = None
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    env: Any = None
    expert: Any = None
    seed: int = 0


class Method(ABC):
    """A frozen dataclass of settings, every one with a default, that can solve a `Problem`.

    `fit` refuses a problem that lacks the method's `access` before the method sees it.
    """

    access: ClassVar[Literal["offline", "online", "interactive"]] = "offline"

    @abstractmethod
    def _run(self, problem: Problem) -> Fit:
        """Fit a policy. `fit` adds the warnings that concern the log itself."""
