"""The stretches of a log that are replayed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from causalseq.data import Demonstrations
from causalseq.data.arrays import count_off

STEPS = 200


@dataclass(frozen=True)
class Windows:
    """Each opens at the row `first`, and has a logged action and next state for `steps` steps."""

    first: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, demos: Demonstrations, steps: int, blocks: np.ndarray | None = None) -> Windows:
        """Windows of `steps`, end to end. A stretch that is shorter makes one window.

        None crosses a gap, or passes from one of the rows' `blocks` to another. Errors grow along
        a window, so what is left at the end of a longer stretch is not replayed.
        """
        following = demos.earlier(-1)
        moves = demos.usable & (following >= 0) & ~np.isnan(demos.states[following]).any(axis=1)
        if blocks is not None:
            moves &= blocks == blocks[following]
        edges = np.flatnonzero(np.diff(moves, prepend=False, append=False))
        starts, lengths = edges[::2], edges[1::2] - edges[::2]
        # 400 rows have 399 steps between them, and are still two windows of 200.
        stretch, place = count_off(np.maximum((lengths + (steps > 1)) // steps, 1))
        left = lengths[stretch] - place * steps
        return cls(starts[stretch] + place * steps, np.minimum(left, steps))

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, index: np.ndarray | slice) -> Windows:
        return Windows(self.first[index], self.steps[index])

    @property
    def longest(self) -> int:
        return int(self.steps.max(initial=0))
