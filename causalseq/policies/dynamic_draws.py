"""Posterior draws of an expert with habits.

Each draw's actions are not simulated. Draws of one structure lie close together, so their actions
are linear in their differences from its mean, and a distance is a quadratic form.
"""

from dataclasses import dataclass, replace

import numpy as np

from causalseq.data import Demonstrations
from causalseq.policies.base import ExpertDraws, Policy
from causalseq.policies.dynamic import DynamicPolicy, Shown, smoothed_by
from causalseq.policies.last_layer import LastLayerDraws
from causalseq.stats.habits import Law, columns, seen, smoothed

_NUDGE = 1e-6


@dataclass(frozen=True, eq=False)
class DynamicDraws(ExpertDraws):
    """`law` is by (chain, draw, action). If π is a network, `network` has its draws.

    `misfit` is the mean squared distance of the expert from every such law, as in `LinearDraws`.
    """

    law: Law
    limits: np.ndarray
    network: LastLayerDraws | None = None
    misfit: np.ndarray | float = 0.0

    def squared_errors(self, demos: Demonstrations, actions: np.ndarray) -> np.ndarray:
        shown = Shown(demos, int(self.law.delays.max(initial=0)))
        squared = np.empty(self.law.inertia.shape)
        for action, others in enumerate(actions[demos.usable].T):
            law = self.law[:, :, action]
            sums = law.integral.any(-1) | (law.drift != 0)
            has = (law.inertia != 0, sums, law.derivative.any(-1), law.opening)
            kinds = _kinds(np.dstack([law.delays, *has]))
            for kind in range(kinds.max() + 1):
                alike = kinds == kind
                squared[alike, action] = self._squared(shown, action, alike, others)
        return squared + self.misfit + (0 if self.network is None else self.network.remainder)

    def policy(self, draw: tuple[int, int], state_names: tuple[str, ...]) -> Policy:
        network = self.network.policy(draw, state_names) if self.network else None
        return DynamicPolicy(state_names, self.law[draw], self.limits, network)

    def _squared(
        self, shown: Shown, action: int, alike: np.ndarray, others: np.ndarray
    ) -> np.ndarray:
        law, runs, centre = self.law[:, :, action][alike], shown.runs, shown.states.mean(0)
        habits, inertia = law[0].habits, float(law.inertia.mean())
        if self.network is None:
            inputs, before = columns(shown.states, runs, habits, centre)
            slopes = law.slopes(habits, centre)
            smooth = lambda rate: smoothed(inputs, rate, runs, before)  # noqa: E731
        else:
            late = seen(shown.states, runs, habits)
            inputs = np.hstack(
                [self.network.features(late), self.network.centre(late)[:, [action]]]
            )
            slopes = np.column_stack([self.network.moves[alike, action], np.ones(alike.sum())])
            smooth = lambda rate: smoothed_by(replace(law[0], inertia=rate), inputs, runs)  # noqa: E731
        mean, table = slopes.mean(0), smooth(inertia)[shown.usable]
        own = smoothed_own = table @ mean
        if self.network is not None:  # the law then holds only a first value
            own = own + law[0].actions(shown.states, runs)[shown.usable]
        slowed = (
            (smooth(inertia + _NUDGE)[shown.usable] @ mean - smoothed_own) / _NUDGE
            if inertia
            else 0 * own
        )
        clipped = np.clip(own, *self.limits[:, action])
        table = np.column_stack(
            [np.c_[table, slowed] * (clipped == own)[:, None], clipped - others]
        )
        moves = np.column_stack([slopes - mean, law.inertia - inertia, np.ones(len(slopes))])
        return np.maximum((moves @ (table.T @ table / len(table)) * moves).sum(-1), 0)


def _kinds(structures: np.ndarray) -> np.ndarray:
    """The same number for equal (..., part) structures. They sort far sooner as bytes."""
    whole = np.dtype((np.void, structures.itemsize * structures.shape[-1]))
    keys = np.ascontiguousarray(structures).view(whole)[..., 0]
    return np.unique(keys, return_inverse=True)[1].reshape(keys.shape)
