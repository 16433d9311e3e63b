"""What a method is, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis.action_checks import Piles, limits_to_fit
from causalseq.diagnosis.binding import Binding
from causalseq.diagnosis.explanation_graphs import Drawn, drawn_by
from causalseq.diagnosis.form_checks import Dynamics, dynamics
from causalseq.diagnosis.graph_routes import GraphRoutes
from causalseq.diagnosis.hidden import Hidden
from causalseq.diagnosis.tangent import Tangent
from causalseq.diagnosis.weighing.decision import Decision, weigh
from causalseq.diagnosis.weighing.design import Design
from causalseq.errors import InputError
from causalseq.graph import Graph
from causalseq.methods.estimate import Estimate
from causalseq.policies.linear import Linear
from causalseq.policies.policy_class import PolicyClass, Traits
from causalseq.replay.roles import exogenous_in, with_exogenous
from causalseq.stats.habits import Wanted
from causalseq.stats.route import Route
from causalseq.stats.subsamples import affordable_sample, study_sample
from causalseq.stats.two_stage import Stages, ordinary_least_squares

Access = Literal["offline", "online", "interactive"]
_PILE_ROWS = 100_000


@dataclass(frozen=True)
class Problem:
    """Everything that `fit` was given, and what several steps of a fit ask about it.

    `policy` is None if the method is to choose the class. In a `straightened` log, a network's
    curvature has been taken out of the actions, and `clipped` says which were at their limits. With
    a `tangent`, a linear fit finds the step from there in a law's parameters.
    """

    demos: Demonstrations
    policy: PolicyClass | None = None
    graph: Graph | None = None
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    env: Any = None
    expert: Any = None
    seed: int = 0
    straightened: bool = False
    clipped: np.ndarray | None = None
    tangent: Tangent | None = None

    @property
    def traits(self) -> Traits:
        return (self.policy or Linear()).traits

    @cached_property
    def dynamics(self) -> Dynamics:
        """What the log shows of how its states move."""
        return dynamics(affordable_sample(self.demos))

    @cached_property
    def piles(self) -> Piles:
        sample = study_sample(self.demos, _PILE_ROWS)
        return Piles.of(sample.actions[sample.usable])

    @cached_property
    def limits(self) -> np.ndarray:
        """(2, action): those to fit, if the policy may have any."""
        return limits_to_fit(self.demos, self.piles, (self.traits.habits or Wanted()).limits)

    @cached_property
    def sides(self) -> np.ndarray | None:
        """Where the actions are at those limits; None if they never are."""
        clipped = (
            self.clipped if self.straightened else self.piles.sides(self.demos.actions, self.limits)
        )
        return clipped if clipped is not None and clipped.any() else None

    @cached_property
    def drawn(self) -> Drawn | None:
        """What the graph says of habits and noise, if it has nothing else."""
        return drawn_by(self.binding, len(self.demos.action_names)) if self.graph else None

    def weighed(self, habits: Wanted | None = None) -> Decision:
        """What the data alone say. Without `habits` to fit, any are still looked for and named."""
        searched = Wanted(integral=False, derivative=False) if self.straightened else Wanted()
        design = self.design(habits or searched, clipped=habits is not None)
        return weigh(design, self.dynamics, habits is not None, sensor=not self.curved)

    def design(self, habits: Wanted, clipped: bool) -> Design:
        sides = self.sides if clipped else None
        return Design(self.demos, habits, sides=sides, tangent=self.tangent)

    @property
    def curved(self) -> bool:
        """Whether it stands for a policy for which no likelihood allows for a noisy sensor."""
        return self.straightened or self.tangent is not None

    def along(self, route: Route) -> tuple[Demonstrations, Route]:
        """A log and a route in which the policy is linear in the regressors."""
        return self.tangent.along(self.demos, route) if self.tangent else (self.demos, route)

    def at(self, tangent: Tangent) -> "Problem":
        """With this tangent, and with all that has been found out about the log itself."""
        moved = copy(self)
        object.__setattr__(moved, "tangent", tangent)
        return moved

    @cached_property
    def cloning(self) -> Stages:
        return ordinary_least_squares(self.demos)

    @cached_property
    def binding(self) -> Binding:
        assert self.graph is not None
        return Binding(self.graph, self.demos, self.columns)

    @cached_property
    def routes(self) -> GraphRoutes:
        """What the graph allows. There must be one."""
        return GraphRoutes(self.binding, self.demos)

    @cached_property
    def replayed(self) -> Demonstrations:
        """The log, with the columns that the graph shows to be exogenous marked as such."""
        drawn = self.graph is not None and self.env is None
        return with_exogenous(self.demos, exogenous_in(self.binding) if drawn else ())

    @cached_property
    def hidden(self) -> Hidden:
        return Hidden() if self.graph is None else Hidden.of(self.binding)


class Method(ABC):
    """A frozen dataclass of settings, every one with a default, that can solve a `Problem`.

    `fit` refuses a problem that lacks the method's `access` before the method sees it.
    """

    access: ClassVar[Access] = "offline"
    # Whether it fits `Dynamic`. If not, that is refused.
    _takes_habits: ClassVar[bool] = False
    # The same for `Parametric` and `Linear(varying=True)`.
    _takes_laws: ClassVar[bool] = False

    @abstractmethod
    def _estimate(self, problem: Problem) -> Estimate:
        """Fit a policy, and check what it rests on."""


def require_continuous(demos: Demonstrations, method: str) -> None:
    if demos.discrete:
        raise InputError(
            f"{method} takes the logged action for the expert's plus noise, and a discrete action "
            "is not such a sum. Use Auto, BC or Deconfounded, or read the action as continuous."
        )
