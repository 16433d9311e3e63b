"""Whether a graph identifies an effect, and through what."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from causalseq.graph.causal_graph import Graph, Nodes
from causalseq.graph.instruments import Found, sufficient
from causalseq.graph.narration import explain
from causalseq.graph.question import Question, pose


class Instrument(NamedTuple):
    """A node that, once `given` is known, is related to the outcome only through the treatment."""

    node: str
    given: tuple[str, ...] = ()


@dataclass(frozen=True)
class Identification:
    """What `identify` found. Printing it gives the answer in words.

    Attributes:
        treatment: The nodes whose effect was sought, as the log holds them.
        outcome: The nodes on which it was sought.
        identified: Whether adjustment or instruments give the effect.
        adjustment: A minimal set to adjust for: `()` if none is needed, `None` if no set works.
        instruments: For each variable, its nearest instrument and its nearest unconditional one,
            most recent first. Several treatments may need older ones too; if there are too few for
            them all, none is listed.
    """

    treatment: tuple[str, ...]
    outcome: tuple[str, ...]
    identified: bool
    adjustment: tuple[str, ...] | None
    instruments: tuple[Instrument, ...]
    _explain: Callable[[], str] = field(repr=False, compare=False)

    def __bool__(self) -> bool:
        return self.identified

    def __str__(self) -> str:
        return self._explain()


def identify(
    graph: Graph, treatment: Nodes | None = None, outcome: Nodes | None = None
) -> Identification:
    """Find an adjustment set and instruments for the effect of `treatment` on `outcome`.

    The answer holds for the unbounded past. It uses observed nodes of the present and the past.

    Args:
        graph: The causal graph.
        treatment: A node, or several for their joint effect. By default, the nodes marked
            `exposure`, or else `s[t]`.
        outcome: A node or several. By default, those marked `outcome`, or else `a[t]`.

    Examples:
        >>> graph = Graph.parse('''s[t-1] -> s[t] <- a[t-1]; {s[t] u[t] u[t-1]} -> a[t]
        ...                        u [latent]; s [deterministic]''')
        >>> found = identify(graph)
        >>> found.identified, found.adjustment, found.instruments[0]
        (True, None, Instrument(node='s[t-1]', given=()))
    """
    question = pose(graph, treatment, outcome)
    return answer(question, *sufficient(question))


def answer(question: Question, found: Found, rank: int) -> Identification:
    names, enough = question.unrolling.names, rank == len(question.causes)
    return Identification(
        treatment=tuple(map(str, question.treatment)),
        outcome=tuple(map(str, question.outcome)),
        identified=question.adjustment is not None or enough,
        adjustment=None if question.adjustment is None else names(question.adjustment),
        instruments=named(question, found) if enough else (),
        _explain=partial(explain, question, found, rank),
    )


def named(question: Question, found: Found) -> tuple[Instrument, ...]:
    unrolling = question.unrolling
    return tuple(Instrument(str(unrolling.node(z)), unrolling.names(w)) for z, w in found.items())
