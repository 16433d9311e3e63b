"""What `Auto` returns without the verdict `identified`: the policy that held-out replay supports.

If the log rejects every explanation, the clone stands unless some candidate is clearly better. If
it supports one, the estimate from that stands unless the clone is clearly better; or, where the
log cannot tell it from a rival, unless the clone is better at all.
"""

from contextlib import suppress
from dataclasses import replace

from numpy.linalg import LinAlgError

from causalseq.diagnosis.check import Code
from causalseq.diagnosis.findings import Note
from causalseq.errors import InputError
from causalseq.methods.bc import BC
from causalseq.methods.best_route import BestRoute
from causalseq.methods.candidates import CLONE, Challenger, challengers, cloning, name_of, refits
from causalseq.methods.estimate import Estimate
from causalseq.methods.method import Problem
from causalseq.methods.trial import Trial
from causalseq.policies.dynamic import Dynamic
from causalseq.progress import working
from causalseq.replay.audit import Audit

_REJECTIONS = (
    Code.EXPLAINED,
    Code.INNOVATIONS,
    Code.HAUSMAN,
    Code.OVERIDENTIFICATION,
    Code.RESIDUAL_AUTOCORRELATION,
    Code.UNSEEN_INPUTS,
)
# These describe one policy, and do not pass to another that takes its place.
_OF_THE_POLICY = {
    *("settled_response", "floating_integral", "graph_route"),
    *("left_at_prior", "tied_parameters"),
}


def chosen_by_replay(problem: Problem, estimate: Estimate) -> Estimate:
    """`estimate` is `BestRoute`'s. Its checks, and so its verdict, stay whichever policy wins."""
    wanted, findings = problem.traits.habits, estimate.findings
    if findings.objection is None or (wanted and any(map(wanted.requires, wanted._fields))):
        return estimate
    rejected = any(check.code in _REJECTIONS for check in findings.objections)
    own, candidates = name_of(estimate.method, estimate.lag), refits(problem, estimate)
    if not rejected and own == CLONE:
        return estimate
    blind = findings.failed(Code.UNSEEN_INPUTS)
    if blind and candidates and estimate.fitted and estimate.fitted.design.by_panel:
        candidates = {CLONE: candidates[CLONE]}  # it will stand, and the other is dear to replay
    with working("Replaying the candidates on held-out episodes"):
        try:
            trial = Trial(problem.replayed, problem.seed, quick=candidates is not None)
            if candidates is None:
                trial.enter_reruns(BestRoute(), problem, own)
            trial.enter_refits(candidates or {})
        except (InputError, LinAlgError):  # too little of the log would be left
            return estimate
        audit, others = trial.audit, {}
        if rejected and candidates and audit.informative and not blind:
            others = _challengers(problem, estimate, audit)
        for name, other in others.items():
            with suppress(InputError, LinAlgError):  # a fold has too little to fit it to
                trial.enter_refits({} if name == own else {name: other})
        if (winner := _winner(audit, problem, estimate, rejected)) is None:
            return replace(estimate, audited=trial.finished(own))
        audited = trial.finished(winner, rejected)
    if winner != own and (candidates is None or (estimate.refits and winner == CLONE)):
        estimate = _in_place_of(estimate, _cloned(problem))
    elif winner != own:
        other = cloning(problem) if winner == CLONE else others[winner]
        estimate = _in_place_of(estimate, other.estimate(problem))
    return replace(estimate, audited=audited).adding(Note("by_replay", lead=audited.notes[-1]))


def _winner(audit: Audit, problem: Problem, estimate: Estimate, rejected: bool) -> str | None:
    """None if the trial cannot choose. One-step error alone is no ground to leave a graph."""
    scores, measure, own = audit.scores, audit.measure, name_of(estimate.method, estimate.lag)
    # Without what the expert saw, a nearer replay would be no nearer to the expert.
    if estimate.findings.failed(Code.UNSEEN_INPUTS):
        return CLONE
    if rejected and (audit.informative or problem.graph is None):
        # A candidate near the clone wins surely but by little, so the best need not be a sure one.
        beaten = any(scores.clearly_better(name, CLONE, measure) for name in scores.sums)
        return str(min(scores.sums, key=lambda n: scores.error(n, measure))) if beaten else CLONE
    if estimate.verdict == "unidentified" and audit.loop is not None:
        return min(own, CLONE, key=lambda name: scores.error(name, "replay_error"))
    if audit.informative:
        return CLONE if scores.clearly_better(CLONE, own, measure) else own
    return None


def _in_place_of(estimate: Estimate, other: Estimate) -> Estimate:
    """The checks that gave the verdict stay. Figures of the instruments are the new policy's."""
    old, new = estimate.findings, other.findings
    notes = tuple(note for note in old.notes if note.remark not in _OF_THE_POLICY)
    decided = {check.code for check in old.objections}
    weak = [
        replace(check, advisory=True)
        for check in new.objections
        if check.code == Code.INSTRUMENT_STRENGTH and check.code not in decided
    ]
    findings = replace(new, checks=old.checks, notes=notes, weighed=old.weighed)
    return replace(other, findings=findings.adding(*new.notes, *weak), graph=estimate.graph)


def _challengers(problem: Problem, estimate: Estimate, audit: Audit) -> dict[str, Challenger]:
    if not estimate.refits:
        return challengers(problem, estimate, audit)
    from causalseq.methods.parametric.challengers import law_challengers  # it loads JAX

    return law_challengers(problem, estimate)


def _cloned(problem: Problem) -> Estimate:
    shape = problem.policy._inner if isinstance(problem.policy, Dynamic) else problem.policy
    return BC()._estimate(replace(problem, policy=shape, graph=None))
