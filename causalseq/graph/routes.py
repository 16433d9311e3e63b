"""Identification in the shape that an estimator needs."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from causalseq.graph.causal_graph import Graph, find_nodes
from causalseq.graph.identification import Instrument, answer, named
from causalseq.graph.instruments import Found, candidates, nearest, search, sufficient
from causalseq.graph.question import Question, pose
from causalseq.graph.separation import reached, separator
from causalseq.phrases import conjoined

STACKED_LAGS = 3
MOST_SETS = 4
MOST_TRIED = 12


class InstrumentSet(NamedTuple):
    """Instruments that are all valid under one conditioning set, most recent first."""

    instruments: tuple[str, ...]
    given: tuple[str, ...]


@dataclass(frozen=True)
class Routes:
    """The ways to estimate the treatments' joint effect on every outcome.

    Attributes:
        identified: The graph's verdict if each variable is one column.
        adjustment: A minimal set to adjust for: `()` if none is needed, `None` if no set works.
        instrument_sets: Sets that tell the most effects apart come first, and among those the
            unconditional one, then the nearest. A variable may be several columns, so a set is
            listed whatever its rank: check that on the data. An unconfounded treatment is its own
            instrument, unless they all are, which is adjustment.
        separate: Instruments that each have a conditioning set of their own. What each has left
            after regression on its set is an unconditional instrument. Together these can have
            the full rank when no one set has.
        explanation: The answer in words.
    """

    identified: bool
    adjustment: tuple[str, ...] | None
    instrument_sets: tuple[InstrumentSet, ...]
    separate: tuple[Instrument, ...]
    explanation: str


def routes(graph: Graph, treatment: Sequence[str], outcome: Sequence[str]) -> Routes:
    """Every kind of route that the graph allows to the joint effect of `treatment`.

    >>> graph = Graph.parse('''s[t-1] -> s[t] <- a[t-1]; {s[t] u[t] u[t-1]} -> a[t]
    ...                        u [latent]; s [deterministic]''')
    >>> routes(graph, ["s[t]"], ["a[t]"]).instrument_sets[0].instruments
    ('s[t-1]', 'a[t-2]', 's[t-2]', 'a[t-3]', 's[t-3]', 'a[t-4]')
    """
    question = pose(graph, treatment, outcome)
    found, rank = sufficient(question)
    result, names = answer(question, found, rank), question.unrolling.names
    ranked = []
    for given in dict.fromkeys(map(frozenset, _conditioning_sets(question, found))):
        stack = _stack(question, given)
        if told_apart := question.told_apart(stack, given):
            ranked.append((told_apart, InstrumentSet(names(stack), names(given))))
    ranked.sort(key=lambda entry: -entry[0])
    return Routes(
        identified=result.identified,
        adjustment=result.adjustment,
        instrument_sets=tuple(entry for _, entry in ranked[:MOST_SETS]),
        separate=named(question, search(question, STACKED_LAGS) | found),
        explanation=str(result),
    )


def conditioning_for(
    graph: Graph, treatment: Sequence[str], outcome: Sequence[str], instruments: Sequence[str]
) -> tuple[tuple[str, ...] | None, str]:
    """A minimal set given which exactly these nodes are instruments, or `None` and the reason.

    >>> graph = Graph.parse('''s[t-1] -> s[t] <- a[t-1]; {s[t] u[t] u[t-1] u[t-2]} -> a[t]
    ...                        u [latent]; s [deterministic]''')
    >>> conditioning_for(graph, ["s[t]"], ["a[t]"], ["s[t-2]"])
    ((), '')
    >>> given, reason = conditioning_for(graph, ["s[t]"], ["a[t]"], ["s[t-1]"])
    >>> given, "s[t-1] <- a[t-2] <- u[t-2] -> a[t]" in reason
    (None, True)
    """
    question = pose(graph, treatment, outcome, also=instruments)
    unrolling, offered = question.unrolling, find_nodes(graph, instruments)
    nodes = unrolling.numbers(offered)
    for node in (*question.missing, *offered):
        if graph.variables[node.name].latent:
            return None, f"The log lacks {node}, which the graph marks latent."
    for node, number in zip(offered, nodes, strict=True):
        if number in question.mediated or number in question.effects:
            return None, f"{node} is an outcome or a mediator, or descends from one."
    given = separator(question.errors, question.effects, nodes, question.allowed)
    if given is not None and question.told_apart(nodes, given):
        return unrolling.names(question.shortened(nodes, given)), ""
    path = question.path_to_error(nodes)
    if not path:
        return (
            None,
            f"No open path joins {conjoined(offered, 'or')} to {conjoined(question.treatment)}.",
        )
    if given is None:
        return None, f"The path {path} is open, and no observed set blocks every such path."
    return None, (
        f"The path {path} is open, and blocking it with {conjoined(unrolling.names(given))} "
        f"leaves nothing that moves {conjoined(question.treatment)}."
    )


def _conditioning_sets(question: Question, found: Found) -> Iterator[set[int]]:
    """Nothing; then each instrument's own set; then one that serves as many as it can at once."""
    yield set()
    yield from islice(filter(None, found.values()), MOST_TRIED)
    served: list[int] = []
    best, common = 0, set()
    for node in islice(found, len(question.causes) + MOST_TRIED):
        if best == len(question.causes):
            break
        given = separator(question.errors, question.effects, [*served, node], question.allowed)
        if given is not None:
            rank = question.told_apart([*served, node], given)
            if rank > best:
                served.append(node)
                best, common = rank, question.shortened(served, given)
    yield common


def _stack(question: Question, given: Collection[int]) -> list[int]:
    """Each variable's few instruments under `given` that are nearest the treatments in time."""
    tainted = reached(question.errors, question.effects, given)
    valid = [node for node in candidates(question) if node not in tainted and node not in given]
    if all(cause in valid for cause in question.causes):
        valid = [node for node in valid if node not in question.causes]
    relevant = reached(question.unrolling.dag, question.causes, given)
    repeats = max(sum(n.name == m.name for m in question.treatment) for n in question.treatment)
    useful = [node for node in valid if node in relevant]
    lags, stack = question.unrolling.lags, set[int]()
    for lag in {lags[cause] or 0 for cause in question.causes if cause not in useful}:
        closest = sorted(useful, key=lambda node: abs((lags[node] or 0) - lag))
        stack.update(nearest(question, closest, STACKED_LAGS + repeats - 1))
    return sorted(stack)
