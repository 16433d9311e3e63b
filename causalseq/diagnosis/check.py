"""A check: one test of a log, as a stable code and numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal, Self

import numpy as np

from causalseq.diagnosis import thresholds
from causalseq.stats.significance import Significance

Verdict = Literal["identified", "weak", "contradicted", "unidentified"]
Outcome = Literal["passed", "failed", "skipped"]


class Code(StrEnum):
    """Each names what must hold, and gives the verdict if it does not. Saved runs store them.

    The first to fail decides, so each stands before those whose meaning depends on it: a test of
    over-identification says nothing if the instruments are weak.
    """

    consequence: Verdict | None

    def __new__(cls, code: str, consequence: Verdict | None = None) -> Self:
        member = str.__new__(cls, code)
        member._value_, member.consequence = code, consequence
        return member

    # Does the log record what it seems to? Reading finds these, as `data.Fault`.
    WILD_CELLS = "wild_cells", "contradicted"
    ACTION_COPIES_STATE = "action_copies_state", "unidentified"
    IDLE_STEPS = "idle_steps", "contradicted"
    WRAPPED_STATE = "wrapped_state", "contradicted"
    WRAPPED_ACTION = "wrapped_action", "contradicted"
    ACTION_CUT = "action_cut", "unidentified"
    STATE_CUT = "state_cut", "unidentified"
    # Does the expert answer the state, and not the state the expert?
    STATE_BEFORE_ACTION = "state_before_action", "unidentified"
    NOT_THE_PLANT = "not_the_plant", "unidentified"
    # Is the logged action the policy's plus noise?
    GRADED_ACTION = "graded_action", "unidentified"
    UNSEEN_INPUTS = "unseen_inputs", "contradicted"
    LIMITS = "limits", "contradicted"
    DEAD_BAND = "dead_band", "contradicted"
    # Is the action a function of what was logged, or of that and a context?
    EXPERT_INPUTS_LOGGED = "expert_inputs_logged", None
    GRAPH_ALLOWS_CLONING = "graph_allows_cloning", "unidentified"
    CONTEXT_IN_GRAPH = "context_in_graph", "contradicted"
    CONTEXT_MOVES_STATES = "context_moves_states", "unidentified"
    CONSTANT_CONTEXT = "constant_context", "contradicted"
    MEMORYLESS_EXPERT = "memoryless_expert", "contradicted"
    LINEAR_LOGITS = "linear_logits", "contradicted"
    PAST_ADDS_NOTHING = "past_adds_nothing", "contradicted"
    STEADY_EXPERT = "steady_expert", "contradicted"
    NO_ECHO = "no_echo", "unidentified"
    EXPLORATION = "exploration", "unidentified"
    CONTEXTS_DISTINCT = "contexts_distinct", "unidentified"
    # Is there a route?
    GRAPH_ROUTE = "graph_route", "unidentified"
    CONSECUTIVE_STEPS = "consecutive_steps", "unidentified"
    NO_RIVAL = "no_rival", "unidentified"
    STATE_COMPLETE = "state_complete", "unidentified"
    NO_HABITS = "no_habits", "contradicted"
    NO_DRAWN_HABITS = "no_drawn_habits", "contradicted"
    DRAWN_LAGS = "drawn_lags", "contradicted"
    EXPLAINED = "explained", "contradicted"
    INSTRUMENTS_EXIST = "instruments_exist", "contradicted"
    PROCESS_NOISE = "process_noise", "unidentified"
    DECLARED_PROCESS_NOISE = "declared_process_noise", "unidentified"
    RANK = "rank", "unidentified"
    POLICY_TOLD = "policy_told", "unidentified"
    # Do the data bear it out?
    INSTRUMENT_STRENGTH = "instrument_strength", "weak"
    LAG_VALID = "lag_valid", "contradicted"
    INNOVATIONS = "innovations", "contradicted"
    HAUSMAN = "hausman", "contradicted"
    NORMAL_SHOCKS = "normal_shocks", "contradicted"
    WINDS_UP = "winds_up", "contradicted"
    FRESH_OPENINGS = "fresh_openings", "weak"
    EPISODE_LENGTH = "episode_length", "weak"
    SAMPLER = "sampler", "weak"
    OVERIDENTIFICATION = "overidentification", "contradicted"
    RESIDUAL_AUTOCORRELATION = "residual_autocorrelation", "contradicted"
    POSTERIOR_PREDICTIVE = "posterior_predictive", "contradicted"
    INDEPENDENT_ROWS = "independent_rows", "contradicted"
    MARKOV = "markov", "contradicted"
    HELD_OUT_STRENGTH = "held_out_strength", "weak"
    MOMENT_VIOLATION = "moment_violation", "contradicted"
    FIRST_STAGE_DENSITY = "first_stage_density", None
    LAG_TESTED = "lag_tested", "weak"
    ASSUMPTIONS_TESTED = "assumptions_tested", "weak"
    # Can the policy class follow the expert?
    LINEARITY = "linearity", "contradicted"
    PRIORS_AGREE = "priors_agree", "contradicted"
    LAW_FORM = "law_form", "contradicted"
    CAPACITY = "capacity", "contradicted"
    GROUPS_ALIKE = "groups_alike", "contradicted"
    # Could the user's own model have made the log?
    MODEL_MEMORY = "model_memory", "contradicted"
    MODEL_FORM = "model_form", "contradicted"
    MODEL_NOISE = "model_noise", "contradicted"
    MODEL_SIMULATIONS = "model_simulations", "contradicted"
    # Does a law's posterior hold, or a model's?
    FEW_GAPS = "few_gaps", "weak"
    EXACT_STATES = "exact_states", "weak"
    SINGLE_MODE = "single_mode", "weak"
    APPROXIMATION = "approximation", "weak"
    # Is there enough of the log?
    STEP_COUNT = "step_count", "weak"
    PRECISION = "precision", "weak"
    EPISODE_COUNT = "episode_count", "weak"
    FEW_CONTEXTS = "few_contexts", "weak"
    CONTEXTS_RECUR = "contexts_recur", "weak"
    AMPLE_EXPLORATION = "ample_exploration", "weak"
    CONTEXT_FOUND = "context_found", "weak"
    POSTERIOR = "posterior", None  # this one counts when it is skipped: there is nothing to promise


@dataclass(frozen=True)
class Check:
    """One test of the log, or of the fit. A number that it does not have is None.

    Attributes:
        code: Which check it is, such as `"overidentification"`.
        outcome: `passed`, `failed` or `skipped`.
        statistic: The test statistic, or the figure that was held against a threshold.
        p_value: Corrected for the number of actions or states that were tested.
        effect_size: How large the departure is, whatever its significance.
        advisory: Whether it is only shown, and does not count toward the verdict.
    """

    code: Code
    outcome: Outcome
    statistic: float | None = None
    p_value: float | None = None
    effect_size: float | None = None
    advisory: bool = False
    # What its sentences need, such as the names of columns.
    facts: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        Code(self.code)  # an unknown one would have no consequence

    @property
    def failed(self) -> bool:
        return self.outcome == "failed"


def judged(
    code: Code,
    passed: Any,
    statistic: float | None = None,
    p_value: float | None = None,
    effect_size: float | None = None,
    **facts: Any,
) -> Check:
    statistic, p_value, effect_size = (
        None if number is None else float(number) for number in (statistic, p_value, effect_size)
    )
    outcome: Outcome = "passed" if passed else "failed"
    return Check(code, outcome, statistic, p_value, effect_size, facts=facts)


def by_p_value(
    code: Code, result: Significance | None, level: float = thresholds.LEVEL, **facts: Any
) -> Check:
    """The check that fails if `result` is significant. None stands for too short a log."""
    if result is None:
        return skipped(code, "few_blocks")
    return judged(code, result.p_value >= level, *result, **facts)


def by_size(check: Check, shares: np.ndarray, spreads: np.ndarray) -> Check:
    """A significant departure fails only if it is large. If not, it will widen the error's bound.

    Args:
        shares: How far each action's policy may be off, in that action's standard deviations.
        spreads: Those standard deviations.
    """
    if shares.max() > thresholds.MATERIAL_DEPARTURE:
        return replace(check, outcome="failed")
    facts = {**check.facts, "misfit": shares * spreads, "share": float(shares.max())}
    return replace(check, outcome="passed", facts=facts)


def failure(code: Code, statistic: float | None = None, **facts: Any) -> Check:
    """A check that is worth listing only when it fails."""
    return judged(code, False, statistic, **facts)


def skipped(code: Code, why: str) -> Check:
    """`why` is a key of `skipped` in sentences/checks.toml."""
    return Check(code, "skipped", facts={"why": why})


def advisory(check: Check) -> Check:
    return replace(check, advisory=True)
