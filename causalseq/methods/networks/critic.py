"""Learned features of the instruments, and the moment violation that they reveal.

The best critic of a policy is `E[action − policy(state) | instruments]`. Among critics that are
linear in some features it is a least-squares fit, and its mean square is the violation.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from causalseq.policies.mlp import Network
from causalseq.policies.policy_class import Trainable
from causalseq.stats.clusters import block_scores
from causalseq.stats.least_squares import least_squares, orthonormal, residualise
from causalseq.stats.route import Term, terms
from causalseq.training.regression import predictor
from causalseq.training.sample import Sample

ROWS_PER_FEATURE = 25
_FAINT = 1e-5
_PATIENCE = 3


@dataclass(frozen=True)
class Critic:
    """Orthonormal features on `rows`, which fall into nearly independent `blocks`.

    `given` spans a constant and what is conditioned on, and `features` what the instruments add.
    """

    sample: Sample
    rows: np.ndarray
    blocks: np.ndarray
    given: np.ndarray
    features: np.ndarray

    def residuals(self, outputs: np.ndarray) -> np.ndarray:
        """The noise that these outputs imply, residualised on what is given."""
        return residualise((self.sample.actions - outputs)[self.rows], self.given)

    def response(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The conditional mean of `values` given the instruments, as `rows` alone estimate it."""
        at = np.searchsorted(self.rows, rows)
        return self.features @ least_squares(self.features[at], values[at], rcond=1e-3)

    def violation(self, values: np.ndarray, rows: np.ndarray) -> Violation:
        """How far the conditional mean of `values` is from zero, judged on `rows`."""
        at = np.searchsorted(self.rows, rows)
        features = self.features[at]
        return Violation(
            np.stack([block_scores(self.blocks[at], features, v) for v in values[at].T])
        )

    def held_out(self, network: Trainable) -> Violation:
        residuals = self.residuals(network.on(self.sample.states))
        return self.violation(residuals, self.sample.split(self.rows)[1])

    def best_round(self, start: Trainable, networks: Iterable[Trainable]) -> int:
        """How many rounds to keep: the held-out violation must fall by more than its noise."""
        kept, lowest = 0, self.held_out(start)
        for count, network in enumerate(networks, 1):
            violation = self.held_out(network)
            if violation.clearly_below(lowest):
                kept, lowest = count, violation
            if count - kept >= _PATIENCE:
                break
        return kept


@dataclass(frozen=True)
class Violation:
    """`scores` is (action, block, feature): each block's terms in each moment."""

    scores: np.ndarray

    @property
    def by_action(self) -> np.ndarray:
        """The mean square of the best critic.

        Only products of different blocks enter, so noise adds nothing to it on average. With a
        block's product with itself, it would reward small residuals as cloning does.
        """
        return (self.scores.sum(1) ** 2).sum(-1) - (self.scores**2).sum((1, 2))

    @property
    def standard_score(self) -> float:
        """The violation, in standard deviations of what noise alone would give."""
        products = (self.scores @ self.scores.transpose(0, 2, 1)).sum(0)
        np.fill_diagonal(products, 0)
        return float(products.sum() / max(np.sqrt(2 * (products**2).sum()), 1e-300))

    def clearly_below(self, other: Violation) -> bool:
        spread = 2 * np.std(self._pulls() - other._pulls()) * np.sqrt(self.scores.shape[1])
        return bool(self.by_action.sum() < other.by_action.sum() - 1.5 * spread)

    def _pulls(self) -> np.ndarray:
        return np.einsum("acf,af->c", self.scores, self.scores.sum(1))


def given_features(
    sample: Sample, given: tuple[Term, ...], basis: Network, rows: np.ndarray
) -> np.ndarray:
    """Orthonormal features on `rows` of what is conditioned on, the first of them a constant."""
    constant = np.ones((len(rows), 1))
    if not given:
        return constant
    values, _ = sample.lagged(given)
    targets = np.hstack([sample.states, sample.actions])
    network = predictor(sample, values, targets, rows, "Learning what is conditioned on")
    learned = [network.units(values[rows]), *earlier_units(sample, given, basis, rows)]
    firsts = np.hstack([values[rows], network.on(values[rows])])
    return np.hstack([constant, leading(firsts, np.hstack(learned), constant)])


def earlier_units(
    sample: Sample, known: tuple[Term, ...], basis: Network, rows: np.ndarray
) -> Iterator[np.ndarray]:
    """The policy's features at each earlier step whose whole state is `known`, nearest first.

    Earlier noise is an earlier action less the policy's, so they help to single it out.
    """
    demos = sample.demos
    for lag in sorted({term.lag for term in known}):
        if set(terms(demos.state_names, [lag])) <= set(known):
            yield basis.units(sample.states[demos.earlier(lag)[rows]])


def leading(firsts: np.ndarray, others: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Orthonormal features outside `given`: all of `firsts`, and what rows allow of `others`."""
    kept = components(residualise(firsts, given), firsts.shape[1])
    rest = residualise(others, np.hstack([given, kept]))
    return np.hstack([kept, components(rest, len(firsts) // ROWS_PER_FEATURE)])


def components(values: np.ndarray, most: int, faint: float = _FAINT) -> np.ndarray:
    """The leading principal components of columns of about unit scale, each at unit variance."""
    return orthonormal(values, faint)[:, ::-1][:, :most].copy()
