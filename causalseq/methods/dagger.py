"""DAgger: act, ask the expert what it would have done, and fit all the answers so far.

    D ← D ∪ {(h, expert(h))}  for the histories h that π meets,      π ← argmin loss on D

The round is `interaction.aggregation`.
"""

from dataclasses import dataclass
from typing import ClassVar

from causalseq.diagnosis.findings import Note
from causalseq.methods.estimate import Estimate
from causalseq.methods.interaction.settings import Acting
from causalseq.methods.method import Problem


@dataclass(frozen=True)
class DAgger(Acting):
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

    def _estimate(self, problem: Problem) -> Estimate:
        from causalseq.methods.interaction.aggregation import Aggregation, survey
        from causalseq.methods.interaction.session import Session

        session = Session.of("DAgger", problem, self.episodes, problem.expert, survey)
        rounds = self.rounds or 20
        episodes, steps = rounds * session.arena.episodes, session.arena.steps
        trained = session.train(lambda start: Aggregation.of(start, episodes, steps), rounds)
        labels = int((trained.examples.weights > 0).sum())
        return session.conclude(trained.learner, Note("labelled", labels=labels), labels=labels)
