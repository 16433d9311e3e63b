"""From an explanation to its causal graph and back. Only structure is read, never a name."""

from collections.abc import Iterable
from typing import Literal

from causalseq.diagnosis.binding import Binding
from causalseq.diagnosis.explanation import Disturbance, Explanation, Habits
from causalseq.graph import Graph
from causalseq.graph.structure import Node
from causalseq.stats.arma import Noise

LatentRole = Literal["decision", "shock", "offset", "true state"]


def graph_of(explanation: Explanation) -> Graph:
    noise, habits = explanation.noise, explanation.habits
    x, shared = "x" if explanation.sensor else "s", explanation.disturbance == "shared"
    lines = [f"{x}[t-1] -> {x}[t] <- a[t-1]", "pi[t] -> a[t]", "pi [latent, deterministic]"]
    lines += [f"{Node(x, delay)} -> pi[t]" for delay in set(habits.delays) or {0}]
    if habits.inertia:
        lines.append("a[t-1] -> pi[t]")
    if noise.order or noise.autoregressive or shared:
        lines += [f"{Node('u', lag)} -> a[t]" for lag in range(noise.order + 1)]
        lines += [f"{Node('u', lag)} -> u[t]" for lag in range(1, noise.autoregressive + 1)]
        lines.append("u [latent]")
    if noise.offset:
        lines.append("offset -> a[t]; offset [latent]")
    if explanation.sensor:
        lines.append("x[t] -> s[t]; x [latent]; s [measures=x]")
    if shared:
        lines.append(f"u[t] -> {x}[t]")
    if explanation.disturbance == "none":
        lines.append(f"{x} [deterministic]")
    return Graph.parse("\n".join(lines))


def explanation_of(binding: Binding) -> Explanation | None:
    """The explanation that a graph draws, or None if it draws something more."""
    variables, states = binding.graph.variables, binding.state_variables
    present = all(node.lag == 0 for node in binding.state_nodes.values())
    if binding.graph.bidirected or not present or len(binding.action_variables) != 1:
        return None
    (action,) = binding.action_variables
    roles = latent_roles(binding.graph, states, action)
    named = {role: name for name, role in roles.items()}
    # A second shock, offset or decision has no place, and nor has any variable without a role.
    plant = {variables[name].measures or name for name in states}
    if set(variables) != {action, *states, *plant, *named.values()}:
        return None

    def lags(child: str, parent: str | None) -> list[int]:
        return [node.lag or 0 for node in variables[child].parents if node.name == parent]

    decision, shock = named.get("decision", action), named.get("shock")
    reads = [
        lags(decision, variables[node.name].measures or node.name)
        for node in binding.state_nodes.values()
    ]
    allowed = {name: {variables[name].measures} for name in states}
    allowed |= {name: {*plant, action, shock} for name in plant}
    allowed |= {decision: {*plant, action}}
    noises = {shock, named.get("offset"), decision}
    allowed |= {action: noises | plant if decision == action else noises}
    if (
        any(node.name not in allowed[name] for name in allowed for node in variables[name].parents)
        or any((node.lag or 0) > 1 for name in plant for node in variables[name].parents)
        or any(len(each) > 1 for each in reads)
        or (decision != action and lags(action, decision) != [0])
        or lags(decision, action) not in ([], [1])
    ):
        return None

    delays = tuple(max(each, default=0) for each in reads)
    disturbance: Disturbance = "own"
    if any(lags(name, shock) for name in plant):
        disturbance = "shared"
    elif all(variables[name].deterministic for name in plant):
        disturbance = "none"
    feedback = lags(shock, shock) if shock else []
    return Explanation(
        Noise(max(lags(action, shock), default=0), max(feedback, default=0), "offset" in named),
        Habits(delays if any(delays) else (), bool(lags(decision, action))),
        plant != states,
        disturbance,
    )


def latent_roles(graph: Graph, states: Iterable[str], action: str) -> dict[str, LatentRole]:
    """The part that each latent variable plays, for those that play one of the usual parts."""
    variables = graph.variables
    measured = (variables[name].measures for name in states)
    roles: dict[str, LatentRole] = dict.fromkeys(filter(None, measured), "true state")
    for node in variables[action].parents:
        parent = variables[node.name]
        if not parent.latent or parent.name in roles:
            continue
        if parent.deterministic and node.lag == 0:
            roles[parent.name] = "decision"
        elif not parent.deterministic and all(p.name == parent.name for p in parent.parents):
            roles[parent.name] = "shock" if parent.indexed else "offset"
    if "decision" in roles.values():
        return roles
    # With no decision for it to be added to, a constant may be a context that the expert sees.
    return {name: role for name, role in roles.items() if role != "offset"}


def has_sensor(graph: Graph | None) -> bool:
    return graph is not None and any(variable.measures for variable in graph.variables.values())
