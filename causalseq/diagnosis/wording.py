"""From a fit's findings to the `Diagnosis` that users read. Nothing here decides anything.

The sentences themselves are in `sentences/`.
"""

import json
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, Verdict
from causalseq.diagnosis.explanation import Explanation
from causalseq.diagnosis.findings import Findings, Note
from causalseq.diagnosis.verdict import MISSHAPEN
from causalseq.lags import lagged
from causalseq.phrases import bulleted, counted, listed, wrapped
from causalseq.stats.habits import Habits
from causalseq.stats.route import Route

CHECKS, REMARKS, AUDIT = (
    tomllib.loads((files("causalseq.diagnosis") / "sentences" / f"{name}.toml").read_text("utf-8"))
    for name in ("checks", "remarks", "audit")
)
# Failed together, these are reported together.
_REJECTIONS = {
    Code.OVERIDENTIFICATION,
    Code.RESIDUAL_AUTOCORRELATION,
    Code.INNOVATIONS,
    Code.HAUSMAN,
    Code.POSTERIOR_PREDICTIVE,
}
_TESTS_OF_A_GRAPH = {*_REJECTIONS, Code.INDEPENDENT_ROWS, Code.MARKOV}
# Groups that differ, or a wrong law, may be behind any of these, and are then named first.
_MIMICS = (Code.GROUPS_ALIKE, Code.LAW_FORM)
_MIMICKED = {*_REJECTIONS, *MISSHAPEN, Code.NO_HABITS, Code.EXPLAINED, Code.NO_RIVAL}
_MIMICKED |= {Code.PAST_ADDS_NOTHING, Code.STEADY_EXPERT}


@dataclass(frozen=True, kw_only=True)
class WordedCheck(Check):
    """A check with its `name` and, in `detail`, what it found or why it was skipped."""

    name: str
    detail: str

    def __str__(self) -> str:
        outcome = "failed (advisory)" if self.failed and self.advisory else self.outcome
        return f"{self.name}, {outcome}: {self.detail}"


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
    # The likeliest cause, one next step, and the warnings that are rival diagnoses.
    _brief: tuple[str, str, tuple[str, ...]] | None = field(default=None, compare=False, repr=False)
    # For tests, which should not depend on wording. It is not saved.
    _remarks: tuple[str, ...] = field(default=(), compare=False, repr=False)

    def __str__(self) -> str:
        return "\n\n".join(filter(None, [*self._conclusion(), *self._evidence()]))

    def _conclusion(self) -> list[str]:
        verdict = f"Verdict: {self.verdict or 'none to give'}\n{wrapped(self.reason)}"
        return [verdict, wrapped(self.advice, "Next: ")]

    def _evidence(self) -> list[str]:
        return [
            bulleted("Assumed", self.assumptions),
            bulleted("Checks", list(map(str, self.checks))),
            bulleted("Warnings", self.warnings),
        ]


def diagnosis_of(findings: Findings, notices: Sequence[str] = ()) -> Diagnosis:
    """`notices` are warnings about the log itself, which reading it has already worded."""
    notes = {note.remark: note.facts for note in findings.notes}

    def said(part: str, but: str = "") -> list[str]:
        sentences = REMARKS[part].items()
        return [_filled(text, notes[key]) for key, text in sentences if key in notes.keys() - {but}]

    reason, advice = _reason_and_advice(findings, notes)
    cause, step = _cause_and_step(findings, notes)
    brief = (
        " ".join([cause, *said("asides", but="by_replay")]),
        " ".join([step, *said("advice", but="ask_the_expert")]),
        tuple(set(said("warnings")) - set(said("warnings", but="not_markov"))),
    )
    assumptions = (
        _filled(sentence, facts)
        for remark, facts in notes.items()
        for sentence in REMARKS["assumptions"].get(remark, ())
    )
    return Diagnosis(
        findings.verdict,
        " ".join([reason, *said("asides")]),
        " ".join([advice, *said("advice")]),
        tuple(dict.fromkeys(filter(None, assumptions))),
        tuple(map(_worded, findings.checks)),
        tuple(dict.fromkeys([*notices, *said("warnings")])),
        dict(findings.measures),
        tuple(
            {"name": described(subject), "supported": supported, "deficit": deficit}
            for subject, supported, deficit in findings.weighed
        ),
        _suggested_state(findings),
        findings.robust_intervals,
        brief,
        tuple(notes),
    )


def audit_sentences(notes: Sequence[Note]) -> dict[str, list[str]]:
    """By their kind, which is their table in sentences/audit.toml."""
    facts = {note.remark: note.facts for note in notes}
    return {
        kind: [_filled(text, facts[key]) for key, text in sentences.items() if key in facts]
        for kind, sentences in AUDIT.items()
    }


def kind_of_posterior(note: Note | None, markov_chain: bool) -> str:
    kind = _filled(REMARKS["posterior"][note.remark], note.facts) if note else "The method's own."
    if markov_chain:
        return kind
    return f"{kind} The draws are independent, not a Markov chain, so R-hat does not apply."


def sentences_of(code: str) -> dict[str, str]:
    return CHECKS.get(CHECKS[code].get("like"), {}) | CHECKS[code]


def _reason_and_advice(findings: Findings, notes: dict[str, Any]) -> tuple[str, str]:
    if (deciding := findings.objection) is None:
        claim = next((remark for remark in reversed(notes) if remark in REMARKS["claim"]), None)
        reason = _filled(REMARKS["claim"][claim], notes[claim]) if claim else "No check objects."
        return reason, _filled(REMARKS["next"].get(claim, "use_it"), {})
    reason, advice = _decisive(findings, notes, "advice")
    behind = "mend" in deciding.facts or deciding.code == Code.UNSEEN_INPUTS
    for check in findings.objections:
        if check.code == Code.LINEARITY and check is not deciding and not behind:
            # It may be behind the rest, unless a fault in the log is behind it.
            curved, mend = _objection(check)
            reason = f"{reason} {curved}"
            advice = f"{advice} For the curvature: {mend[0].lower()}{mend[1:]}"
    return reason, advice


def _cause_and_step(findings: Findings, notes: dict[str, Any]) -> tuple[str, str]:
    if findings.objection is None:
        return _reason_and_advice(findings, notes)
    return _decisive(findings, notes, "step")


def _decisive(findings: Findings, notes: dict[str, Any], part: str) -> tuple[str, str]:
    """What the check that decides the verdict has to say."""
    deciding, failed = findings.objection, findings.objections
    assert deciding is not None
    rejections = ", and ".join(_detail(check) for check in failed if check.code in _REJECTIONS)
    reason, advice = _objection(deciding, rejections, part)
    if "graph_route" in notes and deciding.code in _TESTS_OF_A_GRAPH:
        reason = f"The graph does not fit. {reason}"
        advice = "Fit without the graph to see which explanation the data support, then mend it."
    mimics = (check for code in _MIMICS for check in failed if check.code == code)
    if (mimic := next(mimics, deciding)) is not deciding and deciding.code in _MIMICKED:
        cause, first = _objection(mimic, part="step")
        reason = f"{cause} That can pass for other faults. {reason}"
        advice = f"{first} If that is not enough: {advice[0].lower()}{advice[1:]}"
    if deciding.facts.get("within_contexts"):
        reason = f"Even with each episode's context known: {reason}"
    return reason, advice


def _objection(check: Check, rejections: str = "", part: str = "advice") -> tuple[str, str]:
    """The reason, and the whole `advice` or its first `step`, if this check decides the verdict."""
    facts = _facts(check) | {"detail": _detail(check), "rejections": rejections}
    sentences = sentences_of(check.code)
    reason = _filled(sentences["reason"], facts)
    advice = _filled(sentences.get(part, sentences["advice"]), facts)
    if facts.get("suspect_state"):  # a missing state is then the first thing to look for
        reason = (
            "Older steps help to predict the next state, so the logged state may be incomplete, "
            f"which can pass for a delay or for inertia. {reason}"
        )
        first = "First add any state that the log lacks, such as a velocity."
        advice = first if part == "step" else f"{first} {advice}"
    return reason, advice


def _suggested_state(findings: Findings) -> tuple[str, ...] | None:
    """None from within contexts, where the state has columns that the user's log lacks."""
    facts = findings.objection.facts if findings.objection else {}
    return None if facts.get("within_contexts") else facts.get("suggested_state")


def _worded(check: Check) -> WordedCheck:
    name = sentences_of(check.code)["name"]
    return WordedCheck(**vars(replace(check, facts={})), name=name, detail=_detail(check))


def _detail(check: Check) -> str:
    if check.outcome == "skipped":
        return CHECKS["skipped"][check.facts["why"]]
    sentences = sentences_of(check.code)
    passed = sentences.get("passed", sentences["failed"])
    if "misfit" in check.facts:
        passed = sentences["faint"]
    return _filled(sentences["failed"] if check.failed else passed, _facts(check))


def _facts(check: Check) -> dict[str, Any]:
    return {**vars(check), "failed": check.failed, **check.facts}


def _filled(sentence: str, facts: Mapping[str, Any]) -> str:
    helpers = {
        "because": lambda why: _filled(REMARKS["because"][why], facts),
        "compared": lambda note: _filled(AUDIT["lead"][note.remark], note.facts),
        "advice_of": lambda code: _filled(CHECKS[code]["advice"], facts),
    }
    return template(REMARKS["phrases"].get(sentence, sentence)).render(facts, **helpers).strip()


@cache
def template(sentence: str) -> jinja2.Template:
    return _JINJA.from_string(" ".join(sentence.split()))


def _steps(count: int) -> str:
    return "one step" if count == 1 else f"{count} steps"


def described(value: Any) -> str:
    """Any fact, as a sentence shows it."""
    match value:
        case Explanation():
            return " and ".join(_parts(value)).rstrip(",") or "no confounding"
        case Route(given=given) if value.is_regression:
            plain = "plain regression (behavioural cloning)"
            return f"adjustment for {listed(given, 4)}" if given else plain
        case Route(instruments=instruments, given=given):
            held = f" given {listed(given, 4)}" if given else ""
            return f"the instruments {listed(instruments, 4)}{held}"
        case Note():
            return REMARKS["weighed"][value.remark]
        case [*names]:
            return listed(names)
    return str(value)


def _parts(explanation: Explanation) -> Iterator[str]:
    noise, habits = explanation.noise, explanation.all_habits
    has = {
        "inertia": habits.inertia,
        "an integral": habits.integral,
        "a derivative": habits.derivative,
        "limits": explanation.limits,
    }
    others = [habit for habit, present in has.items() if present]
    if habits.delays:
        delays = {delay for each in explanation.habits for delay in each.delays} - {0}
        low, high = min(delays), max(delays)
        late = f"{low} to {high} steps" if low < high else counted(high, "step")
        yield f"an expert who reacts {late} late" + (f", with {_joined(others)}," if others else "")
    elif others:
        yield f"an expert with {_joined(others)}" + "," * (len(others) > 1)
    if explanation.sensor:
        yield "a noisy sensor"
    if explanation.disturbance == "shared":
        yield "a disturbance that moves both state and action"
    if noise.offset:
        yield "an offset in each episode"
    if noise.autoregressive and noise.order:
        yield f"noise that fades gradually (ARMA({noise.autoregressive}, {noise.order}))"
    elif noise.autoregressive:
        yield f"noise that fades gradually (AR({noise.autoregressive}))"
    elif noise.order:
        yield f"noise that lasts {noise.order + 1} steps"


def _joined(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def _state(names: Sequence[str]) -> str:
    if len(names) <= 8:
        return f"state={json.dumps(names, ensure_ascii=False)}"
    return f"a state of {len(names)} columns such as {names[-1]} (suggested_state lists them)"


def _in_time(habits: Habits, demos: Demonstrations) -> str:
    if demos.step_duration is None or demos.step_duration == 1:
        return ""
    return f" ({max(habits.delays) * demos.step_duration:.3g} in the log's time)"


def _beyond(route: Route) -> str:
    return f"beyond lag {route.memory}" if route.memory else "from step to step"


_JINJA = jinja2.Environment(undefined=jinja2.StrictUndefined, finalize=described)
_JINJA.globals.update(thresholds=thresholds, objection=_objection)
_JINJA.filters.update(listed=listed, repr=repr, shown=lambda x, form=",.0f": format(x, form))
_JINJA.filters.update(earlier=lambda names: [lagged(name, 1) for name in names])
_JINJA.filters.update(counted=counted, percent=lambda share: f"{max(share, 0):.1%}")
_JINJA.filters.update(steps=_steps, state=_state, in_time=_in_time, beyond=_beyond)
