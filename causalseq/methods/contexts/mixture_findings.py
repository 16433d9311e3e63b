"""The checks and notes of a latent-context fit, gathered."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, advisory, failure, judged
from causalseq.diagnosis.copycat import copycat_note, echo_check, echoes
from causalseq.diagnosis.findings import Findings
from causalseq.diagnosis.notes import Note, Remark
from causalseq.diagnosis.verdict import NO_ANSWER
from causalseq.methods.cloning.maximum_likelihood import cloning_route_check
from causalseq.methods.contexts import mixture_checks
from causalseq.methods.contexts.experts import given_context
from causalseq.methods.contexts.growth import MOST_CONTEXTS
from causalseq.methods.contexts.log import Log
from causalseq.methods.contexts.mixture import Mixture
from causalseq.methods.method import Problem
from causalseq.policies.contextual import ContextPolicy


def mixture_findings(
    problem: Problem,
    log: Log,
    mixture: Mixture,
    policy: ContextPolicy,
    within: Findings | None,
    asked: int | None,
) -> Findings:
    """All that the graph and the log say about a fitted mixture.

    Args:
        within: The findings on a continuous expert once the contexts are known.
        asked: The number of contexts that the user gave, if any.
    """
    demos, matters = problem.demos, bool(mixture.varying("expert"))
    covered = mixture_checks.coverage(demos, log, mixture, policy)
    revealed = mixture_checks.revelation(demos, mixture, policy)
    form = [
        replace(check, facts={"contexts": matters})
        for check in mixture_checks.form(demos, log, mixture, policy)
    ]
    if within and within.objection:  # wrong gains also drift
        form = list(map(advisory, form))
    findings = Findings().adding(
        *(_of_contexts(problem, log, mixture, covered) if matters else _of_none(problem, asked)),
        mixture_checks.forgetfulness(log, mixture) if demos.discrete else None,
        *form,
        *(_within_contexts(within, log) if within else [problem.hidden.unlisted_note()]),
        Note(Remark.CONTEXTS if matters else Remark.NO_CONTEXT, contexts=mixture.contexts),
        None if log.all_discrete else Note(Remark.LINEAR_GAUSSIAN),
        copycat_note(demos) if echoes(demos) else None,
        contexts=mixture.contexts if matters else 1,
        coverage=float(1 - covered.untried),
        revealed=revealed,
    )
    if demos.episodes < thresholds.FEWEST_EPISODES:
        findings = findings.adding(failure(Code.EPISODE_COUNT, demos.episodes))
    if demos.discrete and (
        lacking := cloning_route_check(given_context(problem), given_context=True)
    ):
        findings = findings.adding(lacking, Note(Remark.ASK_THE_EXPERT))
    if matters and revealed < thresholds.REVEALED and findings.verdict not in NO_ANSWER:
        findings = findings.adding(Note(Remark.CONTEXT_UNREVEALED, belief=revealed))
    return findings


def _of_contexts(
    problem: Problem, log: Log, mixture: Mixture, covered: mixture_checks.Coverage
) -> Iterator[Check]:
    """The checks that apply once the expert is found to differ between contexts."""
    hidden, episodes = problem.hidden, problem.demos.episodes
    seldom = covered.seldom > thresholds.MOST_SELDOM
    facts: dict[str, Any] = {"contexts": mixture.contexts, "online": problem.env is not None}
    explores = covered.untried <= thresholds.MOST_UNTRIED
    yield judged(Code.EXPLORATION, explores, covered.untried, **facts)
    yield mixture_checks.constancy(log, mixture)
    if problem.graph is not None and not hidden.context_moves_states:
        yield failure(Code.CONTEXT_MOVES_STATES if hidden.contexts else Code.CONTEXT_IN_GRAPH)
    if not mixture.varying("first_state") and not mixture.varying("next_state"):
        yield failure(Code.CONTEXTS_DISTINCT, seldom=seldom, **facts)
    if mixture.contexts == MOST_CONTEXTS:
        yield failure(Code.FEW_CONTEXTS, MOST_CONTEXTS)
    lone = int((mixture.membership[:episodes].sum(0) < 1.5).sum())
    if lone > thresholds.MOST_LONE_CONTEXTS * episodes:
        yield failure(Code.CONTEXTS_RECUR, lone, **facts)
    if seldom and explores:
        yield failure(Code.AMPLE_EXPLORATION, covered.seldom, **facts)


def _of_none(problem: Problem, asked: int | None) -> Iterator[Check | None]:
    """With no context found the policy is a clone, and as open to the copycat shortcut as any."""
    if problem.demos.discrete and problem.graph is None:
        yield echo_check(problem.demos)
    if (asked or 1) > 1 or problem.hidden.contexts:
        yield failure(Code.CONTEXT_FOUND)


def _within_contexts(within: Findings, log: Log) -> Iterator[Check | Note]:
    # The check that the states are Markov is linear, so a discrete column misleads it.
    for check in within.checks:
        if not (log.levels and check.code == Code.MARKOV and check.advisory):
            facts = {**check.facts, "within_contexts": True}
            yield replace(check, facts=facts)
    yield from (
        note for note in within.notes if not (log.levels and note.remark == Remark.NOT_MARKOV)
    )
