"""Maximum-entropy inverse reinforcement learning: find a reward that explains the log.

    max over r   E_expert[r(s, a)] − max over π (E_π[r(s, a)] + entropy of π)

The round is `interaction.planning` for a small table, and otherwise `interaction.adversarial`.
"""

from dataclasses import dataclass, replace
from typing import Any

from causalseq.methods.estimate import Estimate
from causalseq.methods.interaction.settings import Acting, matching_rounds
from causalseq.methods.method import Problem


@dataclass(frozen=True)
class MaxEntIRL(Acting):
    """Maximum causal entropy inverse reinforcement learning (Ziebart, 2010). It needs `env=`.

    The policy maximises a reward plus its own entropy, and the reward rises where the expert goes
    more often than the policy does. A small table is solved by soft value iteration, on dynamics
    counted from the learner's episodes; any other class by policy gradients.

    `fit.reward(states, actions)` is the learned reward, and `fit.reward(states)` its part for the
    state alone.

    Args:
        rounds: How many times the learner acts and improves. Left out, 60, or 150 with memory.
        episodes: Episodes in a round. Left out, as many as make about 6,400 steps.

    Examples:
        >>> MaxEntIRL(rounds=200)
        MaxEntIRL(rounds=200, episodes=None)
    """

    def _estimate(self, problem: Problem) -> Estimate:
        from causalseq.methods.interaction.adversarial import Contest, RewardModel
        from causalseq.methods.interaction.planning import Planner
        from causalseq.methods.interaction.session import Session

        session = Session.of("MaxEntIRL", problem, self.episodes)
        rounds = self.rounds or matching_rounds(session.remembers)

        def begin(start: Any) -> Any:
            if Planner.suits(start):
                return Planner.of(session, start)
            return Contest.of(session, start, RewardModel)

        trained = session.train(begin, rounds)
        reward = trained.reward(session.coding)
        return replace(session.matched(trained.learner, rounds), reward=reward)
