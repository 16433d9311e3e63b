"""The verdict, as a pure function of the checks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from causalseq.diagnosis.check import Check, Code

Verdict = Literal["identified", "weak", "contradicted", "unidentified"]
# The verdicts under which nothing supports the fitted policy, however precise it looks.
NO_ANSWER = ("contradicted", "unidentified")

# The verdict if a check fails. The first to fail decides, so each stands before those whose
# meaning depends on it: a test of over-identification says nothing if the instruments are weak.
CONSEQUENCES: dict[Code, Verdict | None] = {
    # Is the action a function of what was logged, or of that and a context?
    Code.EXPERT_INPUTS_LOGGED: None,
    Code.GRAPH_ALLOWS_CLONING: "unidentified",
    Code.CONTEXT_IN_GRAPH: "contradicted",
    Code.CONTEXT_MOVES_STATES: "unidentified",
    Code.CONSTANT_CONTEXT: "contradicted",
    Code.MEMORYLESS_EXPERT: "contradicted",
    Code.LINEAR_LOGITS: "contradicted",
    Code.PAST_ADDS_NOTHING: "contradicted",
    Code.STEADY_EXPERT: "contradicted",
    Code.NO_ECHO: "unidentified",
    Code.EXPLORATION: "unidentified",
    Code.CONTEXTS_DISTINCT: "unidentified",
    # Is there a route?
    Code.GRAPH_ROUTE: "unidentified",
    Code.CONSECUTIVE_STEPS: "unidentified",
    Code.NO_RIVAL: "unidentified",
    Code.STATE_COMPLETE: "unidentified",
    Code.NO_HABITS: "contradicted",
    Code.EXPLAINED: "contradicted",
    Code.INSTRUMENTS_EXIST: "contradicted",
    Code.PROCESS_NOISE: "unidentified",
    Code.DECLARED_PROCESS_NOISE: "unidentified",
    Code.RANK: "unidentified",
    # Do the data bear it out?
    Code.INSTRUMENT_STRENGTH: "weak",
    Code.LAG_VALID: "contradicted",
    Code.INNOVATIONS: "contradicted",
    Code.HAUSMAN: "contradicted",
    Code.FRESH_OPENINGS: "weak",
    Code.EPISODE_LENGTH: "weak",
    Code.SAMPLER: "weak",
    Code.OVERIDENTIFICATION: "contradicted",
    Code.RESIDUAL_AUTOCORRELATION: "contradicted",
    Code.POSTERIOR_PREDICTIVE: "contradicted",
    Code.INDEPENDENT_ROWS: "contradicted",
    Code.MARKOV: "contradicted",
    Code.HELD_OUT_STRENGTH: "weak",
    Code.MOMENT_VIOLATION: "contradicted",
    Code.LAG_TESTED: "weak",
    # Can the policy class follow the expert?
    Code.LINEARITY: "contradicted",
    Code.CAPACITY: "contradicted",
    # Is there enough of the log?
    Code.STEP_COUNT: "weak",
    Code.PRECISION: "weak",
    Code.EPISODE_COUNT: "weak",
    Code.FEW_CONTEXTS: "weak",
    Code.CONTEXTS_RECUR: "weak",
    Code.AMPLE_EXPLORATION: "weak",
    Code.CONTEXT_FOUND: "weak",
    Code.POSTERIOR: None,  # this one counts when it is skipped: there is nothing to promise
}
# These say that the log cannot choose among linear experts, which is moot if it shows a curved one.
_AMONG_LINEAR = {Code.CONSECUTIVE_STEPS, Code.NO_RIVAL, Code.STATE_COMPLETE, Code.PROCESS_NOISE}


def verdict(checks: Iterable[Check]) -> Verdict | None:
    """`identified`, unless a check objects. None if there is no verdict to give."""
    check = objection(checks)
    return "identified" if check is None else CONSEQUENCES[check.code]


def objection(checks: Iterable[Check]) -> Check | None:
    """The check that decides the verdict; None if none objects."""
    against = {
        check.code: check
        for check in checks
        if not check.advisory and (check.failed or check.code == Code.POSTERIOR)
    }
    first = next((code for code in CONSEQUENCES if code in against), None)
    if first in _AMONG_LINEAR and Code.LINEARITY in against:
        first = Code.LINEARITY
    return None if first is None else against[first]
