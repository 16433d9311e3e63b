"""How far a policy would move if its model were enlarged by some columns."""

from typing import Any, NamedTuple

import numpy as np

from causalseq.stats.least_squares import whitener


class Columns(NamedTuple):
    """How some unknowns move the one-step `predictions`, and how they move the `policy`."""

    predictions: np.ndarray
    policy: np.ndarray


def departure(errors: np.ndarray, fitted: Columns, extra: Columns, shows: Any = True) -> float:
    """The root mean square change in the policy, by one Gauss-Newton step with both sets free.

    It counts only on the rows where it `shows`.
    """
    fitted = _orthonormal(fitted, 1e-10)
    overlap = fitted.predictions.T @ extra.predictions / len(errors)
    scale = np.sqrt(np.mean(extra.predictions**2, axis=0))
    new = Columns(*(own - old @ overlap for own, old in zip(extra, fitted, strict=True)))
    new = _orthonormal(new, 1e-5, scale)
    change = new.policy @ (new.predictions.T @ errors) / len(errors)
    return float(np.sqrt(np.mean(change**2 * np.ravel(shows))))


def _orthonormal(columns: Columns, floor: float, scale: np.ndarray | None = None) -> Columns:
    values = columns.predictions
    scale = np.sqrt(np.mean(values**2, axis=0)) if scale is None else scale
    scale = np.where(scale > 0, scale, np.inf)
    unit = values / scale
    turn = whitener(unit.T @ unit / len(unit), floor) / scale[:, None]
    return Columns(values @ turn, columns.policy @ turn)
