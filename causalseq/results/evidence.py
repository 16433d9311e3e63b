"""What the plots show, computed from a fit's log and policies alone, so a loaded run has it too."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import stdtrit

from causalseq.data import select_rows
from causalseq.diagnosis.route_checks import strength_check
from causalseq.diagnosis.tangent import groups_of
from causalseq.errors import InputError, TooFewSteps
from causalseq.policies.dynamic import DynamicPolicy
from causalseq.policies.linear import LinearPolicy
from causalseq.policies.parametric_policy import law_of
from causalseq.policies.window import WindowPolicy
from causalseq.stats.least_squares import NEGLIGIBLE
from causalseq.stats.route import lagged_route
from causalseq.stats.subsamples import study_sample
from causalseq.stats.two_stage import ordinary_least_squares, two_stage

if TYPE_CHECKING:
    from causalseq.data import Demonstrations
    from causalseq.policies.base import Policy
    from causalseq.results.result import Fit

_MOST_LAGS, _SWEEP, _FEWEST_PAIRS = 13, 33, 10
_USUAL_REACH, _FURTHEST_REACH = 20, 120
# A wider log gets a shorter sample, since the cost of each lag grows as the width squared.
_CELLS, _ROWS = 500_000, (6000, 24_000)
_KNOWN: WeakKeyDictionary[Fit, Evidence] = WeakKeyDictionary()


@dataclass(frozen=True)
class LagProfile:
    """The gains that each lag's states give as instruments. Lag 0 is plain regression.

    Attributes:
        lags: Those that the episodes are long enough for.
        gains: (lag, action, state) estimates.
        margins: The half-widths of their 90% intervals.
        weak: For each lag, whether its instruments are too weak for those intervals to hold.
        own: (action, state): the fit's gain, or the slope of the plane nearest to its policy.
    """

    lags: np.ndarray
    gains: np.ndarray
    margins: np.ndarray
    weak: np.ndarray
    own: np.ndarray


@dataclass(frozen=True)
class Autocorrelation:
    """(lag, action) correlations at lags 1, 2, ..., and how many pairs each lag had.

    NaN where the pairs are too few, or the residuals are only rounding error.
    """

    values: np.ndarray
    pairs: np.ndarray

    def chance(self, memory: int) -> np.ndarray:
        """Bartlett's 95% bound at each lag, were there no correlation beyond lag `memory`."""
        widening = 1 + 2 * np.nansum(self.values[:memory] ** 2, axis=0)
        bound = 1.96 * np.sqrt(widening / np.maximum(self.pairs, 1)[:, None])
        bound[:memory] = np.nan
        return np.where(np.isnan(self.values), np.nan, bound)


class Evidence:
    """A fit's policies against a sample of its log. Each part is computed when first asked for.

    Attributes:
        demos: The sample. A window of history that the policy reads is its state.
        policy: The fit's policy over that state.
    """

    def __init__(self, fit: Fit) -> None:
        width = len(fit.demos.state_names + fit.demos.action_names)
        self.demos = study_sample(fit.demos, int(np.clip(_CELLS // width, *_ROWS)))
        self.sampled = self.demos is not fit.demos
        self.policy, self._bc, self._lag = fit.policy, fit.bc, fit.lag
        if isinstance(fit.policy, WindowPolicy):
            self.demos, self.policy = fit.policy.window.widen(self.demos), fit.policy.inner
            self._bc = fit.bc.inner if isinstance(fit.bc, WindowPolicy) else None

    @cached_property
    def predictions(self) -> list[np.ndarray]:
        """The policy's output at each row, and then cloning's if that is another policy."""
        own = _by_own_group(self.policy, self.demos)
        cloned = own if self._bc is None else _by_own_group(self._bc, self.demos)
        return [own] if np.array_equal(own, cloned, equal_nan=True) else [own, cloned]

    @property
    def bc(self) -> Policy | None:
        """The cloned policy, unless there is none or it is the fit's own."""
        return self._bc if len(self.predictions) > 1 else None

    @cached_property
    def has_curves(self) -> bool:
        """Whether the action is a continuous function of the state alone."""
        if self.demos.discrete or not self.demos.steps or not self.demos.state_names:
            return False
        try:
            for policy in filter(None, (self.policy, self.bc)):
                policy(self.centre[None])
        except InputError:  # a policy with memory refuses a lone state
            return False
        return True

    @cached_property
    def centre(self) -> np.ndarray:
        return np.median(self.demos.states[self.demos.usable], axis=0)

    def sweep(self, state: int) -> np.ndarray:
        """States across the usual range of one column, with the others at their medians."""
        low, high = np.quantile(self.demos.states[self.demos.usable, state], [0.01, 0.99])
        return self.held(state, np.linspace(low, high, _SWEEP))

    def held(self, state: int, values: np.ndarray) -> np.ndarray:
        states = np.tile(self.centre, (len(values), 1))
        states[:, state] = values
        return states

    @cached_property
    def ranked(self) -> list[tuple[int, int]]:
        """Every (action, state), by how far the state moves the action and cloning misjudges it."""
        moves = []
        for sweep in map(self.sweep, range(len(self.demos.state_names))):
            own = self.policy(sweep)
            cloned = own if self.bc is None else self.bc(sweep)
            moves.append(own.std(0) + (own - cloned).std(0))
        spread = self.demos.actions[self.demos.usable].std(0)
        weights = (np.array(moves) / np.where(spread > 0, spread, np.inf)).T
        order = np.argsort(-weights, axis=None, kind="stable")
        return [divmod(int(position), weights.shape[1]) for position in order]

    @cached_property
    def lag_profile(self) -> LagProfile:
        demos, own = self._straightened()
        furthest = max(10, self._lag + max(4, self._lag // 3))
        spaced = np.linspace(0, furthest, _MOST_LAGS).round().astype(int).tolist()
        rows = []
        for lag in sorted({*spaced, 1, self._lag}):
            route = lagged_route(demos, [lag])
            try:
                solved = two_stage(demos, route)
            except TooFewSteps:  # the episodes do not reach this far back
                break
            influence = solved.estimate.by_cluster()[..., :-1]
            freedom = max(len(influence) - 1, 1)
            margin = stdtrit(freedom, 0.95) * np.sqrt(
                (influence**2).sum(0) * len(influence) / freedom
            )
            rows.append(
                (lag, solved.estimate.gain, margin, lag > 0 and strength_check(solved).failed)
            )
        lags, gains, margins, weak = (np.array([row[i] for row in rows]) for i in range(4))
        return LagProfile(lags, gains, margins, weak, own)

    @cached_property
    def autocorrelations(self) -> list[Autocorrelation]:
        """Of the residuals of each of `predictions`."""
        reach = min(max(_USUAL_REACH, 2 * self._lag), _FURTHEST_REACH)
        return [autocorrelation(self.demos, predicted, reach) for predicted in self.predictions]

    @cached_property
    def persistent(self) -> list[int]:
        """The actions whose residuals have an autocorrelation, the strongest first."""
        values = self.autocorrelations[0].values
        order = np.argsort(-np.nansum(values**2, axis=0), kind="stable")
        return [int(action) for action in order if not np.isnan(values[:, action]).all()]

    def _straightened(self) -> tuple[Demonstrations, np.ndarray]:
        """The log less the policy's curvature, which would otherwise pass for a drift with lag."""
        if isinstance(self.policy, LinearPolicy):
            return self.demos, self.policy.gain
        demos, predicted = self.demos, self.predictions[0]
        plane = ordinary_least_squares(replace(demos, actions=predicted)).point()[:, :-1]
        if isinstance(self.policy, DynamicPolicy):  # its habits are taken out in the same way
            plane = ordinary_least_squares(
                replace(demos, actions=self.policy(demos.states))
            ).point()[:, :-1]
        curvature = predicted - demos.states @ plane.T
        return replace(demos, actions=demos.actions - curvature), plane


def _by_own_group(policy: Policy, demos: Demonstrations) -> np.ndarray:
    """Its predictions. Where groups differ, each row has its own group's."""
    predicted, law = policy.predict(demos), law_of(policy)
    if law and law.varying:
        groups, owners = groups_of(demos)
        for at, group in enumerate(groups):
            rows = np.flatnonzero(owners[demos.episode] == at)
            predicted[rows] = policy.of(group).predict(select_rows(demos, rows))
    return predicted


def evidence(fit: Fit) -> Evidence:
    """A fit's evidence, kept while the fit lives so that its plots share the work."""
    if fit not in _KNOWN:
        _KNOWN[fit] = Evidence(fit)
    return _KNOWN[fit]


def autocorrelation(demos: Demonstrations, predicted: np.ndarray, reach: int) -> Autocorrelation:
    """Of the logged actions less `predicted`, up to lag `reach`, over pairs within an episode.

    A discrete action's residual is its indicator less its probabilities, pooled over the labels.
    """
    logged = demos.actions == np.arange(predicted.shape[1]) if demos.discrete else demos.actions
    residuals = logged - predicted
    known = demos.usable & np.isfinite(residuals).all(1)
    values, pairs = np.full((reach, len(demos.action_names)), np.nan), np.zeros(reach, dtype=int)
    if not known.any():
        return Autocorrelation(values, pairs)
    residuals -= residuals[known].mean(0)
    pooled: Callable[[np.ndarray], np.ndarray] = np.sum if demos.discrete else np.asarray
    spread = pooled(logged[known].var(0))
    residuals[~known] = 0
    squares = residuals**2
    for lag in range(1, reach + 1):
        earlier = demos.earlier(lag)
        later = known & (earlier >= 0) & known[earlier]
        former = np.bincount(earlier[later], minlength=len(later))
        count = pairs[lag - 1] = later.sum()
        products = pooled(later @ (residuals * residuals[earlier]))
        scale = np.sqrt(pooled(later @ squares)) * np.sqrt(pooled(former @ squares))
        defined = (scale > NEGLIGIBLE * spread * count) & (spread > 0) & (count >= _FEWEST_PAIRS)
        np.divide(products, scale, out=values[lag - 1], where=defined)
    return Autocorrelation(values, pairs)


def error_draws(fit: Fit) -> list[np.ndarray]:
    """Draws of the policy's error, and then of cloning's if it differs. Empty with no posterior."""
    if not has_draws(fit, "policy_error"):
        return []
    own, cloned = (np.ravel(draws_of(fit, name)) for name in ("policy_error", "bc_error"))
    return [own] if np.array_equal(own, cloned) else [own, cloned]


def has_draws(fit: Fit, name: str, group: str = "posterior") -> bool:
    return fit.posterior is not None and name in fit.posterior.children.get(group, ())


def draws_of(fit: Fit, name: str, group: str = "posterior") -> np.ndarray:
    assert fit.posterior is not None
    return np.asarray(fit.posterior[group][name])
