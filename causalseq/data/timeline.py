"""Lags that count steps in time, not rows, and never cross an episode's boundary."""

import numpy as np


class Timeline:
    """Finds the row that lies some steps from another, among rows sorted by episode and step."""

    def __init__(self, episode: np.ndarray, step: np.ndarray) -> None:
        self.episode = episode
        self.clock = None
        if ((np.diff(step) != 1) & (episode[1:] == episode[:-1])).any():
            self.clock = episode.astype(np.int64) * (int(step.max()) + 1) + step

    def earlier(self, lag: int, rows: slice = slice(None)) -> np.ndarray:
        start, stop, stride = rows.indices(len(self.episode))
        if self.clock is None:
            found = np.arange(start - lag, stop - lag, stride)
            absent = (found < 0) | (found >= len(self.episode))
        else:
            wanted = self.clock[rows] - lag
            found = np.searchsorted(self.clock, wanted)
            absent = self.clock.take(found, mode="clip") != wanted
        absent |= self.episode.take(found, mode="clip") != self.episode[rows]
        found[absent] = -1
        return found
