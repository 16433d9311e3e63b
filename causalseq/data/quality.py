"""Warnings about columns that a fit cannot take at face value."""

import numpy as np

from causalseq.data.demonstrations import Demonstrations
from causalseq.data.piles import piles
from causalseq.phrases import listed

_SAMPLE = 20_000
_EPSILON = np.finfo(float).eps
_DEPENDENT = 1e-6  # Of a column's own spread: above the rounding of single-precision logs.
_COARSEST = 0.02  # Of its spread too: a larger remainder is never put down to rounding.


def column_warnings(demos: Demonstrations, limited: bool = False) -> list[str]:
    """Name constant columns, states that are combinations of others, and saturated actions.

    Saturation goes unsaid for a policy that is `limited` itself.
    """
    width = demos.states.shape[1]
    rows = _sample(demos, min(_SAMPLE, max(50 * _SAMPLE // width, 4 * width)))
    if len(rows) < 2:
        return []
    constant = _constant(demos.states, rows, demos.usable)
    idle = _constant(demos.actions, rows, demos.usable)
    warnings = []
    if constant.any():
        warnings.append(
            f"Constant state columns: {_named(demos.state_names, constant)}. The log cannot tell "
            "how the expert responds to them."
        )
    if combined := _combinations(demos, rows, np.flatnonzero(~constant)):
        warnings.append(
            f"State columns that are combinations of others: {listed(combined, 100)}. The log "
            "cannot tell their effects apart, so the policy holds only where they stay so."
        )
    if idle.any():
        warnings.append(f"Constant actions: {_named(demos.action_names, idle)}.")
    if not (demos.discrete or limited) and (saturated := _saturated(demos, rows)):
        warnings.append(
            f"Many actions lie exactly at a limit: {listed(saturated, 100)}. Additive noise does "
            "not describe a saturated actuator, so the fitted response may be too weak."
        )
    return warnings


def _named(names: tuple[str, ...], flags: np.ndarray) -> str:
    return listed([repr(names[index]) for index in np.flatnonzero(flags)], 100)


def _sample(demos: Demonstrations, size: int) -> np.ndarray:
    """Usable rows, drawn at random since a stride could fall in step with the episodes."""
    if demos.steps <= size:
        return np.flatnonzero(demos.usable)
    total = len(demos.usable)
    rows = np.unique(np.random.default_rng(0).integers(total, size=size * total // demos.steps))
    return rows[demos.usable[rows]]


def _constant(values: np.ndarray, rows: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Which columns vary by no more than rounding. The sample proposes; all rows confirm."""
    sample = values[rows]
    rounding = 4 * _EPSILON * np.abs(sample).max(axis=0)
    constant = np.ptp(sample, axis=0) <= rounding
    for index in np.flatnonzero(constant):
        constant[index] = np.ptp(values[:, index][usable]) <= rounding[index]
    return constant


def _combinations(demos: Demonstrations, rows: np.ndarray, columns: np.ndarray) -> list[str]:
    """Each column that the earlier ones determine, with those that it is made of."""
    sample = demos.states[rows][:, columns]
    varies = np.ptp(sample, axis=0) > 0
    sample, names = sample[:, varies], [repr(demos.state_names[i]) for i in columns[varies]]
    if not names or len(rows) <= len(names) + 1:  # So few rows would make any columns dependent.
        return []
    size = np.abs(sample).max(axis=0)
    centred = sample - sample[0]
    centred -= centred.mean(axis=0)
    spread = centred.std(axis=0)
    tolerance = np.maximum(_DEPENDENT, 8 * _EPSILON * size / spread)
    rounding = np.array([_rounding(column) for column in sample.T]) / spread
    # The triangular factor keeps all the columns' geometry, in far fewer rows.
    factor = np.asarray(np.linalg.qr(centred / (spread * np.sqrt(len(rows))), mode="r"))
    basis = np.zeros_like(factor)
    kept: list[int] = []
    dependent = []
    for index, column in enumerate(factor.T):
        rest = column - basis @ (basis.T @ column)
        rest -= basis @ (basis.T @ rest)
        norm, allowed = np.linalg.norm(rest), tolerance[index]
        if allowed < norm < _COARSEST:  # What is left may be the rounding of it and of its parts.
            parts = np.linalg.lstsq(factor[:, kept], column, rcond=None)[0]
            allowed = 1.5 * np.hypot(rounding[index], np.linalg.norm(parts * rounding[kept]))
        if norm > allowed:
            basis[:, index] = rest / norm
            kept.append(index)
        else:
            dependent.append(index)
    weights = np.linalg.lstsq(factor[:, kept], factor[:, dependent], rcond=None)[0]
    left = np.linalg.norm(factor[:, dependent] - factor[:, kept] @ weights, axis=0)
    return [
        f"{names[index]} (of {listed([names[kept[k]] for k in np.flatnonzero(part)], 4)})"
        for index, part in zip(
            dependent,
            np.abs(weights.T) > np.maximum(1e-4, 5 * left[:, None] / np.sqrt(len(rows))),
            strict=True,
        )
    ]


def _rounding(column: np.ndarray) -> float:
    """The standard deviation of the error that rounding to the column's decimals leaves."""
    for decimals in range(8):
        scaled = column[:200] * 10.0**decimals
        # Single precision blurs a rounded value in its seventh figure.
        if (np.abs(scaled - np.rint(scaled)) <= np.minimum(2e-7 * np.abs(scaled), 0.05)).all():
            return 10.0**-decimals / np.sqrt(12)
    return 0.0


def _saturated(demos: Demonstrations, rows: np.ndarray) -> list[str]:
    found = []
    for name, column in zip(demos.action_names, demos.actions[rows].T, strict=True):
        # A few values may lie beyond a limit, as when an operator overrides the controller.
        ends = [
            pile
            for pile in piles(column)
            if pile.share >= 0.01 and min(pile.below, pile.above) <= 0.05
        ]
        if (share := sum(pile.share for pile in ends)) >= 0.03:
            at = " or ".join(f"{pile.value + 0:.7g}" for pile in ends)
            found.append(f"{name!r} ({share:.0%} at {at})")
    return found
