"""Why a check decides the verdict, and what to do about it.

Besides its own facts, each sentence may use `detail`, what the check found, and `rejections`, what
all the failed tests of the fit found.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, Skip
from causalseq.diagnosis.explanation import Explanation, Habits
from causalseq.diagnosis.wording.details import detail_of, facts_of
from causalseq.diagnosis.wording.filling import Sentence, described, filled, steps
from causalseq.diagnosis.wording.remarks import name_of_weighed
from causalseq.phrases import listed
from causalseq.stats.route import Route


class Objection(NamedTuple):
    reason: Sentence
    advice: Sentence


def worded_objection(check: Check, rejections: str = "") -> tuple[str, str]:
    """The reason and the advice."""
    facts = facts_of(check) | {"detail": detail_of(check), "rejections": rejections}
    reason, advice = (filled(sentence, facts) for sentence in OBJECTIONS[check.code])
    if facts.get("suspect_state"):  # a missing state is then the first thing to look for
        reason = (
            "Older steps help to predict the next state, so the logged state may be incomplete, "
            f"which can pass for a delay or for inertia. {reason}"
        )
        advice = f"First add any state that the log lacks, such as a velocity. {advice}"
    if facts.get("within_contexts"):
        reason = f"Even with each episode's context known: {reason}"
    return reason, advice


def _state(names: Sequence[str]) -> str:
    if len(names) <= 8:
        return f"state={json.dumps(names, ensure_ascii=False)}"
    return f"a state of {len(names)} columns such as {names[-1]} (suggested_state lists them)"


def _in_time(habits: Habits, demos: Demonstrations) -> str:
    if demos.step_duration is None or demos.step_duration == 1:
        return ""
    return f" ({max(habits.delays) * demos.step_duration:.3g} in the log's time)"


def _habits(explanation: Explanation, demos: Demonstrations, **_: Any) -> str:
    habits = explanation.habits
    cause = f"A delay{_in_time(habits, demos)}" if habits.delays else "Inertia"
    return (
        f"The log is explained by {described(explanation)}. {cause} is not confounding, but no "
        "policy of the present state alone can match it."
    )


def _tie_advice(past: Explanation | None, suggested_state: Any, **_: Any) -> str:
    advice = "Declare the graph that you believe, or record a log whose states are also disturbed."
    if past is None:
        return advice
    use = _state(suggested_state)
    return f"If you believe in {described(past)}, use {use}. Otherwise: {advice.lower()}"


def _unexplained(
    nearest: Explanation, hints: Sequence[Habits], demos: Demonstrations, **_: Any
) -> str:
    signs = (
        " The last action helps to predict the next, as inertia would cause."
        if hint.inertia
        else " Earlier states predict the action better than the present one, as a delay of "
        f"{steps(max(hint.delays))}{_in_time(hint, demos)} would cause."
        for hint in hints
    )
    return (
        "No explanation that was tried accounts for the log, and at no lag does the noise clearly "
        f"end. The nearest is {described(nearest)}, and the data reject it.{''.join(signs)}"
    )


def _unexplained_advice(
    nearest: Explanation, hints: Sequence[Habits], demos: Demonstrations, **_: Any
) -> str:
    look = "for a state that is missing, or split the log where the expert's behaviour changes."
    if hints:
        options = (
            f"{_state(h.state(demos))} for {'inertia' if h.inertia else 'the delay'}" for h in hints
        )
        return f"Try {', or '.join(options)}. Failing that: look {look}"
    if not nearest.finite and not nearest.habits:
        look += " If the episodes were cut from a running process, try Adjustment."
    if demos.episodes > 1:
        look += " If the expert saw something that differs by episode, try Deconfounded."
    return f"Look {look}"


def _wrong_lag(route: Route, cause: Check | None, needed: int, rejections: str, **_: Any) -> str:
    rejected = f"The data reject {described(route)}: {rejections}. " if rejections else ""
    too_near = f"Only states from {needed} or more steps earlier are free of the noise."
    return rejected + (worded_objection(cause)[0] if cause else too_near)


def _hidden_inputs(names: Sequence[str], rewarded: bool, safe: Any, **_: Any) -> str:
    reason = (
        f"The expert acts on {listed(names)}, which the log lacks. It has no policy over the "
        "logged state to be near, so there is no posterior or verdict to give."
    )
    if not rewarded:
        return reason
    clone = "no clone is sure to earn"
    if safe is not None:
        clone = f"a clone that reads {listed(safe) or 'nothing'} earns"
    return f"{reason} By the graph, {clone} the expert's reward."


def _explore(online: bool, **_: Any) -> str:
    if online:
        return "Raise Deconfounded(explore=...), or pass expert= too and use DAgger."
    return "Pass env=, and Deconfounded will explore. Or record an expert who sometimes errs."


_ACT = "With an environment, use GAIL."
_MORE_EPISODES = "Record more episodes."
_LONGER_EPISODES = "Record longer episodes, or declare the graph that you believe."
_MORE_DATA = "Record more episodes, from more varied starting states, or fit a smaller policy."
_DISTURB = (
    "Record a log in which something other than the actions also disturbs the state, or record the "
    "disturbance itself."
)
_RECORD = (
    "Record what the expert sees, or a state that it moves. No further access makes up for it."
)
_ROUTE_REJECTED = Objection("The data reject {route}: {rejections}.", "Try a longer lag.")
_MODEL_REJECTED = Objection(
    "The data reject a model of {explanation}: {rejections}.",
    "Use Auto to find what explains the log, or DoubIL, which assumes less.",
)
_CONTEXT_REJECTED = Objection(
    "A constant context does not explain this log: {detail}. What the expert sees may change "
    "within an episode, or it may have a memory.",
    "Learn with policy=Recurrent() by GAIL, which needs env=, or by DAgger, which also needs "
    "expert=.",
)
_NO_POSTERIOR = {
    Skip.MEMORY: Objection(
        "A log cannot tell an expert who remembers from one who sees something that the log "
        "lacks, and a clone of the second takes its own past actions for evidence. So a clone "
        "with memory has no posterior or verdict to give.",
        f"Measure it with causalseq.evaluate, not on held-out logs. {_ACT}",
    ),
    Skip.POLICY_CLASS: Objection(
        "Nothing in the log speaks against cloning, but this policy class has no posterior for "
        "discrete actions, and so no verdict to give.",
        "Measure it with causalseq.evaluate. A table or a small linear policy has a posterior.",
    ),
    Skip.ONLINE: Objection(
        "A fit that learns by acting has no posterior or verdict to give.",
        "Measure the policy in the environment with causalseq.evaluate.",
    ),
}

OBJECTIONS = {
    Code.GRAPH_ROUTE: Objection(
        lambda method, other_route, account, **_: (
            f"The graph does not support {method}. "
            * other_route
            + f"{account} The policy and intervals given are behavioural cloning's, and assume no "
            "confounding."
        ),
        lambda other_route, **_: (
            "Use Auto, which takes the graph's own route."
            if other_route
            else "Record the variable that confounds the log, or an instrument; or learn with env=."
        ),
    ),
    Code.GRAPH_ALLOWS_CLONING: Objection(
        lambda account, given_context=False, **_: (
            f"The graph confounds the log by more than a constant context. {account}"
            if given_context
            else f"The graph does not support cloning. {account}"
        ),
        "Instruments need continuous actions with additive noise, and a Linear or MLP policy.",
    ),
    Code.EXPERT_INPUTS_LOGGED: Objection(
        _hidden_inputs,
        lambda safe, **_: (
            f"From the log alone, use Deconfounded for a context that lasts an episode. {_ACT}"
            if safe is None
            else "Clone from exactly those inputs: any other may spoil that."
        ),
    ),
    Code.INDEPENDENT_ROWS: Objection(
        "It has no time index, so it takes the rows for independent, but {detail}.",
        "Give the graph a time index.",
    ),
    Code.DECLARED_PROCESS_NOISE: Objection(
        "Only the process noise in the graph tells its fading noise from the policy, and in this "
        "log the last state and action fix the next state.",
        _DISTURB,
    ),
    Code.CONSECUTIVE_STEPS: Objection(
        "The log has too few consecutive steps to show whether anything confounds it.",
        _LONGER_EPISODES,
    ),
    Code.EXPLAINED: Objection(_unexplained, _unexplained_advice),
    Code.NO_RIVAL: Objection(
        "Two explanations fit the log equally well and give different policies: {first}, or "
        "{second}. The data cannot tell which is true.",
        _tie_advice,
    ),
    Code.NO_HABITS: Objection(
        _habits,
        lambda suggested_state, **_: (
            f"Read the log again with {_state(suggested_state)}, and fit that."
        ),
    ),
    Code.PROCESS_NOISE: Objection(
        lambda adjusting=False, **_: (
            "The last state and action fix the state, or some direction of it, so holding them "
            "fixed leaves nothing to learn from there."
            if adjusting
            else "The noise fades gradually (it is autoregressive), and the dynamics add none of "
            "their own. Then several policies, each with its own noise, produce the same log."
        ),
        _DISTURB,
    ),
    Code.STATE_COMPLETE: Objection(
        "The residuals look like noise that fades gradually, but the states are not Markov. A "
        "missing state or a noisy sensor looks the same, and gives a different policy.",
        "Add the missing state. If there is none, declare the graph that you believe.",
    ),
    Code.INSTRUMENTS_EXIST: Objection(
        lambda subject, **_: (
            f"The log is explained by {name_of_weighed(subject)}, under which no earlier state is "
            "an instrument."
        ),
        "Use Auto or NoiseModel, which allow for that.",
    ),
    Code.RANK: Objection(
        "In this log, the use of {route} leaves only {statistic:.0f} of the state's {needed} "
        "directions to learn from. In the others, the policy given is behavioural cloning's.",
        "Record more instruments, or a log whose states are each disturbed.",
    ),
    Code.INSTRUMENT_STRENGTH: Objection(
        "The instruments (earlier states, unless a graph names others) hardly predict some "
        "combination of the present states, so the gain on it is mostly guesswork, even if each "
        "state alone is well predicted.",
        "Use the nearest valid lag, drop state columns that nearly repeat others, or record more "
        "episodes.",
    ),
    Code.OVERIDENTIFICATION: _ROUTE_REJECTED,
    Code.RESIDUAL_AUTOCORRELATION: _ROUTE_REJECTED,
    Code.LAG_VALID: Objection(
        _wrong_lag,
        lambda cause, needed, **_: (
            worded_objection(cause)[1]
            if cause
            else f"Use Auto, or DoubIL(lag={needed}) (--lag {needed})."
        ),
    ),
    Code.LAG_TESTED: Objection(
        "The log has too few consecutive steps to test how long its noise lasts.", _LONGER_EPISODES
    ),
    Code.INNOVATIONS: _MODEL_REJECTED,
    Code.HAUSMAN: _MODEL_REJECTED,
    Code.POSTERIOR_PREDICTIVE: _MODEL_REJECTED,
    Code.FRESH_OPENINGS: Objection(
        "The log has many gaps, or its episodes look cut from a longer run. Noise has then already "
        "moved the state where each stretch opens, which biases this noise model.",
        "Use DoubIL or Adjustment, which that does not mislead, or record longer stretches.",
    ),
    Code.EPISODE_LENGTH: Objection(
        "The episodes are too short to test a model of {explanation}.",
        "Record longer episodes, or use Adjustment.",
    ),
    Code.SAMPLER: Objection(
        "The sampler did not settle: {detail}.",
        "Use the default sampler, or a simpler model of the noise.",
    ),
    Code.MARKOV: Objection(
        "Adjustment needs exactly measured Markov states, and older steps help to predict these.",
        "Use Auto or DoubIL, which a noisy sensor does not mislead.",
    ),
    Code.LINEARITY: Objection(
        "The expert looks nonlinear: {detail}, which a linear policy cannot follow.",
        "Fit with policy=MLP() (--policy mlp), or derive the nonlinear terms as state columns.",
    ),
    Code.LINEAR_LOGITS: Objection(
        "The expert's logits are not linear in the state: {detail}.",
        lambda contexts=False, **_: (
            "Add the curves as state columns, or learn with policy=Recurrent() by GAIL or DAgger."
            if contexts
            else "Fit by BC with policy=MLP() or Tabular()."
        ),
    ),
    Code.PAST_ADDS_NOTHING: Objection(
        "Earlier steps predict the action beyond the state. Either the expert remembers, or it "
        "sees something that the log lacks, or its noise lasts.",
        "If it remembers, use history= or Recurrent(). If it sees a hidden context, cloning the "
        f"history fails when deployed: use Deconfounded. {_ACT}",
    ),
    Code.STEADY_EXPERT: Objection(
        "The expert changes within an episode: {detail}.",
        "If it learns or tires, keep the steps in which it has settled. If it acts on the time, "
        "make that a state column.",
    ),
    Code.NO_ECHO: Objection(
        "The state shows the last action ({names}), which nearly predicts the next. An expert with "
        "inertia and one who reacts to something that the log lacks explain that equally well, and "
        "need different policies.",
        "Pass graph= if you know which it is, or leave those columns out.",
    ),
    Code.HELD_OUT_STRENGTH: Objection(
        "On held-out episodes the first stage does not predict some direction of the state, or the "
        "policy's curvature. There the policy falls back toward behavioural cloning, and keeps "
        "whatever bias cloning has.",
        "Give more demonstrations, fewer state columns, or stronger instruments.",
    ),
    Code.MOMENT_VIOLATION: Objection(
        "No network was found that meets the moment conditions: the game's value stays above zero. "
        "Either the instruments are not valid, or the network cannot represent the expert.",
        "Try a further lag, or a larger network such as MLP(width=128, depth=3).",
    ),
    Code.CAPACITY: Objection(
        "The log shows a shape that a standard network finds and your module did not take. What it "
        "misses can also pass for confounding.",
        "Use a larger module, or compare with policy=MLP().",
    ),
    Code.CONTEXT_IN_GRAPH: Objection(
        "The expert differs between episodes, and the graph has no hidden context.",
        "Add a latent constant, as in c -> {{s[t] a[t]}}.",
    ),
    Code.CONTEXT_MOVES_STATES: Objection(
        "In the graph the context only shows in the expert's actions.", _RECORD
    ),
    Code.CONSTANT_CONTEXT: _CONTEXT_REJECTED,
    Code.MEMORYLESS_EXPERT: _CONTEXT_REJECTED,
    Code.EXPLORATION: Objection(
        "The expert acts on a hidden context with {contexts} values, and does not explore enough. "
        "A learner must guess at first, and {statistic:.0%} of its wrong guesses are actions whose "
        "outcome in that context the data never show.",
        _explore,
    ),
    Code.CONTEXTS_DISTINCT: Objection(
        "The expert acts on a hidden context with {contexts} values, and nothing in the states "
        "tells them apart. The policy is the average of their experts.",
        lambda seldom, online, **_: _explore(online) if seldom else _RECORD,
    ),
    Code.EPISODE_COUNT: Objection(
        "A context shows only between episodes, and the log has {statistic:.0f}.", _MORE_EPISODES
    ),
    Code.FEW_CONTEXTS: Objection(
        "The log needs {statistic:.0f} contexts or more, so the context may be continuous.",
        "With env= and expert=, DAgger learns any kind of context.",
    ),
    Code.CONTEXTS_RECUR: Objection(
        "{statistic:.0f} of the {contexts} contexts occur in one episode only, so the log has "
        "probably missed others.",
        _MORE_EPISODES,
    ),
    Code.AMPLE_EXPLORATION: Objection(
        "The expert seldom explores: {statistic:.0%} of a learner's wrong guesses are actions that "
        f"the data show fewer than {thresholds.FEW_TRIES} times in that context.",
        _explore,
    ),
    Code.CONTEXT_FOUND: Objection(
        "A hidden context was declared, but the log shows none that changes how the expert acts, "
        "so the policy is a plain clone. A state that the actions move can stand in for one.",
        "Record more episodes. Or pass env= and expert=, and use DAgger with policy=Recurrent().",
    ),
    Code.STEP_COUNT: Objection(
        "With {statistic:,.0f} steps, the tests could miss confounding and the intervals are "
        "rough. This policy needs at least {needed:,}.",
        _MORE_DATA,
    ),
    Code.PRECISION: Objection("The data do not pin the policy down: {detail}.", _MORE_DATA),
    Code.POSTERIOR: Objection(
        lambda why, **_: str(_NO_POSTERIOR[why].reason),
        lambda why, **_: str(_NO_POSTERIOR[why].advice),
    ),
}
