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
from causalseq.stats.clusters import block_scores, sums_by
from causalseq.stats.least_squares import (
    Curves,
    least_squares,
    orthonormal,
    residualise,
    standardised,
)
from causalseq.stats.route import Term, terms
from causalseq.training.regression import predictor
from causalseq.training.sample import Sample

ROWS_PER_FEATURE = 25
_FAINT = 1e-5
_CURVES = 48
_PATIENCE = 8
# Standard scores of a violation.
PLAIN, _BEYOND_DOUBT = 3.0, 9.0


@dataclass(frozen=True)
class Critic:
    """Orthonormal features on `rows`, which fall into nearly independent `blocks`.

    `given` spans a constant and what is conditioned on, and `features` what the instruments add.
    Those of each of the `folds` were learned from the others.
    """

    sample: Sample
    rows: np.ndarray
    blocks: np.ndarray
    folds: np.ndarray
    given: np.ndarray
    features: np.ndarray

    def residuals(self, outputs: np.ndarray) -> np.ndarray:
        """The noise that these outputs imply, residualised on what is given."""
        return residualise((self.sample.actions - outputs)[self.rows], self.given)

    def response(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The conditional mean of `values` given the instruments, as `rows` alone estimate it."""
        at = np.searchsorted(self.rows, rows)
        return self.features @ least_squares(self.features[at], values[at], rcond=1e-3)

    def shrunk_response(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The same, with each octave of the features shrunk by the share of it that is noise."""
        at = np.searchsorted(self.rows, rows)
        features, blocks = self.features[at], self.blocks[at]
        scores = np.stack([block_scores(blocks, features, each) for each in values[at].T], axis=2)
        moments = scores.sum(0)
        octave = np.log2(np.arange(len(moments)) // 4 + 1).astype(int)
        noise = sums_by(octave, ((scores - scores.mean(0)) ** 2).sum(0))
        kept = 1 - noise / np.maximum(sums_by(octave, moments**2), noise + 1e-300)
        return self.features @ (kept[octave] * moments)

    def strength(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How well each canonical direction of `values` is predicted: its t and its correlation.

        They are judged on held-out episodes, as many features predict anything on their own rows.
        """
        moved = residualise(orthonormal(standardised(values)), self.given)
        training, held = self.sample.split(self.rows)
        predicted, at = self.response(moved, training), np.searchsorted(self.rows, held)
        axes = np.linalg.eigh(predicted.T @ predicted)[1]
        predicted, moved = standardised(predicted[at] @ axes), standardised(moved[at] @ axes)
        correlations = np.mean(predicted * moved, axis=0)
        unpredicted = moved - correlations * predicted
        scores = block_scores(self.blocks[at], predicted * unpredicted, np.ones(len(at)))
        # A few blocks may hold nearly all of a direction, and then they cannot show its noise.
        variances = np.maximum((scores**2).sum(0), unpredicted.var(0) / len(at))
        return correlations / np.sqrt(variances + 1e-24), correlations

    def violation(self, values: np.ndarray, rows: np.ndarray) -> Violation:
        """How far the conditional mean of `values` is from zero, judged on `rows`."""
        at = np.searchsorted(self.rows, rows)
        features, blocks = self.features[at], self.blocks[at]
        scores = np.stack([block_scores(blocks, features, each) for each in values[at].T])
        _, firsts, sizes = np.unique(blocks, return_index=True, return_counts=True)
        folds = self.folds[at][firsts]
        pairs = (folds[:, None] == folds) & ~np.eye(len(folds), dtype=bool)
        share = sizes @ pairs @ sizes / len(at) ** 2
        return Violation(scores @ scores.transpose(0, 2, 1) * pairs / max(share, 1e-12))

    def of(self, network: Trainable, rows: np.ndarray | None = None) -> Violation:
        """A policy's violation, on all the rows or on some."""
        residuals = self.residuals(network.on(self.sample.states))
        return self.violation(residuals, self.rows if rows is None else rows)

    def best_round(self, start: Trainable, networks: Iterable[Trainable]) -> int:
        """How many rounds leave the least violation on held-out episodes, if it falls enough.

        The less doubt that the start is wrong, the less proof is asked that a round mends it.
        """
        wrong, held = self.of(start).standard_score, self.sample.split(self.rows)[1]
        if wrong < PLAIN:
            return 0  # with nothing to mend, a descent would only fit the noise
        first = self.of(start, held)
        best, lowest = 0, first
        for count, network in enumerate(networks, 1):
            violation = self.of(network, held)
            if violation.total < lowest.total:
                best, lowest = count, violation
            if count - best >= _PATIENCE:
                break
        return best if lowest.lead_over(first) > (_BEYOND_DOUBT - wrong) / 4 else 0


@dataclass(frozen=True)
class Violation:
    """`products` is (action, block, block): terms that sum to the mean square of the best critic.

    Only different blocks of one fold are paired, so that noise adds nothing on average. A block
    with itself would reward small residuals, as cloning does, and the features of one fold know
    the noise of another.
    """

    products: np.ndarray

    @property
    def by_action(self) -> np.ndarray:
        return self.products.sum((1, 2))

    @property
    def total(self) -> float:
        return float(self.products.sum())

    @property
    def standard_score(self) -> float:
        """The violation, in standard deviations of what noise alone would give."""
        products = self.products.sum(0)
        return float(products.sum() / max(np.sqrt(2 * (products**2).sum()), 1e-300))

    def lead_over(self, other: Violation) -> float:
        """How far it lies below the other, in standard errors of the difference."""
        by_block = (other.products - self.products).sum((0, 2))
        return float(by_block.sum() / max(2 * by_block.std() * np.sqrt(len(by_block)), 1e-300))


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
    return np.hstack([constant, leading(firsts, constant, np.hstack(learned))])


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


def curves(values: np.ndarray) -> np.ndarray:
    """Smooth functions of some columns. No training has shaped them, so they hold no noise."""
    return Curves.drawn(values.shape[1], _CURVES)(standardised(values))


def leading(firsts: np.ndarray, given: np.ndarray, others: np.ndarray | None = None) -> np.ndarray:
    """Orthonormal features outside `given`: all of `firsts`, and what rows allow of `others`."""
    kept = components(residualise(firsts, given), firsts.shape[1])
    if others is None:
        return kept
    rest = residualise(others, np.hstack([given, kept]))
    return np.hstack([kept, components(rest, len(firsts) // ROWS_PER_FEATURE)])


def components(values: np.ndarray, most: int, faint: float = _FAINT) -> np.ndarray:
    """The leading principal components of columns of about unit scale, each at unit variance."""
    return orthonormal(values, faint)[:, ::-1][:, :most].copy()
