"""From a problem to a trained learner, and from that to an estimate."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Code, skipped
from causalseq.diagnosis.findings import Findings, Note
from causalseq.diagnosis.residual_checks import Residuals, curvature, exceeds
from causalseq.errors import InputError
from causalseq.methods.estimate import Estimate
from causalseq.methods.interaction.arena import Arena, State
from causalseq.methods.method import Problem
from causalseq.methods.simplest_class import simplest
from causalseq.policies.linear import Linear
from causalseq.policies.recurrent import Recurrent
from causalseq.policies.tabular import MOST_STATES, StateIndex, too_many_states
from causalseq.training.coding import Coding
from causalseq.training.exact_fits import linear_layer, totals
from causalseq.training.learners import Dense, Gated, Learner, Lookup
from causalseq.training.splits import held_out
from causalseq.training.supervised import cloned_learner


@dataclass(frozen=True, eq=False)
class Session:
    """One online or interactive fit."""

    name: str
    problem: Problem
    arena: Arena
    coding: Coding

    @classmethod
    def of(
        cls,
        name: str,
        problem: Problem,
        episodes: int | None,
        expert: Any = None,
        survey: Callable[[Session], Demonstrations] | None = None,
    ) -> Session:
        """`survey` gathers actions free of noise, by which to choose the policy class."""
        arena = Arena.of(problem.demos, problem.env, expert, episodes)
        lasting, shape = problem.hidden.lasting, problem.policy
        if shape is None and lasting:
            shape = Recurrent()
        elif shape is None:
            log = arena.demos
            if survey is not None:
                log = survey(cls(name, problem, arena, Coding.of(log, Linear(), online=True)))
            recall = problem.graph is None and (log.discrete or survey is not None)
            shape = simplest(log, recall, countable=arena.states is not None)
        return cls(name, problem, arena, Coding.of(arena.demos, shape, online=True))

    @property
    def remembers(self) -> bool:
        return self.coding.shape.traits.remembers

    def train(self, begin: Callable[[Learner], State], rounds: int) -> State:
        """Train from `begin(learner)`. A table that fills up starts again, larger."""
        coding, seed = self.coding, self.problem.seed
        for learner in self.learners():
            trainee = self.arena.train(coding, begin(learner), rounds, seed, self.name)
            if not trainee.learner.full:
                return trainee
        raise too_many_states()

    def learners(self) -> list[Learner]:
        """Where training starts: a clone of the log, and for a table, ever larger ones.

        The clone never reads the past: one that did would have learned to follow its own actions.
        """
        coding, shape, demos = self.coding, self.coding.shape, self.arena.demos
        random, usable = np.random.default_rng(self.problem.seed), demos.usable
        states, targets = coding.states.standard(demos.states[usable]), coding.targets()[usable]
        if shape.traits.tabular:
            index = StateIndex.of(states)
            sums, counts = totals(index, states, targets)
            means = np.log(sums + 0.1) if demos.discrete else sums / np.maximum(counts, 1)
            means[-1] = 0
            least = self.arena.states or 2 * len(index.states)
            sizes = {
                min(max(32, 1 << least.bit_length()) * 4**k, MOST_STATES + 1) for k in range(5)
            }
            return [Lookup.of(coding, index, means, size) for size in sorted(sizes)]
        if not (shape.traits.linear or shape.traits.recurrent):
            plain = replace(coding, shape=shape._without_history())
            clone = cloned_learner(plain, held_out(demos, random), self.problem.seed)
            return [Dense.of(coding, jax.tree.map(np.float64, clone.weights))]
        line = linear_layer(states, targets, demos.discrete, ridge=1.0)
        if shape.traits.recurrent:
            return [Gated.of(coding, line, random)]
        return [Dense.of(coding, [line])]

    def matched(self, learner: Learner, rounds: int) -> Estimate:
        """The estimate of a method that matches the learner's transitions to the expert's."""
        episodes = rounds * self.arena.episodes
        done = Note("matched_transitions", method=self.name, episodes=episodes)
        estimate = self.conclude(learner, done, episodes=episodes)
        return estimate.adding(Note("noise_lasts") if self._noise_lasts() else None)

    def conclude(self, learner: Learner, done: Note, **measures: float) -> Estimate:
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(learner.weights)):
            raise InputError(
                f"{self.name} met no finite observation to learn from, or its training diverged. "
                "Check that the environment's observations are in the units of the log."
            )
        hidden, chosen = self.problem.hidden, type(self.coding.shape).__name__
        forgetful = hidden.lasting and not self.remembers
        findings = Findings().adding(
            skipped(Code.POSTERIOR, "online"),
            done,
            None if self.problem.policy else Note("chose_class", name=chosen),
            Note("needs_memory", names=hidden.known) if forgetful else None,
            hidden.unlisted_note(),
            **measures,
        )
        return Estimate(self.name, learner.policy(self.coding), findings, demos=self.arena.demos)

    def _noise_lasts(self) -> bool:
        """By the graph, if there is one; else whether the residuals of the log can be predicted."""
        demos = self.arena.demos
        if self.problem.graph is not None:
            return not (self.problem.hidden.known or self.problem.routes.cloning())
        if demos.discrete or self.remembers:
            return False
        coding = Coding.of(demos, Linear())
        linearity, fitted = curvature(coding)
        past = None if linearity.failed else Residuals(demos, fitted, coding.targets()).by_past()
        return exceeds(past, thresholds.LASTING_NOISE_SHARE)
