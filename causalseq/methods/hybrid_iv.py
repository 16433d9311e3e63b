"""HybridIV: instruments for what the log shows, and the environment for what it does not.

Matching the expert's moments online is consistent only if the learner suffers the expert's kind of
noise: under white noise it tends to cloning's wrong gain. So fit by instruments, and add each
episode's residuals to the learner's actions while it matches. It is deployed without them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from causalseq.diagnosis.check import Code, advisory, skipped
from causalseq.diagnosis.findings import Findings, Note
from causalseq.diagnosis.verdict import NO_ANSWER
from causalseq.errors import InputError
from causalseq.methods.bc import BC
from causalseq.methods.doubil import DoubIL
from causalseq.methods.estimate import Estimate
from causalseq.methods.instrumental import Lags, checked_lags
from causalseq.methods.interaction.settings import check_sizes
from causalseq.methods.method import Method, Problem, require_continuous

if TYPE_CHECKING:
    from causalseq.methods.interaction.arena import Arena
    from causalseq.methods.matching.cross_entropy import Matched

# Steps for each candidate, and candidates in a round: compiled, and in Gymnasium.
_EFFORT = {True: (24_000, 16), False: (2_400, 8)}


@dataclass(frozen=True)
class HybridIV(Method):
    """Online imitation under noise that lasts. It needs `env=` and continuous actions.

    A `Linear` policy is searched whole. A network gets a linear correction.

    Args:
        lag: The instruments, as for `DoubIL`.
        instruments: If false, start from cloning and train under white noise. That is plain moment
            matching, which lasting noise misleads.
        rounds: Rounds of the cross-entropy search. Left out, 20.
        episodes: Episodes that judge each candidate. Left out, as many as make 24,000 steps in a
            model, or 2,400 in Gymnasium.
    """

    access: ClassVar = "online"

    lag: Lags = None
    instruments: bool = True
    rounds: int | None = None
    episodes: int | None = None

    def __post_init__(self) -> None:
        if checked_lags(self.lag) and not self.instruments:
            raise InputError("lag= chooses instruments, and instruments=False has none. Drop one.")
        check_sizes(self.rounds, self.episodes)

    def _estimate(self, problem: Problem) -> Estimate:
        require_continuous(problem.demos, "HybridIV")
        if problem.traits.remembers or not problem.traits.deconfoundable:
            raise InputError(
                f"HybridIV fits a Linear or MLP policy without history, not {problem.policy!r}. "
                "For a policy with memory use GAIL or DAgger."
            )
        self._arena(problem)  # refuses the wrong environment before any work is done
        offline = DoubIL(self.lag) if self.instruments else BC()
        start = offline._estimate(replace(problem, env=None, expert=None))
        return self._from(problem, without_promise(start))

    def _from(self, problem: Problem, start: Estimate) -> Estimate:
        """Match moments, beginning at an offline fit."""
        from causalseq.methods.matching.cross_entropy import CrossEntropy
        from causalseq.scm.environment import simulator_of

        doubt = None
        if self.instruments and start.verdict == "identified":
            doubt = float(np.sqrt(np.mean(start.errors(problem.demos) ** 2)))
        population = _EFFORT[simulator_of(problem.env) is not None][1]
        arena, white = self._arena(problem), not self.instruments
        search = CrossEntropy(arena, start.policy, doubt, white, self.rounds or 20, population)
        matched = search.run(problem.seed)
        findings = self._findings(start, matched)
        return Estimate(
            "HybridIV", matched.policy, findings, bc=start.bc, lag=start.lag, graph=start.graph
        )

    def _arena(self, problem: Problem) -> Arena:
        from causalseq.methods.interaction.arena import Arena
        from causalseq.scm.environment import simulator_of

        arena = Arena.of(problem.demos, problem.env)
        steps = _EFFORT[simulator_of(problem.env) is not None][0]
        return replace(arena, episodes=self.episodes or int(np.clip(steps // arena.steps, 2, 1000)))

    def _findings(self, start: Estimate, matched: Matched) -> Findings:
        done = Note(
            "matched_moments",
            start=start.method,
            white=not self.instruments,
            improved=matched.after != matched.before,
            unseen=matched.unseen,
        )
        found = replace(start.findings, robust_intervals=None).adding(
            done, distance_before=matched.before, distance=matched.after
        )
        if start.verdict in NO_ANSWER:  # matching moments does not mend that
            return found.adding(Note("ask_the_expert"))
        weak = found.objection and Note("weak_start", cause=found.objection)
        found = replace(found, checks=tuple(map(advisory, found.checks)), weighed=())
        return found.adding(skipped(Code.POSTERIOR, "online"), weak)


def without_promise(start: Estimate) -> Estimate:
    """An offline fit as a mere start. The environment has the limits, and shows the plant."""
    moot = (Code.LIMITS, Code.DEAD_BAND, Code.NOT_THE_PLANT)
    return start.adding(*(advisory(each) for each in start.findings.checks if each.code in moot))
