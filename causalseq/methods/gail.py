"""GAIL: act so that a discriminator cannot tell the learner's transitions from the expert's.

    min over π, max over D   E_expert[log D(s, a, s′)] + E_π[log(1 − D(s, a, s′))]

The round is `interaction.adversarial`, in which the policy's reward is the discriminator's logit.
"""

from dataclasses import dataclass

from causalseq.methods.estimate import Estimate
from causalseq.methods.interaction.settings import Acting, matching_rounds
from causalseq.methods.method import Problem


@dataclass(frozen=True)
class GAIL(Acting):
    """Generative adversarial imitation (Ho and Ermon, 2016). It needs `env=`.

    The policy may read its history, but the discriminator reads single transitions. So a learner
    that lacks the expert's context is rewarded for finding it out.

    Args:
        rounds: How many times the learner acts and improves. Left out, 60, or 150 with memory.
        episodes: Episodes in a round. Left out, as many as make about 6,400 steps.

    Examples:
        >>> GAIL(rounds=200)
        GAIL(rounds=200, episodes=None)
    """

    def _estimate(self, problem: Problem) -> Estimate:
        from causalseq.methods.interaction.adversarial import Contest, Discriminator
        from causalseq.methods.interaction.session import Session

        session = Session.of("GAIL", problem, self.episodes)
        rounds = self.rounds or matching_rounds(session.remembers)
        trained = session.train(lambda start: Contest.of(session, start, Discriminator), rounds)
        return session.matched(trained.learner, rounds)
