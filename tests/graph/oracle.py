"""Exact covariances of a random linear model over a graph. No graph criterion is used here.

Arithmetic is modulo a prime, so a covariance is zero or it is not, and there is no tolerance.
"""

from collections import defaultdict
from itertools import combinations

import numpy as np

P = 2**31 - 1


def label(name, lag):
    return name if lag is None else f"{name}[t-{lag}]" if lag else f"{name}[t]"


class LinearModel:
    """`steps` steps of a model whose coefficients are the same at each step."""

    def __init__(self, graph, steps=40, seed=0):
        rng = np.random.default_rng(seed)
        drawn = defaultdict(lambda: int(rng.integers(1, P)))
        self.graph, self.equations, self.noise = graph, {}, {}
        for lag in [None, *reversed(range(steps))]:
            for name, variable in graph.variables.items():
                if variable.indexed != (lag is not None):
                    continue
                terms, starts = {}, False
                for parent, back in variable.parents:
                    source = label(parent, None if back is None else lag + back)
                    weight = 1 if (parent, back or 0) == (variable.measures, 0) else None
                    if source in self.equations:
                        terms[source] = weight or drawn[name, parent, back]
                    else:
                        starts = True
                for pair in graph.bidirected:
                    for end in pair:
                        if end.name == name:
                            cause = (pair, None if pair[1].lag is None else lag - end.lag)
                            self.equations.setdefault(cause, {})
                            self.noise[cause] = 1
                            terms[cause] = drawn[pair, end]
                self.equations[label(name, lag)] = terms
                varies = not variable.deterministic or (starts and self._changes(name))
                self.noise[label(name, lag)] = drawn[name] if varies else 0
        self.index = {node: i for i, node in enumerate(self.equations)}
        self.cov = np.zeros((len(self.index),) * 2, dtype=np.int64)
        for node, i in self.index.items():
            terms = [(self.index[p], w) for p, w in self.equations[node].items()]
            self.cov[i] = self.cov[:, i] = sum(w * self.cov[p] % P for p, w in terms) % P
            self.cov[i, i] = (self.noise[node] + sum(w * int(self.cov[i, p]) for p, w in terms)) % P

    def _changes(self, name, through=()):
        """Whether a variable depends on noise or on its own past, and so has a random start."""
        variable = self.graph.variables[name]
        shaken = any(end.name == name for pair in self.graph.bidirected for end in pair)
        return variable.indexed and (
            shaken
            or name in through
            or not variable.deterministic
            or any(self._changes(parent, (*through, name)) for parent, _ in variable.parents)
        )

    def effect(self, cause, outcome, treatment):
        """The change in `outcome` when `cause` is raised by 1 and the other treatments are held."""
        held = {}
        for node in treatment:
            name, bracket, index = node.partition("[")
            held[node] = int(node == cause)
            if subject := self.graph.variables[name].measures:
                held[subject + bracket + index] = int(node == cause)
        change = {}
        for node, terms in self.equations.items():
            change[node] = held.get(node, sum(w * change[p] for p, w in terms.items()) % P)
        return change[outcome]

    def moments(self, treatment, outcome, nodes):
        """Covariances of `nodes` with themselves, the treatments and, last, the true error."""
        rows = [self.index[node] for node in nodes]
        columns = self.cov[np.ix_(rows, rows + [self.index[x] for x in treatment])]
        error = self.cov[rows, self.index[outcome]]
        for x in treatment:
            error = (error - self.effect(x, outcome, treatment) * self.cov[rows, self.index[x]]) % P
        return np.column_stack([columns, error])

    def route(self, treatment, outcome, instruments, given):
        """Whether the moment conditions hold at the true effect, and their rows."""
        table = self.moments(treatment, outcome, [*given, *instruments])
        table = swept(table, range(len(given)))[len(given) :]
        return not table[:, -1].any(), table[:, -1 - len(treatment) : -1]

    def recovers(self, treatment, outcome, instruments, given):
        """Whether the true effect is the one solution of the moment conditions."""
        valid, rows = self.route(treatment, outcome, instruments, given)
        return valid and rank(rows) == len(treatment)

    def small_routes(self, treatment, outcome, pool, size):
        """Every (instrument, given) from `pool` that works. The treatment's are adjustments."""
        nodes = [*pool, treatment]
        table = self.moments([treatment], outcome, nodes)
        for count in range(size + 1):
            for given in combinations(range(len(pool)), count):
                left = swept(table, given)
                for i in np.flatnonzero((left[:, -1] == 0) & (left[:, -2] != 0)):
                    yield nodes[i], tuple(nodes[j] for j in given)

    def independent(self, first, second, given):
        rows = [self.index[node] for node in [*given, first, second]]
        return swept(self.cov[np.ix_(rows, rows)], range(len(given)))[-1, -2] == 0


def eliminated(table, row, column):
    pivot = table[row] * pow(int(table[row, column]), -1, P) % P
    return (table - np.outer(table[:, column], pivot) % P) % P


def swept(table, given):
    for i in given:
        if table[i, i]:
            table = eliminated(table, i, i)
    return table


def rank(table):
    found = 0
    while table.any():
        table, found = eliminated(table, *np.argwhere(table)[0]), found + 1
    return found


def observed(graph, lags):
    return [
        label(name, lag)
        for name, variable in graph.variables.items()
        if not variable.latent
        for lag in (range(lags + 1) if variable.indexed else [None])
    ]
