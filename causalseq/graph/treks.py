"""The rank of a conditional covariance, for almost all linear models over a graph.

An open path cannot tell that a deterministic node is collinear with others, or that two
instruments move two treatments only together. The rank is the most treks (a climb to some noise,
then a fall) that never share a node on their way up or on their way down (Sullivant, Talaska and
Draisma). That is a maximum flow, in which 2n is node n while climbing, and 2n + 1 while falling.
"""

from collections import deque
from collections.abc import Collection, Iterable

from causalseq.graph.unrolling import Dag

_START = -1


def rank(dag: Dag, first: Iterable[int], second: Collection[int], given: Collection[int]) -> int:
    """The rank of the covariance of `first` with `second`, once `given` is known."""
    before: dict[int, int] = {}  # for each place on a trek, the place before it
    ends = {2 * node + 1 for node in given}
    for node in given:
        if dag.noisy[node]:
            before[2 * node], before[2 * node + 1] = _START, 2 * node
    for node in given:
        if not dag.noisy[node]:
            _add_trek(dag, before, 2 * node, ends)
    ends.update(2 * node + 1 for node in second)
    found = 0
    for node in first:
        found += found < len(second) and _add_trek(dag, before, 2 * node, ends)
    return found


def _add_trek(dag: Dag, before: dict[int, int], start: int, ends: Collection[int]) -> bool:
    """Find room for one more trek, rerouting the others if need be."""
    origin: dict[int, tuple[int, int]] = {_START: (_START, _START)}
    queue = deque([_START])
    while queue:
        place = queue.popleft()
        if place in ends:
            while place != _START:
                place, entered = origin[place]
                if entered == place:
                    del before[entered]
                else:
                    before[entered] = place
            return True
        node, falling = divmod(place, 2)
        if place == _START:
            onward = [start]
        elif falling:
            onward = [2 * child + 1 for child in dag.children[node]]
        else:
            onward = [place + 1] * dag.noisy[node] + [2 * parent for parent in dag.parents[node]]
        # To enter a taken place, or to back out of one, is to find its trek another way on.
        for entered in onward + [place] * (place in before):
            if (displaced := before.get(entered, entered)) not in origin:
                origin[displaced] = place, entered
                queue.append(displaced)
    return False
