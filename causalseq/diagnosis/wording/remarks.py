"""The sentences of each note, by where in a diagnosis they go."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from causalseq.diagnosis.explanation import Explanation
from causalseq.diagnosis.notes import Remark
from causalseq.diagnosis.wording.details import DETAILS, detail_of
from causalseq.diagnosis.wording.filling import Sentence, described, steps
from causalseq.phrases import listed

_USE_IT = (
    "Check that the assumptions below are true of your system. Then use fit.policy, or the command "
    "causalseq predict."
)
_START_IT = "Act with agent = fit.policy.start(), and measure it with causalseq.evaluate."
_SEES_STATE = "The expert acts on the state columns, and on nothing else that moves them."
_NO_SHORTCUT = "The noise reaches later states only through the logged actions."
_NOISE_ENDS = "The action's noise is unrelated to the state {lag:steps} before, and earlier."
_SAME_ENVIRONMENT = "The environment is the one that the policy will act in."
_CONTEXT_MODEL = (
    "Each episode has one of a few contexts, and keeps it throughout.",
    "Given the context, the last state and action are all that matters for the next state.",
)


def name_of_weighed(subject: Explanation | Remark) -> str:
    """A row of the explanations that were weighed. Two routes stand there for a kind of noise."""
    routes: dict[Any, str] = {
        Remark.INSTRUMENTS_ONLY: "short-lived noise that only instruments can remove",
        Remark.ADJUSTMENT: "noise with no clear end",
    }
    return routes.get(subject) or described(subject)


def _likelihood(explanation: Explanation) -> str:
    if explanation.size:
        return (
            f"The log is explained by {described(explanation)}. That noise has already moved the "
            "state when the expert acts, which misleads behavioural cloning. This fit allows "
            "for it."
        )
    return (
        "The log is not confounded, as far as it can show: the noise in the actions does not last "
        "from one step to the next, so behavioural cloning is right."
    )


def _instruments(lag: int, explanation: Explanation | None = None) -> str:
    found = f"The log is explained by {described(explanation)}. " if explanation else ""
    return (
        f"{found}This fit uses only the part of the state that was predictable {steps(lag)} "
        "before, which later noise cannot have touched. The data do not reject that lag."
    )


def _instruments_only(lag: int, sensor: bool) -> str:
    cause = "a noisy sensor" if sensor else "a disturbance that acts on both"
    return (
        f"Something in the recorded state is also in the action's noise, as {cause} would do, and "
        f"that can mislead behavioural cloning. It is gone after {steps(lag)}, so this fit uses "
        "only the part of the state that was predictable from that long before."
    )


def _action_noise(explanation: Explanation) -> str:
    return described(explanation) if explanation.size else "white noise in the actions"


def _matched_moments(start: str, white: bool, improved: bool, unseen: int) -> str:
    noise = "white noise" if white else "the log's own sequences of residuals"
    done = f"From the fit of {start}, moments were matched online under {noise}."
    if not improved:
        return f"{done} No change brought them nearer to the expert's, so that fit stands."
    return done + " That also set the response to states that the log never shows." * bool(unseen)


def _copycat(share: float, names: Sequence[str] = ()) -> str:
    evidence = f"The expert repeats its last action in {share:.0%} of steps"
    if names:
        named = listed(list(map(repr, names)))
        evidence = f"The last action explains up to {share:.0%} of the variance of {named}"
    return (
        f"{evidence}. A policy that sees its past and is trained offline may learn the copycat "
        "shortcut of repeating itself, which scores well on held-out logs and fails when deployed. "
        "Inertia can also be real: compare with a policy that cannot see its past, in the "
        "environment, or train with DAgger."
    )


def _because(why: str) -> str:
    return f"Auto chose {{method}} because {why}."


# The reason and the advice if no check objects. The last such note of a fit counts.
CLAIMS: dict[Remark, tuple[Sentence, str]] = {
    Remark.LIKELIHOOD: (_likelihood, _USE_IT),
    Remark.SENSOR_MODEL: (
        lambda explanation: (
            f"The log is explained by a noisy sensor and {_action_noise(explanation)}. This fit "
            "allows for both."
        ),
        _USE_IT,
    ),
    Remark.INSTRUMENTS: (_instruments, _USE_IT),
    Remark.INSTRUMENTS_ONLY: (_instruments_only, _USE_IT),
    Remark.ADJUSTMENT: (
        "This fit holds the previous state and action fixed, and learns from the fresh noise that "
        "the dynamics add to the state.",
        _USE_IT,
    ),
    Remark.GRAPH_ROUTE: (
        lambda route, tested: (
            f"The graph identifies the policy by {described(route)}, and the data "
            f"{'do not reject' if tested else 'offer no test of'} that."
        ),
        _USE_IT,
    ),
    Remark.CLONE: (
        lambda tested: (
            "The state accounts for the actions, and earlier steps add nothing to it."
            if tested
            else "Nothing in the log speaks against cloning, though it can test little."
        ),
        "The policy holds at the demonstrated states. Beyond them, train with DAgger.",
    ),
    Remark.CONTEXTS: (
        "The expert acts on a hidden context with {contexts} values. The policy infers it from the "
        "states alone, and never from its own actions.",
        _START_IT,
    ),
    Remark.NO_CONTEXT: (
        "The expert acts alike in every episode, so no hidden context shows in this log.",
        _START_IT,
    ),
}

NO_CLAIM = "No check objects to this fit.", _USE_IT

ASSUMPTIONS: dict[Remark, tuple[Sentence, ...]] = {
    Remark.SIMPLEST_IS_TRUE: (
        "The simplest explanation that fits is the true one: {explanation}.",
        _SEES_STATE,
        _NO_SHORTCUT,
    ),
    Remark.MODEL_IS_TRUE: ("The model is right: {explanation}.", _SEES_STATE, _NO_SHORTCUT),
    Remark.UNCONFOUNDED: ("Nothing confounds the log.", _SEES_STATE),
    Remark.SENSOR_MODEL: (
        lambda explanation: (
            "The dynamics are linear, the sensor's noise is white, and there is "
            f"{_action_noise(explanation)}."
        ),
        "The expert acts on the true state that the sensor measures.",
    ),
    Remark.INSTRUMENTS: (_NOISE_ENDS, _SEES_STATE),
    Remark.INSTRUMENTS_ONLY: (_NOISE_ENDS, _SEES_STATE),
    Remark.ADJUSTMENT: (
        "The states are measured exactly, and their fresh noise is not the action's.",
        _SEES_STATE,
    ),
    Remark.GRAPH_ROUTE: ("The declared graph is right.",),
    Remark.CLONE: (
        "The expert acts on the logged state alone, and nothing unrecorded moves both.",
    ),
    Remark.CONTEXTS: _CONTEXT_MODEL,
    Remark.NO_CONTEXT: _CONTEXT_MODEL,
    Remark.LINEAR_GAUSSIAN: ("Continuous columns enter linearly, and have Gaussian noise.",),
    Remark.INERTIA_IS_REAL: (
        "The expert has inertia. Noise that fades gradually can produce the same log.",
    ),
    Remark.NETWORK_SUFFICES: (
        "The network can represent the expert, who has no detail too fine for this log to show. "
        "The interval of a network's error is a rule of thumb.",
    ),
    Remark.LABELLED: (_SAME_ENVIRONMENT,),
    Remark.MATCHED_TRANSITIONS: (
        _SAME_ENVIRONMENT,
        "The expert's actions carry no noise that lasts from one step to the next.",
    ),
    Remark.MATCHED_MOMENTS: ("The environment is the one that the log was recorded in.",),
}

# These follow the reason, under any verdict.
ASIDES: dict[Remark, Sentence] = {
    Remark.LEARNED_FIRST_STAGE: (
        "A linear first stage finds the instruments weak, so the learned one was tested instead."
    ),
    Remark.LABELLED: "DAgger fitted the expert's answers at {labels:,} steps of its own episodes.",
    Remark.MATCHED_TRANSITIONS: (
        "{method} matched the expert's transitions over {episodes:,} episodes of its own."
    ),
    Remark.MATCHED_MOMENTS: _matched_moments,
    Remark.CHOSE_CLASS: "It chose the policy class {name}.",
    Remark.SKIPPED_IMAGES: "The expert may also have used {names}, left out here.",
    Remark.FOR_THE_EXPERT: _because(
        "there is an expert to ask, and no confounding of the log reaches its answers"
    ),
    Remark.FOR_DECLARED_CONTEXT: _because("the graph shows a hidden context ({names})"),
    Remark.FOR_FOUND_CONTEXT: _because(
        "the episodes fall into groups, in each of which the expert acts differently"
    ),
    Remark.FOR_POLICY_CLASS: _because(
        "there is only the log, and instruments need continuous actions and a Linear or MLP policy"
    ),
    Remark.FOR_HIDDEN_STATE: _because(
        "the expert acts on {names}, which a learner must infer as it acts"
    ),
    Remark.FOR_CONFOUNDED_GRAPH: _because(
        "the graph confounds the log, and matching it online would copy the confounding"
    ),
    Remark.FOR_FEW_STATES: _because(
        "there is an environment, and few enough states to plan the way back to the expert's"
    ),
    Remark.FOR_THE_ENVIRONMENT: _because(
        "there is an environment, in which it learns from the states that it reaches itself"
    ),
    Remark.FOR_FAILED_OFFLINE_FIT: _because(
        "matching moments online rests on the offline fit, so env= alone cannot mend it"
    ),
    Remark.FOR_UNSEEN_STATES: _because(
        "there is an environment for the states that the log lacks, and it allows for any noise "
        "that lasts"
    ),
}

# This follows the advice.
ADVICE: dict[Remark, Sentence] = {
    Remark.ASK_THE_EXPERT: (
        "With env= and expert=, DAgger does not depend on the log being free of confounding."
    ),
}

WARNINGS: dict[Remark, Sentence] = {
    Remark.LARGE_CORRECTION: (
        "This policy misses the logged actions by {own:.3g}, and cloning by {cloned:.3g}. Under "
        "this verdict nothing shows that difference to be cloning's bias, whatever the intervals "
        "say. Do not deploy it untested: fit.bc may be the better policy."
    ),
    Remark.COPYCAT: _copycat,
    Remark.UNLISTED_INPUTS: (
        "In the graph the action also depends on {names}, which the state leaves out. A policy of "
        "the state alone is not the expert's whole rule."
    ),
    Remark.NOT_MARKOV: (
        "The states are not Markov: older steps help to predict the next state. Either a state is "
        "missing from the log (velocity, if only position is there) or a sensor is noisy. If the "
        "expert used a missing state, record it, or add earlier values such as x[t-1] to the state."
    ),
    Remark.NOISY_NETWORK_INPUTS: (
        "The states are noisy readings. Instruments remove that bias from a linear policy, but not "
        "from a network's curvature, and the intervals do not allow for it."
    ),
    Remark.SUBSAMPLED: (
        "The network was fitted to {used:,} of the {steps:,} steps, in stretches spread evenly "
        "over the log."
    ),
    Remark.UNSETTABLE_ENV: (
        "env was not used, because its state cannot be set. The first stage was learned from the "
        "log."
    ),
    Remark.UNSIMULATED_ROUTE: (
        "env was not used, because the instruments are not simply earlier states. The first stage "
        "was learned from the log."
    ),
    Remark.UNUSED_POLICY: "Deconfounded acts by its own belief filter, so policy= was not used.",
    Remark.UNMIXED_CHAIN: "The chains have not mixed. Leave sampler= out, or try another seed.",
    Remark.CONTEXT_UNREVEALED: (
        "By the end of an episode the states give the true context a belief of only {belief:.2f}. "
        "Until they reveal it, no learner can do as well as the expert."
    ),
    Remark.NOISE_LASTS: (
        "The expert's actions seem to carry noise that lasts. Matching then tends to the same "
        "wrong policy as cloning does. Use HybridIV, or DAgger."
    ),
    Remark.NEEDS_MEMORY: (
        "The graph shows a hidden context ({names}), which a policy without memory cannot infer. "
        "Use policy=Recurrent()."
    ),
    Remark.WEAK_START: lambda cause: (
        f"The offline start is weak. {DETAILS[cause.code].name}: {detail_of(cause)}."
    ),
    Remark.UNUSED_EXPERT: (
        "expert= was not used: it is asked about the learner's states, so pass env= too."
    ),
}

POSTERIORS: dict[Remark, Sentence] = {
    Remark.CLUSTERED_T: lambda clusters, by_episode: (
        "Student's t, from a flat prior and a normal model of the estimating equations summed "
        f"within {clusters} {'episodes' if by_episode else 'blocks of time'}."
    ),
    Remark.GAUSSIAN_AT_MAXIMUM: (
        "A Gaussian approximation at the maximum of the exact likelihood, with a covariance that "
        "is robust to shocks of varying size."
    ),
    Remark.GAUSSIAN_AT_MODE: (
        "A Gaussian approximation at the mode of the exact likelihood with weak normal priors."
    ),
    Remark.NUTS: "Draws by NUTS from the exact likelihood with weak normal priors.",
    Remark.LAST_LAYER: (
        "A Bayesian last layer on the network's features, with noise from the scores of stretches "
        "of the log, plus the error outside that layer that the learning curve implies."
    ),
    Remark.LAPLACE_LOGITS: "A Laplace approximation for the logits.",
    Remark.DIRICHLET_TABLE: "Exact Dirichlet draws by state.",
    Remark.STUDENT_TABLE: "Student's t draws of each state's mean action.",
}
