"""The verdict on a clone whose actions are discrete, or whose class is a table or recurrent."""

from __future__ import annotations

from dataclasses import replace

from causalseq.graph import imitable
from causalseq.inference.copycat import by_echo, copycat_warning, echoes
from causalseq.inference.diagnosis import Check, Diagnosis
from causalseq.inference.structure import LINEAR
from causalseq.methods.base import Problem
from causalseq.methods.cloning.coding import Coding
from causalseq.methods.cloning.residuals import STEADY, Residuals, curvature
from causalseq.methods.graph_routes import GraphRoutes
from causalseq.methods.hidden import Hidden, unlisted_warnings
from causalseq.phrases import listed
from causalseq.policies.base import Policy
from causalseq.policies.linear import Linear
from causalseq.policies.window import MemoryPolicy

CHANGES = (
    "If it learns or tires, keep the steps in which it has settled. If it acts on the time, make "
    "that a state column."
)
_PAST = "The past adds nothing"
_ACT = "With an environment use GAIL, and with an expert to ask as well, DAgger."
_NO_CONFOUNDING = "The expert acts on the logged state alone, and nothing unrecorded moves both."


def judged(
    problem: Problem, coding: Coding, hidden: Hidden, policy: Policy, has_posterior: bool
) -> Diagnosis:
    """Ask the graph first, and then the log."""
    demos, remembers = problem.demos, isinstance(policy, MemoryPolicy)
    echoed = echoes(demos)
    copycat = copycat_warning(demos) if remembers or echoed else None
    checks = () if remembers else _checks(coding, policy)
    failed = {check.name for check in checks if check.failed}
    if hidden.known:
        diagnosis = _sees_more(problem, hidden)
    elif problem.graph is not None and (confounded := _confounded(problem)):
        diagnosis = confounded
    elif remembers:
        diagnosis = Diagnosis(
            None,
            "A log cannot tell an expert who remembers from one who sees something that the log "
            "lacks, and a clone of the second takes its own past actions for evidence. So a clone "
            "with memory has no posterior or verdict to give.",
            f"Measure it with causalseq.evaluate, not on held-out logs. {_ACT}",
        )
    elif LINEAR in failed:
        reason = "Curves in the state predict held-out actions better than this linear policy does."
        diagnosis = Diagnosis("contradicted", reason, "Fit again with policy=MLP() or Tabular().")
    elif failed == {STEADY}:
        diagnosis = Diagnosis("contradicted", "The expert changes within an episode.", CHANGES)
    elif failed:
        diagnosis = Diagnosis(
            "contradicted",
            "Earlier steps predict the action beyond the state. Either the expert remembers, or "
            "it sees something that the log lacks, or its noise lasts.",
            "If it remembers, use history= or Recurrent(). If it sees a hidden context, cloning "
            f"the history fails when deployed: use Deconfounded. {_ACT}",
        )
    elif problem.graph is None and (doubt := by_echo(problem.demos)):
        diagnosis = replace(doubt, advice=f"{doubt.advice} {_ACT}")
    elif has_posterior:
        reason = "The state accounts for the actions, and earlier steps add nothing to it."
        if checks[0].outcome == "skipped":
            reason = "Nothing in the log speaks against cloning, though it can test little."
        advice = "The policy holds at the demonstrated states. Beyond them, train with DAgger."
        diagnosis = Diagnosis("identified", reason, advice, (_NO_CONFOUNDING,))
    else:
        diagnosis = Diagnosis(
            None,
            "Nothing in the log speaks against cloning, but this policy class has no posterior "
            "for discrete actions, and so no verdict to give.",
            "Measure it with causalseq.evaluate. A table or a small linear policy has a posterior.",
            (_NO_CONFOUNDING,),
        )
    warnings = ((copycat,) if copycat else ()) + unlisted_warnings(problem)
    return replace(diagnosis, checks=checks, warnings=warnings)


def _checks(coding: Coding, policy: Policy) -> tuple[Check, ...]:
    fitted = coding.actions.standard(policy.predict(coding.demos))
    residuals = Residuals(coding.demos, fitted, coding.targets())
    if (past := residuals.by_past()) is None:
        checks = [Check(_PAST, "skipped", "too few pairs of steps in a row")]
    else:
        checks = [past.check(_PAST, "earlier steps explain"), residuals.steadiness()]
    if not isinstance(coding.shape, Linear):
        return tuple(checks)
    if curvature(coding)[0]:
        return *checks, Check(LINEAR, "failed", "curves predict held-out episodes better")
    return *checks, Check(LINEAR, "passed", "curves do not predict held-out episodes better")


def _confounded(problem: Problem) -> Diagnosis | None:
    routes = GraphRoutes(problem)
    route = routes.adjustment()
    if route is not None and not route.given:
        return None
    return Diagnosis(
        "unidentified",
        f"The graph does not support cloning. {routes.explanation}",
        "Instruments need continuous actions with additive noise, and a Linear or MLP policy. "
        "Otherwise use DAgger, with an environment and an expert to ask.",
    )


def _sees_more(problem: Problem, hidden: Hidden) -> Diagnosis:
    assert problem.graph is not None
    reason = (
        f"The expert acts on {listed(hidden.known)}, which the log lacks. It has no policy over "
        "the logged state to be near, so there is no posterior or verdict to give."
    )
    advice = (
        f"From the log alone, use Deconfounded for a context that is fixed in an episode. {_ACT}"
    )
    binding, reward = GraphRoutes(problem).binding, problem.graph.variables.get("r")
    if reward is not None and len(binding.outcomes) == 1:
        inputs = imitable(problem.graph, binding.outcomes[0], str(reward.now))
        if inputs is None:
            reason += " By the graph, no clone is sure to earn the expert's reward."
        else:
            safe = listed(inputs) or "nothing"
            reason += f" By the graph, a clone that reads {safe} earns the expert's reward."
            advice = "Clone from exactly those inputs: any other may spoil that."
    return Diagnosis(None, reason, advice)
