"""The conditional independences that a graph implies among its observed variables."""

from collections.abc import Iterator
from typing import NamedTuple

from causalseq.errors import InputError
from causalseq.graph.causal_graph import Graph
from causalseq.graph.horizon import horizon_of
from causalseq.graph.separation import closure, is_fixed, joined, separator
from causalseq.graph.structure import Node
from causalseq.graph.unrolling import Unrolling

MOST_PAIRS = 5000


class Independence(NamedTuple):
    """`effect` is independent of `cause`, given some nodes. An edge between them would undo that.

    Attributes:
        fixed: An end that the graph makes a function of `given`, so that nothing is left to test.
        lasting: Whether both ends descend from constants, and so may depend on whole episodes.
    """

    effect: Node
    cause: Node
    given: tuple[str, ...]
    fixed: Node | None
    lasting: bool

    def __str__(self) -> str:
        """As dagitty writes it."""
        return f"{self.effect} _||_ {self.cause}" + f" | {', '.join(self.given)}" * bool(self.given)


def independences(graph: Graph) -> Iterator[Independence]:
    """For each pair that some observed set separates, a minimal such set near the later of them.

    In time, it gains the later one's observed parents where it can. That leaves fresh noise, and
    two series that only wander would seem to be related. Pairs lie up to one step further apart
    than the longest edge, and at least two.
    """
    horizon = horizon_of(graph)
    observed = [variable for variable in graph.variables.values() if not variable.latent]
    timed = sum(variable.indexed for variable in observed)
    furthest = max(horizon.longest_lag + 1, 2) if timed else 0
    if len(observed) * (len(observed) - 1) // 2 + timed**2 * furthest > MOST_PAIRS:
        raise InputError(
            f"The graph has more than {MOST_PAIRS:,} pairs of observed nodes to test, which is the "
            "limit. Let one variable stand for several columns, or mark some as latent."
        )
    nodes = dict.fromkeys(v.now.earlier(lag) for lag in range(furthest + 1) for v in observed)
    if not nodes:
        return
    unrolling = Unrolling(graph, nodes, horizon.margin)
    dag, numbers = unrolling.dag, unrolling.numbers(nodes)
    allowed = {
        number
        for number, variable in enumerate(unrolling.variables)
        if not variable.latent and unrolling.within(number, unrolling.window)
    }
    constants = (number for number, lag in enumerate(unrolling.lags) if lag is None)
    lasting = closure(dag.children, constants)
    for effect in unrolling.numbers(variable.now for variable in observed):
        for cause in (number for number in numbers if number < effect):
            given = separator(dag, [effect], [cause], allowed)
            if given is not None:
                ends = effect, cause
                wider = given | allowed.intersection(dag.parents[effect])
                lost = joined(dag, [effect], [cause], wider)
                if timed and not lost and not any(is_fixed(dag, end, wider) for end in ends):
                    given = wider
                fixed = next(
                    (unrolling.node(end) for end in ends if is_fixed(dag, end, given)), None
                )
                found = unrolling.names(given), fixed, lasting.issuperset(ends)
                yield Independence(unrolling.node(effect), unrolling.node(cause), *found)
