"""A graph while it is being declared, from text or from another library's graph."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from causalseq.errors import InputError
from causalseq.graph.structure import Node, Variable, check_size, edge_fault, split_node

ATTRIBUTES = ("latent", "deterministic", "measures", "exposure", "outcome")


@dataclass
class Draft:
    """What has been declared so far. `marked` holds the exposures and the outcomes."""

    attributes: dict[str, dict[str, Any]] = field(default_factory=dict)
    indexed: dict[str, bool] = field(default_factory=dict)
    parents: dict[str, list[Node]] = field(default_factory=dict)
    bidirected: list[tuple[Node, Node]] = field(default_factory=list)
    marked: dict[str, list[Node]] = field(default_factory=lambda: {"exposure": [], "outcome": []})
    edges: int = 0

    def mention(self, node: Node, in_edge: bool = False) -> None:
        """Note a variable. Outside an edge, a bare name does not say that it is a constant."""
        if node.name not in self.attributes:
            if not node.name or split_node(node.name).lag is not None:
                raise InputError(f"{str(node)!r} is no node. Write a name, and at most one index.")
            self.attributes[node.name] = {}
            check_size(len(self.attributes), 0)
        indexed = node.lag is not None
        if (in_edge or indexed) and self.indexed.setdefault(node.name, indexed) != indexed:
            raise InputError(
                f"{node.name} appears both with and without a time index. Write {node.name}[t] "
                "in every edge if it changes, and in none if it is constant within an episode."
            )

    def connect(self, cause: Node, effect: Node, bidirected: bool = False) -> None:
        self.edges += 1
        self.mention(cause, in_edge=True)
        self.mention(effect, in_edge=True)
        if bidirected:
            self.bidirected.append((cause, effect))
        elif fault := edge_fault(cause, effect):
            raise InputError(fault)
        else:
            self.parents.setdefault(effect.name, []).append(cause.earlier(-(effect.lag or 0)))

    def describe(self, node: Node, key: str, value: Any) -> None:
        if key in self.marked:
            self.marked[key] += [node] if value else []
        elif key in ATTRIBUTES:
            self.attributes[node.name][key] = value

    def variables(self) -> Iterator[Variable]:
        for name, attributes in self.attributes.items():
            # A sensor that is in no edge has a reading whenever its subject has a value.
            indexed = self.indexed.get(
                name, self.indexed.get(attributes.get("measures", ""), False)
            )
            yield Variable(name, indexed, parents=tuple(self.parents.get(name, ())), **attributes)
