"""A finite graph that answers for the unbounded one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from causalseq.graph.causal_graph import Graph
from causalseq.graph.horizon import COMMON_CAUSE, SENSOR_NOISE, check_unrolled, horizon_of
from causalseq.graph.structure import Node, Variable


@dataclass
class Dag:
    """Nodes are numbers. `noisy` says which have noise of their own."""

    parents: list[list[int]]
    children: list[list[int]]
    noisy: list[bool]

    def __len__(self) -> int:
        return len(self.noisy)

    def copy(self) -> "Dag":
        return Dag(self.parents[:], self.children[:], self.noisy[:])

    def rewire(self, node: int, parents: Iterable[int]) -> None:
        """Replace a node's parents. Lists are never changed in place, since copies share them."""
        old, new = set(self.parents[node]), list(dict.fromkeys(parents))
        for parent in old.difference(new):
            self.children[parent] = [c for c in self.children[parent] if c != node]
        for parent in set(new) - old:
            self.children[parent] = [*self.children[parent], node]
        self.parents[node] = new


class Unrolling:
    """The steps from the latest of `nodes` back to `extra` steps before the earliest, and more.

    Only nodes within that window may be conditioned on. Behind it lie as many further steps as it
    takes for every open path through the unbounded past to have a counterpart. Nodes are numbered
    with causes before effects.
    """

    def __init__(self, graph: Graph, nodes: Iterable[Node], extra: int = 0) -> None:
        self.horizon = horizon = horizon_of(graph)
        lags = [node.lag for node in nodes if node.lag is not None] or [0]
        self.newest, self.oldest_asked, self.window = min(lags), max(lags), max(lags) + extra
        self.deepest = self.window + horizon.longest_lag + horizon.settling
        steps = self.deepest - self.newest + 1
        check_unrolled(len(horizon.constants) + steps * len(horizon.indexed))
        self._place = {v.name: i for i, v in enumerate(horizon.constants + horizon.indexed)}
        self.variables: list[Variable] = horizon.constants + horizon.indexed * steps
        self.lags: list[int | None] = [None] * len(horizon.constants)
        self.lags += [self.deepest - step for step in range(steps) for _ in horizon.indexed]
        self.dag = self._connected()

    def number(self, node: Node) -> int:
        step = 0 if node.lag is None else self.deepest - node.lag
        return self._place[node.name] + step * len(self.horizon.indexed)

    def numbers(self, nodes: Iterable[Node]) -> list[int]:
        return [self.number(node) for node in nodes]

    def node(self, number: int) -> Node:
        return Node(self.variables[number].name, self.lags[number])

    def within(self, number: int, lag: int) -> bool:
        """Whether a node is a constant, or at most `lag` steps old."""
        own = self.lags[number]
        return own is None or own <= lag

    def by_recency(self, numbers: Iterable[int]) -> list[int]:
        return sorted(numbers, key=lambda number: self.node(number).recency())

    def names(self, numbers: Iterable[int]) -> tuple[str, ...]:
        """The nodes as users write them, most recent first."""
        return tuple(map(str, sorted(map(self.node, numbers), key=Node.recency)))

    def spell(self, path: Sequence[tuple[str, int]]) -> str:
        """A path of (arrow, node) steps, as in `s[t] <- a[t-1] <- u[t-1] -> a[t]`."""
        text, joined = "", False
        for arrow, number in path:
            name, lag = self.node(number)
            if not name.endswith(COMMON_CAUSE):
                label = str(Node(name.removesuffix(SENSOR_NOISE), lag))
                label = f"(noise of {label})" if name.endswith(SENSOR_NOISE) else label
                text += f" {'<->' if joined else arrow} {label}" if text else label
            joined = name.endswith(COMMON_CAUSE)
        return text

    def _connected(self) -> Dag:
        dag = Dag([], [[] for _ in self.variables], [not v.deterministic for v in self.variables])
        place, width, frozen = self._place, len(self.horizon.indexed), self.horizon.frozen
        for number, (variable, lag) in enumerate(zip(self.variables, self.lags, strict=True)):
            step = 0 if lag is None else self.deepest - lag
            parents = []
            for name, back in variable.parents:
                if back is not None and back <= step:
                    parents.append(place[name] + (step - back) * width)
                elif back is None or name in frozen:  # the same value at every step
                    parents.append(place[name])
                else:
                    dag.noisy[number] = True  # it carries the variation of the past that is cut off
            dag.parents.append(parents)
            for parent in parents:
                dag.children[parent].append(number)
        return dag
