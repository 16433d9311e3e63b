"""Linear-Gaussian and softmax regressions, in which each context shifts the first few weights."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from causalseq.methods.contexts.log import EXACT, Log, Site
from causalseq.policies.factors import Gaussian, Softmax
from causalseq.stats.logistic import information, log_normalised

PRIOR_SCALE = 5.0  # of every weight and every shift, in standard units
_NEWTON_STEPS = 25


class Weights(NamedTuple):
    """`common` weights, and each context's `shifts` of the first few."""

    common: np.ndarray
    shifts: np.ndarray

    def by_context(self) -> np.ndarray:
        weights = np.tile(self.common, (len(self.shifts), 1))
        weights[:, : self.shifts.shape[1]] += self.shifts
        return weights

    def log_prior(self) -> float:
        return -0.5 * ((self.common**2).sum() + (self.shifts**2).sum()) / PRIOR_SCALE**2


def _solve(curvature: np.ndarray, pull: np.ndarray, varying: int) -> tuple[Weights, float]:
    """The mode of the prior times exp(pull·w − w·curvature·w / 2) in each context.

    Also the log of how much the posterior is narrower than the prior. Each context's shifts are
    eliminated first, so the cost is linear in the number of contexts.
    """
    curvature, pull = curvature * PRIOR_SCALE**2, pull * PRIOR_SCALE**2
    own = curvature[:, :varying, :varying] + np.eye(varying)
    solved = np.linalg.solve(own, np.dstack([curvature[:, :varying], pull[:, :varying]]))
    left = (np.dstack([curvature, pull]) - curvature[:, :, :varying] @ solved).sum(0)
    joint = left[:, :-1] + np.eye(len(left))
    common = np.linalg.solve(joint, left[:, -1])
    narrowing = (np.linalg.slogdet(own)[1].sum() + np.linalg.slogdet(joint)[1]) / 2
    return Weights(common, solved[..., -1] - solved[..., :-1] @ common), narrowing


class SiteRegression:
    """A site's features, and the means to sum its rows by episode."""

    def __init__(self, log: Log, site: Site) -> None:
        self.log, self.site = log, site
        self.features = log.features(site)
        self.design = self.features(log.rows[site.rows])
        self.episode = log.episode[site.rows]
        self.size = self.design.shape[1]
        places = self.episode, np.arange(len(site.rows))
        self.summing = sparse.csr_array(
            (np.ones(len(site.rows)), places), (log.episodes, len(site.rows))
        )


class Lines(SiteRegression):
    """A continuous site. All contexts share one noise level."""

    def __init__(self, log: Log, site: Site) -> None:
        super().__init__(log, site)
        values = log.rows[site.rows, site.target]
        self.centre, self.spread = values.mean(), values.std() or 1.0
        both = np.column_stack([self.design, (values - self.centre) / self.spread])
        self.products = np.stack([self.summing @ (both * column[:, None]) for column in both.T], 1)

    def fit(self, membership: np.ndarray, varying: int) -> LinesFit:
        products = np.tensordot(membership.T, self.products, 1)
        rows, variance = products[:, 0, 0].sum(), EXACT
        for _ in range(2):  # least squares first, for the noise level that weighs the prior
            scaled = products / variance
            weights, narrowing = _solve(scaled[:, :-1, :-1], scaled[:, :-1, -1], varying)
            signed = np.column_stack([weights.by_context(), -np.ones(len(products))])
            squares = np.einsum("ci,cij,cj->", signed, products, signed)
            spare = rows - self.size - max(len(products) - 1, 0) * varying
            used, variance = variance, max(squares / spare, EXACT) if spare >= 3 else 1.0
        fit = -0.5 * (squares / used + rows * np.log(2 * np.pi * used * self.spread**2))
        return LinesFit(self, varying, fit + weights.log_prior() - narrowing, weights, used)


@dataclass(frozen=True, eq=False)
class LinesFit:
    model: Lines
    varying: int
    evidence: float
    weights: Weights
    variance: float

    def by_episode(self) -> np.ndarray:
        """(episode, context) log likelihoods, less what all contexts share."""
        weights = self.weights.by_context()
        signed = np.column_stack([weights, -np.ones(len(weights))]).T
        return -0.5 * (self.model.products @ signed * signed).sum(1) / self.variance

    def factor(self) -> Gaussian:
        model = self.model
        weights = self.weights.by_context().T * model.spread
        weights[0] += model.centre
        return Gaussian(
            model.site.target, model.features, weights, model.spread * self.variance**0.5
        )


class Logits(SiteRegression):
    """A discrete site with continuous parents. Its first level's logit is zero."""

    def __init__(self, log: Log, site: Site) -> None:
        super().__init__(log, site)
        self.value = log.codes(site.target, site.rows)
        self.free = len(log.levels[site.target]) - 1
        self.hits = np.eye(self.free + 1)[self.value, 1:]
        self.last: dict[int, Weights] = {}

    def fit(self, membership: np.ndarray, varying: int) -> LogitsFit:
        """Damped Newton steps from the last fit of this kind, and Laplace's approximation."""
        groups = []
        for share in membership.T:
            rows = np.flatnonzero(share[self.episode] > 1e-4)
            groups.append((self.design[rows], self.hits[rows], share[self.episode[rows]]))
        weights = Weights(
            np.zeros(self.size * self.free), np.zeros((len(groups), varying * self.free))
        )
        if last := self.last.get(varying):
            kept = min(len(groups), len(last.shifts))
            weights.common[:], weights.shifts[:kept] = last.common, last.shifts[:kept]
        value, curvature, pull = self._expanded(groups, weights)
        for _ in range(_NEWTON_STEPS):
            aim, narrowing = _solve(curvature, pull, varying * self.free)
            for length in 0.25 ** np.arange(8):
                trial = Weights(*(w + length * (a - w) for w, a in zip(weights, aim, strict=True)))
                if (expansion := self._expanded(groups, trial))[0] >= value - 1e-6:
                    break
            gain, weights, (value, curvature, pull) = expansion[0] - value, trial, expansion
            if gain < 0.05:
                break
        self.last[varying] = weights
        return LogitsFit(self, varying, value - narrowing, weights)

    def logits(self, design: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(level, row) log probabilities. Rows come last, where sums over few levels are quick."""
        logits = np.zeros((self.free + 1, len(design)))
        logits[1:] = weights.reshape(self.size, self.free).T @ design.T
        return log_normalised(logits.T).T

    def _expanded(self, groups: list, weights: Weights) -> tuple[float, np.ndarray, np.ndarray]:
        """The log posterior, and the quadratic that matches each context's likelihood there."""
        value, curvatures, pulls = weights.log_prior(), [], []
        for (design, hits, share), own in zip(groups, weights.by_context(), strict=True):
            logs = self.logits(design, own)
            chances = np.exp(logs[1:]).T
            value += share @ (logs[0] + ((logs[1:] - logs[0]).T * hits).sum(1))
            weighted = design * share[:, None]
            curvatures.append(information(design, chances, weighted))
            pulls.append((weighted.T @ (hits - chances)).ravel() + curvatures[-1] @ own)
        return value, np.array(curvatures), np.array(pulls)


@dataclass(frozen=True, eq=False)
class LogitsFit:
    model: Logits
    varying: int
    evidence: float
    weights: Weights

    def by_episode(self) -> np.ndarray:
        """(episode, context) log likelihoods."""
        model = self.model
        taken = model.value, np.arange(len(model.value))
        logs = [model.logits(model.design, own)[taken] for own in self.weights.by_context()]
        return model.summing @ np.column_stack(logs)

    def factor(self) -> Softmax:
        model = self.model
        weights = self.weights.by_context().reshape(-1, model.size, model.free).transpose(1, 0, 2)
        weights = np.pad(weights, [(0, 0), (0, 0), (1, 0)])
        target = model.site.target
        return Softmax(target, model.log.levels[target], model.features, weights)
