"""Whether the logged action is a policy's plus noise. At limits, or in a dead band, it is not."""

from typing import NamedTuple

import numpy as np

from causalseq.data import Demonstrations
from causalseq.data.piles import blurred_pile, piles
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, by_size, failure
from causalseq.errors import InputError
from causalseq.policies.base import Policy
from causalseq.stats.censoring import no_limits
from causalseq.stats.least_squares import NEGLIGIBLE

_OUTWARD, _SINGLE_PRECISION = np.array([[-1], [1]]), 2e-7


class Piles(NamedTuple):
    """Where a log's actions pile up.

    Attributes:
        limits: (2, action) lowest and highest; infinite where the action has no pile there.
        slack: (2, action): how far from each a logged action may lie, and still be at it.
        inside: The share of each action's steps in its largest pile between those.
    """

    limits: np.ndarray
    slack: np.ndarray
    inside: np.ndarray

    @classmethod
    def of(cls, actions: np.ndarray) -> "Piles":
        ends, inside = [], []
        for column in actions.T:
            found = piles(column)
            low = next(((-p.value, 0.0) for p in found if not p.below), None) or blurred_pile(
                -column
            )
            high = next(((p.value, 0.0) for p in found if not p.above), None) or blurred_pile(
                column
            )
            ends.append([low or (np.inf, 0.0), high or (np.inf, 0.0)])
            inside.append(max((p.share for p in found if p.below * p.above), default=0))
        outward, slack = np.transpose(ends)
        return cls(outward * _OUTWARD + 0.0, slack, np.array(inside))

    def sides(self, actions: np.ndarray, limits: np.ndarray) -> np.ndarray:
        """1 where an action is at the upper of these `limits`, −1 at the lower, and otherwise 0."""
        rounding = _SINGLE_PRECISION * np.abs(np.nan_to_num(limits, posinf=0, neginf=0))
        low, high = limits - _OUTWARD * (self.slack + rounding)
        return (actions >= high).astype(np.int8) - (actions <= low)

    def ungraded(self, actions: np.ndarray, limits: np.ndarray) -> np.ndarray:
        return (self.sides(actions, limits) != 0).mean(0) > thresholds.MOST_CLIPPED


def limits_to_fit(demos: Demonstrations, found: Piles, said: object) -> np.ndarray:
    """(2, action) limits, given what the user `said` of them. Infinite where there is none."""
    actions, none = demos.actions[demos.usable], no_limits(len(demos.action_names))
    if said is False:
        return none
    limits, span = found.limits, np.array([actions.min(0), actions.max(0)])
    if said is True:  # with no pile to show a limit, the action's range must stand for both
        limits = np.where(np.isinf(limits).all(0), span, limits)
    elif said is not None:
        limits = np.broadcast_to(np.asarray(said), span.shape)
        beyond = ((limits - span) * -_OUTWARD > 1e-6 * np.abs(span).max(0) + 2 * found.slack).any(0)
        for action in np.flatnonzero(beyond)[:1]:
            raise InputError(
                f"The action {demos.action_names[action]!r} runs from {span[0, action]:.6g} to "
                f"{span[1, action]:.6g}, beyond limits=. Widen them, or leave them to the data."
            )
    return np.where(found.ungraded(actions, limits), none, limits)


def pile_check(
    demos: Demonstrations, found: Piles, policy: Policy, limited: bool, exact: float
) -> Check | None:
    """A failure for piles that the fit does not allow for.

    Args:
        limited: Whether the likelihood took the actions to be clipped.
        exact: A policy within this share of the actions' spread has no noise to be misled by.
    """
    actions = demos.actions[demos.usable]
    at_limit = found.sides(actions, found.limits) != 0
    clipped = at_limit.mean(0)
    causes = {
        Code.GRADED_ACTION: clipped * found.ungraded(actions, found.limits),
        Code.LIMITS: clipped * (not limited),
        Code.DEAD_BAND: found.inside * (found.inside >= thresholds.DEAD_BAND_SHARE),
    }
    if not np.any(list(causes.values())):
        return None
    own, spreads = policy.predict(demos)[demos.usable], actions.std(0)
    noisy = (own - actions).std(0) > exact * spreads
    for code, shares in causes.items():
        if (shares := shares * noisy).any():
            check = failure(code, shares.max(), name=demos.action_names[shares.argmax()])
            if code != Code.LIMITS or shares.max() >= thresholds.FAINT_CLIPPING:
                return check
            return by_size(
                check,
                _clipping_bias(own, at_limit, found.limits) / np.where(noisy, spreads, np.inf),
                spreads,
            )
    return None


def _clipping_bias(own: np.ndarray, at_limit: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """What the policy asks beyond the limits, and the part of its response that they flatten."""
    squares = (own - own.mean(0)) ** 2
    flattened = (squares * at_limit).mean(0) / np.sqrt(squares.mean(0) + NEGLIGIBLE**2)
    return np.hypot(np.sqrt(np.mean((own - np.clip(own, *limits)) ** 2, axis=0)), flattened)
