"""Whether a function is affine in some arguments, by its operations and not by trial values.

A trial would miss a clip or a threshold that it does not happen to reach. An operation that is not
known to be linear counts as curved, which only costs speed.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Literal

CONSTANT, AFFINE, CURVED = 0, 1, 2

_LINEAR = {
    *("add", "add_any", "sub", "neg", "reduce_sum", "cumsum", "copy", "copy_p", "pad", "rev"),
    *("reshape", "broadcast_in_dim", "squeeze", "transpose", "slice", "tile"),
    *("concatenate", "split", "stack", "unstack"),
}
_PRODUCTS = {"mul", "dot_general"}
# These are linear in some operands while the others, such as an index or a divisor, are constant.
_LINEAR_IN = {
    "div": slice(1),
    "gather": slice(1),
    "dynamic_slice": slice(1),
    "dynamic_update_slice": slice(2),
    "scatter": slice(0, 3, 2),
    "scatter-add": slice(0, 3, 2),
    "select_n": slice(1, None),
}


def degrees(function: Callable[[Any, Any], Any], moving: Any, held: Any) -> list[int]:
    """For each output of `function(moving, held)`, how it depends on the pytree `moving`."""
    counts = [len(jax.tree.leaves(each)) for each in (moving, held)]
    program = jax.make_jaxpr(function)(moving, held)
    return _through(program.jaxpr, [AFFINE] * counts[0] + [CONSTANT] * counts[1])


def _through(program: Any, inputs: Sequence[int]) -> list[int]:
    found = dict(zip(program.invars, inputs, strict=True))

    def read(atoms: Sequence[Any]) -> list[int]:
        return [CONSTANT if isinstance(x, Literal) else found.get(x, CONSTANT) for x in atoms]

    for equation in program.eqns:
        operands = read(equation.invars)
        if equation.primitive.name in ("jit", "pjit"):
            results = _through(equation.params["jaxpr"].jaxpr, operands)
        else:
            results = [_degree(equation, operands)] * len(equation.outvars)
        found.update(zip(equation.outvars, results, strict=True))
    return read(program.outvars)


def _degree(equation: Any, operands: list[int]) -> int:
    name, highest = equation.primitive.name, max(operands, default=CONSTANT)
    if highest == CONSTANT or name in _LINEAR:
        return highest
    if name in _PRODUCTS:
        return min(sum(operands), CURVED)
    if name == "convert_element_type":
        return highest if jnp.issubdtype(equation.params["new_dtype"], jnp.floating) else CURVED
    return highest if sum(operands[_LINEAR_IN.get(name, slice(0))]) == sum(operands) else CURVED
