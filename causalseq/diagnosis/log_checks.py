"""The faults that reading found in a log, as checks that come before a method's own."""

from collections.abc import Sequence
from dataclasses import replace

from causalseq.data.demonstrations import Fault
from causalseq.diagnosis.check import Code, failure
from causalseq.diagnosis.findings import Findings

_OVERRULING = (Code.WILD_CELLS, Code.ACTION_COPIES_STATE)


def after_faults(findings: Findings, faults: Sequence[Fault], harmless: set[Code]) -> Findings:
    """The findings with the faults first. A `harmless` one is shown, and decides nothing."""
    checks = {
        fault.kind: replace(
            failure(Code(fault.kind), finding=fault.finding, mend=fault.advice),
            advisory=fault.kind in harmless,
        )
        for fault in reversed(faults)
    }
    first = tuple(reversed(checks.values()))
    found = Findings(first)
    return found if overruled(found) else replace(findings, checks=(*first, *findings.checks))


def overruled(findings: Findings) -> bool:
    """Whether what the method explained is a fault of the log, and not the expert."""
    return any(check.code in _OVERRULING and not check.advisory for check in findings.checks)
