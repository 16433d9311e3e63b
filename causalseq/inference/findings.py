"""The verdicts that the data can lead to, each with its reason and next step in plain words."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace

from causalseq.data import Demonstrations
from causalseq.inference.diagnosis import Check, Diagnosis
from causalseq.inference.explanation import Explanation

INSTRUMENTS_ONLY = "short-lived noise that only instruments can remove"
ADJUSTMENT_ONLY = "noise with no clear end"
SEES_STATE = "The expert acts on the state columns, and on nothing else that moves them."
NOT_MARKOV = (
    "The states are not Markov: older steps help to predict the next state. Either a state is "
    "missing from the log (velocity, if only position is there) or a sensor is noisy. If the "
    "expert used a missing state, record it, or add earlier values such as x[t-1] to the state."
)
_USE_IT = (
    "Check that the assumptions below are true of your system. Then use fit.policy, or the command "
    "causalseq predict."
)
_NO_SHORTCUT = "The noise reaches later states only through the logged actions."


def explained(explanation: Explanation) -> Diagnosis:
    if explanation.size:
        reason = (
            f"The log is explained by {explanation}. That noise has already moved the state when "
            "the expert acts, which misleads behavioural cloning. This fit allows for it."
        )
    else:
        reason = (
            "The log is not confounded, as far as it can show: the noise in the actions does not "
            "last from one step to the next, so behavioural cloning is right."
        )
    assumed = f"The simplest explanation that fits is the true one: {explanation}."
    return Diagnosis("identified", reason, _USE_IT, (assumed, SEES_STATE, _NO_SHORTCUT))


def found(explanation: Explanation, demos: Demonstrations) -> Diagnosis:
    """`explained`, by the data's own choice. A last action among the states narrows that choice."""
    diagnosis = explained(explanation)
    if not any(f"{name}[t-1]" in demos.state_names for name in demos.action_names):
        return diagnosis
    inertia = "The expert has inertia. Noise that fades gradually can produce the same log."
    return replace(diagnosis, assumptions=(*diagnosis.assumptions, inertia))


def unconfounded() -> Diagnosis:
    return replace(explained(Explanation()), assumptions=("Nothing confounds the log.", SEES_STATE))


def with_incomplete_state(diagnosis: Diagnosis) -> Diagnosis:
    """A missing state can pass for delay or inertia, so it is the first thing to look for."""
    return replace(
        diagnosis,
        reason="Older steps help to predict the next state, so the logged state may be incomplete, "
        f"which can pass for a delay or for inertia. {diagnosis.reason}",
        advice=f"First add any state that the log lacks, such as a velocity. {diagnosis.advice}",
    )


def assumed(explanation: Explanation, checks: Sequence[Check]) -> Diagnosis:
    """The verdict on a noise model that was named rather than found."""
    if failed := [check.detail for check in checks if check.failed]:
        reason = f"The data reject a model of {explanation}: {', and '.join(failed)}."
        advice = "Use Auto to find what explains the log, or DoubIL, which assumes less."
        return Diagnosis("contradicted", reason, advice, checks=tuple(checks))
    assumptions = (f"The model is right: {explanation}.", SEES_STATE, _NO_SHORTCUT)
    return replace(explained(explanation), assumptions=assumptions, checks=tuple(checks))


def with_sensor(explanation: Explanation) -> Diagnosis:
    noise = f"{explanation}" if explanation.size else "white noise in the actions"
    return Diagnosis(
        "identified",
        f"The log is explained by a noisy sensor and {noise}. This fit allows for both.",
        _USE_IT,
        (
            f"The dynamics are linear, the sensor's noise is white, and there is {noise}.",
            "The expert acts on the true state that the sensor measures.",
        ),
    )


def instruments_only(lag: int, sensor: bool) -> Diagnosis:
    cause = (
        "as a noisy sensor would do" if sensor else "as a disturbance that acts on both would do"
    )
    return Diagnosis(
        "identified",
        f"Something in the recorded state is also in the action's noise, {cause}, and that "
        f"can mislead behavioural cloning. It is gone after {_steps(lag)}, so this fit uses "
        "only the part of the state that was predictable from that long before.",
        _USE_IT,
        (noise_ends(lag), SEES_STATE),
    )


def at_lag(lag: int) -> Diagnosis:
    return Diagnosis(
        "identified",
        f"This fit uses only the part of the state that was predictable {_steps(lag)} before, "
        "which later noise cannot have touched. The data do not reject that lag.",
        _USE_IT,
        (noise_ends(lag), SEES_STATE),
    )


def by_graph(route: str, tested: bool) -> Diagnosis:
    test = "the data do not reject that" if tested else "the data offer no test of that"
    return Diagnosis(
        "identified",
        f"The graph identifies the policy by {route}, and {test}.",
        _USE_IT,
        ("The declared graph is right.",),
    )


def by_adjustment() -> Diagnosis:
    return Diagnosis(
        "identified",
        "This fit holds the previous state and action fixed, and learns from the fresh noise that "
        "the dynamics add to the state.",
        _USE_IT,
        ("The states are measured exactly, and their fresh noise is not the action's.", SEES_STATE),
    )


def noise_ends(lag: int) -> str:
    return f"The action's noise is unrelated to the state {_steps(lag)} before, and earlier."


def reads_past(explanation: Explanation, demos: Demonstrations) -> Diagnosis:
    cause = f"A delay{_in_time(explanation, demos)}" if explanation.delays else "Inertia"
    return Diagnosis(
        "contradicted",
        f"The log is explained by {explanation}. {cause} is not confounding, but no policy of the "
        "present state alone can match it.",
        f"Read the log again with {_state(explanation, demos)}, and fit that.",
        suggested_state=explanation.state(demos),
    )


def tie(first: Explanation, second: Explanation, demos: Demonstrations) -> Diagnosis:
    advice = "Declare the graph that you believe, or record a log whose states are also disturbed."
    past = next((e for e in (first, second) if e.reads_past), None)
    if past:
        advice = f"If you believe in {past}, use {_state(past, demos)}. Otherwise: {advice.lower()}"
    return Diagnosis(
        "unidentified",
        f"Two explanations fit the log equally well and give different policies: {first}, or "
        f"{second}. The data cannot tell which is true.",
        advice,
        suggested_state=past.state(demos) if past else None,
    )


def fading_with_exact_dynamics() -> Diagnosis:
    return Diagnosis(
        "unidentified",
        "The noise fades gradually (it is autoregressive), and the dynamics add none of their own. "
        "Then several policies, each with its own noise, produce the same log.",
        "Record a log in which something other than the actions also disturbs the state, or record "
        "the disturbance itself.",
    )


def fading_or_missing_state() -> Diagnosis:
    return Diagnosis(
        "unidentified",
        "The residuals look like noise that fades gradually, but the states are not Markov. A "
        "missing state or a noisy sensor looks the same, and gives a different policy.",
        "Add the missing state. If there is none, declare the graph that you believe.",
    )


def biased_by_cuts() -> Diagnosis:
    return Diagnosis(
        "weak",
        "The log has many gaps, or its episodes look cut from a longer run. Noise has then already "
        "moved the state where each stretch opens, which biases this noise model.",
        "Use DoubIL or Adjustment, which that does not mislead, or record longer stretches.",
    )


def too_short_for(explanation: Explanation) -> Diagnosis:
    return Diagnosis(
        "weak",
        f"The episodes are too short to test a model of {explanation}.",
        "Record longer episodes, or use Adjustment.",
    )


def no_history() -> Diagnosis:
    return Diagnosis(
        "unidentified",
        "The log has too few consecutive steps to show whether anything confounds it.",
        "Record longer episodes, or declare the graph that you believe.",
    )


def unexplained(
    nearest: Explanation, hints: Sequence[Explanation], demos: Demonstrations
) -> Diagnosis:
    """`hints` are the delay and the inertia that fit better than any short noise, best first."""
    reason = (
        "No explanation that was tried accounts for the log, and at no lag does the noise clearly "
        f"end. The nearest is {nearest}, and the data reject it."
    )
    advice = (
        "Look for a state that is missing, or split the log where the expert's behaviour changes."
    )
    if not hints and not nearest.finite and not nearest.reads_past:
        advice += " If the episodes were cut from a running process, try Adjustment."
    if not hints and demos.episodes > 1:
        advice += " If the expert saw something that differs by episode, try Deconfounded."
    for hint in hints:
        reason += (
            " The last action helps to predict the next, as inertia would cause."
            if hint.inertia
            else " Earlier states predict the action better than the present one, as a delay of "
            f"{_steps(max(hint.delays))}{_in_time(hint, demos)} would cause."
        )
    if hints:
        options = (
            f"{_state(h, demos)} for {'inertia' if h.inertia else 'the delay'}" for h in hints
        )
        advice = f"Try {', or '.join(options)}. Failing that: {advice[0].lower()}{advice[1:]}"
    state = hints[0].state(demos) if hints else None
    return Diagnosis("contradicted", reason, advice, suggested_state=state)


def _state(explanation: Explanation, demos: Demonstrations) -> str:
    names = explanation.state(demos)
    if len(names) <= 8:
        return f"state={json.dumps(names, ensure_ascii=False)}"
    return f"a state of {len(names)} columns such as {names[-1]} (suggested_state lists them)"


def _in_time(explanation: Explanation, demos: Demonstrations) -> str:
    if demos.step_duration in (None, 1):
        return ""
    return f" ({max(explanation.delays) * (demos.step_duration or 1):.3g} in the log's time)"


def _steps(count: int) -> str:
    return "one step" if count == 1 else f"{count} steps"
