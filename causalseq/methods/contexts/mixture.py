"""A mixture over contexts of the first state, the dynamics and the expert, fitted by EM."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import entr, gammaln

from causalseq.methods.contexts.dirichlet_tables import MOST_ENTRIES, Counts, TableFit
from causalseq.methods.contexts.log import Log, Role, Site
from causalseq.methods.contexts.regressions import Lines, LinesFit, Logits, LogitsFit
from causalseq.stats.logistic import log_normalised

Part = TableFit | LinesFit | LogitsFit
Form = tuple[Counts | Lines | Logits, int]  # a site's model, and how much of it varies by context

_MOST_LOGITS = 400
_MARGIN = 2.0  # the log Bayes factor that anything more elaborate must earn


@dataclass(frozen=True, eq=False)
class Mixture:
    """`membership` is (episode, context), and `parts` holds one fit for each site of the log."""

    membership: np.ndarray
    parts: tuple[Part, ...]

    @classmethod
    def of(cls, forms: Sequence[Form], membership: np.ndarray) -> Mixture:
        return cls(membership, tuple(model.fit(membership, varying) for model, varying in forms))

    @property
    def contexts(self) -> int:
        return self.membership.shape[1]

    @property
    def forms(self) -> list[Form]:
        return [(part.model, part.varying) for part in self.parts]

    @property
    def log_prior(self) -> np.ndarray:
        return np.log((self.membership.sum(0) + 1) / (len(self.membership) + self.contexts))

    @property
    def evidence(self) -> float:
        """A bound on the log marginal likelihood, with the parameters integrated out."""
        sizes = self.membership.sum(0)
        shares = gammaln(sizes + 1).sum() + gammaln(len(sizes)) - gammaln(sizes.sum() + len(sizes))
        return sum(part.evidence for part in self.parts) + shares + entr(self.membership).sum()

    def varying(self, role: Role) -> list[Part]:
        """The parts in this role that differ between contexts."""
        return [part for part in self.parts if part.varying and part.model.site.role == role]

    def scores(self) -> np.ndarray:
        """(episode, context) log likelihoods, less what all contexts share."""
        zero = np.zeros_like(self.membership)
        return sum((part.by_episode() for part in self.parts if part.varying), zero)

    def improved(self, steps: int = 60) -> Mixture:
        """Expectation maximisation, until the evidence stops rising."""
        mixture = self
        for _ in range(steps):
            membership = np.exp(log_normalised(mixture.scores() + mixture.log_prior))
            if np.abs(membership - mixture.membership).max() < 1e-3:
                break
            last, mixture = mixture, Mixture.of(mixture.forms, membership)
            if mixture.evidence < last.evidence + 0.02:
                break
        return mixture


class Catalogue:
    """The forms that each site may take. Each one's statistics are gathered once."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.table = cache(lambda site, parents: Counts(log, site, parents))
        self.regression = cache(self._regression)

    def best(self, membership: np.ndarray) -> Mixture:
        """The mixture in which each site has the form that the evidence favours."""
        return Mixture(membership, tuple(self.best_part(s, membership) for s in self.log.sites))

    def best_part(self, site: Site, membership: np.ndarray) -> Part:
        best, *others = sorted(self._candidates(site, membership), key=lambda part: part.varying)
        for part in others:
            if part.evidence > best.evidence + _MARGIN * (part.varying > best.varying):
                best = part
        return best

    def loosened(self, mixture: Mixture, fully: bool) -> list[Form]:
        """Forms in which a new context can differ: in all ways, or through the present parents."""
        forms: list[Form] = []
        for model, varying in mixture.forms:
            if isinstance(model, Counts):
                widest = self._widest(model.site) if fully else None
                forms.append((widest or self.table(model.site, model.parents), 1))
            else:
                forms.append((model, model.size if fully else max(varying, 1)))
        return forms

    def _candidates(self, site: Site, membership: np.ndarray) -> Iterator[Part]:
        several = membership.shape[1] > 1
        if site.target in self.log.levels:
            for varying in range(1 + several):
                yield self._best_table(site, membership, varying)
        if model := self.regression(site):
            for varying in sorted({0, 1, model.size}) if several else [0]:
                yield model.fit(membership, varying)

    def _best_table(self, site: Site, membership: np.ndarray, varying: int) -> TableFit:
        """Add or drop one parent at a time, from none or from all, while the evidence rises."""
        allowed = [parent for parent in site.parents if parent in self.log.levels]

        @cache
        def fitted(parents: tuple[int, ...]) -> TableFit:
            return self.table(site, parents).fit(membership, varying)

        def score(parents: tuple[int, ...]) -> float:
            fits = self._fits(site, parents)
            return fitted(parents).evidence - _MARGIN * len(parents) if fits else -np.inf

        parents = max((), tuple(sorted(allowed)), key=score)
        while True:
            nearby = [tuple(sorted({*parents} ^ {parent})) for parent in allowed]
            if (best := max([parents, *nearby], key=score)) == parents:
                return fitted(parents)
            parents = best

    def _widest(self, site: Site) -> Counts | None:
        parents = tuple(sorted(parent for parent in site.parents if parent in self.log.levels))
        return self.table(site, parents) if self._fits(site, parents) else None

    def _fits(self, site: Site, parents: tuple[int, ...]) -> bool:
        cells = math.prod(len(self.log.levels[parent]) for parent in parents)
        entries = min(cells, len(site.rows)) * len(self.log.levels[site.target])
        return cells < 2**31 and entries <= MOST_ENTRIES

    def _regression(self, site: Site) -> Lines | Logits | None:
        log = self.log
        if site.target not in log.levels:
            return Lines(log, site)
        if all(parent in log.levels for parent in site.parents):
            return None
        weights = (len(log.features(site).columns) + 1) * (len(log.levels[site.target]) - 1)
        return Logits(log, site) if 0 < weights <= _MOST_LOGITS else None
