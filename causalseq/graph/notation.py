"""Writes a graph in the text format that `parsing` reads."""

import re
from collections.abc import Iterable, Sequence

from causalseq.graph.parsing import WORD
from causalseq.graph.structure import Node, Variable
from causalseq.lags import index_text


def write(
    variables: Iterable[Variable],
    bidirected: Sequence[tuple[Node, Node]],
    exposures: Sequence[Node],
    outcomes: Sequence[Node],
) -> str:
    """Text that parses back to an equal graph."""
    edges, notes = [], []
    for variable in variables:
        if variable.parents:
            causes = " ".join(map(_spelt, variable.parents))
            group = f"{{{causes}}}" if len(variable.parents) > 1 else causes
            edges.append(f"{group} -> {_spelt(variable.now)}")
        said = [flag for flag in ("latent", "deterministic") if getattr(variable, flag)]
        if variable.measures is not None:
            said.append(f"measures={_spelt(Node(variable.measures))}")
        if said or not variable.parents:
            notes.append(_spelt(variable.now) + (f" [{', '.join(said)}]" if said else ""))
    edges += [f"{_spelt(first)} <-> {_spelt(second)}" for first, second in bidirected]
    notes += [f"{_spelt(node)} [exposure]" for node in exposures]
    notes += [f"{_spelt(node)} [outcome]" for node in outcomes]
    return "dag {\n" + "".join(f"    {line}\n" for line in edges + notes) + "}"


def _spelt(node: Node) -> str:
    plain = re.fullmatch(WORD, node.name)
    name = node.name if plain else '"' + re.sub(r'(["\\])', r"\\\1", node.name) + '"'
    return name + index_text(node.lag)
