"""Ways to fit a policy again without part of the log, so that it can be judged on that part."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis.findings import Findings, Note
from causalseq.diagnosis.weighing.likelihood import Fitted
from causalseq.methods.by_route import by_route
from causalseq.methods.estimate import Estimate
from causalseq.methods.linear_estimates import linear_estimate, with_habits
from causalseq.methods.method import Problem
from causalseq.methods.output_error import MOST_UNKNOWNS, OutputError, unknowns
from causalseq.policies.base import Policy
from causalseq.policies.dynamic import DynamicPolicy
from causalseq.policies.linear import LinearPolicy
from causalseq.replay.audit import Audit
from causalseq.replay.soundness import is_useless
from causalseq.stats.censoring import no_limits
from causalseq.stats.habits import Habits
from causalseq.stats.route import Route, lagged_route, present_state, spread_lags, terms
from causalseq.stats.subsamples import affordable_rows, depth, study_rows, study_sample
from causalseq.stats.two_stage import two_stage

CLONE = "clone"
_LAGS = (1, 3, 10, 20)
_TUNED_ROWS = 6000


class Split(NamedTuple):
    """What to fit to; and the rows of the whole log that are held out, or too near those.

    A `sample` of a long log need only show which candidate to fit to the whole.
    """

    training: Demonstrations
    withheld: np.ndarray
    sample: bool = False


class Candidate(ABC):
    @abstractmethod
    def policy(self, split: Split) -> Policy: ...


class Challenger(Candidate):
    """One that may take the place of the method's own estimate."""

    @abstractmethod
    def estimate(self, problem: Problem) -> Estimate:
        """From the whole log."""


@dataclass(frozen=True)
class AlongRoute(Challenger):
    route: Route

    def policy(self, split: Split) -> Policy:
        weights = two_stage(split.training, self.route).estimate.weights
        return LinearPolicy(split.training.state_names, weights[:, :-1], weights[:, -1])

    def estimate(self, problem: Problem) -> Estimate:
        return by_route(problem, None, [self.route], Findings())


@dataclass(frozen=True)
class ByLikelihood(Candidate):
    """The explanation that the whole log gave, with its parameters fitted anew.

    Attributes:
        rows: Those of a long log that `fitted` has.
    """

    fitted: Fitted
    limits: np.ndarray
    rows: np.ndarray | None = None

    def policy(self, split: Split) -> Policy:
        law = self.fitted.without(split.withheld[... if self.rows is None else self.rows]).law
        return DynamicPolicy(split.training.state_names, law, self.limits)


@dataclass(frozen=True)
class ByLaw(Candidate):
    """A law under the likelihood or the moments that the whole log gave."""

    refit: Callable[[np.ndarray], Policy]

    def policy(self, split: Split) -> Policy:
        return self.refit(split.withheld)


@dataclass(frozen=True)
class ByReplay(Challenger):
    habits: Habits
    limits: np.ndarray

    def policy(self, split: Split) -> Policy:
        training = study_sample(split.training, _TUNED_ROWS) if split.sample else split.training
        law = OutputError(training, self.habits, self.limits).law
        return DynamicPolicy(split.training.state_names, law, self.limits)

    def estimate(self, problem: Problem) -> Estimate:
        fit = OutputError(problem.replayed, self.habits, self.limits)
        law, draws, kind = fit.law, fit.draws(problem.seed), Note("output_error")
        weights = law.weights, draws.weights
        estimate = linear_estimate(problem, "OutputError", *weights, Findings(), kind=kind)
        if not (self.habits or np.isfinite(self.limits).any()):
            return estimate
        return with_habits(problem, estimate, self.habits, draws, self.limits, law)


def cloning(problem: Problem) -> Challenger:
    return AlongRoute(lagged_route(problem.demos, [0]))


def refits(problem: Problem, estimate: Estimate) -> dict[str, Candidate] | None:
    """The clone and then the estimate itself, if both can be fitted again quickly."""
    demos, fitted, policy = problem.demos, estimate.studied, estimate.policy
    if estimate.refits is not None:
        names = CLONE, name_of(estimate.method, estimate.lag)
        return dict(zip(names, map(ByLaw, estimate.refits), strict=True))
    if problem.env is not None or not isinstance(estimate.bc, LinearPolicy):
        return None
    found: dict[str, Candidate] = {CLONE: cloning(problem)}
    if estimate.method == "BC":
        return found
    if estimate.route is not None:
        return found | {name_of(estimate.method, estimate.lag): AlongRoute(estimate.route)}
    if fitted is None:
        return None
    rows = study_rows(demos, affordable_rows(demos))
    if len(fitted.design.demos.step) != len(demos.step if rows is None else rows):
        return None
    limits = policy.limits if isinstance(policy, DynamicPolicy) else no_limits(len(fitted.law.gain))
    return found | {
        name_of(estimate.method, estimate.lag): ByLikelihood(fitted.bare(), limits, rows)
    }


def challengers(problem: Problem, nearest: Estimate, audit: Audit) -> dict[str, Challenger]:
    """Linear policies that rest on no explanation of the log, within the class asked for."""
    demos, wanted = problem.replayed, problem.traits.habits
    found: dict[str, Challenger] = {
        name: AlongRoute(route) for name, route in spare_routes(demos).items()
    }
    assert audit.loop is not None
    if is_useless(audit.loop):
        return found
    clipped = wanted is not None and problem.sides is not None
    limits = problem.limits if clipped else no_limits(len(demos.action_names))
    found_habits = nearest.fitted.explanation.habits if nearest.fitted else ()
    delays = found_habits[0].delays if len({each.delays for each in found_habits}) == 1 else ()
    tuned = {
        "": Habits(),
        "(inertia)": Habits(inertia=True),
        f"({'delay, ' * bool(delays)}inertia, derivative)": Habits(delays, True, derivative=True),
    }
    for name, habits in tuned.items():
        allowed = not habits or (wanted is not None and wanted.allows(habits))
        if allowed and unknowns(demos, habits) <= MOST_UNKNOWNS:
            found[f"OutputError{name}"] = ByReplay(habits, limits)
    return found


def spare_routes(demos: Demonstrations) -> dict[str, Route]:
    """Instruments from near and far, for a log that shows no end to its noise."""
    lags = (lag for lag in _LAGS if lag <= depth(demos) / 4)
    found = {name_of("DoubIL", lag): lagged_route(demos, [lag]) for lag in lags}
    if names := demos.exogenous_names:
        instruments = terms(names, spread_lags(demos)[-1])
        found["DoubIL(exogenous)"] = Route(present_state(demos), instruments)
    return found


def name_of(method: str, lag: int) -> str:
    """A fit's row in its audit."""
    if method == "BC":
        return CLONE
    return f"{method}(lag={lag})" if lag and method in ("DoubIL", "ResiduIL") else method
