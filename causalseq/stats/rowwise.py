"""A JAX function of one row, applied in double precision to any number of NumPy rows."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

# For what runs so seldom that compiling it is the whole cost.
UNOPTIMISED = {"xla_backend_optimization_level": 0}
_SMALL, _BLOCK, _MOST_AT_ONCE = 256, 2048, 65_536


class Rowwise:
    """Rows are padded to one of a few counts, so that the function is seldom compiled again.

    A `light` function is compiled once, in haste, and takes its rows a few at a time.
    """

    def __init__(self, function: Callable[..., Any], light: bool = False) -> None:
        self._arguments, self._most = (function, light), _SMALL if light else _MOST_AT_ONCE
        self._compiled = jax.jit(
            jax.vmap(function), compiler_options=UNOPTIMISED if light else None
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Rowwise, self._arguments

    def __call__(self, *arrays: np.ndarray) -> Any:
        """What the function gives, by row. An argument of one row serves them all."""
        count = len(arrays[-1])
        if count > self._most:
            parts = (slice(at, at + self._most) for at in range(0, count, self._most))
            blocks = [self(*(x[part] if len(x) > 1 else x for x in arrays)) for part in parts]
            return jax.tree.map(lambda *each: np.concatenate(each), *blocks)
        size = _SMALL if count <= _SMALL else -(-count // _BLOCK) * _BLOCK
        padded = [np.zeros((size, *x.shape[1:])) for x in arrays]
        for block, x in zip(padded, arrays, strict=True):
            block[:count] = x
        with jax.enable_x64(True):
            return jax.tree.map(lambda each: np.asarray(each)[:count], self._compiled(*padded))
