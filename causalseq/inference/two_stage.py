"""Two-stage least squares: the exact solution of both DoubIL and ResiduIL for a linear policy.

With the state as its own instrument it is plain regression, or regression with adjustment.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise

import numpy as np

from causalseq.data import Demonstrations
from causalseq.errors import InputError
from causalseq.inference.cells import Partition
from causalseq.inference.estimate import Estimate
from causalseq.inference.moments import NEGLIGIBLE, Moments
from causalseq.inference.routes import Route, column_of, terms

# Staiger and Stock's rule: below this first-stage F, the usual intervals do not hold.
WEAK = 10
_STRONGEST = 1e9


class Stages:
    """Both stages of a route, as linear combinations of the series in `moments`.

    Attributes:
        states: A basis of the state.
        given: A basis of what is conditioned on.
        instruments: A basis of the instruments, beyond what is given.
        correlations: The nonzero canonical correlations of state and instruments, largest first.
        signals: The instruments' side of each canonical pair.
        directions: The state's side of each pair, in the coordinates of `states`.
        slopes: (state, action) coefficients on `states`.
        deviations: The action less the policy's action.
        residuals: `deviations` beyond what is given.
        others: Where the `others` series stand in `moments`.
    """

    def __init__(
        self,
        demos: Demonstrations,
        route: Route,
        edges: np.ndarray,
        others: Sequence[tuple[np.ndarray, int]] = (),
    ) -> None:
        own = terms(demos.state_names, [0]) + terms(demos.action_names, [0])
        named = list(dict.fromkeys(chain(own, route.given, route.instruments, *route.conditions)))
        series = [(column_of(demos, name), lag) for name, lag in named]
        self.moments = moments = Moments(demos, [*series, *others], edges)
        sizes = (0, len(demos.state_names), len(demos.action_names))
        self._state, self._action = (slice(*ends) for ends in pairwise(accumulate(sizes)))
        self.others = np.arange(len(others)) + len(series)

        self.states = moments.basis(moments.standardised(self._state))
        self.given = moments.basis(moments.standardised([named.index(t) for t in route.given]))
        candidates = moments.standardised([named.index(term) for term in route.instruments])
        for column, condition in enumerate(route.conditions):
            held = moments.basis(moments.standardised([named.index(term) for term in condition]))
            candidates[:, column] = moments.beyond(candidates[:, column], held)
        # Fitted conditions leave sampling error, which must not pass for one more instrument.
        floor = min(100 / max(moments.rows, 1), 0.05) if route.conditions else NEGLIGIBLE
        self.instruments = moments.basis(moments.beyond(candidates, self.given), floor)
        first_stage = moments.between(self.instruments, self.states)
        left, correlations, right = np.linalg.svd(first_stage, full_matrices=False)
        kept = correlations**2 > NEGLIGIBLE
        self.correlations = correlations[kept]
        self.signals, self.directions = self.instruments @ left[:, kept], right[kept].T

        # Directions of the state that the instruments never move keep the cloned slope.
        self.actions = np.eye(len(moments.mean))[:, self._action]
        cloned = moments.between(self.states, self.actions)
        missed = moments.between(self.signals, self.actions - self.states @ cloned)
        self.slopes = cloned + self.solve(missed)
        self.deviations = self.actions - self.states @ self.slopes
        self.residuals = moments.beyond(self.deviations, self.given)

    @property
    def has_rank(self) -> bool:
        return len(self.correlations) == self.states.shape[1]

    def solve(self, covariances: np.ndarray) -> np.ndarray:
        """The change of `slopes` that removes these (..., signal, action) covariances."""
        return self.directions / self.correlations @ covariances

    def weights(self, slopes: np.ndarray, level: np.ndarray) -> np.ndarray:
        """(..., action, state + 1) in the log's units, given the action at the mean state."""
        gain = np.swapaxes(self.states[self._state] @ slopes, -1, -2)
        intercept = level - gain @ self.moments.mean[self._state]
        return np.concatenate([gain, intercept[..., None]], axis=-1)

    def point(self) -> np.ndarray:
        return self.weights(self.slopes, self.moments.mean[self._action])


@dataclass(frozen=True)
class TwoStage:
    """An estimate, and how well its instruments move the state.

    Attributes:
        strength: The first-stage F statistic of the direction that is moved least, robust to
            dependence, and per instrument that is left for that direction.
        kappa: The ill-posedness: one over the smallest canonical correlation.
    """

    estimate: Estimate
    stages: Stages
    strength: float
    kappa: float

    @property
    def expected_error(self) -> float:
        """The posterior's root mean square policy error, leaving the intercept aside."""
        gains = self.estimate.shares()[:, :, :-1]
        width = gains.shape[-1]
        return float(
            np.sqrt(abs((gains @ self.stages.moments.covariance[:width, :width] * gains).sum()))
        )


def two_stage(demos: Demonstrations, route: Route, partition: Partition) -> TwoStage:
    """Solve `E[(action − policy(state)) · instrument | given] = 0`."""
    stages = Stages(demos, route, partition.edges)
    moments, actions = stages.moments, len(demos.action_names)
    needed = 3 + stages.instruments.shape[1] + stages.given.shape[1]
    if moments.rows < needed:
        reach = max(term.lag for term in route.instruments + route.given)
        past = f" and the {reach} before them. Choose a nearer lag, or" if reach else "."
        raise InputError(
            f"The fit needs at least {needed} steps, and has {moments.rows} that are complete"
            f"{past} {'give' if reach else 'Give'} more steps, or fewer state columns."
        )
    weakest = moments.beyond(stages.states @ stages.directions[:, -1:], stages.given)
    unmoved = moments.beyond(weakest, stages.signals)
    shares = moments.by_cell(
        stages.signals, np.hstack([stages.residuals, stages.deviations, unmoved])
    )
    influence = stages.weights(
        stages.solve(shares[:, 1:, :actions]), shares[:, 0, actions : 2 * actions]
    )
    correction = np.sqrt((moments.rows - 1) / (moments.rows - needed + 2))
    estimate = Estimate(stages.point(), correction * influence, partition)
    if not stages.has_rank:
        return TwoStage(estimate, stages, 0.0, np.inf)
    if not len(stages.correlations):  # a constant state leaves nothing to move
        return TwoStage(estimate, stages, _STRONGEST, 1.0)

    smallest = stages.correlations[-1]
    noise = partition.by_cluster(shares[:, -1, -1])
    variance = (noise**2).sum() * len(noise) / max(len(noise) - 1, 1)
    spare = stages.instruments.shape[1] - len(stages.correlations) + 1
    strength = smallest**2 / max(variance * spare, smallest**2 / _STRONGEST)
    return TwoStage(estimate, stages, float(strength), float(1 / smallest))
