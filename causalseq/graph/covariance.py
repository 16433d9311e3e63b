"""Exact covariances of one arbitrary linear model over a graph.

Instruments that each have a conditioning set of their own tell several effects apart when their
conditional covariances with the treatments are linearly independent, which no flow counts. The
arithmetic is modulo a large prime. A chance zero has odds of about the number of nodes in 2^61,
and can only lower a rank.
"""

import random
from collections.abc import Collection, Sequence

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

    def partial(self, row: int, columns: Sequence[int], given: Collection[int]) -> list[int]:
        """The covariances of `row` with `columns`, given other nodes."""
        table = [self.covariances(node) for node in [*given, *columns]]
        span = Span()
        for node in given:
            span.add([column[node] for column in table])
        return span.reduced([column[row] for column in table])[len(given) :]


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
