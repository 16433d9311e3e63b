"""A check: one test of a log, as a stable code and numbers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from typing import Any, Literal

from causalseq.diagnosis import thresholds
from causalseq.stats.significance import Significance

Outcome = Literal["passed", "failed", "skipped"]


class Code(StrEnum):
    """Each names what must hold for the check to pass. Saved runs store them, so none changes."""

    # What a declared graph allows
    GRAPH_ROUTE = auto()
    GRAPH_ALLOWS_CLONING = auto()
    EXPERT_INPUTS_LOGGED = auto()
    INDEPENDENT_ROWS = auto()
    DECLARED_PROCESS_NOISE = auto()
    # The weighing of explanations
    CONSECUTIVE_STEPS = auto()
    EXPLAINED = auto()
    NO_RIVAL = auto()
    NO_HABITS = auto()
    PROCESS_NOISE = auto()
    STATE_COMPLETE = auto()
    # Instruments
    INSTRUMENTS_EXIST = auto()
    RANK = auto()
    INSTRUMENT_STRENGTH = auto()
    OVERIDENTIFICATION = auto()
    RESIDUAL_AUTOCORRELATION = auto()
    LAG_VALID = auto()
    LAG_TESTED = auto()
    # Noise models
    INNOVATIONS = auto()
    HAUSMAN = auto()
    FRESH_OPENINGS = auto()
    EPISODE_LENGTH = auto()
    POSTERIOR_PREDICTIVE = auto()
    SAMPLER = auto()
    # The form of the plant and of the expert
    MARKOV = auto()
    LINEARITY = auto()
    LINEAR_LOGITS = auto()
    PAST_ADDS_NOTHING = auto()
    STEADY_EXPERT = auto()
    NO_ECHO = auto()
    # Networks
    HELD_OUT_STRENGTH = auto()
    MOMENT_VIOLATION = auto()
    CAPACITY = auto()
    # Hidden contexts
    CONTEXT_IN_GRAPH = auto()
    CONTEXT_MOVES_STATES = auto()
    CONSTANT_CONTEXT = auto()
    MEMORYLESS_EXPERT = auto()
    EXPLORATION = auto()
    CONTEXTS_DISTINCT = auto()
    EPISODE_COUNT = auto()
    FEW_CONTEXTS = auto()
    CONTEXTS_RECUR = auto()
    AMPLE_EXPLORATION = auto()
    CONTEXT_FOUND = auto()
    # The posterior
    STEP_COUNT = auto()
    PRECISION = auto()
    POSTERIOR = auto()


class Skip(Enum):
    """Why a check could not be computed."""

    FEW_STEPS = auto()
    FEW_BLOCKS = auto()
    EXACTLY_IDENTIFIED = auto()
    NO_INSTRUMENT = auto()
    WEAK_INSTRUMENT = auto()
    LAGGED_STATE = auto()
    NONLINEAR_DYNAMICS = auto()
    ONE_CONTEXT = auto()
    MEMORY = auto()
    POLICY_CLASS = auto()
    ONLINE = auto()


@dataclass(frozen=True)
class Check:
    """One test of the log, or of the fit. A number that it does not have is None.

    Attributes:
        code: Which check it is, such as `"overidentification"`.
        outcome: `passed`, `failed` or `skipped`.
        statistic: The test statistic, or the figure that was held against a threshold.
        p_value: Corrected for the number of actions or states that were tested.
        effect_size: How large the departure is, whatever its significance.
        advisory: Whether it is only shown, because this fit does not rest on what it tests.
    """

    code: Code
    outcome: Outcome
    statistic: float | None = None
    p_value: float | None = None
    effect_size: float | None = None
    advisory: bool = False
    # What its sentences need, such as the names of columns.
    facts: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)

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


def tested(code: Code, result: Significance | None, **facts: Any) -> Check:
    """The check that fails if `result` is significant. None stands for too short a log."""
    if result is None:
        return skipped(code, Skip.FEW_BLOCKS)
    return judged(code, result.p_value >= thresholds.LEVEL, *result, **facts)


def failure(code: Code, statistic: float | None = None, **facts: Any) -> Check:
    """A check that is worth listing only when it fails."""
    return judged(code, False, statistic, **facts)


def skipped(code: Code, why: Skip) -> Check:
    return Check(code, "skipped", facts={"why": why})


def advisory(check: Check) -> Check:
    return replace(check, advisory=True)
