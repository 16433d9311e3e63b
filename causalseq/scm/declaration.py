"""Check what a user declared against the graph, and make a `System` of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from numpyro import distributions as dist

from causalseq.errors import InputError, suggest, whole_number
from causalseq.graph import Graph
from causalseq.scm.shapes import kind_of, settle
from causalseq.scm.simulation import simulate
from causalseq.scm.system import Given, ModelVariable, System

_AXES = ("episode", "step")


def declare(
    graph: Graph,
    mechanisms: Mapping[str, Any],
    initial: Mapping[str, Any],
    priors: Mapping[str, Any],
    state: str | Sequence[str] | None,
    action: str | None,
    decision: str | None,
    reward: str | None,
    actions: int | None,
) -> System:
    """See `Model`."""
    _check_graph(graph)
    _check_entries(graph, mechanisms, initial, priors)
    states = (state,) if isinstance(state, str) else tuple(state or ())
    _check_roles(graph, states, action, decision, reward)
    settings = {
        name: numbers(f"priors[{name!r}]", prior)
        for name, prior in priors.items()
        if not isinstance(prior, dist.Distribution)
    }
    variables = [_parameter(name, prior, settings.get(name)) for name, prior in priors.items()]
    variables += [_variable(graph, name, mechanisms[name], initial) for name in graph.variables]
    action = action or "a"
    system = System(
        settings, settle(variables), states or ("s",), action, decision or action, reward, None
    )
    if reward is not None and system[reward].size != 1:
        raise InputError(
            f"The reward {reward!r} has shape {system[reward].shape}. Return one number a step."
        )
    if action not in graph.variables:
        return system
    return replace(system, actions=_count_actions(system, actions))


def as_mechanism(given: Any) -> Callable[..., Any]:
    """A function of the parents. A distribution or a value becomes one that ignores them."""
    if callable(given) and not isinstance(given, dist.Distribution):
        return given
    return lambda parents: given


def numbers(what: str, value: Any) -> np.ndarray:
    """`value` as an array, refused unless it holds finite real numbers."""
    try:
        array = np.array(value)
    except (TypeError, ValueError):
        array = np.array(None)
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise InputError(f"{what} must be finite numbers or a NumPyro distribution, not {value!r}.")
    return array.astype(jax.dtypes.canonicalize_dtype(kind_of(array.dtype)))


def _parameter(name: str, prior: Any, value: np.ndarray | None) -> ModelVariable:
    if value is None:
        return ModelVariable(name, as_mechanism(prior), shared=True, latent=True)
    kind = kind_of(value.dtype)
    return ModelVariable(name, Given, shared=True, latent=True, shape=value.shape, kind=kind)


def _variable(graph: Graph, name: str, mechanism: Any, initial: Mapping[str, Any]) -> ModelVariable:
    declared = graph.variables[name]
    constants = tuple(parent.name for parent in declared.parents if parent.lag is None)
    start = None
    if name in initial:
        start = ModelVariable(f"{name}[0]", as_mechanism(initial[name]), constants)
    return ModelVariable(
        name,
        as_mechanism(mechanism),
        parents=tuple(map(str, declared.parents)),
        timed=declared.indexed,
        latent=declared.latent,
        deterministic=declared.deterministic,
        initial=start,
    )


def _check_graph(graph: Graph) -> None:
    for first, second in graph.bidirected:
        raise InputError(
            f"A model must name every common cause. Replace {first} <-> {second} with a latent "
            "parent of both, and give it a mechanism."
        )
    for name in graph.variables:
        if name in _AXES or "[" in name:
            raise InputError(f"A model's variable cannot be called {name!r}. Rename it.")


def _check_entries(graph: Graph, mechanisms: Any, initial: Any, priors: Any) -> None:
    for argument, entries in (("mechanisms", mechanisms), ("initial", initial), ("priors", priors)):
        if not isinstance(entries, Mapping):
            raise InputError(f"{argument} must be a dictionary by name, not {entries!r}.")
    _check_known(graph, "mechanisms", mechanisms)
    _check_known(graph, "initial", initial)
    for name, variable in graph.variables.items():
        if name not in mechanisms:
            parents = ", ".join(map(str, variable.parents)) or "none"
            raise InputError(
                f"{name!r} has no mechanism. Add mechanisms[{name!r}]: a function of its parents "
                f"({parents}) that returns an array or a NumPyro distribution."
            )
        if name in initial and not variable.indexed:
            raise InputError(
                f"initial names {name!r}, which is constant within an episode. Give its "
                "distribution in mechanisms only."
            )
    for name in priors:
        if name in graph.variables or name in _AXES or "[" in str(name):
            raise InputError(
                f"priors cannot name {name!r}. They are parameters shared by all episodes, and "
                "stay out of the graph: rename it, or move it to mechanisms."
            )


def _check_known(graph: Graph, argument: str, names: Iterable[str]) -> None:
    for name in names:
        if not isinstance(name, str) or name not in graph.variables:
            nearest = suggest(str(name).partition("[")[0], graph.variables)
            raise InputError(f"{argument} names {name!r}, which the graph lacks. {nearest}")


def _check_roles(
    graph: Graph, states: Sequence[str], action: Any, decision: Any, reward: Any
) -> None:
    roles = [("action", action), ("decision", decision), ("reward", reward)]
    for role, name in (*(("state", name) for name in states), *roles):
        if name is not None:
            _check_known(graph, role, [name])
            if role in ("state", "action") and graph.variables[name].latent:
                raise InputError(
                    f"The {role} is what the log holds, but the graph marks {name!r} as latent. "
                    f"Remove the mark, or pass an observed variable as {role}=."
                )


def _count_actions(system: System, declared: int | None) -> int | None:
    action = system[system.action]
    whole = action.kind is not float and action.size == 1
    if declared is not None:
        if not whole:
            raise InputError(
                f"actions= counts discrete actions, but {action.name!r} is not one whole number "
                "a step. Return an integer from its mechanism, or leave actions= out."
            )
        return whole_number("actions", declared, least=len(action.levels) if action.levels else 1)
    if not whole:
        return None
    if action.levels is not None or action.words:
        return len(action.levels) if action.levels and action.levels[0] == 0 else None
    # An integer that is computed has no support to read: take the largest that occurs.
    seen = simulate(system, episodes=256, steps=64, seed=0)[action.name]
    if seen.min() < 0:
        return None
    return max(2, int(seen.max()) + 1, len(system[system.decision].levels or ()))
