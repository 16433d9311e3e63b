"""Maximum-entropy inverse reinforcement learning: find a reward that explains the log."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from causalseq.methods.base import Method, Problem
from causalseq.methods.interaction.settings import check_sizes, matching_rounds

if TYPE_CHECKING:
    from causalseq.inference.result import Fit


@dataclass(frozen=True)
class MaxEntIRL(Method):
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

    access: ClassVar = "online"

    rounds: int | None = None
    episodes: int | None = None

    def __post_init__(self) -> None:
        check_sizes(self.rounds, self.episodes)

    def _run(self, problem: Problem) -> Fit:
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
        if isinstance(trained, Planner):
            reward = trained.reward(session.coding)
        else:
            reward = trained.judge.reward(trained.learner, session.coding)
        return session.matched(trained.learner, rounds, reward)
