"""Interventions: replace a mechanism, and rewrite the graph to match."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import distributions as dist

from causalseq.errors import InputError, suggest
from causalseq.graph import Graph, structure
from causalseq.graph.causal_graph import with_variable, with_variables
from causalseq.policies.base import Controller, Policy, bound
from causalseq.scm.declaration import as_mechanism, numbers
from causalseq.scm.logs import columns
from causalseq.scm.noise import KEY_WORDS
from causalseq.scm.shapes import settle, trace, wider
from causalseq.scm.system import Given, ModelVariable, Steered, System


def intervene(graph: Graph, system: System, name: str, setting: Any) -> tuple[Graph, System]:
    """The graph and the system after `do(name=setting)`."""
    names = [variable.name for variable in system.variables]
    if name not in names:
        raise InputError(f"do names {name!r}, which the model lacks. {suggest(name, names)}")
    old = system[name]
    settings = {other: value for other, value in system.settings.items() if other != name}
    if isinstance(setting, Policy):
        settings[name] = controller_for(system, name, setting)
        parents = tuple(system[part].key for part in system.state)
        new = replace(old, mechanism=Steered, parents=parents, reads=parents, words=KEY_WORDS)
    elif isinstance(setting, dist.Distribution):
        new = _retraced(system, replace(old, parents=(), initial=None), setting)
    elif callable(setting):
        new = _retraced(system, old, setting)
    else:
        new, settings[name] = _fixed(system, old, setting)
    if not old.shared:
        graph = _rewritten(graph, new, settings.get(name))
    by_name = {variable.name: variable for variable in system.variables} | {name: new}
    variables = tuple(by_name[n] for n in (*system.parameters, *graph.variables) if n in by_name)
    if new.kind is not old.kind:
        variables = settle(variables)
    return graph, replace(system, variables=variables, settings=settings)


def controller_for(system: System, name: str, policy: Policy, greedy: bool = False) -> Controller:
    """The policy's controller, refused unless it fits between the state and the variable."""
    system.require_roles("A policy")
    variable = system[name]
    if variable.shared or name in system.state:
        raise InputError(f"A policy reads the state, so it cannot set {name!r}. Give it a value.")
    if len(policy.state_names) != system.observation_size:
        raise InputError(
            f"The policy for {name!r} takes {len(policy.state_names)} numbers a state, but the "
            f"model's state has {system.observation_size}. Fit it on this model's demonstrations."
        )
    controller, observed = policy._controller(greedy), columns(system, *system.state)
    if policy.state_names != observed and sorted(policy.state_names) == sorted(observed):
        places = np.array(list(map(observed.index, policy.state_names)))
        controller = Controller(controller.memory, bound(_reordered, controller.step, places))
    action = _first_action.eval_shape(controller, np.zeros(system.observation_size))
    if action.size != variable.size:
        raise InputError(
            f"The policy returns {action.size} numbers, but {name!r} has shape {variable.shape}. "
            "Fit it on this model's demonstrations."
        )
    discrete = system.actions and name in (system.action, system.decision)
    if discrete and jnp.issubdtype(action.dtype, jnp.floating):
        raise InputError(
            f"{name!r} is one of {system.actions} discrete actions, but the policy's actions are "
            "continuous. Fit it on demonstrations with discrete=True."
        )
    return controller


def _reordered(step: Any, places: Any, memory: Any, state: Any, key: Any) -> tuple[Any, Any]:
    return step(memory, state[places], key)


@jax.jit  # never run: it is compiled code only so that its trace is kept
def _first_action(controller: Controller, state: Any) -> jax.Array:
    return jnp.asarray(controller.step(controller.memory, state, jax.random.key(0))[1])


def _retraced(system: System, variable: ModelVariable, setting: Any) -> ModelVariable:
    changed = replace(variable, mechanism=as_mechanism(setting), deterministic=False)
    visible = system.variables
    if variable.shared:  # parameters are drawn in order, so one cannot read those after it
        visible = visible[: system.parameters.index(variable.name)]
    new = trace(changed, {other.name: other for other in visible})
    if new.shape != variable.shape:
        raise InputError(
            f"do gives {variable.name!r} shape {new.shape}, but it has shape {variable.shape}. "
            "Return that shape."
        )
    kind = wider(new.kind, variable.kind)
    if variable.name == system.action and system.actions and kind is float:
        raise InputError(
            f"{variable.name!r} is one of {system.actions} discrete actions, but do gives it "
            "continuous values. Return an integer."
        )
    return replace(new, kind=kind)


def _fixed(
    system: System, variable: ModelVariable, setting: Any
) -> tuple[ModelVariable, np.ndarray]:
    value = numbers(f"do({variable.name}=...)", setting)
    if value.shape != variable.shape and value.size != 1:
        raise InputError(
            f"do gives {variable.name!r} shape {value.shape}, but it has shape {variable.shape}. "
            "Give that shape, or one number for all its parts."
        )
    acts = system.actions and variable.name == system.action
    levels = range(system.actions or 0) if acts else variable.levels
    if levels is not None and not np.isin(value, levels).all():
        raise InputError(
            f"do sets {variable.name!r} to {setting}, but it takes the whole numbers from "
            f"{levels[0]} to {levels[-1]}. Give one of those."
        )
    kind = variable.kind if (value == np.round(value.astype(float))).all() else float
    value = np.broadcast_to(value.reshape(()) if value.size == 1 else value, variable.shape)
    new = replace(variable, mechanism=Given, parents=(), reads=(), initial=None, words=0, kind=kind)
    return new, value.astype(jax.dtypes.canonicalize_dtype(kind))


def _rewritten(graph: Graph, variable: ModelVariable, setting: Any) -> Graph:
    old = graph.variables[variable.name]
    parents = [structure.split_node(key) for key in variable.parents]
    if variable.mechanism is Steered and variable.timed and jax.tree.leaves(setting.memory):
        # The whole history has no finite list of parents, so it enters as a variable of its own.
        name = f"{variable.name}_memory"
        before = (structure.Node(name, 1), structure.Node(variable.name, 1))
        memory = structure.Variable(name, indexed=True, latent=True, parents=(*parents, *before))
        graph = with_variables(graph, {**graph.variables, name: memory}.values())
        parents.append(memory.now)
    kept = variable.mechanism is not Steered and bool(parents)
    return with_variable(
        graph,
        variable.name,
        parents=parents,
        deterministic=variable.mechanism is Given or (old.deterministic and not variable.words),
        measures=old.measures if kept else None,
    )
