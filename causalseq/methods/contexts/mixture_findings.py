"""What the log says about a fitted mixture: is it covered, revealed, constant and well formed?"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, advisory, failure, judged, skipped
from causalseq.diagnosis.copycat import copycat_note, echo_check, echoes
from causalseq.diagnosis.findings import Findings, Note
from causalseq.diagnosis.residual_checks import Residuals
from causalseq.diagnosis.verdict import NO_ANSWER
from causalseq.methods.cloning import cloning_route_check
from causalseq.methods.contexts.dirichlet_tables import Counts
from causalseq.methods.contexts.experts import given_context
from causalseq.methods.contexts.growth import MOST_CONTEXTS
from causalseq.methods.contexts.log import Log
from causalseq.methods.contexts.mixture import Catalogue, Mixture
from causalseq.methods.method import Problem
from causalseq.policies.choice import action_values
from causalseq.policies.contextual import ContextPolicy
from causalseq.policies.mlp import by_blocks
from causalseq.stats.least_squares import Units, least_squares


class Coverage(NamedTuple):
    """Of the learner's departures from the expert, the share to where the data have little."""

    untried: float
    seldom: float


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
    covered = coverage(demos, log, mixture, policy)
    revealed = revelation(demos, mixture, policy)
    tests = [
        replace(check, facts={"contexts": matters}) for check in form(demos, log, mixture, policy)
    ]
    if within and within.objection:  # wrong gains also drift
        tests = list(map(advisory, tests))
    findings = Findings().adding(
        *(_of_contexts(problem, log, mixture, covered) if matters else _of_none(problem, asked)),
        forgetfulness(log, mixture) if demos.discrete else None,
        *tests,
        *(_within_contexts(within, log) if within else [problem.hidden.unlisted_note()]),
        Note("contexts" if matters else "no_context", contexts=mixture.contexts),
        None if log.all_discrete else Note("linear_gaussian"),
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
        findings = findings.adding(lacking, Note("ask_the_expert"))
    if matters and revealed < thresholds.REVEALED and findings.verdict not in NO_ANSWER:
        findings = findings.adding(Note("context_unrevealed", belief=revealed))
    return findings


def _of_contexts(
    problem: Problem, log: Log, mixture: Mixture, covered: Coverage
) -> Iterator[Check]:
    """The checks that apply once the expert is found to differ between contexts."""
    hidden, episodes = problem.hidden, problem.demos.episodes
    seldom = covered.seldom > thresholds.MOST_SELDOM
    facts: dict[str, Any] = {"contexts": mixture.contexts, "online": problem.env is not None}
    explores = covered.untried <= thresholds.MOST_UNTRIED
    yield judged(Code.EXPLORATION, explores, covered.untried, **facts)
    yield constancy(log, mixture)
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
    yield from (note for note in within.notes if not (log.levels and note.remark == "not_markov"))


def coverage(demos: Demonstrations, log: Log, mixture: Mixture, policy: ContextPolicy) -> Coverage:
    """Until it knows the context, the learner acts as other contexts' experts would.

    It only recovers if the data show what follows such actions in the true context.
    """
    rows, context = np.flatnonzero(demos.usable), mixture.membership.argmax(1)[log.episode]
    departure = (policy.predict(demos) - _expert_actions(demos, log, mixture, policy))[rows]
    if log.discrete:
        size, tries = np.maximum(departure, 0), _tries(log, mixture, context)[rows]
    else:
        variance = demos.actions[rows].var(0).sum()
        size = np.minimum((departure**2).sum(1) / (variance or 1), 1)
        tries = _equivalent_tries(log, context, rows, departure)
    total = size.sum()
    if total < thresholds.HARMLESS_DEPARTURES * demos.episodes:
        return Coverage(0.0, 0.0)
    return Coverage(size[tries < 1].sum() / total, size[tries < thresholds.FEW_TRIES].sum() / total)


def form(demos: Demonstrations, log: Log, mixture: Mixture, policy: ContextPolicy) -> list[Check]:
    """Whether each context's expert is steady through an episode, and has the fitted shape.

    The shape of a continuous expert is tested by its own fit. Noise that lasts ties its residuals
    to the state, so only its level can be tested here.
    """
    fitted = _expert_actions(demos, log, mixture, policy)
    targets = action_values(demos, policy.labels)
    if not demos.discrete:
        fitted, targets = map(Units.of(targets[demos.usable]).standard, (fitted, targets))
    residuals = Residuals(demos, fitted, targets, mixture.membership.argmax(1)[demos.episode])
    tests = [residuals.steadiness(slopes=demos.discrete)]
    if demos.discrete and not log.all_discrete:
        tests.append(residuals.linearity())
    return tests


def _expert_actions(
    demos: Demonstrations, log: Log, mixture: Mixture, policy: ContextPolicy
) -> np.ndarray:
    """At each row of `demos`, the action in its episode's context, or each one's probability."""
    rows = np.arange(len(demos.step))
    inputs = np.nan_to_num(log.rows[rows, : log.width + log.states])
    actions = by_blocks(policy._contexts.actions, inputs)
    return actions[rows, mixture.membership.argmax(1)[demos.episode]]


def _tries(log: Log, mixture: Mixture, context: np.ndarray) -> np.ndarray:
    """(row, action): how often the data hold each action in this row's context and situation."""
    tables = [p.model for p in mixture.varying("next_state") if isinstance(p.model, Counts)]
    matter = sorted({c for table in tables for c in table.parents if c < log.states})
    situation = np.column_stack([context, log.rows[:, [log.width + c for c in matter]]])
    cell = np.unique(np.nan_to_num(situation), axis=0, return_inverse=True)[1].ravel()
    acted = log.known(tuple(range(log.width, 2 * log.width)))
    counts = np.zeros((cell.max() + 1, len(log.levels[log.states])))
    np.add.at(counts, (cell[acted], log.codes(2 * log.width - 1, acted)), 1)
    return counts[cell]


def _equivalent_tries(
    log: Log, context: np.ndarray, rows: np.ndarray, departure: np.ndarray
) -> np.ndarray:
    """One over each departure's leverage, on how far the actions vary at a given state."""
    tries, known = np.zeros(len(rows)), log.known(tuple(range(log.width, 2 * log.width)))
    spread = Units.of(log.rows[known, log.width :], keep_constants=True).spread
    for index in np.unique(context[rows]):
        steps = log.rows[known[context[known] == index], log.width :]
        states, actions = np.split((steps - steps.mean(0)) / spread, [log.states], axis=1)
        free = actions - states @ least_squares(states, actions, rcond=1e-10)
        scatter = free.T @ free + 1e-9 * np.eye(free.shape[1])
        mine = context[rows] == index
        moves = departure[mine] / spread[log.states :]
        leverage = (moves * np.linalg.solve(scatter, moves.T).T).sum(1)
        tries[mine] = 1 / (leverage + 1 / len(steps))
    return tries


def revelation(demos: Demonstrations, mixture: Mixture, policy: ContextPolicy) -> float:
    """The mean belief in an episode's own context by its end, from the states alone."""
    ends = np.flatnonzero(np.diff(demos.episode, append=demos.episodes))
    return float((policy.belief(demos)[ends] * mixture.membership[: demos.episodes]).sum(1).mean())


def constancy(log: Log, mixture: Mixture) -> Check:
    """Whether episodes are better explained if each half may have a context of its own."""
    if mixture.contexts == 1:
        return skipped(Code.CONSTANT_CONTEXT, "one_context")
    late = (
        log.step
        > np.bincount(log.episode, log.step)[log.episode] / np.bincount(log.episode)[log.episode]
    )
    halves = np.zeros((2, log.episodes, mixture.contexts))
    for part in (part for part in mixture.parts if part.varying):
        rows = part.model.site.rows
        scores = by_blocks(part.factor().log_likelihood, log.rows[rows])
        np.add.at(halves, (late[rows].astype(int), log.episode[rows]), scores)
    apart = np.logaddexp.reduce(halves + mixture.log_prior, axis=-1).sum(0)
    gains = apart - np.logaddexp.reduce(halves.sum(0) + mixture.log_prior, axis=-1)
    changed = np.mean(gains > np.log(100))
    switches = (
        gains.sum() > thresholds.DECISIVE_EVIDENCE and changed > thresholds.MATERIAL_SWITCHING
    )
    return judged(Code.CONSTANT_CONTEXT, not switches, gains.sum(), effect_size=changed)


def forgetfulness(log: Log, mixture: Mixture) -> Check:
    """Whether the last step helps to predict a discrete action, given the state and the context."""
    site = log.sites[0]
    last = tuple(range(log.width))
    rows = np.intersect1d(site.rows, log.known(last))
    if len(rows) < 20:
        return skipped(Code.MEMORYLESS_EXPERT, "few_steps")
    catalogue = Catalogue(log)
    plain, fuller = (
        catalogue.best_part(replace(site, parents=parents, rows=rows), mixture.membership).evidence
        for parents in (site.parents, last + site.parents)
    )
    gain, allowed = fuller - plain, thresholds.MATERIAL_MEMORY * len(rows)
    forgets = gain <= max(thresholds.DECISIVE_EVIDENCE, allowed)
    return judged(Code.MEMORYLESS_EXPERT, forgets, gain, effect_size=gain / len(rows))
