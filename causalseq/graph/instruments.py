"""The search for conditional instruments, by the criterion of Henckel, Buttenschoen and Maathuis.

A node is an instrument given a set when neither holds a mediator or a mediator's descendant, and
given the set, the node is separated from the outcome's error but not from the treatment. If any
such pair exists, then one exists whose set is the separator nearest the outcome.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from causalseq.graph.question import Question
from causalseq.graph.rank import Span
from causalseq.graph.separation import pruned, reached, separators_each

BATCH = 2048  # candidates tried at once; memory grows with this times the number of nodes

Found = dict[int, set[int]]  # instruments, each with its conditioning set


def candidates(question: Question) -> list[int]:
    """The nodes to try, most recent first. Among several treatments, one may serve as its own."""
    unrolling = question.unrolling
    nodes = [node for node in question.allowed if unrolling.within(node, question.reach)]
    if len(question.causes) > 1:
        nodes += [cause for cause in question.causes if cause not in question.mediated]
    return [] if question.missing else unrolling.by_recency(nodes)


def nearest(question: Question, nodes: Iterable[int], each: int) -> Iterator[int]:
    """The first `each` nodes of every variable, and the treatments besides."""
    taken: Counter[str] = Counter()
    for node in nodes:
        name = question.unrolling.variables[node].name
        taken[name] += node not in question.causes
        if taken[name] <= each or node in question.causes:
            yield node


def search(question: Question, each: int = 1) -> Found:
    """Per variable, the `each` nearest instruments and the `each` nearest unconditional ones."""
    nodes, variables = candidates(question), question.unrolling.variables
    tainted = reached(question.errors, question.effects)
    relevant = reached(question.unrolling.dag, question.causes)
    clean = (node for node in nodes if relevant[node] and not tainted[node])
    found: Found = {node: set() for node in nearest(question, clean, each)}
    taken: Counter[str] = Counter()

    def wanted(node: int) -> bool:
        return taken[variables[node].name] < each or node in question.causes

    queue = [node for node in nodes if tainted[node] or node in found]
    while queue:
        batch, queue = queue[:BATCH], queue[BATCH:]
        doubtful = [node for node in batch if node not in found]
        sets = doubtful and separators_each(
            question.errors, question.effects, doubtful, question.allowed, question.causes
        )
        for node in filter(wanted, batch):
            if sets and node in sets and question.not_collinear(node, sets[node]):
                given = pruned(question.errors, [node], question.effects, sets[node])
                found[node] = question.shortened([node], given)
            taken[variables[node].name] += node in found and node not in question.causes
        queue = list(filter(wanted, queue))
        if all(node in found for node in queue):
            break
    return {node: found[node] for node in nodes if node in found}


def sufficient(question: Question) -> tuple[Found, int]:
    """The nearest instruments, and older ones if needed; and how many effects they tell apart."""
    count = len(question.causes)
    if count == 1:
        found = search(question)
        return found, min(len(found), 1)
    deep = search(question, each=count + question.unrolling.horizon.longest_lag)
    clean = [node for node, given in deep.items() if not given]
    shown = {*nearest(question, deep, 1), *nearest(question, clean, 1)}
    span = Span()
    for node in sorted(deep, key=lambda node: (node not in shown, bool(deep[node]))):
        if len(span) == count:
            break
        if span.add(question.model.partial([node], question.causes, deep[node])[0]):
            shown.add(node)
    return {node: given for node, given in deep.items() if node in shown}, len(span)
