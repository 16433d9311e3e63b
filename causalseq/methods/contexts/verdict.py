"""The verdict on a latent-context fit."""

from __future__ import annotations

from dataclasses import replace

from causalseq.inference.copycat import by_echo, copycat_warning, echoes
from causalseq.inference.diagnosis import Check, Diagnosis
from causalseq.inference.findings import NOT_MARKOV
from causalseq.inference.structure import LINEAR
from causalseq.methods.base import Problem
from causalseq.methods.cloning.residuals import STEADY
from causalseq.methods.cloning.verdict import CHANGES
from causalseq.methods.contexts import checks
from causalseq.methods.contexts.graphs import given_context, shows_in_states
from causalseq.methods.contexts.log import Log
from causalseq.methods.contexts.mixture import Mixture
from causalseq.methods.contexts.search import MOST_CONTEXTS
from causalseq.methods.graph_routes import GraphRoutes
from causalseq.methods.hidden import hidden_contexts, unlisted_warnings
from causalseq.phrases import counted
from causalseq.policies.contextual import ContextPolicy

_UNTRIED, _SELDOM, _LONE, _FEWEST_EPISODES = 0.25, 0.5, 0.15, 5
_RECORD = (
    "Record what the expert sees, or a state that it moves. No further access makes up for it."
)
_ACT = "Act with agent = fit.policy.start(), and measure it with causalseq.evaluate."
_ASSUMPTIONS = (
    "Each episode has one of a few contexts, and keeps it throughout.",
    "Given the context, the last state and action are all that matters for the next state.",
    "Continuous columns enter linearly, and have Gaussian noise.",
)


def judge(
    problem: Problem,
    log: Log,
    mixture: Mixture,
    policy: ContextPolicy,
    within: Diagnosis | None,
    asked: int | None,
) -> Diagnosis:
    """The first objection that holds, gravest first, or else `identified`.

    Args:
        within: The verdict on a continuous expert once the contexts are known.
        asked: The number of contexts that the user gave, if any.
    """
    demos, count = problem.demos, mixture.contexts
    matters = bool(mixture.varying("expert"))
    covered = checks.coverage(demos, log, mixture, policy)
    revealed = checks.revelation(demos, mixture, policy)
    tests = [checks.constancy(log, mixture)] if matters else []
    tests += [checks.forgetfulness(log, mixture)] if demos.discrete else []
    form = checks.form(demos, log, mixture, policy)
    objections = [
        _by_graph(problem, matters),
        _by_tests(tests),
        _by_form(form, matters) if not _within(within) else None,  # wrong gains also drift
        _by_echo(problem) if not matters else None,
        _by_exploration(problem, mixture, covered) if matters else None,
        _within(within),
        _by_size(problem, mixture, covered),
        _by_absence(problem, asked) if not matters else None,
    ]
    found = (
        f"The expert acts on a hidden context with {count} values. The policy infers it from the "
        "states alone, and never from its own actions."
        if matters
        else "The expert acts alike in every episode, so no hidden context shows in this log."
    )
    diagnosis = next(filter(None, objections), Diagnosis("identified", found, _ACT))
    # The offline check that the states are Markov is linear, so a discrete column misleads it.
    if within and log.levels:
        kept = tuple(check for check in within.checks if check.name != "Markov states")
        within = replace(
            within, checks=kept, warnings=tuple(w for w in within.warnings if w != NOT_MARKOV)
        )
    warnings = within.warnings if within else unlisted_warnings(problem)
    if echoes(demos) and (copycat := copycat_warning(demos)):
        warnings += (copycat,)
    if matters:
        detail = f"{covered.untried:.0%} of the learner's departures from the expert are untried"
        tests.insert(
            0, Check("Exploration", "failed" if covered.untried > _UNTRIED else "passed", detail)
        )
        if revealed < 0.8 and diagnosis.verdict in ("identified", "weak"):
            warnings += (
                f"By the end of an episode the states give the true context a belief of only "
                f"{revealed:.2f}. Until they reveal it, no learner can do as well as the expert.",
            )
    return replace(
        diagnosis,
        assumptions=_ASSUMPTIONS[: 2 + (not log.all_discrete)]
        + (within.assumptions if within else ()),
        checks=(*tests, *form, *(within.checks if within else ())),
        warnings=warnings,
        measures={
            "contexts": count if matters else 1,
            "coverage": float(1 - covered.untried),
            "revealed": revealed,
        },
    )


def _by_graph(problem: Problem, matters: bool) -> Diagnosis | None:
    if problem.graph is None:
        return None
    if problem.demos.discrete:
        routes = GraphRoutes(given_context(problem))
        if (route := routes.adjustment()) is None or route.given:
            reason = (
                f"The graph confounds the log by more than a constant context. {routes.explanation}"
            )
            return Diagnosis("unidentified", reason, "DAgger can learn it: pass env= and expert=.")
    if not matters:
        return None
    if not hidden_contexts(problem):
        reason = "The expert differs between episodes, and the graph has no hidden context."
        return Diagnosis("contradicted", reason, "Add a latent constant, as in c -> {s[t] a[t]}.")
    if not shows_in_states(problem):
        reason = "In the graph the context only shows in the expert's actions."
        return Diagnosis("unidentified", reason, _RECORD)
    return None


def _by_tests(tests: list[Check]) -> Diagnosis | None:
    if not (failed := [test.detail for test in tests if test.failed]):
        return None
    return Diagnosis(
        "contradicted",
        f"A constant context does not explain this log: {', and '.join(failed)}. What the expert "
        "sees may change within an episode, or it may have a memory.",
        "Learn with policy=Recurrent() by GAIL, which needs env=, or by DAgger, which also needs "
        "expert=.",
    )


def _by_form(tests: list[Check], matters: bool) -> Diagnosis | None:
    failed = {test.name: test.detail for test in tests if test.failed}
    # The states move as an episode goes on, so a curve that was missed can pass for a change.
    if LINEAR in failed:
        reason = f"The expert's logits are not linear in the state: {failed[LINEAR]}."
        advice = (
            "Add the curves as state columns, or learn with policy=Recurrent() by GAIL or DAgger."
            if matters
            else "No context shows, so use BC with policy=MLP()."
        )
        return Diagnosis("contradicted", reason, advice)
    if STEADY in failed:
        reason = f"The expert changes within an episode, whatever its context: {failed[STEADY]}."
        return Diagnosis("contradicted", reason, CHANGES)
    return None


def _by_exploration(
    problem: Problem, mixture: Mixture, covered: checks.Coverage
) -> Diagnosis | None:
    if covered.untried > _UNTRIED:
        return Diagnosis(
            "unidentified",
            f"The expert acts on a hidden context with {mixture.contexts} values, and does not "
            f"explore enough. A learner must guess at first, and {covered.untried:.0%} of its "
            "wrong guesses are actions whose outcome in that context the data never show.",
            _more_exploration(problem),
        )
    if not mixture.varying("first_state") and not mixture.varying("next_state"):
        reason = (
            f"The expert acts on a hidden context with {mixture.contexts} values, and nothing in "
            "the states tells them apart. The policy is the average of their experts."
        )
        return Diagnosis(
            "unidentified",
            reason,
            _more_exploration(problem) if covered.seldom > _SELDOM else _RECORD,
        )
    return None


def _within(within: Diagnosis | None) -> Diagnosis | None:
    if within is None or within.verdict == "identified":
        return None
    return Diagnosis(
        within.verdict, f"Even with each episode's context known: {within.reason}", within.advice
    )


def _by_size(problem: Problem, mixture: Mixture, covered: checks.Coverage) -> Diagnosis | None:
    episodes, more = problem.demos.episodes, "Record more episodes."
    if episodes < _FEWEST_EPISODES:
        reason = (
            f"A context shows between episodes, and the log has {counted(episodes, 'episode')}."
        )
        return Diagnosis("weak", reason, more)
    if not mixture.varying("expert"):
        return None
    if mixture.contexts == MOST_CONTEXTS:
        reason = (
            f"The log needs {MOST_CONTEXTS} contexts or more, so the context may be continuous."
        )
        return Diagnosis(
            "weak", reason, "With env= and expert=, DAgger learns any kind of context."
        )
    # Good and Turing: contexts that were never seen are about as common as those seen once.
    lone = int((mixture.membership[:episodes].sum(0) < 1.5).sum())
    if lone > _LONE * episodes:
        reason = (
            f"{lone} of the {mixture.contexts} contexts occur in one episode only, so the log has "
            "probably missed others."
        )
        return Diagnosis("weak", reason, more)
    if covered.seldom > _SELDOM:
        reason = (
            f"The expert seldom explores: {covered.seldom:.0%} of a learner's wrong guesses are "
            f"actions that the data show fewer than {checks.FEW_TRIES} times in that context."
        )
        return Diagnosis("weak", reason, _more_exploration(problem))
    return None


def _by_absence(problem: Problem, asked: int | None) -> Diagnosis | None:
    if (asked or 1) == 1 and not hidden_contexts(problem):
        return None
    return Diagnosis(
        "weak",
        "A hidden context was declared, but the log shows none that changes how the expert acts, "
        "so the policy is a plain clone. A state that the actions move can stand in for one.",
        "Record more episodes. Or pass env= and expert=, and use DAgger with policy=Recurrent().",
    )


def _more_exploration(problem: Problem) -> str:
    if problem.env is None:
        return "Pass env=, and Deconfounded will explore. Or record an expert who sometimes errs."
    return "Raise Deconfounded(explore=...), or pass expert= too and use DAgger."


def _by_echo(problem: Problem) -> Diagnosis | None:
    """With no context found the policy is a clone, and as open to the copycat shortcut as any."""
    demos = problem.demos
    return by_echo(demos) if demos.discrete and problem.graph is None else None
