"""Whether the logged action is a policy's plus noise. At limits, or in a dead band, it is not."""

from typing import NamedTuple

import numpy as np

from causalseq.data import Demonstrations
from causalseq.data.piles import piles
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, failure
from causalseq.errors import InputError
from causalseq.policies.base import Policy
from causalseq.stats.censoring import sides


class Piles(NamedTuple):
    """Where a log's actions pile up.

    Attributes:
        limits: (2, action) lowest and highest; infinite where the action has no pile there.
        inside: The share of each action's steps in its largest pile between those.
    """

    limits: np.ndarray
    inside: np.ndarray

    @classmethod
    def of(cls, actions: np.ndarray) -> "Piles":
        found = [piles(column) for column in actions.T]
        low = [next((p.value for p in each if not p.below), -np.inf) for each in found]
        high = [next((p.value for p in each if not p.above), np.inf) for each in found]
        inside = [max((p.share for p in each if p.below * p.above), default=0) for each in found]
        return cls(np.array([low, high]), np.array(inside))


def limits_to_fit(demos: Demonstrations, found: Piles, said: object) -> np.ndarray:
    """(2, action) limits, given what the user `said` of them. Infinite where there is none."""
    actions, none = demos.actions[demos.usable], np.full_like(found.limits, np.inf) * [[-1], [1]]
    if said is False:
        return none
    limits, span = found.limits, np.array([actions.min(0), actions.max(0)])
    if said is True:  # with no pile to show a limit, the action's range must stand for both
        limits = np.where(np.isinf(limits).all(0), span, limits)
    elif said is not None:
        limits = np.broadcast_to(np.asarray(said), span.shape)
        beyond = ((limits - span) * [[1], [-1]] > 1e-6 * np.abs(span).max(0)).any(0)
        for action in np.flatnonzero(beyond)[:1]:
            raise InputError(
                f"The action {demos.action_names[action]!r} runs from {span[0, action]:.6g} to "
                f"{span[1, action]:.6g}, beyond limits=. Widen them, or leave them to the data."
            )
    return np.where(_ungraded(actions, limits), none, limits)


def pile_check(
    demos: Demonstrations, found: Piles, policy: Policy, limited: bool, exact: float
) -> Check | None:
    """A failure for piles that the fit does not allow for.

    Args:
        limited: Whether the likelihood took the actions to be clipped.
        exact: A policy within this share of the actions' spread has no noise to be misled by.
    """
    actions = demos.actions[demos.usable]
    clipped = (sides(actions, found.limits) != 0).mean(0)
    causes = {
        Code.GRADED_ACTION: clipped * _ungraded(actions, found.limits),
        Code.LIMITS: clipped * (not limited),
        Code.DEAD_BAND: found.inside * (found.inside >= thresholds.DEAD_BAND_SHARE),
    }
    if not np.any(list(causes.values())):
        return None
    noisy = (policy.predict(demos)[demos.usable] - actions).std(0) > exact * actions.std(0)
    for code, shares in causes.items():
        if (shares := shares * noisy).any():
            return failure(code, shares.max(), name=demos.action_names[shares.argmax()])
    return None


def _ungraded(actions: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return (sides(actions, limits) != 0).mean(0) > thresholds.MOST_CLIPPED
