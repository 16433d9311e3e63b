"""The last layer in closed form: a correction to the policy, and draws of its error.

On fixed features a policy is linear, so its moments are `seen @ weights` plus noise. The weights
get a normal prior whose scale the data choose. Draws of the error run that estimator on a
perturbation: weights from the prior, and noise from random multiples of each cell's scores.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from causalseq.inference.moments import whitener
from causalseq.methods.neural.critic import Critic
from causalseq.methods.neural.network import Network
from causalseq.methods.neural.sample import Sample, cell_shares, with_constant

Cleaner = Callable[[int, np.ndarray], np.ndarray]
DRAWS = 2000
# How large the curved part of cloning's bias may be next to its linear part.
_CURVATURES = (0.1, 0.3, 1.0, 3.0)


class LastLayer:
    """A network's features on the usable rows, and two sets of directions among their weights.

    Attributes:
        features: (row, feature) values of the state, the last hidden layer and a constant.
        linear: Directions that give uncorrelated linear functions of unit variance.
        curved: The hidden units less their linear parts, with variances that sum to one.
    """

    def __init__(self, sample: Sample, basis: Network) -> None:
        self.sample, self.basis = sample, basis
        self.features = with_constant(np.hstack([sample.states, basis.units(sample.states)]))
        used = self.features[sample.rows]
        self.products = products = used.T @ used / len(used)
        centred = np.eye(len(products))
        centred[-1] -= products[-1]
        states, units = np.split(centred[:, :-1], [sample.states.shape[1]], axis=1)
        self.linear = states @ whitener(states.T @ products @ states)
        curved = units - self.linear @ (self.linear.T @ products @ units)
        self.curved = curved / np.sqrt(max(np.trace(curved.T @ products @ curved), 1e-12))

    def weights_of(self, outputs: np.ndarray, directions: np.ndarray | None = None) -> np.ndarray:
        """(feature, action) weights that come nearest to `outputs`, within any `directions`."""
        if directions is None:
            directions = whitener(self.products + 1e-7 * np.eye(len(self.products)))
        rows = self.sample.rows
        return directions @ (directions.T @ (self.features[rows].T @ outputs[rows])) / len(rows)

    def mean_square(self, weights: np.ndarray) -> np.ndarray:
        """That of the function with each of these (..., feature) weights."""
        return (weights @ self.products * weights).sum(-1)

    def levelled(self, move: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """`move` with the constant that leaves the noise a mean of zero."""
        noise = self.sample.actions - outputs - self.features @ move
        return np.vstack([move[:-1], move[-1] + noise[self.sample.rows].mean(0)])


class Solved(NamedTuple):
    """A (feature, action) `move` of the last layer, and (draw, action, feature) `errors` of it."""

    move: np.ndarray
    errors: np.ndarray


class _Axes(NamedTuple):
    """One shape of prior, along the axes where it and the moments are both uncorrelated."""

    left: np.ndarray
    noise: np.ndarray
    variances: np.ndarray
    gains: np.ndarray
    back: np.ndarray


class Ridge:
    """Bayesian inference of `weights` from `moments = seen @ weights + noise`.

    The prior is a mixture: `scale * shape @ normal`, for each of `scales` and `shapes`. `shares`
    are the (cell, moment) shares of the noise.
    """

    def __init__(
        self,
        seen: np.ndarray,
        shapes: Sequence[np.ndarray],
        scales: np.ndarray,
        shares: np.ndarray,
        log_prior: np.ndarray | float = 0.0,
    ) -> None:
        self._seen, self._shapes, self._scales = seen, shapes, scales[:, None]
        self._log_prior, self._parts = log_prior, []
        floor = 0.5 * (shares**2).sum() / max(shares.shape[1], 1) + 1e-14
        for shape in shapes:
            left, strengths, right = np.linalg.svd(seen @ shape, full_matrices=False)
            # A direction that rests on a few cells has too few scores to show its own noise.
            noise = np.maximum(((shares @ left) ** 2).sum(0), floor)
            variances = noise + (self._scales * strengths) ** 2
            gains = self._scales**2 * strengths / variances
            self._parts.append(_Axes(left, noise, variances, gains, right @ shape.T))

    def plausibility(self, moments: np.ndarray) -> np.ndarray:
        """The posterior probability of each (shape, scale)."""
        evidence = []
        for axes in self._parts:
            shrinkage = axes.noise / axes.variances
            explained = (moments @ axes.left) ** 2 / axes.noise * (1 - shrinkage)
            evidence.append((np.log(shrinkage) + explained).sum(1) / 2)
        return softmax(self._log_prior + np.array(evidence))

    def mean(self, moments: np.ndarray) -> np.ndarray:
        pairs = zip(self.plausibility(moments), self._parts, strict=True)
        means = [(chances @ a.gains * (moments @ a.left)) @ a.back for chances, a in pairs]
        return np.sum(means, axis=0)

    def errors(
        self,
        plausibility: np.ndarray,
        noise: np.ndarray,
        offsets: np.ndarray | float,
        random: np.random.Generator,
    ) -> np.ndarray:
        """Draws of truth less estimate, from draws of the `noise` and of `offsets` to the truth."""
        chosen = random.choice(plausibility.size, len(noise), p=plausibility.ravel())
        shapes, scales = np.unravel_index(chosen, plausibility.shape)
        errors = np.zeros((len(noise), self._seen.shape[1])) + offsets
        for index, (left, _, _, gains, back) in enumerate(self._parts):
            at, shape = shapes == index, self._shapes[index]
            normal = random.standard_normal((at.sum(), shape.shape[1]))
            errors[at] += self._scales[scales[at]] * normal @ shape.T
            moments = errors[at] @ self._seen.T + noise[at]
            errors[at] -= (gains[scales[at]] * (moments @ left)) @ back
        return errors


def multipliers(cells: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(draw, cell) weights on the cells' scores, with Student's tails where cells are few."""
    count = len(np.unique(cells))
    scale = np.sqrt(count / random.chisquare(max(count - 1, 1), (DRAWS, 1)))
    return scale * random.standard_normal((DRAWS, count))


def by_regression(
    layer: LastLayer,
    outputs: np.ndarray,
    rows: np.ndarray,
    cells: np.ndarray,
    cleaned: Cleaner,
    weights: np.ndarray | None = None,
) -> Solved:
    """Solve the last layer where the state is its own instrument.

    Args:
        cleaned: Takes an action's index and columns on `rows`, and removes from them whatever
            confounds that action: nothing for cloning, what is given, or predictable noise.
        weights: The `multipliers`, if they must be shared.
    """
    sample, random = layer.sample, layer.sample.random
    weights = multipliers(cells, random) if weights is None else weights
    residuals, own = (sample.actions - outputs)[rows], layer.weights_of(outputs)
    straight = np.column_stack([np.eye(len(own))[-1], layer.linear])
    moves, errors = [], []
    for action, residual in enumerate(residuals.T):
        table = cleaned(action, np.column_stack([layer.features[rows], residual]))
        features, residual = table[:, :-1], table[:, -1]
        products = features.T @ features / len(rows)
        shares = cell_shares(cells, features, residual)
        lines = straight @ whitener(straight.T @ products @ straight)
        curved = layer.curved - lines @ (lines.T @ products @ layer.curved)
        move, error = np.zeros(len(own)), np.zeros((DRAWS, len(own)))
        # The linear part has a wide prior. The curved part's is as wide as the policy is curved.
        for shape, scales in ((straight, np.array([3.0])), (curved, _scales(residual, 25))):
            axes = shape @ whitener(shape.T @ products @ shape)
            scores, seen = shares @ axes, axes.T @ products
            ridge = Ridge(seen, [shape], scales, scores)
            move += ridge.mean(scores.sum(0))
            chances = ridge.plausibility(scores.sum(0) + seen @ own[:, action])
            error += ridge.errors(chances, weights @ (scores - scores.mean(0)), 0.0, random)
        moves.append(move)
        errors.append(error)
    return Solved(np.array(moves).T, np.stack(errors, axis=1))


def by_instruments(
    layer: LastLayer, critic: Critic, outputs: np.ndarray, cloned: np.ndarray
) -> Solved:
    """Solve the last layer on the critic's moments, with a prior on how wrong cloning is.

    The linear part starts from cloning's, and leaves it only as far as the instruments demand.
    """
    random, weights = layer.sample.random, multipliers(critic.cells, layer.sample.random)
    seen = critic.features.T @ layer.features[critic.rows] / len(critic.rows)
    # Noise can bias only the part of the state that the instruments do not foresee.
    foreseen, axes = np.linalg.eigh((seen @ layer.linear).T @ (seen @ layer.linear))
    unforeseen = np.maximum(1 - foreseen, 1e-4)
    linear = layer.linear @ axes * np.sqrt(unforeseen / unforeseen.sum())
    shapes = [np.hstack([linear, size * layer.curved]) / np.hypot(1, size) for size in _CURVATURES]

    back = layer.weights_of(cloned - outputs, layer.linear)
    residuals = critic.residuals(outputs)
    shares = critic.violation(residuals, critic.rows).shares
    from_start = shares.sum(1) - (seen @ back).T
    from_cloning = critic.residuals(cloned).T @ critic.features / len(critic.rows)
    errors = by_regression(layer, outputs, critic.rows, critic.cells, unchanged, weights).errors
    for action, scores in enumerate(shares):
        # A bias may be anything from a trace of the noise to more than the action's own spread.
        scales = _scales(residuals[:, action], 3)
        ridge = Ridge(seen, shapes, scales, scores, -np.log1p((2 * scales) ** 2))
        back[:, action] += ridge.mean(from_start[action])
        # Training may have removed the curved part of cloning's bias, or only what showed of it.
        chances = (
            ridge.plausibility(from_start[action]) + ridge.plausibility(from_cloning[action])
        ) / 2
        noise = weights @ (scores - scores.mean(0))
        errors[:, action] = ridge.errors(chances, noise, errors[:, action], random)
    return Solved(layer.levelled(back, outputs), errors)


def _scales(noise: np.ndarray, largest: float) -> np.ndarray:
    """Sizes for a prior, from a trace of the noise upward."""
    return np.geomspace(0.01 * max(noise.std(), 1e-3), largest, 19)


def unchanged(action: int, columns: np.ndarray) -> np.ndarray:
    return columns
