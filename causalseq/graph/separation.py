"""Open paths, and the sets that block them, by reachability: never by listing paths or subsets.

A path is followed as a ball that climbs from a node to its causes, turns at a node with noise of
its own, and falls to that node's effects. A conditioned node stops a climbing ball and bounces a
falling one. That a deterministic node cannot turn it is all that determinism needs.
"""

from collections import deque
from collections.abc import Collection, Iterable, Sequence

from causalseq.errors import InputError
from causalseq.graph.causal_graph import Graph, Nodes, find_nodes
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


def roll(dag: Dag, sources: Iterable[int], given: Collection[int]) -> tuple[set[int], set[int]]:
    """The nodes with an open path to `sources`, and the members of `given` that are touched."""
    parents, children, noisy = dag.parents, dag.children, dag.noisy
    climbed, fallen, touched = set(sources), set[int](), set[int]()
    climbing, falling = list(climbed), list[int]()
    while climbing:
        while climbing:
            node = climbing.pop()
            if noisy[node]:
                falling.append(node)
            for parent in parents[node]:
                if parent in given:
                    touched.add(parent)
                elif parent not in climbed:
                    climbed.add(parent)
                    climbing.append(parent)
        while falling:
            if (node := falling.pop()) not in fallen:
                fallen.add(node)
                if node in given:
                    touched.add(node)
                    climbing.append(node)
                else:
                    falling += children[node]
    return fallen, touched


def reached(dag: Dag, sources: Iterable[int], given: Iterable[int] = ()) -> set[int]:
    """The nodes that an open path joins to `sources`."""
    return roll(dag, sources, set(given))[0]


def joined(dag: Dag, sources: Iterable[int], targets: Iterable[int], given: Iterable[int]) -> bool:
    return not reached(dag, sources, given).isdisjoint(targets)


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
    open_to, border = roll(dag, near, lineage.intersection(allowed))
    if not open_to.isdisjoint(far):
        return None
    found = roll(dag, far, border)[1].union(including)
    return pruned(dag, far, near, found, keep=including)


def pruned(
    dag: Dag, far: Sequence[int], near: Sequence[int], given: set[int], keep: Collection[int] = ()
) -> set[int]:
    """A separator without the deterministic members that the others make needless."""
    for node in sorted(given.difference(keep), reverse=True):
        rest = given - {node}
        if not dag.noisy[node] and is_fixed(dag, node, rest) and not joined(dag, far, near, rest):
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


def is_fixed(dag: Dag, node: int, given: Collection[int]) -> bool:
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
