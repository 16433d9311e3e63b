"""How far a graph must be unrolled to speak for its unbounded past."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import count

from causalseq.errors import InputError
from causalseq.graph.causal_graph import Graph
from causalseq.graph.structure import Node, Variable

MAX_NODES = 500_000

# No declared name ends in an index, so these cannot clash with one.
COMMON_CAUSE = " common cause[t]"
SENSOR_NOISE = " noise[t]"


class Horizon:
    """One step of a graph with its unnamed causes spelt out, and the depths that matter to it.

    Attributes:
        constants: The variables with no index, causes first.
        indexed: The others, causes first within a step.
        frozen: The indexed variables that are functions of constants alone.
        longest_lag: The longest lag of an edge.
        settling: Nodes up to `longest_lag` apart that have a common ancestor at all, however far
            back, have one within this many steps of the later.
    """

    def __init__(self, graph: Graph) -> None:
        variables = list(_spelt_out(graph))
        self.constants = [v for v in variables if not v.indexed]
        indexed = [v for v in variables if v.indexed]
        self.frozen = _frozen(indexed)
        self.indexed = [*self.frozen.values(), *(v for v in indexed if v.name not in self.frozen)]
        self.longest_lag = max((p.lag or 0 for v in indexed for p in v.parents), default=0)
        self.settling = self._settling()
        hidden = _longest_passage([v for v in indexed if v.latent])
        # Past `reach`, every influence has either ended or become periodic.
        self.reach = max(_longest_passage(indexed), self.settling) + hidden + self.longest_lag + 2
        self.margin = hidden + self.longest_lag + 1

    def _settling(self) -> int:
        """Go back a step at a time, until the pairs with a common ancestor stop changing.

        The pairs found by depth n follow from those of the `longest_lag` depths before it. So once
        they have stood still for that long, they stand still for ever.
        """
        width, lags = len(self.indexed), self.longest_lag
        place = {v.name: i for i, v in enumerate(self.indexed)}
        children: list[list[tuple[int, int]]] = [[] for _ in self.indexed]
        for child, variable in enumerate(self.indexed):
            for name, lag in variable.parents:
                if lag is not None:
                    children[place[name]].append((child, lag))
        if width * width * lags > MAX_NODES:  # only then can a path be too long
            check_unrolled(width * (_diameter(self.indexed) + lags))
        below: list[list[int]] = []  # for each node, as bits, the recent nodes that descend from it
        related, reached, seen = [0] * width, [0] * width, set()
        last_change = lags
        for depth in count():
            check_unrolled(depth * width)
            below.append([0] * width)
            before = related + reached
            for i in reversed(range(width)):
                recent = 1 << (depth * width + i) if depth <= lags else 0
                for child, lag in children[i]:
                    recent |= below[-1 - lag][child] if lag <= depth else 0
                below[-1][i] = recent
                present = recent & ((1 << width) - 1)
                reached[i] |= present  # a constant's paths enter the past through any variable
                if i >= len(self.frozen) and recent not in seen:
                    seen.add(recent)
                    for j in bits(present):
                        related[j] |= recent
            del below[: -1 - lags]
            if before != related + reached:
                last_change = max(depth, lags)
            if depth > last_change + lags:
                break
        return last_change


horizon_of = lru_cache(maxsize=8)(Horizon)


def bits(mask: int) -> Iterator[int]:
    """The positions of the ones in `mask`."""
    while mask:
        yield (top := mask.bit_length() - 1)
        mask ^= 1 << top


def check_unrolled(nodes: int) -> None:
    if nodes > MAX_NODES:
        raise InputError(
            f"Answering would unroll the graph to more than {MAX_NODES:,} nodes, which is the "
            "limit. Use shorter lags or fewer variables."
        )


def _diameter(variables: Sequence[Variable]) -> int:
    """The most steps that any variable needs to reach another, by Floyd and Warshall's method."""
    import numpy as np

    caused = [variable for variable in variables if variable.parents]
    place = {variable.name: index for index, variable in enumerate(caused)}
    steps = np.where(np.eye(len(caused)), 0, np.inf)
    for child, variable in enumerate(caused):
        for name, lag in variable.parents:
            if name in place and lag is not None:
                steps[place[name], child] = min(steps[place[name], child], lag)
    for via in range(len(caused)):
        np.minimum(steps, steps[:, via, None] + steps[via], out=steps)
    return int(steps[np.isfinite(steps)].max(initial=0))


def _spelt_out(graph: Graph) -> Iterator[Variable]:
    """The variables, with one more for each bidirected edge and for each sensor's noise."""
    shared: dict[str, list[Node]] = {}
    for number, (later, earlier) in enumerate(graph.bidirected):
        cause = Variable(f"{number}{COMMON_CAUSE}", indexed=earlier.lag is not None, latent=True)
        shared.setdefault(later.name, []).append(cause.now.earlier(earlier.lag))
        shared.setdefault(earlier.name, []).append(cause.now)
        yield cause
    for variable in graph.variables.values():
        if variable.name in shared:
            variable = replace(variable, parents=(*variable.parents, *shared[variable.name]))
        if variable.measures is not None:
            truth = graph.variables[variable.measures].now
            others = tuple(p for p in variable.parents if p != truth)
            noise = Variable(variable.name + SENSOR_NOISE, variable.indexed, True, parents=others)
            yield noise
            variable = replace(variable, deterministic=True, parents=(truth, noise.now))
        yield variable


def _frozen(indexed: Sequence[Variable]) -> dict[str, Variable]:
    frozen: dict[str, Variable] = {}
    while ready := {
        v.name: v
        for v in indexed
        if v.deterministic
        and v.name not in frozen
        and all(p.lag is None or p.name in frozen for p in v.parents)
    }:
        frozen |= ready
    return frozen


def _longest_passage(variables: Sequence[Variable]) -> int:
    """The most steps that a path among these variables can take outside their feedback loops."""
    place = {v.name: i for i, v in enumerate(variables)}
    edges = [[(place[n], lag or 0) for n, lag in v.parents if n in place] for v in variables]
    above = [sum({1 << i, *(1 << p for p, _ in into)}) for i, into in enumerate(edges)]
    for via in range(len(above)):
        above = [mask | above[via] if mask >> via & 1 else mask for mask in above]
    longest: dict[int, int] = {}  # by set of ancestors, which the members of a loop share
    for i in sorted(range(len(above)), key=lambda i: above[i].bit_count()):
        entries = [longest[above[p]] + lag for p, lag in edges[i] if above[p] != above[i]]
        longest[above[i]] = max([longest.get(above[i], 0), *entries])
    return max(longest.values(), default=0)
