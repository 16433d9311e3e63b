"""Each check's name, the question that it asks, and what it found."""

from __future__ import annotations

from typing import Any, NamedTuple

from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, Skip
from causalseq.diagnosis.wording.filling import Sentence, filled


class Detail(NamedTuple):
    """`passed` is left out if the check is listed only when it fails, or reads the same."""

    name: str
    failed: Sentence
    passed: Sentence | None = None
    question: str = ""


def detail_of(check: Check) -> str:
    if check.outcome == "skipped":
        return _SKIPS[check.facts["why"]]
    detail = DETAILS[check.code]
    return filled(
        detail.failed if check.failed else detail.passed or detail.failed, facts_of(check)
    )


def facts_of(check: Check) -> dict[str, Any]:
    return {"statistic": check.statistic, "effect_size": check.effect_size, **check.facts}


def _strength(statistic: float, effect_size: float, **_: Any) -> str:
    if not effect_size:
        return "some combination of the states is not moved at all"
    shown = "over 10,000" if statistic > 1e4 else f"{statistic:,.1f}"
    return (
        f"the first-stage F is {shown} in the weakest direction ({thresholds.FIRST_STAGE_F} is "
        f"needed); kappa is {1 / effect_size:.3g}"
    )


def _autocorrelation(finding: str) -> Sentence:
    return lambda route, **_: (
        f"the residuals {finding} "
        + (f"beyond lag {route.memory}" if route.memory else "from step to step")
    )


def _logits(finding: str) -> Sentence:
    return lambda effect_size, held_out=False, **_: (
        f"curves {finding} held-out episodes better"
        if held_out
        else f"curves in the state explain a further {effect_size:.1%} of the actions' variance"
    )


DETAILS = {
    Code.GRAPH_ROUTE: Detail("Route", "the graph gives this method none"),
    Code.GRAPH_ALLOWS_CLONING: Detail("Route", "the graph confounds cloning"),
    Code.EXPERT_INPUTS_LOGGED: Detail("Expert's inputs", "the log lacks {names}"),
    Code.INDEPENDENT_ROWS: Detail("Independent rows", _autocorrelation("stay correlated")),
    Code.DECLARED_PROCESS_NOISE: Detail("Process noise", "the graph has some, and the log none"),
    Code.CONSECUTIVE_STEPS: Detail("Consecutive steps", "too few to weigh any explanation"),
    Code.EXPLAINED: Detail("Explanation", "none that was tried is supported"),
    Code.NO_RIVAL: Detail("Rival explanation", "another fits as well, with a different policy"),
    Code.NO_HABITS: Detail("Present state", "the expert also acts on the past"),
    Code.PROCESS_NOISE: Detail("Process noise", "the last state and action fix the next state"),
    Code.STATE_COMPLETE: Detail("Complete state", "a missing state could pass for fading noise"),
    Code.INSTRUMENTS_EXIST: Detail("Valid instruments", "no earlier state is one"),
    Code.RANK: Detail(
        "Rank condition", "the route moves {statistic:.0f} of the state's {needed} directions"
    ),
    Code.INSTRUMENT_STRENGTH: Detail(
        "Joint instrument strength",
        _strength,
        question="Do the instruments excite every direction of the state?",
    ),
    Code.OVERIDENTIFICATION: Detail(
        "Over-identification",
        "further instruments point to a different policy",
        "further instruments agree with this policy",
        "Do other stretches of the past give the same policy?",
    ),
    Code.RESIDUAL_AUTOCORRELATION: Detail(
        "Residual autocorrelation",
        _autocorrelation("stay correlated"),
        _autocorrelation("show no correlation"),
        "Does the noise die out when the fit assumes it does?",
    ),
    Code.LAG_VALID: Detail("Valid lag", "the weighing of explanations does not support it"),
    Code.LAG_TESTED: Detail("Tested lag", "no test of it could be computed"),
    Code.INNOVATIONS: Detail(
        "White innovations",
        "recent states or actions predict the innovations",
        "nothing recent predicts the innovations",
        "Is the noise model's prediction error white?",
    ),
    Code.HAUSMAN: Detail(
        "Hausman's test",
        "instruments give a different estimate",
        "instruments give the same estimate",
        "Does a method that assumes less give the same policy?",
    ),
    Code.FRESH_OPENINGS: Detail("Fresh episodes", "many stretches open in the middle of the noise"),
    Code.EPISODE_LENGTH: Detail("Episode length", "the longest has {statistic:.0f} steps in a row"),
    Code.POSTERIOR_PREDICTIVE: Detail(
        "Posterior predictive",
        "simulated noise lacks the residuals' autocorrelation",
        "simulated noise has the residuals' autocorrelation",
        "Do logs that the model simulates look like this one?",
    ),
    Code.SAMPLER: Detail(
        "Sampler",
        "R-hat is at most {statistic:.3f}, the effective sample size at least {effective:,.0f}, "
        "and {divergent} of {draws:,} draws diverged",
        question="Did the chains mix?",
    ),
    Code.MARKOV: Detail(
        "Markov states",
        "older steps help to predict {names}",
        "older steps add little to predicting the next state",
        "Is the logged state complete, and free of sensor noise?",
    ),
    Code.LINEARITY: Detail(
        "Linear expert",
        "curves in the state help to predict {names}",
        "curves in the state add little",
        "Is a straight line enough for the expert's response?",
    ),
    Code.LINEAR_LOGITS: Detail(
        "Linear expert",
        _logits("predict"),
        _logits("do not predict"),
        "Is a straight line enough for the expert's logits?",
    ),
    Code.PAST_ADDS_NOTHING: Detail(
        "The past adds nothing",
        "earlier steps explain a further {effect_size:.1%} of the actions' variance",
    ),
    Code.STEADY_EXPERT: Detail(
        "Steady expert",
        "the step's number explains a further {effect_size:.1%} of the actions' variance",
    ),
    Code.NO_ECHO: Detail("Echo", "the state shows the last action"),
    Code.HELD_OUT_STRENGTH: Detail(
        "Held-out strength",
        lambda statistic, **_: (
            f"the first stage's t is {min(statistic, 999):.1f} in the weakest direction "
            f"({thresholds.HELD_OUT_T} is needed)"
        ),
        question="Does the learned first stage predict episodes that it has not seen?",
    ),
    Code.MOMENT_VIOLATION: Detail(
        "Moment violation",
        "the instruments still predict part of the residuals",
        "the instruments predict little or nothing of the residuals",
        "Is the residual's mean zero, given the instruments?",
    ),
    Code.CAPACITY: Detail("Capacity", "the module is too simple"),
    Code.CONTEXT_IN_GRAPH: Detail("Context in the graph", "it has none"),
    Code.CONTEXT_MOVES_STATES: Detail("Context in the graph", "it moves only the actions"),
    Code.CONSTANT_CONTEXT: Detail(
        "Constant context",
        "{effect_size:.0%} of the episodes change context midway",
        "both halves of an episode point to one context",
    ),
    Code.MEMORYLESS_EXPERT: Detail(
        "Expert without memory",
        "the last step helps to predict the action",
        "the last step adds little to predicting the action",
    ),
    Code.EXPLORATION: Detail(
        "Exploration", "{statistic:.0%} of the learner's departures from the expert are untried"
    ),
    Code.CONTEXTS_DISTINCT: Detail("Distinct contexts", "the states are alike in all of them"),
    Code.EPISODE_COUNT: Detail("Episodes", "the log has {statistic:.0f}"),
    Code.FEW_CONTEXTS: Detail("Few contexts", "the search reached its limit of {statistic:.0f}"),
    Code.CONTEXTS_RECUR: Detail("Recurring contexts", "{statistic:.0f} occur only once"),
    Code.AMPLE_EXPLORATION: Detail(
        "Ample exploration", "{statistic:.0%} of the learner's departures are seldom tried"
    ),
    Code.CONTEXT_FOUND: Detail("Declared context", "the log shows none"),
    Code.STEP_COUNT: Detail("Steps", "there are {statistic:,.0f}, and {needed:,} are needed"),
    Code.PRECISION: Detail(
        "Precision",
        "the error may be {effect_size:.1%} of the actions' spread ({limit:.0%} is allowed)",
        question="Does the log pin the policy down?",
    ),
    Code.POSTERIOR: Detail("Posterior", "there is none"),
}

_SKIPS = {
    Skip.FEW_STEPS: "the log has too few steps in a row for this test",
    Skip.FEW_BLOCKS: "the log has too few long and independent stretches for this test",
    Skip.EXACTLY_IDENTIFIED: "the estimate uses up every condition that could be tested",
    Skip.NO_INSTRUMENT: "under this noise no earlier state is an instrument",
    Skip.WEAK_INSTRUMENT: "earlier states predict the present one too weakly",
    Skip.LAGGED_STATE: "the state already holds past values",
    Skip.NONLINEAR_DYNAMICS: "the dynamics are not linear",
    Skip.ONE_CONTEXT: "there is only one context",
    Skip.MEMORY: "a clone with memory has none",
    Skip.POLICY_CLASS: "this policy class has none for discrete actions",
    Skip.ONLINE: "a fit that learns by acting has none",
}
