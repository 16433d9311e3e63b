"""Posterior draws of the population's law, with any habits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from causalseq.data import Demonstrations, select_rows
from causalseq.policies.base import ExpertDraws, Policy
from causalseq.policies.choice import as_probabilities
from causalseq.policies.dynamic import DynamicPolicy, Shown
from causalseq.policies.parametric_policy import ParametricChoice, ParametricPolicy
from causalseq.policies.storage import fields_of
from causalseq.stats.habits import Law
from causalseq.stats.subsamples import at_most

_MOST_ROWS = 2048


@dataclass(frozen=True, eq=False)
class ParametricDraws(ExpertDraws):
    """`values` and the habits' `law` are by (chain, draw). `misfit` is as in `LinearDraws`."""

    fitted: ParametricPolicy
    values: np.ndarray
    law: Law | None = None
    limits: np.ndarray | None = None
    misfit: np.ndarray | float = 0.0
    _known: dict[Any, np.ndarray] = field(default_factory=dict, repr=False)

    def squared_errors(self, demos: Demonstrations, actions: np.ndarray) -> np.ndarray:
        return self._squared(demos, [actions])[0] + self.misfit

    def squared_errors_by_policy(
        self, demos: Demonstrations, policies: Sequence[Policy]
    ) -> Iterator[np.ndarray]:
        """Every draw must be run along the log, so the policies share one pass, which is kept."""
        if (key := (demos, *policies)) not in self._known:
            self._known[key] = self._squared(demos, [policy.predict(demos) for policy in policies])
        return iter(self._known[key] + self.misfit)

    def _squared(self, demos: Demonstrations, each: list[np.ndarray]) -> np.ndarray:
        rows, experts = self._along(demos)
        if isinstance(self.fitted, ParametricChoice):
            theirs = np.array([as_probabilities(x[rows], self.fitted.labels) for x in each])
            misses = (np.abs(expert - theirs).sum(-1, keepdims=True) / 2 for expert in experts)
        else:
            theirs = np.array([actions[rows] for actions in each])
            misses = (expert - theirs for expert in experts)
        squared = np.stack([np.einsum("pra,pra->pa", x, x) for x in misses], axis=1) / len(rows)
        return squared.reshape(len(each), *self.values.shape[:2], -1)

    def policy(self, draw: tuple[int, int], state_names: tuple[str, ...]) -> Policy:
        own = self.fitted._at(self.values[draw])
        if self.law is None or self.limits is None:
            return own
        return DynamicPolicy(state_names, self.law[draw], self.limits, own)

    def _saved(self) -> dict[str, Any]:
        return {name: value for name, value in fields_of(self).items() if name != "_known"}

    def _along(self, demos: Demonstrations) -> tuple[np.ndarray, Iterator[np.ndarray]]:
        """Some usable rows, and each draw's actions there."""
        draws = np.ndindex(self.values.shape[:2])
        policies: Iterator[Any] = (self.policy(draw, demos.state_names) for draw in draws)
        if self.law is None:
            rows = at_most(np.flatnonzero(demos.usable), _MOST_ROWS)
            states = demos.states[rows]
            return rows, (getattr(each, "probabilities", each)(states) for each in policies)
        # A memory needs each episode from its start.
        share = _MOST_ROWS / len(demos.step)
        kept = at_most(np.unique(demos.episode[demos.usable]), int(share * demos.episodes) + 1)
        rows = np.flatnonzero(np.isin(demos.episode, kept))
        rows = rows[rows < rows[demos.usable[rows]][:_MOST_ROWS][-1] + 1]
        shown = Shown(select_rows(demos, rows), int(self.law.delays.max(initial=0)))
        acted = (np.clip(each._unclipped(shown)[shown.usable], *each.limits) for each in policies)
        return rows[demos.usable[rows]], acted
