"""Two-stage least squares, streamed through `Moments` so that a log of any length fits.

    first stage     ŝ = E[s | z], linear, with what is given partialled out of z
    second stage    the gain K solves E[(a − K s) ŝ'] = 0

Both are done in the canonical coordinates of s and z, which cope with any rank. With the state as
its own instrument this is plain regression, or regression with adjustment.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise

import numpy as np

from causalseq.data import Demonstrations
from causalseq.errors import TooFewSteps
from causalseq.stats.clusters import ClusteredWeights, block_edges, partition
from causalseq.stats.least_squares import NEGLIGIBLE
from causalseq.stats.moments import Moments
from causalseq.stats.route import Route, column_of, lagged_route, terms

_STRONGEST = 1e9


class Stages:
    """Both stages of a route, as linear combinations of the series in `moments`.

    Attributes:
        states: A basis of the state.
        given: A basis of what is conditioned on.
        instruments: A basis of the instruments, residualised on what is given.
        correlations: The nonzero canonical correlations of state and instruments, largest first.
        variates: The instruments' canonical variates.
        directions: The state's side of each pair, in the coordinates of `states`.
        slopes: (state, action) coefficients on `states`.
        deviations: The action less the policy's action.
        residuals: `deviations`, residualised on what is given.
        others: Where the `others` series stand in `moments`.
    """

    def __init__(
        self,
        demos: Demonstrations,
        route: Route,
        edges: np.ndarray,
        others: Sequence[tuple[np.ndarray, int]] = (),
    ) -> None:
        own = route.regressors + terms(demos.action_names, [0])
        named = list(dict.fromkeys(chain(own, route.given, route.instruments, *route.conditions)))
        series = [(column_of(demos, name), lag) for name, lag in named]
        self.moments = moments = Moments(demos, [*series, *others], edges)
        sizes = (0, len(route.regressors), len(demos.action_names))
        self._state, self._action = (slice(*ends) for ends in pairwise(accumulate(sizes)))
        self.others = np.arange(len(others)) + len(series)

        self.states = moments.basis(moments.standardised(self._state))
        self.given = moments.basis(moments.standardised([named.index(t) for t in route.given]))
        candidates = moments.standardised([named.index(term) for term in route.instruments])
        for column, condition in enumerate(route.conditions):
            held = moments.basis(moments.standardised([named.index(term) for term in condition]))
            candidates[:, column] = moments.residualise(candidates[:, column], held)
        # Fitted conditions leave sampling error, which must not pass for one more instrument.
        floor = min(100 / max(moments.rows, 1), 0.05) if route.conditions else NEGLIGIBLE
        self.instruments = moments.basis(moments.residualise(candidates, self.given), floor)
        first_stage = moments.between(self.instruments, self.states)
        left, correlations, right = np.linalg.svd(first_stage, full_matrices=False)
        kept = correlations**2 > NEGLIGIBLE
        self.correlations = correlations[kept]
        self.variates, self.directions = self.instruments @ left[:, kept], right[kept].T

        # Directions of the state that the instruments never move keep the cloned slope.
        self.actions = np.eye(len(moments.mean))[:, self._action]
        cloned = moments.between(self.states, self.actions)
        missed = moments.between(self.variates, self.actions - self.states @ cloned)
        self.slopes = cloned + self.solve(missed)
        self.deviations = self.actions - self.states @ self.slopes
        self.residuals = moments.residualise(self.deviations, self.given)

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

    route: Route
    estimate: ClusteredWeights
    stages: Stages
    strength: float
    kappa: float

    @property
    def expected_error(self) -> float:
        """The posterior's root mean square policy error, leaving the intercept aside."""
        gains = self.estimate.by_cluster()[:, :, :-1]
        width = gains.shape[-1]
        return float(
            np.sqrt(abs((gains @ self.stages.moments.covariance[:width, :width] * gains).sum()))
        )


def two_stage(demos: Demonstrations, route: Route) -> TwoStage:
    """Solve the route's moment conditions, with cluster-robust errors."""
    clusters = partition(demos, len(route.instruments) + len(route.given))
    stages = Stages(demos, route, clusters.edges)
    moments, actions = stages.moments, len(demos.action_names)
    needed = 3 + stages.instruments.shape[1] + stages.given.shape[1]
    if moments.rows < needed:
        reach = max(term.lag for term in route.instruments + route.given)
        raise TooFewSteps(needed, moments.rows, reach)
    weakest = moments.residualise(stages.states @ stages.directions[:, -1:], stages.given)
    unmoved = moments.residualise(weakest, stages.variates)
    scores = moments.by_block(
        stages.variates, np.hstack([stages.residuals, stages.deviations, unmoved])
    )
    influence = stages.weights(
        stages.solve(scores[:, 1:, :actions]), scores[:, 0, actions : 2 * actions]
    )
    correction = np.sqrt((moments.rows - 1) / (moments.rows - needed + 2))
    estimate = ClusteredWeights(stages.point(), correction * influence, clusters)
    if not stages.has_rank:
        return TwoStage(route, estimate, stages, 0.0, np.inf)
    if not len(stages.correlations):  # a constant state leaves nothing to move
        return TwoStage(route, estimate, stages, _STRONGEST, 1.0)

    smallest = stages.correlations[-1]
    noise = clusters.by_cluster(scores[:, -1, -1])
    variance = (noise**2).sum() * len(noise) / max(len(noise) - 1, 1)
    spare = stages.instruments.shape[1] - len(stages.correlations) + 1
    strength = smallest**2 / max(variance * spare, smallest**2 / _STRONGEST)
    return TwoStage(route, estimate, stages, float(strength), float(1 / smallest))


def ordinary_least_squares(demos: Demonstrations) -> Stages:
    """Plain regression of the action on the state, without its errors."""
    return Stages(demos, lagged_route(demos, [0]), block_edges(demos, 8000))
