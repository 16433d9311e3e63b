"""Open paths, and the sets that block them, by reachability: never by listing paths or subsets.

A path is followed as a ball that climbs from a node to its causes, turns at a node with noise of
its own, and falls to that node's effects. A conditioned node stops a climbing ball and bounces a
falling one. That a deterministic node cannot turn it is all that determinism needs.

Many searches run at once, one to each bit of an integer. A single search uses the mask 1.
"""

from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from heapq import heappop, heappush

from causalseq.errors import InputError
from causalseq.graph.horizon import bits
from causalseq.graph.model import Graph, Nodes, find_nodes
from causalseq.graph.unrolling import Dag, Unrolling


def separated(graph: Graph, first: Nodes, second: Nodes, given: Nodes) -> bool:
    groups = [find_nodes(graph, nodes) for nodes in (first, second, () if given is None else given)]
    if not groups[0] or not groups[1]:
        raise InputError("Name at least one node on each side of a separation.")
    for node in groups[0] + groups[1]:
        if node in groups[2]:
            raise InputError(f"{node} is both asked about and given. Remove it from one of them.")
        if node in groups[0] and node in groups[1]:
            raise InputError(f"{node} is on both sides of the separation. Remove it from one.")
    unrolling = Unrolling(graph, [node for group in groups for node in group])
    sources, targets, known = map(unrolling.numbers, groups)
    return not joined(unrolling.dag, sources, targets, known)


def roll(dag: Dag, start: Mapping[int, int], given: Sequence[int]) -> tuple[list[int], list[int]]:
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


def reached(dag: Dag, sources: Iterable[int], given: Iterable[int] = ()) -> list[int]:
    """For each node outside `given`, whether an open path joins it to `sources`."""
    known = [0] * len(dag)
    for node in given:
        known[node] = 1
    return roll(dag, dict.fromkeys(sources, 1), known)[0]


def joined(dag: Dag, sources: Iterable[int], targets: Iterable[int], given: Iterable[int]) -> bool:
    open_to = reached(dag, sources, given)
    return any(open_to[target] for target in targets)


def closure(
    edges: Sequence[Sequence[int]], start: Iterable[int], avoid: Collection[int] = ()
) -> set[int]:
    """`start` and all that `edges` lead to: ancestors along parents, descendants along children."""
    found = set(start)
    stack = list(found)
    while stack:
        for node in edges[stack.pop()]:
            if node not in found and node not in avoid:
                found.add(node)
                stack.append(node)
    return found


def separator(
    dag: Dag,
    near: Sequence[int],
    far: Sequence[int],
    allowed: Collection[int],
    including: Collection[int] = (),
) -> set[int] | None:
    """The minimal set of `allowed` nodes that separates the two sides and is closest to `near`.

    If any set separates them, then their allowed ancestors do. Of those it takes the ones that
    `near` touches, and of these the ones that `far` touches (van der Zander and Liśkiewicz).
    """
    ends = {*near, *far}
    lineage = closure(dag.parents, [*ends, *including]) - ends
    given = [int(node in lineage and node in allowed) for node in range(len(dag))]
    open_to, given = roll(dag, dict.fromkeys(near, 1), given)
    if any(open_to[node] for node in far):
        return None
    _, touched = roll(dag, dict.fromkeys(far, 1), given)
    found = {node for node, mask in enumerate(touched) if mask}.union(including)
    return pruned(dag, far, near, found, keep=including)


def separators_each(
    dag: Dag, near: Sequence[int], each: Sequence[int], allowed: Iterable[int], aim: Sequence[int]
) -> dict[int, set[int]]:
    """As `separator`, unpruned, for every node of `each` at once.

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
    open_to, given = roll(dag, everyone, given)
    open_to, touched = roll(dag, {n: bit for n, bit in own.items() if not open_to[n] & bit}, given)
    useful = 0
    for node in aim:
        useful |= open_to[node]
    found: dict[int, set[int]] = {each[i]: set() for i in bits(useful)}
    for node, mask in enumerate(touched):
        for i in bits(mask & useful):
            found[each[i]].add(node)
    return found


def pruned(
    dag: Dag, far: Sequence[int], near: Sequence[int], given: set[int], keep: Collection[int] = ()
) -> set[int]:
    """A separator without the deterministic members that the others make needless."""
    for node in sorted(given.difference(keep), reverse=True):
        rest = given - {node}
        if not dag.noisy[node] and _fixed(dag, node, rest) and not joined(dag, far, near, rest):
            given = rest
    return given


def open_path(
    dag: Dag, sources: Iterable[int], targets: Collection[int], given: Collection[int] = ()
) -> list[tuple[str, int]]:
    """A shortest open path as (arrow, node) steps, or an empty list if there is none."""
    State = tuple[int, bool]  # a node, and whether the ball is climbing
    origin: dict[State, State | None] = {(node, True): None for node in sources}
    queue = deque(origin)
    while queue:
        node, climbing = state = queue.popleft()
        if not climbing and node in targets:
            states = [state]
            while earlier := origin[states[-1]]:
                states.append(earlier)
            return _without_detours(states[::-1])
        if climbing:
            moves = [(node, False)] if dag.noisy[node] else []
            moves += [(parent, True) for parent in dag.parents[node] if parent not in given]
        else:
            moves = [(node, True)] if node in given else [(c, False) for c in dag.children[node]]
        for move in moves:
            if move not in origin:
                origin[move] = state
                queue.append(move)
    return []


def _fixed(dag: Dag, node: int, given: Collection[int]) -> bool:
    """Whether `node` is a function of `given`: no noise reaches it except through them."""
    seen, queue = {node}, deque([node])
    while queue:
        if dag.noisy[node := queue.popleft()]:
            return False
        fresh = [p for p in dag.parents[node] if p not in given and p not in seen]
        seen.update(fresh)
        queue.extend(fresh)
    return True


def _without_detours(states: Sequence[tuple[int, bool]]) -> list[tuple[str, int]]:
    last = {node: i for i, (node, _) in enumerate(states)}
    path, i = [], 0
    while i < len(states):
        node, climbing = states[i]
        path.append(("<-" if climbing else "->", node))
        i = last[node] + 1
    return path
