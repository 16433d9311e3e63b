"""A fit's candidates, each judged on the parts of the log that it was not fitted to."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.linalg import LinAlgError

from causalseq.data import Demonstrations, select_rows
from causalseq.errors import InputError, TooFewSteps
from causalseq.methods.candidates import CLONE, Candidate, Split, name_of, refits
from causalseq.methods.estimate import Estimate
from causalseq.methods.method import Method, Problem
from causalseq.policies.base import Policy
from causalseq.progress import working
from causalseq.replay.audit import Audit, Audited
from causalseq.replay.baselines import baselines
from causalseq.replay.contenders import CrossFitted, contender
from causalseq.replay.roles import with_exogenous
from causalseq.stats.subsamples import study_rows, study_sample
from causalseq.training.splits import blocks, folds

_MOST_ROWS = 24_000
# A method that must be run again whole gets halves, which together cost about one more fit. So does
# a long log, half of whose sample is plenty.
_QUICK_FOLDS, _SLOW_FOLDS = 4, 2


class Trial:
    """An `audit` in which each row of the log is judged by policies that did not see it."""

    def __init__(self, demos: Demonstrations, seed: int, quick: bool) -> None:
        self.whole, rows = demos, study_rows(demos, _MOST_ROWS)
        sample = demos if rows is None else select_rows(demos, rows)
        self.audit = Audit(sample, seed=seed, blocks=blocks(sample))
        self.fold_of, self.splits = np.zeros(len(sample.step), int), []
        random = np.random.default_rng(seed)
        count = _QUICK_FOLDS if quick and rows is None else _SLOW_FOLDS
        for index, fold in enumerate(folds(sample, random, count)):
            self.fold_of[fold.held] = index
            withheld = np.zeros(len(demos.step), bool)
            withheld[slice(None) if rows is None else rows] = fold.near
            if not sample.usable[~fold.near].any():
                raise TooFewSteps(2, sample.steps)
            training = select_rows(sample, np.flatnonzero(~fold.near))
            self.splits.append(Split(training, withheld, rows is not None))

    def enter(self, name: str, policies: list[Policy]) -> None:
        """With one policy for each of the `splits`."""
        demos = self.audit.demos
        by_fold = [contender(name, policy, demos) for policy in policies]
        self.audit.enter(name, CrossFitted(by_fold, self.fold_of))

    def enter_refits(self, candidates: Mapping[str, Candidate]) -> None:
        for name, candidate in candidates.items():
            self.enter(name, [candidate.policy(split) for split in self.splits])

    def enter_reruns(self, method: Method, problem: Problem, name: str) -> None:
        again = [method._estimate(replace(problem, demos=s.training)) for s in self.splits]
        if all(each.bc for each in again) and name != CLONE:
            self.enter(CLONE, [each.bc for each in again if each.bc])
        self.enter(name, [each.policy for each in again])

    def finished(self, own: str, rejected: bool | None = None) -> Audited:
        """With the baselines. The arguments are those of `Audit.finished`."""
        demos = self.audit.demos
        by_fold = [baselines(demos, split.training) for split in self.splits]
        trivial = {n: CrossFitted([each[n] for each in by_fold], self.fold_of) for n in by_fold[0]}
        return self.audit.finished(trivial, self.whole, own, True, rejected)


@dataclass(frozen=True, eq=False)
class Pending:
    """All that the audit of a fit needs, kept until it is asked for.

    With neither `candidates` nor a `rerun`, the `policies` are judged on the log as they are.
    """

    demos: Demonstrations
    own: str
    policies: Mapping[str, Policy]
    seed: int = 0
    candidates: Mapping[str, Candidate] | None = None
    rerun: tuple[Method, Problem] | None = None

    @classmethod
    def of(cls, method: Method, problem: Problem, estimate: Estimate) -> Pending:
        demos = with_exogenous(estimate.demos or problem.demos, problem.replayed.exogenous_names)
        plain = cls.as_they_are(
            demos, name_of(estimate.method, estimate.lag), estimate.policy, estimate.bc
        )
        if problem.env is not None or (estimate.columns and not estimate.refits):
            return plain
        candidates = refits(problem, estimate)
        # A copy of the problem leaves behind all that the fit had cached in it.
        rerun = None if candidates else (method, replace(problem, expert=None))
        return replace(plain, seed=problem.seed, candidates=candidates, rerun=rerun)

    @classmethod
    def as_they_are(
        cls, demos: Demonstrations, own: str, policy: Policy, bc: Policy | None
    ) -> Pending:
        return cls(demos, own, ({CLONE: bc} if bc else {}) | {own: policy})

    def __call__(self) -> Audited:
        with working("Replaying the log"):
            if self.candidates or self.rerun:
                with suppress(InputError, LinAlgError):  # too little of the log would be left
                    return self._held_out()
            audit = Audit(study_sample(self.demos, _MOST_ROWS), seed=self.seed)
            for name, policy in self.policies.items():
                audit.enter(name, contender(name, policy, audit.demos))
            return audit.finished(baselines(audit.demos, audit.demos), self.demos, self.own)

    def _held_out(self) -> Audited:
        trial = Trial(self.demos, self.seed, quick=self.rerun is None)
        if self.rerun:
            trial.enter_reruns(*self.rerun, self.own)
        trial.enter_refits(self.candidates or {})
        return trial.finished(self.own)
