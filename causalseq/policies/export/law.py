"""A user's law as NumPy source, from the operations that JAX traces in it.

The law is for one step, so its arrays are small. Each is held as an array of scalar terms, and
each term then stands for a column of the batch.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import prod
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from causalseq.errors import InputError
from causalseq.policies.export.literals import text
from causalseq.policies.export.program import Program
from causalseq.policies.export.terms import Term, Terms
from causalseq.policies.parametric_policy import ParametricPolicy

_MOST_TERMS = 50_000
_NUMPYS_OWN = "abs sign floor ceil sqrt cbrt exp expm1 log log1p sin cos tan sinh cosh tanh"
_ELEMENTWISE = {
    **{name: name for name in _NUMPYS_OWN.split()},
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{"add": "+", "add_any": "+", "sub": "-", "neg": "-", "mul": "*", "div": "/", "pow": "**"},
    **{"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="},
    **{"lt_to": "<", "le_to": "<=", "max": "maximum", "min": "minimum"},
    **{"rem": "fmod", "is_finite": "isfinite"},
}
_LOGICAL = {"and": "&", "or": "|", "xor": "^", "not": "~"}
_FOLDS = {"sum": "+", "prod": "*", "max": "maximum", "min": "minimum", "and": "&", "or": "|"}
# These only move numbers about. Each has the places of its operands that are indices.
_MOVES = {
    **dict.fromkeys(["broadcast_in_dim", "concatenate", "pad", "reshape", "rev"], slice(0)),
    **dict.fromkeys(["slice", "split", "squeeze", "stack", "tile", "transpose"], slice(0)),
    "unstack": slice(0),
    "gather": slice(1, None),
    "dynamic_slice": slice(1, None),
    "dynamic_update_slice": slice(2, None),
    "scatter": slice(1, 2),
}
_CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint")


def law_function(policy: ParametricPolicy, program: Program) -> str:
    """Add the law at its fitted values to the program, and return its function's name."""
    states = policy.formula.probe[1]
    try:
        name = _translated(policy, program)
        ours = program.compiled()[name](states)
    except InputError:
        raise
    except Exception as error:  # the user's code, which may use any corner of JAX
        raise _refusal(f"has no translation ({error!r:.200})") from error
    if not np.allclose(ours, policy._outputs(states), 1e-5, 1e-9, equal_nan=True):
        raise _refusal("gives other actions in NumPy than it did when it was fitted")
    return name


def _translated(policy: ParametricPolicy, program: Program) -> str:
    formula, term = policy.formula, Terms()
    values = [
        term(f"p[{text(name)}]" + (str(list(index)) if shape else ""))
        for name, shape in formula.shapes.items()
        for index in np.ndindex(shape)
    ]
    columns = [term(f"s[{text(name)}]") for name in policy.state_names]
    with jax.enable_x64(True):
        traced = jax.make_jaxpr(formula.step)(policy.values, [np.float64(0)] * len(columns))
        (outputs,) = _Translation(term).of(traced, [values, *columns])
    lines, results = term.source(outputs.tolist())
    parameters = program.constant("PARAMETERS", policy.parameters, "As they were fitted.")
    opening = f"""
        s = {{name: states[:, place] for place, name in enumerate(STATE)}}
        p = {{name: np.asarray(value) for name, value in {parameters}.items()}}
        blank = 0 * states.sum(axis=1)  # NaN where a state is incomplete
    """
    stacked = ["return np.column_stack([", *(f"    {x} + blank," for x in results), "])"]
    quiet = 'with np.errstate(all="ignore"):  # np.where also works out what it does not choose'
    body = "\n    ".join([quiet, *lines, *stacked])
    return program.function("_law", "Your own law.", opening, body)


def _refusal(cause: str) -> InputError:
    return InputError(
        f"This Parametric law cannot be exported: it {cause}. Write it with arithmetic, elementary "
        "functions, jnp.where and plain Python loops, or deploy it with causalseq.load and "
        "policy.start()."
    )


class _Translation:
    """Runs JAX's operations on arrays of terms and numbers."""

    def __init__(self, term: Terms) -> None:
        self.term = term

    def of(self, traced: Any, inputs: Sequence[Any]) -> list[np.ndarray]:
        jaxpr, constants = getattr(traced, "jaxpr", traced), getattr(traced, "consts", ())
        known = dict(zip(jaxpr.constvars, constants, strict=False))
        known.update(zip(jaxpr.invars, inputs, strict=True))

        def read(variable: Any) -> np.ndarray:
            value = variable.val if isinstance(variable, Literal) else known[variable]
            return np.asarray(value).astype(object)

        for equation in jaxpr.eqns:
            results = self._results(equation, list(map(read, equation.invars)))
            known.update(zip(equation.outvars, results, strict=True))
            if len(self.term) > _MOST_TERMS:
                raise _refusal(f"takes more than {_MOST_TERMS:,} operations for one step")
        return list(map(read, jaxpr.outvars))

    def _results(self, equation: Any, inputs: list[np.ndarray]) -> Sequence[Any]:
        name, options = equation.primitive.name, equation.params
        if name == "jit" and options["name"] == "searchsorted" and len(inputs) == 2:
            return [self._rank(equation, *inputs)]
        if name in _CALLS:
            return self.of(options.get("jaxpr") or options["call_jaxpr"], inputs)
        if any(jax.dtypes.issubdtype(x.aval.dtype, jax.dtypes.extended) for x in equation.outvars):
            raise _refusal("draws random numbers")
        if not _terms_in(inputs):
            return _bound(equation, inputs)
        if name in _MOVES:
            return self._moved(equation, inputs)
        if name == "cond":
            return self._either(inputs[0], [self.of(x, inputs[1:]) for x in options["branches"]])
        if name.startswith("cum") and (head := _FOLDS.get(name.removeprefix("cum"))):
            axis, fold = options["axis"], np.frompyfunc(partial(self.term, head), 2, 1)
            turned = partial(np.flip, axis=axis if options["reverse"] else ())
            return [turned(fold.accumulate(turned(inputs[0]), axis))]
        if name == "dot_general":
            return [self._product(*inputs, *options["dimension_numbers"])]
        if name.startswith("reduce_") and (head := _FOLDS.get(name.removeprefix("reduce_"))):
            return [self._folded(head, inputs[0], options["axes"])]
        return [np.frompyfunc(self._scalar(equation), len(inputs), 1)(*inputs)]

    def _scalar(self, equation: Any) -> Callable[..., Any]:
        """An elementwise operation. Whole numbers are held as floats."""
        term, name, options = self.term, equation.primitive.name, equation.params
        given, made = (np.dtype(x[0].aval.dtype).kind for x in (equation.invars, equation.outvars))
        match name:
            case "convert_element_type" if made != "c":
                return lambda x: self._converted(x, given, made)
            case "div" if made != "f":
                return lambda x, y: term("trunc", term("/", x, y))
            case "integer_pow" | "square":
                return lambda x: term("**", x, options.get("y", 2))
            case "rsqrt":
                return lambda x: term("/", 1, term("sqrt", x))
            case "exp2":
                return lambda x: term("**", 2.0, x)
            case "logistic":
                return lambda x: term("/", 1, term("+", 1, term("exp", term("-", x))))
            case "round" if options["rounding_method"] == jax.lax.RoundingMethod.TO_NEAREST_EVEN:
                return lambda x: term("rint", x)
            case "round":
                return lambda x: term("trunc", term("+", x, term("*", 0.5, term("sign", x))))
            case "clamp":
                return lambda low, x, high: term("minimum", term("maximum", x, low), high)
            case "select_n" if given == "b":
                return lambda test, no, yes: term("where", test, yes, no)
            case "select_n":
                return self._chosen
            case "copy" | "copy_p" | "stop_gradient":
                return lambda x: x
        if head := _ELEMENTWISE.get(name) or (made == "b" and _LOGICAL.get(name)):
            return partial(term, head)
        raise _refusal(f"uses JAX's operation {name!r}")

    def _converted(self, x: Any, given: str, made: str) -> Any:
        if (given == "b") != (made == "b"):
            return self.term("!=", x, 0) if made == "b" else self.term("*", 1.0, x)
        return self.term("trunc", x) if given == "f" != made else x

    def _chosen(self, index: Any, *cases: Any) -> Any:
        """The case at an index, or the nearest."""
        chosen = cases[-1]
        for place in reversed(range(len(cases) - 1)):
            chosen = self.term("where", self.term("<=", index, place), cases[place], chosen)
        return chosen

    def _either(self, index: Any, cases: list[Sequence[Any]]) -> list[Any]:
        choose = np.frompyfunc(self._chosen, len(cases) + 1, 1)
        return [choose(index, *results) for results in zip(*cases, strict=True)]

    def _folded(self, head: str, values: np.ndarray, axes: Sequence[int]) -> np.ndarray:
        shape = [size for axis, size in enumerate(values.shape) if axis not in axes]
        rows = np.moveaxis(values, axes, range(-len(axes), 0)).reshape(prod(shape), -1)
        folded = [reduce(partial(self.term, head), row) for row in rows]
        return np.array(folded, object).reshape(shape)

    def _rank(self, equation: Any, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
        """How many knots lie below each value. `jnp.interp` asks it, and JAX's own way loops."""
        (at_first_knot,) = _bound(equation, [np.arange(len(knots)), np.zeros(values.shape)])
        below = "<=" if at_first_knot.any() else "<"
        count = np.frompyfunc(lambda x, y: self.term("*", 1.0, self.term(below, x, y)), 2, 1)
        return self._folded("+", count(knots, values[..., None]), [values.ndim])

    def _product(self, left: np.ndarray, right: np.ndarray, summed: Any, shared: Any) -> np.ndarray:
        """Both are laid out as (shared, left's own, right's own, summed), and multiplied."""
        sides = []
        for side, values in enumerate((left, right)):
            axes = [*shared[side], *summed[side]]
            places = [*range(len(shared[side])), *range(-len(summed[side]), 0)]
            sides.append(np.moveaxis(values, axes, places))
        first, last = len(shared[0]), left.ndim - len(summed[0])
        own = right.ndim - first - len(summed[1])
        left = np.expand_dims(sides[0], tuple(range(last, last + own)))
        right = np.expand_dims(sides[1], tuple(range(first, last)))
        products = np.frompyfunc(partial(self.term, "*"), 2, 1)(left, right)
        return self._folded("+", np.asarray(products), range(last + own, left.ndim))

    def _moved(self, equation: Any, inputs: list[np.ndarray]) -> Sequence[Any]:
        """JAX moves each element's serial number, which shows where the element goes."""
        indices = range(len(inputs))[_MOVES[equation.primitive.name]]
        if unknown := _terms_in([inputs[place] for place in indices]):
            if len(unknown) > 1:
                raise _refusal("indexes an array by several values that are not fixed")
            index = unknown.pop()
            cases = (
                [np.where(x == index, k, x) if at in indices else x for at, x in enumerate(inputs)]
                for k in range(max(inputs[0].shape))
            )
            return self._either(index, [self._moved(equation, case) for case in cases])
        elements, serials = [np.nan], list(inputs)  # NaN is what a gather finds out of bounds
        for place, values in enumerate(inputs):
            if place not in indices:
                serials[place] = len(elements) + np.arange(values.size).reshape(values.shape)
                elements += values.ravel().tolist()
        moved = _bound(equation, serials, set(range(len(inputs))) - set(indices))
        return [np.array(elements, object)[np.nan_to_num(x).clip(0).astype(int)] for x in moved]


def _terms_in(inputs: Sequence[Any]) -> set[Term]:
    return {x for values in inputs for x in np.ravel(values) if isinstance(x, Term)}


def _bound(equation: Any, inputs: Sequence[np.ndarray], as_floats: Any = ()) -> list[np.ndarray]:
    """JAX's own results, for inputs that are all numbers."""
    arrays = [
        values.astype(float if place in as_floats else variable.aval.dtype)
        for place, (values, variable) in enumerate(zip(inputs, equation.invars, strict=True))
    ]
    results = equation.primitive.bind(*arrays, **equation.params)
    return list(map(np.asarray, results if equation.primitive.multiple_results else [results]))
