"""How many independent directions some nodes can move others in, for almost all coefficients.

Open paths cannot tell when a deterministic node is collinear with others, or when two instruments
move two treatments only together. So draw one linear model over the graph, in exact arithmetic
modulo a large prime, and read the rank off its covariances. A chance zero has odds of about the
number of nodes in 2^61, and can only lower a rank.
"""

import random
from collections.abc import Iterable, Sequence

from causalseq.graph.unrolling import Unrolling

PRIME = 2**61 - 1


class GenericModel:
    """A linear model with the same arbitrary coefficients at every step."""

    def __init__(self, unrolling: Unrolling) -> None:
        self.dag, draw = unrolling.dag, random.Random(0)
        drawn = {
            v.name: [draw.randrange(1, PRIME) for _ in range(len(v.parents) + 1)]
            for v in unrolling.horizon.constants + unrolling.horizon.indexed
        }
        self.weights = [drawn[v.name] for v in unrolling.variables]  # parents', then the variance
        self.columns: dict[int, list[int]] = {}

    def covariances(self, source: int) -> list[int]:
        """The covariance of every node with `source`."""
        if source not in self.columns:
            parents, noisy, weights = self.dag.parents, self.dag.noisy, self.weights
            values = [0] * len(noisy)
            values[source] = 1
            for node in range(source, -1, -1):  # each node's effect on the source
                if effect := values[node] % PRIME:
                    for parent, weight in zip(parents[node], weights[node], strict=False):
                        values[parent] += weight * effect
                values[node] = effect * weights[node][-1] if noisy[node] else 0
            for node, total in enumerate(values):
                for parent, weight in zip(parents[node], weights[node], strict=False):
                    total += weight * values[parent]
                values[node] = total % PRIME
            self.columns[source] = values
        return self.columns[source]

    def partial(
        self, rows: Sequence[int], columns: Sequence[int], given: Iterable[int]
    ) -> list[list[int]]:
        """The covariances of `rows` with `columns`, given other nodes."""
        known = list(given)
        table = [self.covariances(node) for node in [*known, *columns]]
        span = Span()
        for node in known:
            span.add([column[node] for column in table])
        return [span.reduced([column[node] for column in table])[len(known) :] for node in rows]

    def rank(self, rows: Sequence[int], columns: Sequence[int], given: Iterable[int]) -> int:
        span = Span()
        return sum(span.add(row) for row in self.partial(rows, columns, given))


class Span:
    """The span of the rows added so far, by Gaussian elimination."""

    def __init__(self) -> None:
        self.pivots: dict[int, list[int]] = {}

    def __len__(self) -> int:
        return len(self.pivots)

    def reduced(self, row: list[int]) -> list[int]:
        for place, pivot in self.pivots.items():
            if factor := row[place]:
                row = [(a - factor * b) % PRIME for a, b in zip(row, pivot, strict=True)]
        return row

    def add(self, row: list[int]) -> bool:
        """Add a row, and say whether it was new."""
        row = self.reduced(row)
        for place, value in enumerate(row):
            if value:
                inverse = pow(value, -1, PRIME)
                self.pivots[place] = [a * inverse % PRIME for a in row]
                return True
        return False
