"""Named parameters, laid end to end in one flat array."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

Shapes = Mapping[str, tuple[int, ...]]


def unpacked(flat: Any, shapes: Shapes) -> dict[str, Any]:
    """By name, from the last axis of a NumPy or JAX array."""
    named, start = {}, 0
    for name, shape in shapes.items():
        named[name] = flat[..., start : start + prod(shape)].reshape((*flat.shape[:-1], *shape))
        start += prod(shape)
    return named


def labels_of(shapes: Shapes) -> list[str]:
    """A name for each number in a flat array."""
    return [label for name, shape in shapes.items() for label in elements(name, shape)]


def elements(name: str, shape: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
    """The index of each number in one parameter, by its label."""
    return {
        f"{name}[{', '.join(map(str, index))}]" if shape else name: index
        for index in np.ndindex(shape)
    }
