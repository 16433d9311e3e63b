"""From an explanation to its causal graph and back. Only structure is read, never a name."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from causalseq.diagnosis.binding import Binding
from causalseq.diagnosis.explanation import Disturbance, Explanation
from causalseq.graph import Graph
from causalseq.graph.structure import Node
from causalseq.stats.arma import Noise
from causalseq.stats.habits import Habits, Wanted

LatentRole = Literal["decision", "shock", "offset", "true state", "integral"]


class Drawn(NamedTuple):
    """What a graph says. Its `explanation` has no habits: those are `wanted`.

    `reads` are the lags at which the expert reads each state column.
    """

    explanation: Explanation
    wanted: Wanted
    reads: list[list[int]]

    def draws(self, habits: Habits) -> bool:
        """Whether each state that the graph lets the expert read is read at one of its lags."""
        pairs = zip(self.reads, habits.delays or [0] * len(self.reads), strict=True)
        return all(not lags or {lag, lag + habits.derivative} <= {*lags} for lags, lag in pairs)

    @property
    def habitual(self) -> bool:
        return any(said is not False for said in self.wanted[:-1])


def graph_of(explanation: Explanation) -> Graph:
    """Limits are part of a mechanism, so no graph shows them."""
    noise, habits = explanation.noise, explanation.habits or (Habits(),)
    x, shared = "x" if explanation.sensor else "s", explanation.disturbance == "shared"
    lines = [f"{x}[t-1] -> {x}[t] <- a[t-1]", "pi[t] -> a[t]", "pi [latent, deterministic]"]
    for each in habits:
        for delay in sorted(set(each.delays)) or [0]:
            lines += [f"{Node(x, delay + k)} -> pi[t]" for k in range(1 + each.derivative)]
            lines += [f"{Node(x, delay)} -> total[t]"] * each.integral
    if explanation.all_habits.integral:
        lines.append("total[t-1] -> total[t] -> pi[t]; total [latent, deterministic]")
    if explanation.all_habits.inertia:
        lines.append("pi[t-1] -> pi[t]")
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
    return Graph.parse("\n".join(dict.fromkeys(lines)))


def drawn_by(binding: Binding, actions: int) -> Drawn | None:
    """What a graph draws for a log of so many `actions`, or None if it draws something more."""
    variables, states = binding.graph.variables, binding.state_variables
    present = all(node.lag == 0 for node in binding.state_nodes.values())
    if binding.graph.bidirected or not present or len(binding.action_variables) != 1:
        return None
    (action,) = binding.action_variables
    roles = latent_roles(binding.graph, states, action)
    named = {role: name for name, role in roles.items()}
    plant = {variables[name].measures or name for name in states}
    # Whatever else moves the plant is part of it. What moves nothing, such as a reward, is moot.
    expert, world = {action, *named.values()} - plant, set(plant)
    for _ in variables:
        world |= {node.name for name in world for node in variables[name].parents} - expert

    def lags(child: str | None, parent: str | None) -> list[int]:
        parents = variables[child].parents if child else ()
        return [node.lag or 0 for node in parents if node.name == parent]

    decision, shock, total = (
        named.get("decision", action),
        named.get("shock"),
        named.get("integral"),
    )
    allowed = {name: {variables[name].measures} for name in states}
    allowed |= {name: {*world, action, shock} for name in world}
    allowed |= {decision: {*plant, action, decision, total}} | (
        {total: {*plant, total}} if total else {}
    )
    noises = {shock, named.get("offset"), decision}
    allowed |= {action: noises | plant | {total} if decision == action else noises}
    if (
        any(node.name not in allowed[name] for name in allowed for node in variables[name].parents)
        or (decision != action and lags(action, decision) != [0])
        or not {*lags(decision, action), *lags(decision, decision), *lags(total, total)} <= {1}
    ):
        return None

    disturbance: Disturbance = "own"
    if any(lags(name, shock) for name in world):
        disturbance = "shared"
    elif all(variables[name].deterministic for name in world):
        disturbance = "none"
    # Inertia in the noisy action itself also carries the noise on, one order further.
    feedback = max(lags(shock, shock), default=0) + len(lags(decision, action))
    noise = Noise(max(lags(action, shock), default=0), feedback, "offset" in named)
    seen = [variables[node.name].measures or node.name for node in binding.state_nodes.values()]
    reads = [sorted({*lags(decision, name), *lags(total, name)}) for name in seen]
    inertia = bool(lags(decision, action) or lags(decision, decision))
    wanted = _wanted(reads, inertia, total is not None, actions)
    summed = [bool(lags(total, name)) for name in seen]
    if any(summed) and not all(summed):  # NaN leaves a gain free
        wanted = wanted._replace(integral=np.where(summed, np.nan, 0))
    return Drawn(Explanation(noise, (), plant != states, disturbance), wanted, reads)


def _wanted(reads: list[list[int]], inertia: bool, integral: bool, actions: int) -> Wanted:
    """The graph has one node for all the actions. Which of several has a habit, the data say."""
    drawn = True if actions == 1 else None
    wanted = Wanted(None, inertia and drawn, integral and drawn, None)
    widest = max(map(len, reads), default=0)
    if widest > 1 and (actions > 1 or any(each and each[-1] - each[0] > 1 for each in reads)):
        return wanted
    unread = min((each[0] for each in reads if each), default=0)
    delays = tuple(each[0] if each else unread for each in reads)
    return wanted._replace(delay=any(delays) and delays, derivative=widest > 1)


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
    decisions = [name for name, role in roles.items() if role == "decision"]
    for node in (node for name in decisions for node in variables[name].parents):
        parent = variables[node.name]
        sums = parent.latent and parent.deterministic and Node(parent.name, 1) in parent.parents
        if sums and node.lag == 0:
            roles.setdefault(parent.name, "integral")
    if decisions:
        return roles
    # With no decision for it to be added to, a constant may be a context that the expert sees.
    return {name: role for name, role in roles.items() if role != "offset"}


def has_sensor(graph: Graph | None) -> bool:
    return graph is not None and any(variable.measures for variable in graph.variables.values())
