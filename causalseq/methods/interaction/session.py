"""From a problem to a trained learner, and from that to a fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from causalseq.data import Demonstrations
from causalseq.errors import InputError
from causalseq.inference.diagnosis import Diagnosis
from causalseq.inference.result import Fit
from causalseq.methods.base import Problem
from causalseq.methods.cloning.choosing import simplest
from causalseq.methods.cloning.coding import Coding
from causalseq.methods.cloning.learners import Dense, Gated, Learner, Table
from causalseq.methods.cloning.regression import Split, linear_layer, totals
from causalseq.methods.cloning.residuals import Residuals, curvature
from causalseq.methods.cloning.supervised import cloned_network
from causalseq.methods.graph_routes import GraphRoutes
from causalseq.methods.hidden import Hidden, unlisted_warnings
from causalseq.methods.interaction.arena import Arena, State
from causalseq.methods.interaction.settings import MEASURE_IT, NO_VERDICT
from causalseq.policies.linear import Linear
from causalseq.policies.mlp import MLP
from causalseq.policies.recurrent import Recurrent, has_memory
from causalseq.policies.tabular import MOST_STATES, StateIndex, Tabular, too_many_states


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
        lasting, shape = Hidden.of(problem).lasting, problem.policy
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
        return has_memory(self.coding.shape)

    def train(self, begin: Callable[[Learner], State], rounds: int) -> State:
        """Train from `begin(learner)`. A table that fills up starts again, larger."""
        coding, seed = self.coding, self.problem.seed
        for learner in self.learners():
            trainee = self.arena.train(coding, begin(learner), rounds, seed, self.name)
            if not (isinstance(trainee.learner, Table) and trainee.learner.full):
                return trainee
        raise too_many_states()

    def learners(self) -> list[Learner]:
        """Where training starts: a clone of the log, and for a table, ever larger ones.

        The clone never reads the past: one that did would have learned to follow its own actions.
        """
        coding, shape, demos = self.coding, self.coding.shape, self.arena.demos
        random, usable = np.random.default_rng(self.problem.seed), demos.usable
        states, targets = coding.states.standard(demos.states[usable]), coding.targets()[usable]
        if isinstance(shape, Tabular):
            index = StateIndex.of(states)
            sums, counts = totals(index, states, targets)
            means = np.log(sums + 0.1) if demos.discrete else sums / np.maximum(counts, 1)
            means[-1] = 0
            least = self.arena.states or 2 * len(index.states)
            sizes = {
                min(max(32, 1 << least.bit_length()) * 4**k, MOST_STATES + 1) for k in range(5)
            }
            return [Table.of(coding, index, means, size) for size in sorted(sizes)]
        if isinstance(shape, MLP):
            plain = replace(coding, shape=replace(shape, history=0))
            clone = cloned_network(plain, Split.of(demos, random), self.problem.seed)
            return [Dense.of(coding, jax.tree.map(np.array, clone.weights))]
        line = linear_layer(states, targets, demos.discrete, ridge=1.0)
        if isinstance(shape, Recurrent):
            return [Gated.of(coding, shape.width, line, random)]
        return [Dense.of(coding, [line])]

    def matched(self, learner: Learner, rounds: int, reward: Any = None) -> Fit:
        """The fit of a method that matches the learner's transitions to the expert's."""
        episodes = rounds * self.arena.episodes
        warnings: tuple[str, ...] = ()
        if self._noise_lasts():
            warnings = (
                "The expert's actions seem to carry noise that lasts. Matching then tends to the "
                "same wrong policy as cloning does. Use HybridIV, or DAgger.",
            )
        return self.conclude(
            learner,
            f"{self.name} matched the expert's transitions over {episodes:,} episodes of its own.",
            {"episodes": episodes},
            ("The expert's actions carry no noise that lasts from one step to the next.",),
            warnings,
            reward,
        )

    def conclude(
        self,
        learner: Learner,
        reason: str,
        measures: dict[str, float],
        assumptions: tuple[str, ...] = (),
        warnings: tuple[str, ...] = (),
        reward: Any = None,
    ) -> Fit:
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(learner.weights)):
            raise InputError(
                f"{self.name} met no finite observation to learn from, or its training diverged. "
                "Check that the environment's observations are in the units of the log."
            )
        hidden = Hidden.of(self.problem)
        if hidden.lasting and not self.remembers:
            warnings += (
                f"The graph shows a hidden context ({', '.join(hidden.known)}), which a policy "
                "without memory cannot infer. Use policy=Recurrent().",
            )
        name = type(self.coding.shape).__name__
        chosen = "" if self.problem.policy else f" It chose the policy class {name}."
        diagnosis = Diagnosis(
            None,
            f"{reason}{chosen} {NO_VERDICT}",
            MEASURE_IT,
            ("The environment is the one that the policy will act in.", *assumptions),
            warnings=warnings + unlisted_warnings(self.problem),
            measures=measures,
        )
        policy = learner.policy(self.coding)
        return Fit(policy, self.name, self.arena.demos, diagnosis, reward=reward)

    def _noise_lasts(self) -> bool:
        """By the graph, if there is one; else whether the residuals of the log can be foreseen."""
        demos = self.arena.demos
        if self.problem.graph is not None:
            route = GraphRoutes(self.problem).adjustment()
            return not Hidden.of(self.problem).known and (route is None or bool(route.given))
        if demos.discrete or self.remembers:
            return False
        coding = Coding.of(demos, Linear())
        bends, fitted = curvature(coding)
        past = None if bends else Residuals(demos, fitted, coding.targets()).by_past()
        return past is not None and past.exceeds(0.02)
