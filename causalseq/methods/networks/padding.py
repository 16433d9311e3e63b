"""Random draws for any number of rows from code that is compiled for one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from causalseq.training.trainer import BATCH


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
