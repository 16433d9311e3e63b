"""A fit's verdict, and the evidence behind it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

Verdict = Literal["identified", "weak", "contradicted", "unidentified"]
# The verdicts under which nothing supports the fitted policy, however precise it looks.
NO_ANSWER = ("contradicted", "unidentified")
Outcome = Literal["passed", "failed", "skipped"]

# A fit runs several tests, and a false alarm from any one of them withholds a right answer.
LEVEL = 0.005


@dataclass(frozen=True)
class Check:
    """One test of the data. A skipped one says why in `detail`, and has no p-value."""

    name: str
    outcome: Outcome
    detail: str
    p_value: float | None = None

    @classmethod
    def of(cls, name: str, p_value: float, passed: str, failed: str) -> Check:
        if p_value < LEVEL:
            return cls(name, "failed", failed, float(p_value))
        return cls(name, "passed", passed, float(p_value))

    @property
    def failed(self) -> bool:
        return self.outcome == "failed"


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
    checks: tuple[Check, ...] = ()
    warnings: tuple[str, ...] = ()
    measures: dict[str, float] = field(default_factory=dict)
    explanations: tuple[dict, ...] = ()
    suggested_state: tuple[str, ...] | None = None
    robust_intervals: dict[str, dict[str, tuple[float | None, float | None]]] | None = None
