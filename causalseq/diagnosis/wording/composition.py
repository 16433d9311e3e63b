"""From a fit's findings to the `Diagnosis` that users read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from causalseq.diagnosis.check import Check, Code
from causalseq.diagnosis.findings import Findings
from causalseq.diagnosis.notes import Note, Remark
from causalseq.diagnosis.verdict import Verdict
from causalseq.diagnosis.wording import remarks
from causalseq.diagnosis.wording.details import DETAILS, detail_of
from causalseq.diagnosis.wording.filling import Sentence, filled
from causalseq.diagnosis.wording.objections import worded_objection
from causalseq.diagnosis.wording.remarks import name_of_weighed

# Failed together, these are reported together.
_REJECTIONS = {
    Code.OVERIDENTIFICATION,
    Code.RESIDUAL_AUTOCORRELATION,
    Code.INNOVATIONS,
    Code.HAUSMAN,
    Code.POSTERIOR_PREDICTIVE,
}
_TESTS_OF_A_GRAPH = {*_REJECTIONS, Code.INDEPENDENT_ROWS, Code.MARKOV}


@dataclass(frozen=True, kw_only=True)
class WordedCheck(Check):
    """A check with its `name` and, in `detail`, what it found or why it was skipped."""

    name: str
    detail: str


@dataclass(frozen=True)
class Diagnosis:
    """Why a fit got its verdict, and what to do next.

    Attributes:
        verdict: None if the method has none to give.
        reason: Why, in plain words.
        advice: The next step.
        assumptions: What the fit had to take on trust.
        checks: The tests that were run on the data.
        warnings: What else a user should know.
        measures: Named figures, such as `kappa` and `strength`.
        explanations: The accounts of the log that were weighed, best first. Each has `name`,
            `supported`, and `deficit`: how far its BIC trails the best, or None if it has none.
        suggested_state: The `state=` that would mend the fit, if there is one.
        robust_intervals: Under weak instruments, 90% intervals for the coefficients that stay
            valid, as `{action: {state: (low, high)}}`. None stands for an unbounded end.
    """

    verdict: Verdict | None
    reason: str
    advice: str = ""
    assumptions: tuple[str, ...] = ()
    checks: tuple[WordedCheck, ...] = ()
    warnings: tuple[str, ...] = ()
    measures: dict[str, float] = field(default_factory=dict)
    explanations: tuple[dict, ...] = ()
    suggested_state: tuple[str, ...] | None = None
    robust_intervals: dict[str, dict[str, tuple[float | None, float | None]]] | None = None
    # For tests, which should not depend on wording. It is not saved.
    _remarks: frozenset[Remark] = field(default=frozenset(), compare=False, repr=False)


def diagnosis_of(findings: Findings, notices: Sequence[str] = ()) -> Diagnosis:
    """`notices` are warnings about the log itself, which reading it has already worded."""
    notes = {note.remark: note.facts for note in findings.notes}

    def said(table: Mapping[Remark, Sentence]) -> list[str]:
        return [filled(table[remark], notes[remark]) for remark in table if remark in notes]

    reason, advice = _reason_and_advice(findings, notes)
    assumptions = (
        filled(sentence, facts)
        for remark, facts in notes.items()
        for sentence in remarks.ASSUMPTIONS.get(remark, ())
    )
    return Diagnosis(
        findings.verdict,
        " ".join([reason, *said(remarks.ASIDES)]),
        " ".join([advice, *said(remarks.ADVICE)]),
        tuple(dict.fromkeys(assumptions)),
        tuple(map(_worded, findings.checks)),
        tuple(dict.fromkeys([*notices, *said(remarks.WARNINGS)])),
        dict(findings.measures),
        tuple(
            {"name": name_of_weighed(subject), "supported": supported, "deficit": deficit}
            for subject, supported, deficit in findings.weighed
        ),
        _suggested_state(findings),
        findings.robust_intervals,
        frozenset(notes),
    )


def kind_of_posterior(note: Note | None, markov_chain: bool) -> str:
    kind = filled(remarks.POSTERIORS[note.remark], note.facts) if note else "The method's own."
    if markov_chain:
        return kind
    return f"{kind} The draws are independent, not a Markov chain, so R-hat does not apply."


def _reason_and_advice(findings: Findings, notes: dict[Remark, Any]) -> tuple[str, str]:
    if (deciding := findings.objection) is None:
        claim = next((remark for remark in reversed(notes) if remark in remarks.CLAIMS), None)
        claimed, advice = remarks.CLAIMS[claim] if claim else remarks.NO_CLAIM
        return filled(claimed, notes[claim] if claim else {}), advice
    failed = [check for check in findings.checks if check.failed and not check.advisory]
    rejections = ", and ".join(detail_of(check) for check in failed if check.code in _REJECTIONS)
    reason, advice = worded_objection(deciding, rejections)
    if Remark.GRAPH_ROUTE in notes and deciding.code in _TESTS_OF_A_GRAPH:
        reason = f"The graph does not fit. {reason}"
        advice = "Fit without the graph to see which explanation the data support, then mend it."
    for check in failed:
        if check.code == Code.LINEARITY and check is not deciding:  # it may be behind the rest
            curved, mend = worded_objection(check)
            reason = f"{reason} {curved}"
            advice = f"{advice} For the curvature: {mend[0].lower()}{mend[1:]}"
    return reason, advice


def _suggested_state(findings: Findings) -> tuple[str, ...] | None:
    """None from within contexts, where the state has columns that the user's log lacks."""
    facts = findings.objection.facts if findings.objection else {}
    return None if facts.get("within_contexts") else facts.get("suggested_state")


def _worded(check: Check) -> WordedCheck:
    numbers = vars(replace(check, facts={}))
    return WordedCheck(**numbers, name=DETAILS[check.code].name, detail=detail_of(check))
