"""What a diagnosis says, as codes. Tests assert these, so that its wording is free to improve."""

from causalseq.diagnosis.verdict import objection


def cause(fit):
    """The code of the check that decided the verdict; None if none objected."""
    check = objection(fit.diagnosis.checks)
    return check and check.code


def failed(fit):
    return [check.code for check in fit.diagnosis.checks if check.failed]


def remarks(fit):
    return set(fit.diagnosis._remarks)
