"""A model as it is for one who must decide from the logged state alone.

Policies are compared at the same states. So where the state is a noisy reading of what the expert
sees, the decision reads the reading. Whatever else it needs comes from the on-policy belief; and
a latent variable that no filter can follow takes its typical value.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp

from causalseq.errors import InputError
from causalseq.graph import Graph
from causalseq.scm.elimination import Plan, checked, make_plan
from causalseq.scm.noise import SHOCKED, shocked
from causalseq.scm.system import ModelVariable, Parents, System, Values, lag_of, name_of

_MEDIAN_DRAWS = 1001


def on_readings(graph: Graph, system: System) -> System:
    """The system whose decision reads each sensor in place of what that measures."""
    sensors = {
        subject: name
        for name in system.state
        if (subject := graph.variables[name].measures)
        and system[subject].shape == system[name].shape
    }
    stops = {*sensors, *(v.name for v in system.variables if not v.latent)}
    deciding = {system.decision, *system.hidden_causes(system.decision, stops, past_noise=False)}

    def rewired(variable: ModelVariable) -> ModelVariable:
        keys = tuple(
            sensors[name] + key.removeprefix(name) if (name := name_of(key)) in sensors else key
            for key in variable.reads
        )
        if keys == variable.reads or variable.name not in deciding:
            return variable
        return replace(variable, mechanism=_Rewired(variable, keys), parents=keys, reads=keys)

    def turn(variable: ModelVariable) -> tuple[bool, ...]:
        before_state = not system.after(variable.name).isdisjoint(system.state)
        return not variable.shared, variable.timed, not (variable.shared or before_state)

    return replace(system, variables=tuple(map(rewired, sorted(system.variables, key=turn))))


def believing(system: System, values: Values) -> tuple[System, Plan]:
    """With these parameters or constants fixed, the on-policy filter that leads to the decision."""
    _check_inputs(system)
    system = system.fixing(values)
    while True:
        plan = make_plan(system, (*system.state, system.action), (), [system.action], True)
        if not plan.sampled:
            return system, checked(system, plan)
        system = replace(system, variables=tuple(_typical(v, plan) for v in system.variables))


def remembers(system: System, plan: Plan) -> bool:
    """Whether the decision depends on more than the present state."""
    if any(system[name].timed for name in plan.scored):
        return True

    def moves(variable: ModelVariable) -> bool:
        return variable.name in plan.logged or bool(variable.words or variable.parents)

    chain = (system.decision, *system.hidden_causes(system.decision, plan.logged))
    return any(
        system[name].starts
        or any(lag_of(k) and moves(system[name_of(k)]) for k in system[name].reads)
        for name in chain
    )


def _check_inputs(system: System) -> None:
    seen = (*system.state, system.action)
    for name in system.after(system.decision, system.action).intersection(system.state):
        raise InputError(
            f"A policy needs the state to come before the action, but {name!r} depends on the "
            f"action of the same step. Let it depend on {system.action}[t-1]."
        )
    read = system.hidden_causes(system.decision, seen, past_noise=False)
    for variable in (v for v in system.variables if not v.latent and v.name not in seen):
        if variable.name in read and variable.name != system.decision:
            raise InputError(
                f"The decision reads {variable.name!r}, and a policy sees only the state. Add it "
                "to state= in the Model and in the log; or use model.infer, which needs no policy."
            )


def _typical(variable: ModelVariable, plan: Plan) -> ModelVariable:
    """The variable without its noise, where the plan would have that sampled."""
    sampled = {each.name for each in plan.sampled}
    initial = variable.initial and _typical(variable.initial, plan)
    before = {name_of(name) for name in sampled if not name.endswith("[0]")}
    if variable.name in sampled | before and variable.words:
        variable = replace(variable, mechanism=_Typical(variable), words=0, family=None)
    return replace(variable, initial=initial)


@dataclass(frozen=True)
class _Rewired:
    """A mechanism that reads `keys` in place of its own. Equal ones share their compiled code."""

    original: ModelVariable
    keys: tuple[str, ...]

    def __call__(self, parents: Parents) -> Any:
        instead = dict(zip(self.original.reads, self.keys, strict=True))
        return self.original.mechanism(
            Parents(self.original, instead, lambda k: parents[instead[k]])
        )


@dataclass(frozen=True)
class _Typical:
    """A mechanism's mean; or its median, if it is log-normal or has no mean that NumPyro knows."""

    original: ModelVariable

    def __call__(self, parents: Parents) -> Any:
        outcome = self.original.mechanism(parents)
        if self.original.family in SHOCKED:
            return shocked(outcome, jnp.zeros(self.original.shape))
        median = jnp.median(outcome.sample(jax.random.key(0), (_MEDIAN_DRAWS,)), axis=0)
        try:
            return jnp.where(jnp.isfinite(outcome.mean), outcome.mean, median)
        except NotImplementedError:
            return median
