"""All that a fit found out, before any of it is put into words."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from causalseq.diagnosis.check import Check, Code, Verdict
from causalseq.diagnosis.explanation import Explanation
from causalseq.diagnosis.verdict import objection, verdict
from causalseq.stats.anderson_rubin import Bounds


class Note:
    """What a fit has to say besides its checks. It has no bearing on the verdict.

    `remark` is a key in sentences/remarks.toml, and `facts` are what its sentences need.
    """

    def __init__(self, remark: str, **facts: Any) -> None:
        self.remark, self.facts = remark, facts


class Weighed(NamedTuple):
    """An explanation, or a route that needs none, and how far its BIC trails the best."""

    subject: Explanation | Note
    supported: bool
    deficit: float | None = None


@dataclass(frozen=True)
class Findings:
    """`measures` and `robust_intervals` are as in `Diagnosis`; `weighed` gives its explanations."""

    checks: tuple[Check, ...] = ()
    notes: tuple[Note, ...] = ()
    measures: Mapping[str, float] = field(default_factory=dict)
    weighed: tuple[Weighed, ...] = ()
    robust_intervals: dict[str, dict[str, Bounds]] | None = None

    @property
    def verdict(self) -> Verdict | None:
        return verdict(self.checks)

    @property
    def objection(self) -> Check | None:
        return objection(self.checks)

    @property
    def objections(self) -> list[Check]:
        """All the failed checks that count."""
        return [check for check in self.checks if check.failed and not check.advisory]

    def failed(self, code: Code) -> bool:
        return any(check.failed and check.code == code for check in self.checks)

    def adding(self, *found: Check | Note | None, **measures: float) -> Findings:
        """With these too. Each replaces an earlier one of its kind, and None adds nothing."""
        checks = [*self.checks, *(each for each in found if isinstance(each, Check))]
        notes = [*self.notes, *(each for each in found if isinstance(each, Note))]
        return replace(
            self,
            checks=tuple({check.code: check for check in checks}.values()),
            notes=tuple({note.remark: note for note in notes}.values()),
            measures={**self.measures, **measures},
        )
