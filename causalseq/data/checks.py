"""What every new set of demonstrations passes through, whatever it was made from."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from causalseq.data import limits
from causalseq.data.demonstrations import Demonstrations
from causalseq.errors import InputError
from causalseq.phrases import counted, listed


def names_of(role: str, names: Any) -> tuple[str, ...]:
    """An argument that is a name, several names or None, as a tuple of names."""
    if names is None:
        return ()
    if isinstance(names, str | int | np.integer):
        return (str(names),)
    if isinstance(names, set | frozenset) or not hasattr(names, "__iter__"):
        raise InputError(f"{role} must be a column's name or a list of names, not {names!r}.")
    return tuple(map(str, names))


def check_names(state: Sequence[str], action: Sequence[str], extra: Sequence[str]) -> None:
    """Refuse a column that is used twice."""
    for name, count in Counter([*state, *action, *extra]).items():
        if name in state and name in action:
            raise InputError(
                f"{name!r} is both a state and an action. For the previous action as a state, "
                f"write {name + '[t-1]'!r}."
            )
        if count > 1:
            raise InputError(f"{name!r} is named twice among state, action and extra. Drop one.")


def check_finite(name: str, values: np.ndarray, locate: Callable[[int], str]) -> None:
    """Refuse infinity, and values so large that their products would be infinite."""
    if within_range(values):
        return
    row = int(np.argmax(np.abs(values) > limits.MAGNITUDE))
    raise InputError(
        f"Column {name!r} holds {values[row]} in {locate(row)}, which is not a number between "
        f"-{limits.MAGNITUDE} and {limits.MAGNITUDE}. Correct the cell, or if it means no value, "
        "empty it or list it in missing= (--missing)."
    )


def within_range(values: np.ndarray) -> bool:
    """Whether no value is infinite or nearly so. Takes no memory."""
    largest = np.fmax.reduce(values, axis=None, initial=0)
    smallest = np.fmin.reduce(values, axis=None, initial=0)
    return bool(max(largest, -smallest) <= limits.MAGNITUDE)


def finish(demos: Demonstrations, left_out: int = 0) -> Demonstrations:
    """Refuse demonstrations with nothing to learn from, and count the steps that are lost.

    `left_out` of the steps that its episodes skip were skipped on purpose.
    """
    usable = demos.usable
    if demos.steps == 0:
        empty = _incomplete_columns(demos, ~usable, np.all)
        cause = f"{listed(empty)} never has a value" if empty else "every row has an empty cell"
        raise InputError(
            f"No step has its whole state and action: {cause}. Check the columns, that episodes "
            "are longer than any lag, and that episode and time are the right way round."
        )
    lasts = np.append(np.flatnonzero(demos.episode[1:] != demos.episode[:-1]), -1)
    lost = ~usable
    # A final observation is no loss: it never had an action.
    lost[lasts] &= ~np.isnan(demos.actions[lasts]).all(axis=1)
    span = int(demos.step[lasts].sum(dtype=np.int64)) + len(lasts) - left_out
    absent, incomplete = span - len(usable), int(np.count_nonzero(lost))
    causes = []
    if absent:
        causes.append(f"{absent:,} absent or empty")
    if incomplete:
        columns = listed(_incomplete_columns(demos, lost, np.any))
        causes.append(f"{incomplete:,} with no value for {columns}")
    if not causes:
        return demos
    notice = f"{absent + incomplete:,} of {counted(span, 'step')} unusable: {'; '.join(causes)}."
    return replace(demos, notices=(*demos.notices, notice))


def _incomplete_columns(demos: Demonstrations, rows: np.ndarray, over: Any) -> list[str]:
    missing = [over(np.isnan(values[rows]), axis=0) for values in (demos.states, demos.actions)]
    names = demos.state_names + demos.action_names
    return [repr(name) for name, flag in zip(names, np.concatenate(missing), strict=True) if flag]
