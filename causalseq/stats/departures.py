"""How far a policy would move if its model were enlarged by some columns."""

from typing import Any, NamedTuple

import numpy as np

from causalseq.stats.least_squares import any_whitener


class Columns(NamedTuple):
    """How some unknowns move the one-step `predictions`, and how they move the `policy`."""

    predictions: np.ndarray
    policy: np.ndarray


def departure(errors: np.ndarray, fitted: Columns, extra: Columns, shows: Any = True) -> float:
    """The root mean square change in the policy, by one Gauss-Newton step with both sets free.

    It counts only on the rows where it `shows`.
    """
    rows, own = len(errors), fitted.predictions
    products = own.T @ own / rows
    turn = _whitener(products, np.diag(products), 1e-10)
    overlap = turn.T @ (own.T @ extra.predictions) / rows
    products = extra.predictions.T @ extra.predictions / rows
    new = _whitener(products - overlap.T @ overlap, np.diag(products), 1e-5)
    pull = (errors @ extra.predictions - errors @ own @ turn @ overlap) / rows
    step = new @ (pull @ new)
    change = extra.policy @ step - fitted.policy @ (turn @ (overlap @ step))
    return float(np.sqrt(np.mean(change**2 * np.ravel(shows))))


def _whitener(products: np.ndarray, squares: np.ndarray, floor: float) -> np.ndarray:
    """Without the directions that keep less than `floor` of the columns' mean `squares`."""
    scale = np.sqrt(np.where(squares > 0, squares, np.inf))
    return any_whitener(products / np.outer(scale, scale), floor) / scale[:, None]
