"""Dirichlet tables. A cell is the same in all contexts, free in each, or odd in one of them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from causalseq.methods.contexts.log import Log, Site
from causalseq.policies.factors import ProbabilityTable

MOST_ENTRIES = 1_000_000
_STRENGTHS = np.array([0.1, 1.0, 4.0])  # the prior's worth in rows, for each cell
# Rival priors on the share of cells that are the same in all contexts, free, or odd in one.
_PATTERNS = np.array(
    [[0.9, 0.05, 0.05], [0.34, 0.33, 0.33], [0.01, 0.98, 0.01], [0.01, 0.01, 0.98]]
)


class Counts:
    """How often each episode shows each value of a site, in each cell of its `parents`."""

    def __init__(self, log: Log, site: Site, parents: tuple[int, ...]) -> None:
        self.log, self.site, self.parents = log, site, parents
        self.size = len(log.levels[site.target])
        self.strides = np.cumprod([1, *(len(log.levels[parent]) for parent in parents)])[:-1]
        code = np.zeros(len(site.rows), dtype=int)
        for parent, stride in zip(parents, self.strides, strict=True):
            code += stride * log.codes(parent, site.rows)
        pairs = code * self.size + log.codes(site.target, site.rows)
        entries, entry = np.unique(pairs, return_inverse=True)
        self.value = entries % self.size
        self.cells, self.firsts, self.cell = np.unique(
            entries // self.size, return_index=True, return_inverse=True
        )
        self.by_entry = sparse.csr_array(
            (np.ones(len(entry)), (entry, log.episode[site.rows])), (len(entries), log.episodes)
        )
        self.by_episode = self.by_entry.T.tocsr()

    def fit(self, membership: np.ndarray, varying: int) -> TableFit:
        """The posterior, given each episode's (episode, context) probabilities."""
        own = self.by_entry @ membership
        pooled = own.sum(1, keepdims=True)
        # Each context alone, all the others without it, and all together.
        counts = np.hstack([own, np.maximum(pooled - own, 0), pooled]) if varying else pooled
        totals, strength = np.add.reduceat(counts, self.firsts), _STRENGTHS[:, None, None]
        each = gammaln(counts + strength / self.size) - gammaln(strength / self.size)
        evidence = np.add.reduceat(each, self.firsts, axis=1)
        evidence += gammaln(strength) - gammaln(totals + strength)
        contexts, priors = own.shape[1], np.ones((1, 1))
        if varying:
            alone, others, same = np.split(evidence, [contexts, 2 * contexts], axis=-1)
            evidence = np.dstack([same, alone.sum(-1), alone + others])
            priors = np.column_stack(
                [_PATTERNS[:, :2], np.tile(_PATTERNS[:, 2:], contexts) / contexts]
            )
        joint = evidence + np.log(priors)[:, None, None]
        either = np.logaddexp.reduce(joint, axis=-1)
        best = np.unravel_index(either.sum(-1).argmax(), either.shape[:2])
        patterns = np.exp(joint[best] - either[best][:, None])
        total = either[best].sum() - np.log(len(priors))
        return TableFit(
            self, varying, total, counts, totals, _STRENGTHS[best[1]], patterns, contexts
        )


@dataclass(frozen=True, eq=False)
class TableFit:
    """`patterns` is each cell's posterior: all the same, all free, or each context the odd one."""

    model: Counts
    varying: int
    evidence: float
    counts: np.ndarray
    totals: np.ndarray
    strength: float
    patterns: np.ndarray
    contexts: int

    def by_episode(self) -> np.ndarray:
        """(episode, context) log likelihoods."""
        return self.model.by_episode @ self._log_chances(self.counts, self.model.cell)

    def factor(self) -> ProbabilityTable:
        model, log = self.model, self.model.log
        cells = np.arange(len(model.cells))
        unseen = self._log_chances(np.zeros_like(self.totals), cells)
        table = np.repeat(unseen[..., None], model.size, axis=-1)
        table[model.cell, :, model.value] = self._log_chances(self.counts, model.cell)
        elsewhere = np.full((1, *table.shape[1:]), -np.log(model.size))
        sizes = [len(log.levels[parent]) for parent in model.parents]
        levels = np.full((len(sizes), max(sizes, default=1)), np.nan)
        for line, parent, size in zip(levels, model.parents, sizes, strict=True):
            line[:size] = log.levels[parent]
        target, parents = model.site.target, np.array(model.parents, dtype=int)
        table = np.concatenate([table, elsewhere])
        return ProbabilityTable(
            target, log.levels[target], parents, levels, model.strides, model.cells, table
        )

    def _log_chances(self, counts: np.ndarray, cell: np.ndarray) -> np.ndarray:
        means = (counts + self.strength / self.model.size) / (self.totals[cell] + self.strength)
        if not self.varying:
            return np.log(np.tile(means, self.contexts))
        alone, others, pooled = np.split(means, [self.contexts, 2 * self.contexts], axis=1)
        same, free, odd = np.split(self.patterns[cell], [1, 2], axis=1)
        among = np.maximum((odd * others).sum(1, keepdims=True) - odd * others, 0)
        return np.log(same * pooled + (free + odd) * alone + among)
