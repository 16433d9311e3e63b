"""`InputError`, which refused input raises, and the refusals that several modules share."""

import difflib
from collections.abc import Iterable

from causalseq.phrases import listed


class InputError(ValueError):
    """Input was refused. The message names the cause and the fix."""


class NoSuchColumn(InputError):
    """A name is not among a table's columns."""


class TooFewSteps(InputError):
    """The log has fewer complete steps than a fit needs, each with the `reach` steps before it."""

    def __init__(self, needed: int, found: int, reach: int = 0) -> None:
        super().__init__(needed, found, reach)

    def __str__(self) -> str:
        needed, found, reach = self.args
        past = f" and the {reach} before them. Choose a nearer lag, or give" if reach else ". Give"
        return (
            f"The fit needs at least {needed} steps, and has {found} that are complete{past} more "
            "steps, or fewer state columns."
        )


class UndefinedDensity(InputError):
    """A sampler found no start at which the log has a probability."""

    def __str__(self) -> str:
        return (
            "The log's probability is undefined at every start that was tried. Check that the "
            "priors keep each scale positive and each probability between 0 and 1."
        )


class WrongModule(InputError):
    """A saved run holds the arrays of a user's module or law, and was not given one like it."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists the first few."""
    names = list(known)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from {listed(list(map(repr, names)), 12)}."


def whole_number(name: str, value: object, least: int = 1, most: int | None = None) -> int:
    """`value` as an int, refused unless it is a whole number within the bounds."""
    if hasattr(value, "__index__") and not isinstance(value, bool):
        number = value.__index__()
        if number >= least and (most is None or number <= most):
            return number
    bounds = f"of at least {least}" if most is None else f"from {least} to {most:,}"
    raise InputError(f"{name} must be a whole number {bounds}, not {value!r}.")


def check_sampler(sampler: object) -> None:
    if sampler not in (None, "nuts"):
        raise InputError(f"sampler= takes 'nuts' or None, not {sampler!r}.")
