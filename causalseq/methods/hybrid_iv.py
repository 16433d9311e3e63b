"""HybridIV: instruments for what the log shows, and the environment for what it does not.

Matching the expert's moments online is consistent only if the learner suffers the expert's kind of
noise: under white noise it tends to cloning's wrong gain. So fit by instruments, and add each
episode's residuals to the learner's actions while it matches. It is deployed without them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from causalseq.errors import InputError
from causalseq.inference.diagnosis import NO_ANSWER, Diagnosis
from causalseq.inference.result import Fit
from causalseq.methods.base import Method, Problem, is_sequential
from causalseq.methods.bc import BC
from causalseq.methods.doubil import DoubIL
from causalseq.methods.interaction.settings import MEASURE_IT, NO_VERDICT, check_sizes
from causalseq.methods.linear import require_continuous
from causalseq.methods.routing import Lags, checked_lags
from causalseq.policies.recurrent import has_memory

if TYPE_CHECKING:
    from causalseq.methods.interaction.arena import Arena
    from causalseq.methods.matching.search import Matched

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

    def _run(self, problem: Problem) -> Fit:
        require_continuous(problem.demos, "HybridIV")
        if is_sequential(problem.policy) or has_memory(problem.policy):
            raise InputError(
                f"HybridIV fits a Linear or MLP policy without history, not {problem.policy!r}. "
                "For a policy with memory use GAIL or DAgger."
            )
        self._arena(problem)  # refuses the wrong environment before any work is done
        offline = DoubIL(self.lag) if self.instruments else BC()
        return self._from(problem, offline._run(replace(problem, env=None, expert=None)))

    def _from(self, problem: Problem, start: Fit) -> Fit:
        """Match moments, beginning at an offline fit."""
        from causalseq.methods.matching.search import Search
        from causalseq.scm.environment import simulator_of

        doubt = None
        if self.instruments and start.verdict == "identified" and start.posterior is not None:
            doubt = float(np.sqrt((start.posterior["posterior"]["policy_error"] ** 2).mean()))
        population = _EFFORT[simulator_of(problem.env) is not None][1]
        arena, white = self._arena(problem), not self.instruments
        search = Search(arena, start.policy, doubt, white, self.rounds or 20, population)
        matched = search.run(problem.seed)
        diagnosis = self._diagnosis(start, matched)
        return Fit(
            matched.policy,
            "HybridIV",
            problem.demos,
            diagnosis,
            start.lag,
            start.graph,
            bc=start.bc,
        )

    def _arena(self, problem: Problem) -> Arena:
        from causalseq.methods.interaction.arena import Arena
        from causalseq.scm.environment import simulator_of

        arena = Arena.of(problem.demos, problem.env)
        steps = _EFFORT[simulator_of(problem.env) is not None][0]
        return replace(arena, episodes=self.episodes or int(np.clip(steps // arena.steps, 2, 1000)))

    def _diagnosis(self, start: Fit, matched: Matched) -> Diagnosis:
        found = start.diagnosis
        noise = "the log's own sequences of residuals" if self.instruments else "white noise"
        done = f"From the fit of {start.method}, moments were matched online under {noise}."
        if matched.after == matched.before:
            done += " No change brought them nearer to the expert's, so that fit stands."
        elif matched.unseen:
            done += " That also set the response to states that the log never shows."
        measures = found.measures | {"distance_before": matched.before, "distance": matched.after}
        if start.verdict in NO_ANSWER:
            reason = f"{found.reason} Matching moments does not mend that. {done}"
            advice = f"{found.advice} With expert= as well, DAgger needs no instruments."
            return replace(
                found, reason=reason, advice=advice, measures=measures, robust_intervals=None
            )
        warnings = (f"The offline start is weak. {found.reason}",) * (start.verdict == "weak")
        return Diagnosis(
            None,
            f"{done} {NO_VERDICT}",
            MEASURE_IT,
            ("The environment is the one that the log was recorded in.", *found.assumptions),
            found.checks,
            found.warnings + warnings,
            measures,
        )
