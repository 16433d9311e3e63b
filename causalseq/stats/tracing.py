"""Run the user's JAX code in either precision, whichever it was compiled in before.

JAX remembers how it converted a NumPy array for as long as any compiled code holds the result,
and gives the same result in the other precision, where it is an error.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun


def on_copies(function: Callable[[], Any]) -> Any:
    """`function()`, from copies of the NumPy arrays that it closes over."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)()
    copies = [np.array(each) if isinstance(each, np.ndarray) else each for each in traced.consts]
    results = jaxpr_as_fun(ClosedJaxpr(traced.jaxpr, copies))()
    return jax.tree.unflatten(jax.tree.structure(shapes), results)
