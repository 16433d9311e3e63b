"""The effect of some treatments on some outcomes, as a question about separation."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

from causalseq.errors import InputError
from causalseq.graph.causal_graph import Graph, Mark, Nodes, as_graph, find_nodes, marked
from causalseq.graph.horizon import SENSOR_NOISE, horizon_of
from causalseq.graph.separation import closure, open_path, separator
from causalseq.graph.structure import Node
from causalseq.graph.treks import rank
from causalseq.graph.unrolling import Unrolling


class Question:
    """What every route must be independent of, and which nodes it may use.

    Attributes:
        errors: The graph without the treatments' edges towards the outcomes. In it an outcome
            stands for its error: what is left of it when the treatments' effects are taken away.
        missing: The treatments and outcomes that the log lacks.
        mediated: The nodes on a causal path from a treatment to an outcome, and their descendants.
        allowed: The nodes that may be conditioned on.
        reach: The lag of the oldest instrument that is worth trying.
    """

    def __init__(
        self,
        graph: Graph,
        treatment: Sequence[Node],
        outcome: Sequence[Node],
        recorded: Collection[str] = (),
        also: Sequence[Node] = (),
    ) -> None:
        """`recorded` names latent variables to take as observed; `also`, nodes to make room for."""
        self.graph, self.recorded = graph, recorded
        self.treatment = tuple(dict.fromkeys(map(self._as_logged, treatment)))
        self.outcome = tuple(dict.fromkeys(map(self._as_logged, outcome)))
        for node in set(self.treatment).intersection(self.outcome):
            raise InputError(f"{node} is both treatment and outcome. Name two different nodes.")
        asked, horizon = self.treatment + self.outcome, horizon_of(graph)
        self.missing = [node for node in asked if not self._observed(node.name)]
        self.unrolling = Unrolling(graph, [*asked, *also], horizon.reach + horizon.margin)
        self.reach = self.unrolling.oldest_asked + horizon.reach
        self.causes = self.unrolling.numbers(self.treatment)
        self.effects = self.unrolling.numbers(self.outcome)
        self.errors = self.unrolling.dag.copy()
        self.mediated = closure(self.unrolling.dag.children, self._cut_causal_paths())
        self.allowed = {
            number
            for number, variable in enumerate(self.unrolling.variables)
            if (not variable.latent or variable.name in recorded)
            and self.unrolling.within(number, self.unrolling.window)
        }.difference(self.mediated, self.causes, self.effects)

    @cached_property
    def blocking_set(self) -> set[int] | None:
        """A minimal set that blocks all confounding, and leaves the treatments the most freedom."""
        return separator(self.errors, self.effects, self.causes, self.allowed)

    @cached_property
    def adjustment(self) -> set[int] | None:
        """A minimal set that blocks all confounding without fixing the treatments."""
        given = self.blocking_set
        if self.missing or given is None:
            return None
        if self.told_apart(self.causes, given) < len(self.causes):
            return None
        return self.shortened(self.causes, given)

    def told_apart(self, sources: Iterable[int], given: Collection[int]) -> int:
        """In how many independent directions `sources` move the treatments, `given` being known."""
        return rank(self.unrolling.dag, sources, self.causes, given)

    def memories(self) -> Iterator[tuple[int, set[int]]]:
        """Ever longer lags short of the whole window, each with the allowed nodes within it."""
        unrolling, memory = self.unrolling, 1
        while (
            unrolling.horizon.indexed
            and (lag := unrolling.oldest_asked + memory) < unrolling.window
        ):
            yield lag, {node for node in self.allowed if unrolling.within(node, lag)}
            memory *= 2

    def shortened(self, sources: Sequence[int], given: set[int]) -> set[int]:
        """`given`, or a set that does its job with less history: long lags use up a log's steps."""
        for _, recent in self.memories():
            if given <= recent:
                break
            other = separator(self.errors, self.effects, sources, recent)
            if other and self.told_apart(sources, other) >= self.told_apart(sources, given):
                return other
        return given

    def path_to_error(self, sources: Iterable[int], given: Collection[int] = ()) -> str:
        """An open path from `sources` to an outcome's error, in words, or nothing."""
        return self.unrolling.spell(open_path(self.errors, sources, self.effects, given))

    def _observed(self, name: str) -> bool:
        return not self.graph.variables[name].latent or name in self.recorded

    def _as_logged(self, node: Node) -> Node:
        """A latent node's sensor in its place, or a sensor's subject if that is recorded."""
        variables = self.graph.variables
        subject = variables[node.name].measures
        if subject is not None and subject in self.recorded:
            return variables[subject].now.earlier(node.lag)
        if not self._observed(node.name):
            for variable in variables.values():
                if variable.measures == node.name and self._observed(variable.name):
                    return variable.now.earlier(node.lag)
        return node

    def _cut_causal_paths(self) -> set[int]:
        """Turn `errors` into what it is meant to be, and return the nodes on causal paths."""
        unrolling, dag = self.unrolling, self.unrolling.dag
        upstream = closure(dag.parents, self.effects, avoid=set(self.causes))
        sensors = {}
        for name, lag in self.treatment:
            if (subject := self.graph.variables[name].measures) is not None:
                truth = unrolling.number(self.graph.variables[subject].now.earlier(lag))
                if truth in upstream and truth not in self.effects:
                    sensors[unrolling.number(Node(name + SENSOR_NOISE, lag))] = truth
        sources = {*self.causes, *sensors.values()}
        upstream = closure(dag.parents, self.effects, avoid=sources)
        causal = closure(dag.children, sources) & upstream
        for node in causal:
            # The outcome follows the true value, so a reading's noise stays in its error.
            noises = [noise for noise, truth in sensors.items() if truth in dag.parents[node]]
            self.errors.rewire(node, [p for p in dag.parents[node] if p not in sources] + noises)
        first = [node for node in causal if not sources.isdisjoint(dag.parents[node])]
        return closure(dag.children, first) & upstream


def pose(
    graph: Graph, treatment: Nodes | None, outcome: Nodes | None, also: Nodes = ()
) -> Question:
    """The question that a user's words ask, refused unless they name nodes."""
    graph = as_graph(graph)
    causes = _asked(graph, "treatment", treatment, "exposure", "s")
    effects = _asked(graph, "outcome", outcome, "outcome", "a")
    return Question(graph, causes, effects, also=find_nodes(graph, also))


def _asked(
    graph: Graph, role: str, named: Nodes | None, mark: Mark, usual: str
) -> tuple[Node, ...]:
    if named is not None:
        nodes = find_nodes(graph, named)
    else:
        nodes = marked(graph, mark) or tuple(v.now for v in [graph.variables.get(usual)] if v)
    if not nodes:
        raise InputError(f"Name the {role}, or mark a node of the graph with [{mark}].")
    return nodes
