"""The search for conditional instruments, by the criterion of Henckel, Buttenschoen and Maathuis.

A node is an instrument given a set when neither holds a mediator or a mediator's descendant, and
given the set, the node is separated from the outcome's error but not from the treatment. If any
such pair exists, then one exists whose set is the separator nearest the outcome.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from causalseq.graph.batch import separators_each
from causalseq.graph.covariance import GenericModel, Span
from causalseq.graph.question import Question
from causalseq.graph.separation import pruned, reached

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
    clean = (node for node in nodes if node in relevant and node not in tainted)
    found: Found = {node: set() for node in nearest(question, clean, each)}
    taken: Counter[str] = Counter()

    def wanted(node: int) -> bool:
        return taken[variables[node].name] < each or node in question.causes

    queue = [node for node in nodes if node in tainted or node in found]
    while any(node not in found for node in queue):
        batch, queue = queue[:BATCH], queue[BATCH:]
        sets = _separators(question, [n for n in batch if n not in found], question.allowed)
        for node in filter(wanted, batch):
            if node in sets and _moves(question, node, sets[node]):
                found[node] = sets[node]
            taken[variables[node].name] += node in found and node not in question.causes
        queue = list(filter(wanted, queue))
    _shorten(question, found)
    errors, effects = question.errors, question.effects
    return {n: found[n] and pruned(errors, [n], effects, found[n]) for n in nodes if n in found}


def sufficient(question: Question) -> tuple[Found, int]:
    """The nearest instruments, and older ones if needed; and how many effects they tell apart."""
    count = len(question.causes)
    if count == 1:
        found = search(question)
        return found, min(len(found), 1)
    deep = search(question, each=count + question.unrolling.horizon.longest_lag)
    clean = [node for node, given in deep.items() if not given]
    shown = {*nearest(question, deep, 1), *nearest(question, clean, 1)}
    model, span = GenericModel(question.unrolling), Span()
    for node in sorted(deep, key=lambda node: (node not in shown, bool(deep[node]))):
        if len(span) == count:
            break
        if span.add(model.partial(node, question.causes, deep[node])):
            shown.add(node)
    return {node: given for node, given in deep.items() if node in shown}, len(span)


def _separators(question: Question, nodes: list[int], allowed: set[int]) -> Found:
    if not nodes:
        return {}
    return separators_each(question.errors, question.effects, nodes, allowed, question.causes)


def _moves(question: Question, node: int, given: set[int]) -> bool:
    """Whether an open path to a treatment is real: a deterministic condition can cancel it."""
    noisy = question.unrolling.dag.noisy
    return all(noisy[member] for member in given) or question.told_apart([node], given) > 0


def _shorten(question: Question, found: Found) -> None:
    """Swap in conditioning sets with less history: long lags use up a log's steps."""
    within = question.unrolling.within
    for lag, recent in question.memories():
        long = [node for node, given in found.items() if not given <= recent]
        if not long:
            break
        for node, given in _separators(
            question, [n for n in long if within(n, lag)], recent
        ).items():
            if _moves(question, node, given):
                found[node] = given
