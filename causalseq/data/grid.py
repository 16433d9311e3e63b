"""Finds the regular steps that a log's times imply."""

from typing import NamedTuple

import numpy as np

_JITTER = 0.25  # An interval this near to a whole number of steps is on the grid.
_PAUSE = 5  # An interval of more steps than this is a pause, and need not fit the grid.
_SAME_TIME = 0.02  # On a regular grid, times this many steps apart are one time.
_SAMPLE = 200_000


class Grid(NamedTuple):
    """The time that one step takes, and the share of intervals that do not fit it."""

    spacing: float
    misfit: float

    @property
    def regular(self) -> bool:
        return self.misfit <= 0.01

    def steps(self, intervals: np.ndarray) -> np.ndarray:
        """How many steps each interval spans: 0 only between two rows of one time."""
        ratio = intervals / self.spacing
        steps = np.maximum(np.rint(ratio), 1)
        if self.misfit > 0.2:  # With no grid to speak of, a late row does not imply a lost one.
            steps[ratio <= _PAUSE] = 1
        steps[ratio <= (_SAME_TIME if self.regular else 0)] = 0
        return steps


def find_grid(intervals: np.ndarray) -> Grid | None:
    """The grid that fits these intervals between successive rows; None if time never passes."""
    intervals = intervals[intervals > 0]
    if not intervals.size:
        return None
    if len(intervals) > _SAMPLE:
        intervals = intervals[np.random.default_rng(0).integers(len(intervals), size=_SAMPLE)]
    # The median is the step unless most steps are skipped, so shorter intervals are tried too.
    guesses = np.quantile(intervals, [0.5, 0.25, 0.1], method="lower")
    grids = [_fit(intervals, guess) for guess in guesses]
    return next((grid for grid in grids if grid.regular), grids[0])


def _fit(intervals: np.ndarray, guess: float) -> Grid:
    single = intervals[np.abs(intervals / guess - 1) < 0.4]
    spacing = float(f"{single.mean():.12g}")
    ratio = intervals / spacing
    judged = ratio[(ratio <= _PAUSE) & (ratio > _SAME_TIME)]
    off = np.abs(judged - np.maximum(np.rint(judged), 1)) > _JITTER
    # Bursts of rows between pauses fit any grid, yet have none.
    misfit = off.mean() if len(single) >= 0.15 * len(intervals) else 1.0
    return Grid(spacing, float(misfit))
