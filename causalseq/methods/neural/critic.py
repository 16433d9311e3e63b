"""Learned features of the instruments, and the moment violation that they reveal.

The best critic of a policy is `E[action − policy(state) | instruments]`. Among critics that are
linear in some features it is a least-squares fit, and its mean square is the violation.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from causalseq.inference.moments import unexplained
from causalseq.inference.routes import Route, Term, terms
from causalseq.methods.neural.network import Network, Trainable
from causalseq.methods.neural.regression import predictor
from causalseq.methods.neural.sample import Sample, cell_shares

_ROWS_PER_FEATURE = 25
_FAINT = 1e-5
_PATIENCE = 3


@dataclass(frozen=True)
class Critic:
    """Orthonormal features on `rows`, which fall into nearly independent `cells`.

    `given` spans a constant and what is conditioned on. `features` span the instruments beyond it.
    """

    sample: Sample
    rows: np.ndarray
    cells: np.ndarray
    given: np.ndarray
    features: np.ndarray

    def residuals(self, outputs: np.ndarray) -> np.ndarray:
        """The noise that these outputs imply, beyond what is given."""
        return unexplained((self.sample.actions - outputs)[self.rows], self.given)

    def response(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The conditional mean of `values` given the instruments, as `rows` alone estimate it."""
        at = np.searchsorted(self.rows, rows)
        seen = self.features[at]
        inverse = np.linalg.pinv(seen.T @ seen, rcond=1e-3, hermitian=True)
        return self.features @ (inverse @ (seen.T @ values[at]))

    def violation(self, values: np.ndarray, rows: np.ndarray) -> Violation:
        """How far the conditional mean of `values` is from zero, judged on `rows`."""
        at = np.searchsorted(self.rows, rows)
        features = self.features[at]
        return Violation(np.stack([cell_shares(self.cells[at], features, v) for v in values[at].T]))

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
    """`shares` is (action, cell, feature): each cell's share of each moment."""

    shares: np.ndarray

    @property
    def by_action(self) -> np.ndarray:
        """The mean square of the best critic.

        Only products of different cells enter, so noise adds nothing to it on average. With a
        cell's product with itself, it would reward small residuals as cloning does.
        """
        return (self.shares.sum(1) ** 2).sum(-1) - (self.shares**2).sum((1, 2))

    @property
    def standard_score(self) -> float:
        """The violation, in standard deviations of what noise alone would give."""
        products = (self.shares @ self.shares.transpose(0, 2, 1)).sum(0)
        np.fill_diagonal(products, 0)
        return float(products.sum() / max(np.sqrt(2 * (products**2).sum()), 1e-300))

    def clearly_below(self, other: Violation) -> bool:
        spread = 2 * np.std(self._pulls() - other._pulls()) * np.sqrt(self.shares.shape[1])
        return bool(self.by_action.sum() < other.by_action.sum() - 1.5 * spread)

    def _pulls(self) -> np.ndarray:
        return np.einsum("acf,af->c", self.shares, self.shares.sum(1))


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


def leading(firsts: np.ndarray, others: np.ndarray, beyond: np.ndarray) -> np.ndarray:
    """Orthonormal features outside `beyond`: all of `firsts`, and what rows allow of `others`."""
    kept = _components(unexplained(firsts, beyond), firsts.shape[1])
    rest = unexplained(others, np.hstack([beyond, kept]))
    return np.hstack([kept, _components(rest, len(firsts) // _ROWS_PER_FEATURE)])


def surprises(critic: Critic, route: Route) -> np.ndarray:
    """What the instruments did not foresee: the state, and what happened on the way to it.

    The noise that moved the state shows in these. As controls beside the policy they soak it up,
    and since they are orthogonal to the critic's features they leave its moments as they were.
    """
    sample, demos = critic.sample, critic.sample.demos
    parts = [sample.states[critic.rows]]
    for lag in range(1, min(route.lag, 20) + 1):
        earlier = demos.earlier(lag)[critic.rows]
        parts.append(sample.actions[earlier] * (earlier >= 0)[:, None])
        if lag < route.lag:
            parts.append(sample.states[earlier] * (earlier >= 0)[:, None])
    rest = unexplained(np.hstack(parts), np.hstack([critic.given, critic.features]))
    return _components(rest, max(len(rest) // _ROWS_PER_FEATURE, sample.states.shape[1]), 1e-3)


def _components(values: np.ndarray, most: int, faint: float = _FAINT) -> np.ndarray:
    """The leading principal components of columns of about unit scale, each at unit variance."""
    variances, directions = np.linalg.eigh(values.T @ values / len(values))
    kept = np.flatnonzero(variances > faint)[::-1][:most]
    return values @ (directions[:, kept] / np.sqrt(variances[kept]))
