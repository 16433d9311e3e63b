"""What DoubIL's two generative first stages have in common."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from causalseq.training.trainer import BATCH

# Draws one standardised state for each of some rows, given that row's instruments.
Draw = Callable[[np.ndarray], np.ndarray]
_DRAWS = 6


def expected(
    function: Callable[[np.ndarray], np.ndarray], draw: Draw, rows: np.ndarray
) -> np.ndarray:
    """A function of the state, averaged over a few draws for each row."""
    return reduce(np.add, (function(draw(rows)) for _ in range(_DRAWS))) / _DRAWS


def in_blocks(
    compiled: Callable[..., Any], random: np.random.Generator, *arrays: np.ndarray
) -> np.ndarray:
    """`compiled(seed, *blocks)` over all rows, in blocks of one size so that it compiles once."""
    count, size = len(arrays[0]), 10 * BATCH
    blocks = np.resize(np.arange(count), (-(-count // size), size))
    drawn = [
        compiled(random.integers(2**31), *(array[block] for array in arrays)) for block in blocks
    ]
    return np.concatenate(drawn, dtype=float)[:count]
