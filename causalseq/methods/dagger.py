"""DAgger: act, ask the expert what it would have done, and fit all the answers so far."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from causalseq.methods.base import Method, Problem
from causalseq.methods.interaction.settings import check_sizes

if TYPE_CHECKING:
    from causalseq.inference.result import Fit


@dataclass(frozen=True)
class DAgger(Method):
    """Interactive imitation (Ross, Gordon and Bagnell, 2011). It needs `env=` and `expert=`.

    The log only gives the starting point. The expert never takes the controls, and the logged
    actions are never mixed with its labels: either would bring the confounding back.

    Args:
        rounds: How many times the learner acts and is fitted again. Left out, 20.
        episodes: Episodes in a round. Left out, as many as make about 6,400 steps.

    Examples:
        >>> DAgger(rounds=5, episodes=2)  # asks about ten episodes in all
        DAgger(rounds=5, episodes=2)
    """

    access: ClassVar = "interactive"

    rounds: int | None = None
    episodes: int | None = None

    def __post_init__(self) -> None:
        check_sizes(self.rounds, self.episodes)

    def _run(self, problem: Problem) -> Fit:
        from causalseq.methods.interaction.aggregation import Aggregation, survey
        from causalseq.methods.interaction.session import Session

        session = Session.of("DAgger", problem, self.episodes, problem.expert, survey)
        rounds = self.rounds or 20
        episodes, steps = rounds * session.arena.episodes, session.arena.steps
        trained = session.train(lambda start: Aggregation.of(start, episodes, steps), rounds)
        labels = int((trained.examples.weights > 0).sum())
        return session.conclude(
            trained.learner,
            f"DAgger fitted the expert's answers at {labels:,} steps of its own episodes.",
            {"labels": labels},
        )
