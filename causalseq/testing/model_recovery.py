"""Test an estimator against a `Model`: it must find the expert, whatever the priors draw."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from causalseq.comparing import linear_gains, simulated, true_error
from causalseq.data import Demonstrations, select_episodes
from causalseq.errors import InputError
from causalseq.fitting import fit
from causalseq.graph import identify
from causalseq.graph.causal_graph import with_variables
from causalseq.methods.method import Method
from causalseq.policies.base import Policy
from causalseq.policies.choice import distance
from causalseq.replay.contenders import contender
from causalseq.results.result import Fit
from causalseq.scm.deciding import on_readings
from causalseq.scm.logs import logged_columns
from causalseq.scm.model import Model
from causalseq.scm.model_draws import expert_plan
from causalseq.scm.model_policy import ModelPolicy
from causalseq.scm.simulation import diverges, simulate
from causalseq.scm.system import Values
from causalseq.scm.unknowns import through_priors
from causalseq.testing.promises import DEVIATIONS, PARTS, promised

_STEPS, _FEWEST_ROWS, _MOST_DRAWS, _MOST_SHRINKS = 50, 400, 100, 24
# A smaller case must still miss by this many times what is allowed, if the first one did.
_CLEAR_FAILURE = 1.5


class _Case(NamedTuple):
    values: Values
    episodes: int
    steps: int
    seed: int

    def __str__(self) -> str:
        values = (f"{name}={_plain(value)}" for name, value in self.values.items())
        fixed = f".do({', '.join(values)})" if self.values else ""
        return f"model{fixed}.demonstrate({self.episodes}, {self.steps}, seed={self.seed})"


class _Outcome(NamedTuple):
    verdict: str | None
    error: float
    allowed: float
    failed: bool


def check_model(
    model: Model,
    method: Any,
    rows: int,
    tolerance: float,
    seeds: range,
    keywords: Mapping[str, Any],
) -> pd.DataFrame:
    """See `check_recovery`."""
    system = model._system
    system.require_roles("A test of recovery")
    steps = _STEPS if system[system.action].timed else 1
    trial, outcomes = _Trial(model, method, tolerance, keywords), []
    for seed in seeds:
        case = _Case(_stable_draw(model, steps, seed), rows // steps, steps, seed)
        if (outcome := trial(case)).failed:
            case, outcome = _shrunk(trial, case, outcome)
            name = type(method).__name__ if isinstance(method, Method) else "The method"
            verdict = f", verdict {outcome.verdict}" if outcome.verdict else ""
            raise AssertionError(
                f"{name} gave a policy that is {outcome.error:.3g} from the expert (allowed error "
                f"{outcome.allowed:.3g}{verdict}). The smallest log that was "
                f"found to show it is {case}."
            )
        outcomes.append(outcome)
    return pd.DataFrame(outcomes).drop(columns="failed")


@dataclass(frozen=True)
class _Trial:
    model: Model
    method: Any
    tolerance: float
    keywords: Mapping[str, Any]

    def __call__(self, case: _Case) -> _Outcome:
        model = self.model.do(**case.values)
        _, demos, truth = simulated(model, *case[1:])
        spread = 1.0 if demos.discrete else float(np.linalg.norm(truth.std(0)))
        allowed, fitted = self.tolerance * spread, self._fitted(demos, case.seed)
        verdict = fitted.verdict if isinstance(fitted, Fit) else None
        error = distance(_actions(fitted, demos), truth, demos)
        floor = _unavoidable(model, demos, truth)
        allowed += floor
        if isinstance(fitted, Fit) and fitted.posterior is not None:
            draws = fitted.posterior["posterior"]["policy_error"]
            allowed = max(allowed, float(draws.mean() + DEVIATIONS * draws.std()))
        elif error > allowed:
            allowed = max(allowed, floor + DEVIATIONS * self._standard_error(demos, case.seed))
        # A class that cannot follow this expert may say so.
        plain = not demos.discrete and linear_gains(demos.states, truth) is not None
        excused = ["weak", *["contradicted"] * (not plain and not isinstance(self.method, Model))]
        held = verdict == "identified" or (self._promised() and verdict not in excused)
        return _Outcome(verdict, error, allowed, held and not error <= allowed)

    def _fitted(self, demos: Demonstrations, seed: int) -> Any:
        if isinstance(self.method, Model):
            return fit(demos, model=self.method, seed=seed, **self.keywords)
        if isinstance(self.method, Method):
            return fit(
                demos, self.method, seed=seed, **{"graph": _logged(self.model), **self.keywords}
            )
        return self.method(demos)

    def _standard_error(self, demos: Demonstrations, seed: int) -> float:
        parts = np.array_split(np.arange(demos.episodes), PARTS)
        fitted = (self._fitted(select_episodes(demos, part), seed) for part in parts)
        actions = [_actions(each, demos) for each in fitted]
        return float(np.sqrt(np.var(actions, axis=0, ddof=1).sum(1).mean() / PARTS))

    def _promised(self) -> bool:
        """A function has no verdict by which to decline, so it is always held to the truth."""
        if not isinstance(self.method, Method):
            return not isinstance(self.method, Model)
        system = self.model._system
        states = [system[name].key for name in system.state]
        return promised(identify(self.model.graph, states, system[system.action].key), self.method)


def _actions(fitted: Any, demos: Demonstrations) -> np.ndarray:
    """The actions of a fit or of any policy along a log, or their chances."""
    policy = fitted.policy if isinstance(fitted, Fit) else fitted
    if isinstance(policy, Policy):
        return policy.predict(demos)
    actions = contender("The method's policy", policy, demos).along(demos, np.arange(demos.steps))
    return actions == np.arange(len(demos.action_labels)) if demos.action_labels else actions


def _unavoidable(model: Model, demos: Demonstrations, truth: np.ndarray) -> float:
    """If the expert sees what the log lacks, the error of the true model's own belief."""
    system = on_readings(model.graph, model._system)
    if not expert_plan(system, tuple(logged_columns(system, demos)))[1]:
        return 0.0
    return true_error(ModelPolicy(demos.state_names, model, {}, demos.action_labels), demos, truth)


def _logged(model: Model) -> Any:
    """The model's graph, in which the reward is latent, as no log has it."""
    variables = model.graph.variables.values()
    hidden = (replace(v, latent=v.latent or v.name == model._system.reward) for v in variables)
    return with_variables(model.graph, hidden)


def _stable_draw(model: Model, steps: int, seed: int) -> Values:
    """Unknowns from the priors, at which the model does not diverge."""
    system = model._system
    for attempt in range(_MOST_DRAWS):
        arrays = simulate(system, PARTS, steps, seed + (attempt << 32))
        if not any(diverges(arrays[name]) for name in (*system.state, system.action)):
            return {name: arrays[name] for name in system.unknowns}
    raise InputError(
        f"The model diverged at each of {_MOST_DRAWS} draws from its priors. Narrow them."
    )


def _shrunk(trial: _Trial, case: _Case, outcome: _Outcome) -> tuple[_Case, _Outcome]:
    """A failing case with fewer episodes and plainer numbers, by greedy steps."""
    tried, clear = {str(case)}, min(_CLEAR_FAILURE, outcome.error / outcome.allowed)
    while len(tried) <= _MOST_SHRINKS:
        smaller = next(
            (each for each in _simpler(trial.model, case) if str(each) not in tried), None
        )
        if smaller is None:
            break
        tried.add(str(smaller))
        with suppress(InputError):  # such as a rounded value at which the model diverges
            if (again := trial(smaller)).failed and not again.error < clear * again.allowed:
                case, outcome = smaller, again
    return case, outcome


def _simpler(model: Model, case: _Case) -> Iterator[_Case]:
    for share in (8, 2):
        if (episodes := case.episodes // share) >= max(PARTS, _FEWEST_ROWS // case.steps):
            yield case._replace(episodes=episodes)
    for digits in range(3):
        for name, value in case.values.items():
            values = case.values | {name: np.round(value, digits) + 0.0}
            if _possible(model, values):
                yield case._replace(values=values)


def _possible(model: Model, values: Values) -> bool:
    """Whether the values lie strictly within their priors' supports."""
    inside = []

    def chosen(name: str, prior: Any) -> np.ndarray:
        nearby = (values[name] + nudge for nudge in (-1e-6, 1e-6))
        inside.append(prior.support.is_discrete or all(np.all(prior.support(x)) for x in nearby))
        return values[name]

    through_priors(model._system, chosen)
    return all(inside)


def _plain(value: np.ndarray) -> str:
    return np.array2string(value, separator=", ", max_line_width=10**6, floatmode="unique")
