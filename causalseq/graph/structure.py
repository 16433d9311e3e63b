"""What a graph is made of, and the rules that make it a causal graph."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from causalseq.errors import InputError, suggest
from causalseq.lags import index_text, split_index

MAX_VARIABLES = 20_000
MAX_INDEXED = 500
MAX_EDGES = 200_000
MAX_LAG = 200


class Node(NamedTuple):
    """A variable `lag` steps ago. A constant has no lag."""

    name: str
    lag: int | None = None

    def __str__(self) -> str:
        return self.name + index_text(self.lag)

    def earlier(self, steps: int | None) -> "Node":
        return self if self.lag is None or not steps else Node(self.name, self.lag + steps)

    def recency(self) -> tuple[bool, int, str]:
        """A sort key: most recent first, constants last, then by name."""
        return self.lag is None, self.lag or 0, self.name


@dataclass(frozen=True)
class Variable:
    """One variable of a graph.

    Attributes:
        name: Its name, without an index.
        indexed: Whether it has a value at each step. If not, it is constant within an episode.
        latent: Whether the log lacks it.
        deterministic: Whether it has no noise of its own.
        measures: The latent variable of which it is a noisy reading. That is among its parents.
        parents: What its value at step t depends on, most recent first.
    """

    name: str
    indexed: bool = False
    latent: bool = False
    deterministic: bool = False
    measures: str | None = None
    parents: tuple[Node, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "parents", tuple(sorted(set(self.parents), key=Node.recency)))

    @property
    def now(self) -> Node:
        return Node(self.name, 0 if self.indexed else None)


def split_node(text: str) -> Node:
    """`"s[t-2]"` as `Node("s", 2)`, and a name with no index as a constant."""
    return Node(*split_index(text))


def at_present(first: Node, second: Node) -> tuple[Node, Node]:
    """A bidirected edge in its one spelling, with its later end first and at step t."""
    if first.lag is None or second.lag is None:
        ends = [Node(name, None if lag is None else 0) for name, lag in (first, second)]
    else:
        ends = [end.earlier(-min(first.lag, second.lag)) for end in (first, second)]
    later, earlier = sorted(ends, key=Node.recency)
    return later, earlier


def checked(variables: Iterable[Variable]) -> dict[str, Variable]:
    """The variables by name, constants first and causes before their effects within a step."""
    named = {v.name: v for v in sorted(variables, key=lambda v: v.name)}
    if not named:
        raise InputError("The graph is empty. Write at least one edge, such as s[t] -> a[t].")
    check_size(len(named), sum(len(v.parents) for v in named.values()))
    for variable in list(named.values()):
        if variable.measures is not None:
            truth = _measured(variable, named)
            named[truth.name] = replace(truth, latent=True)
            named[variable.name] = replace(
                named[variable.name], parents=(*variable.parents, truth.now)
            )
    for variable in named.values():
        for parent in variable.parents:
            _check_edge(parent, variable, named)
    if sum(v.indexed for v in named.values()) > MAX_INDEXED:
        raise InputError(
            f"The graph has more than {MAX_INDEXED} time-indexed variables, which is the limit. "
            "Let one variable stand for several columns."
        )
    return {name: named[name] for name in _causal_order(named)}


def check_size(variables: int, edges: int) -> None:
    for count, limit, what in (variables, MAX_VARIABLES, "variables"), (edges, MAX_EDGES, "edges"):
        if count > limit:
            raise InputError(
                f"The graph has more than {limit:,} {what}, which is the limit. "
                "Write a repeating structure once, with lags such as s[t-1] -> s[t]."
            )


def check_lag(lag: int | None, where: str) -> None:
    if lag and abs(lag) > MAX_LAG:
        raise InputError(
            f"{where} spans {abs(lag):,} steps; the limit is {MAX_LAG}. Use longer steps."
        )


def edge_fault(cause: Node, effect: Node) -> str | None:
    """Why time forbids this edge, if it does."""
    if cause.lag is not None and effect.lag is None:
        return (
            f"{cause} -> {effect} lets a value that changes cause one that is constant within "
            f"an episode. If {effect} changes too, write {effect}[t]."
        )
    if cause.lag is not None and effect.lag is not None and cause.lag < effect.lag:
        return f"{cause} -> {effect} is an edge from the future. Turn it round, or mend its lags."
    return None


def _check_edge(parent: Node, child: Variable, named: Mapping[str, Variable]) -> None:
    if parent.name not in named:
        raise InputError(f"There is no variable {parent.name!r}. {suggest(parent.name, named)}")
    if parent.lag is None and not named[parent.name].indexed:
        return
    if (parent.lag is not None) != named[parent.name].indexed:
        raise InputError(f"Write {parent} as {named[parent.name].now}, as the graph has it.")
    if fault := edge_fault(parent, child.now):
        raise InputError(fault)
    check_lag(parent.lag, f"{parent} -> {child.now}")


def _measured(sensor: Variable, named: Mapping[str, Variable]) -> Variable:
    said = f"{sensor.name} [measures={sensor.measures}]"
    if sensor.measures not in named:
        raise InputError(f"{said} names no variable. {suggest(str(sensor.measures), named)}")
    truth = named[str(sensor.measures)]
    if truth.measures is not None:
        raise InputError(f"{said} names a measurement. Name the latent variable behind it.")
    if sensor.deterministic:
        raise InputError(f"{said} has noise of its own, so it cannot be deterministic. Drop one.")
    if truth.indexed and not sensor.indexed:
        raise InputError(f"{said} changes with {truth.now}, so write it as {sensor.name}[t].")
    return truth


def _causal_order(named: Mapping[str, Variable]) -> list[str]:
    within_step = {v.name: [p.name for p in v.parents if not p.lag] for v in named.values()}
    try:
        order = list(TopologicalSorter(within_step).static_order())
    except CycleError as error:
        cycle = " -> ".join(str(named[name].now) for name in error.args[1])
        raise InputError(
            f"The graph has a cycle within one step: {cycle}. Remove an edge, or give it a lag."
        ) from None
    return sorted(order, key=lambda name: named[name].indexed)
