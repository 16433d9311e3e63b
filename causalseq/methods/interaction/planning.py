"""Maximum-entropy inverse reinforcement learning on a table, whose dynamics are counted."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from causalseq.methods.interaction.moves import Moves
from causalseq.methods.interaction.rollouts import Episodes, Exploration
from causalseq.methods.interaction.session import Session
from causalseq.policies.reward import TableReward
from causalseq.training.coding import Coding
from causalseq.training.learners import Learner, Lookup, static

MOST_TRANSITIONS = 2**21
_UPDATES, _SWEEPS, _RATE = 5, 30, 0.3
_PENALTY = 0.03  # on squared rewards, which it keeps within ±33
_LOG_WEIGHT = 1e-3  # of a logged transition, beside one that the learner tried for itself


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Planner:
    """Its rows are those of the table. The last stands for the time after an episode has ended.

    Attributes:
        of_state: (row,) rewards.
        of_action: (row, action) rewards on top of those.
        values: (row,) soft values, from which the next sweeps start.
        starts: (row,) how often episodes began there.
        transitions: (row, action, row) counts.
        target: (row, action) the expert's share of time.
    """

    learner: Lookup
    of_state: Any
    of_action: Any
    values: Any
    starts: Any
    transitions: Any
    target: Any
    steps: int = static()

    @classmethod
    def of(cls, session: Session, learner: Lookup) -> Planner:
        rows, actions = learner.weights.shape
        moves = Moves.of_log(session.coding, session.arena.steps, (0, 1))
        now, later = (learner.index.rows(states) for states in (moves.states, moves.following))
        now, taken = np.where(moves.ended, rows - 1, now), moves.actions.argmax(1)
        target, transitions = np.zeros((rows, actions)), np.zeros((rows, actions, rows))
        np.add.at(target, (now, taken), 1 / len(now))
        target[-1] = target[-1].mean()
        # The log's own transitions stand in until the learner has been there.
        np.add.at(transitions, (now, taken, later), moves.known * _LOG_WEIGHT / len(now) * rows)
        by_row, by_action = np.zeros(rows), np.zeros((rows, actions))
        tables = by_row, by_action, by_row, by_row, transitions, target
        return cls(learner, *tables, session.arena.steps)

    @staticmethod
    def suits(learner: Learner) -> bool:
        if not (learner.tabular and learner.discrete):
            return False
        return learner.weights.size * (len(learner.weights) - 1) <= MOST_TRANSITIONS

    def exploration(self, episodes: int) -> Exploration:
        """Episodes only teach the dynamics, so most of them stray."""
        return Exploration(1.0, np.resize([0, 0.1, 0.3, 1], episodes)[:, None, None])

    def draws(self, random: np.random.Generator, episodes: int, steps: int) -> None:
        return None

    def updated(self, episodes: Episodes, draws: None, done: Any) -> Planner:
        learner = self.learner.meet(episodes.states, episodes.live)
        end = len(learner.known)
        rows = jnp.where(episodes.ended, end, learner.rows(episodes.states))
        seen = episodes.live[:, :-1] & (episodes.live | episodes.ended)[:, 1:]
        moved = rows[:, :-1], episodes.actions[:, :-1].argmax(-1), rows[:, 1:]
        counted = replace(
            self,
            learner=learner,
            starts=self.starts.at[rows[:, 0]].add(episodes.live[:, 0]),
            transitions=self.transitions.at[moved].add(seen),
        )
        # An untried action may lead to any known state, which makes it worth trying.
        known = jnp.append(jnp.isfinite(learner.known[:, 0]), False)
        dynamics = (counted.transitions + 1e-12 * known).at[end].set(np.arange(end + 1) == end)
        dynamics /= dynamics.sum(-1, keepdims=True)
        rate = _RATE * jnp.minimum(1, 2 * (1 - done))
        return jax.lax.fori_loop(0, _UPDATES, lambda _, now: now._ascended(dynamics, rate), counted)

    def reward(self, coding: Coding) -> TableReward:
        index, demos = self.learner.index, coding.demos
        of_state, of_action = (
            np.array(table, float)[[*range(len(index.states)), -1]]
            for table in (self.of_state, self.of_action)
        )
        of_state[-1], of_action[-1] = of_state[:-1].min(), 0  # nobody was ever seen there
        assert demos.action_labels is not None
        return TableReward(demos.state_names, demos.action_labels, index, of_state, of_action)

    def _ascended(self, dynamics: Any, rate: Any) -> Planner:
        """Solve for the soft-optimal policy, then move the reward toward where it falls short."""
        discount = 1 - 1 / min(self.steps, _SWEEPS)
        rewards = self.of_state[:, None] + self.of_action

        def sweep(_: Any, carry: Any) -> Any:
            worth = rewards + discount * dynamics @ carry[0]
            return jax.nn.logsumexp(worth, axis=1), worth

        values, worth = jax.lax.fori_loop(0, _SWEEPS, sweep, (self.values, rewards))
        logits = (worth - values[:, None]).at[-1].set(0)
        policy = jax.nn.softmax(logits)
        chain = jnp.einsum("sa,san->sn", policy, dynamics)

        def advance(_: Any, carry: Any) -> Any:
            return carry[0] @ chain, carry[1] + carry[0] / self.steps

        first = self.starts / self.starts.sum()
        visits = jax.lax.fori_loop(0, self.steps, advance, (first, 0 * first))[1]
        # Gradients and the penalty are divided by the visits behind them, so that a rare state
        # learns as fast as any, and all that the expert avoids are equally bad.
        expected = self.target.sum(1)
        shortfall = (expected - visits - 1e-9) / (expected + visits + 1e-9)
        choices = self.target / (expected[:, None] + 1e-12)
        lacking = (expected[:, None] > 0) * (choices - policy - 1e-9) / (choices + policy + 1e-9)
        return replace(
            self,
            learner=replace(self.learner, weights=logits),
            of_state=self.of_state + rate * (shortfall - _PENALTY * self.of_state),
            of_action=self.of_action + rate * (lacking - 4 * _PENALTY * self.of_action) / 2,
            values=values - values.max(),
        )
