"""The verdict, as a pure function of the checks."""

from collections.abc import Iterable

from causalseq.diagnosis.check import Check, Code, Verdict

# The verdicts under which nothing supports the fitted policy, however precise it looks.
NO_ANSWER = ("contradicted", "unidentified")

# These say that the log cannot choose among linear experts, which is moot if it shows a curved one.
_AMONG_LINEAR = {Code.CONSECUTIVE_STEPS, Code.NO_RIVAL, Code.STATE_COMPLETE, Code.PROCESS_NOISE}
MISSHAPEN = (Code.LINEARITY, Code.LAW_FORM)


def verdict(checks: Iterable[Check]) -> Verdict | None:
    """`identified`, unless a check objects. None if there is no verdict to give."""
    check = objection(checks)
    return "identified" if check is None else check.code.consequence


def objection(checks: Iterable[Check]) -> Check | None:
    """The check that decides the verdict; None if none objects."""
    against = {
        check.code: check
        for check in checks
        if not check.advisory and (check.failed or check.code == Code.POSTERIOR)
    }
    first = next((code for code in Code if code in against), None)
    if first in _AMONG_LINEAR:
        first = next((code for code in MISSHAPEN if code in against), first)
    return None if first is None else against[first]
