"""Thousands of separator searches in one pass over a graph, one to each bit of an integer.

The ball follows the same rules as in `separation`. A mask says which searches a fact holds for.
"""

from collections.abc import Iterable, Mapping, Sequence
from heapq import heappop, heappush

from causalseq.graph.horizon import bits
from causalseq.graph.unrolling import Dag


def separators_each(
    dag: Dag, near: Sequence[int], each: Sequence[int], allowed: Iterable[int], aim: Sequence[int]
) -> dict[int, set[int]]:
    """As `separation.separator`, unpruned, for every node of `each` at once.

    A node is left out unless its separator leaves it an open path to `aim`.
    """
    own = {node: 1 << i for i, node in enumerate(each)}
    everyone = dict.fromkeys(near, (1 << len(each)) - 1)
    lineage = [0] * len(dag)
    for node, mask in (own | everyone).items():
        lineage[node] = mask
    for node in reversed(range(len(dag))):
        if mask := lineage[node]:
            for parent in dag.parents[node]:
                lineage[parent] |= mask
    given = [0] * len(dag)
    for node in allowed:
        given[node] = lineage[node] ^ own.get(node, 0)
    open_to, given = _roll(dag, everyone, given)
    open_to, touched = _roll(dag, {n: bit for n, bit in own.items() if not open_to[n] & bit}, given)
    useful = 0
    for node in aim:
        useful |= open_to[node]
    found: dict[int, set[int]] = {each[i]: set() for i in bits(useful)}
    for node, mask in enumerate(touched):
        for i in bits(mask & useful):
            found[each[i]].add(node)
    return found


def _roll(dag: Dag, start: Mapping[int, int], given: Sequence[int]) -> tuple[list[int], list[int]]:
    """For each node, the searches that have an open path to it, and those that it stops or bounces.

    Climbing and falling alternate, each in causal order, so that searches travel together.
    """
    parents, children, noisy = dag.parents, dag.children, dag.noisy
    up, down, touched = [0] * len(dag), [0] * len(dag), [0] * len(dag)
    climbing: list[int] = []
    falling: list[int] = []
    sent_up, sent_down = up[:], down[:]

    def climb(node: int, mask: int) -> None:
        if (more := up[node] | mask) != up[node]:
            if up[node] is sent_up[node]:  # not waiting already
                heappush(climbing, -node)
            up[node] = more

    def fall(node: int, mask: int) -> None:
        if (more := down[node] | mask) != down[node]:
            if down[node] is sent_down[node]:
                heappush(falling, node)
            down[node] = more

    for node, mask in start.items():
        climb(node, mask)
    while climbing:
        while climbing:
            node = -heappop(climbing)
            mask = sent_up[node] = up[node]
            if noisy[node]:
                fall(node, mask ^ (mask & given[node]))
            for parent in parents[node]:
                if stopped := mask & given[parent]:
                    touched[parent] |= stopped
                climb(parent, mask ^ stopped)
        while falling:
            node = heappop(falling)
            mask = sent_down[node] = down[node]
            if bounced := mask & given[node]:
                touched[node] |= bounced
                climb(node, bounced)
                mask ^= bounced
            if mask:
                for child in children[node]:
                    fall(child, mask)
    return down, touched
