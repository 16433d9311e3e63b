"""Arrays that record an ONNX graph of what NumPy is asked to do with them.

Each carries an example of one row, on which NumPy itself works out the result's type and shape.
All arithmetic is in double precision, but for the inverse trigonometric functions, which
onnxruntime has only in single.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import NodeProto, TensorProto, helper, numpy_helper

OPSET = 17
_END = np.iinfo(np.int64).max


class Recording:
    """The nodes and the constants of a graph, in the order in which they were made."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: dict[tuple[Any, ...], TensorProto] = {}

    def node(self, operator: str, inputs: Sequence[Any], example: Any, **options: Any) -> Recorded:
        """Inputs that are not `Recorded` become constants, of the type that they have."""
        names = [x.name if isinstance(x, Recorded) else self._constant(x) for x in inputs]
        name = f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], name, **options))
        return Recorded(self, name, np.asarray(example))

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        key = array.dtype.str, array.shape, array.tobytes()
        if key not in self.constants:
            self.constants[key] = numpy_helper.from_array(array, f"constant_{len(self.constants)}")
        return self.constants[key].name


class Recorded(NDArrayOperatorsMixin):
    """An array whose first axis is the batch."""

    def __init__(self, recording: Recording, name: str, example: np.ndarray) -> None:
        self.recording, self.name, self.example = recording, name, example

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any) -> Recorded:
        if ufunc in _COMPOSED:
            return _COMPOSED[ufunc](*inputs)
        if ufunc in _LOGICAL:
            return self._apply(_LOGICAL[ufunc], ufunc, inputs, bool)
        if ufunc in _SINGLE:
            return self._apply(_SINGLE[ufunc], ufunc, inputs, np.float32).astype(float)
        options = {"fmod": 1} if ufunc is np.fmod else {}
        return self._apply(_DOUBLE[ufunc], ufunc, inputs, float, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Recorded:
        return _FUNCTIONS[function](self, *args, **kwargs)

    def __getitem__(self, index: tuple[Any, ...]) -> Recorded:
        """`[:, what]`, for None, a slice with no step, or whole numbers."""
        (_, what), example = index, self.example[index]
        if what is None:
            return self.recording.node("Unsqueeze", [self, _whole([1])], example)
        if isinstance(what, slice):
            bounds = [what.start or 0], [_END if what.stop is None else what.stop], [1]
            return self.recording.node("Slice", [self, *map(_whole, bounds)], example)
        return self.recording.node("Gather", [self, _whole(what)], example, axis=1)

    def astype(self, dtype: Any) -> Recorded:
        if self.example.dtype == dtype:
            return self
        to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.recording.node("Cast", [self], self.example.astype(dtype), to=to)

    def sum(self, axis: int, keepdims: bool = False) -> Recorded:
        example = self.example.astype(float).sum(axis, keepdims=keepdims)
        inputs = [self.astype(float), _whole([axis])]
        return self.recording.node("ReduceSum", inputs, example, keepdims=keepdims)

    def max(self, axis: int, keepdims: bool = False) -> Recorded:
        example = self.example.max(axis, keepdims=keepdims)
        return self.recording.node("ReduceMax", [self], example, axes=[axis], keepdims=keepdims)

    def any(self, axis: int, keepdims: bool = False) -> Recorded:
        return self.astype(np.float32).max(axis, keepdims).astype(bool)

    def all(self, axis: int, keepdims: bool = False) -> Recorded:
        return ~(~self).any(axis, keepdims)

    def argmax(self, axis: int) -> Recorded:
        example = _whole(self.example.argmax(axis))
        return self.recording.node("ArgMax", [self], example, axis=axis, keepdims=0)

    def _apply(
        self, operator: str, function: Any, inputs: Sequence[Any], dtype: Any, **options: Any
    ) -> Recorded:
        inputs = [_as(dtype, each) for each in inputs]
        example = function(*map(_example, inputs))
        return self.recording.node(operator, inputs, example, **options)

    def _concatenate(self, parts: Sequence[Any], axis: int) -> Recorded:
        def joined(*examples: np.ndarray) -> np.ndarray:
            return np.concatenate(examples, axis)

        return self._apply("Concat", joined, parts, float, axis=axis)

    def _where(self, condition: Any, yes: Any, no: Any) -> Recorded:
        inputs = [_as(bool, condition), _as(float, yes), _as(float, no)]
        return self.recording.node("Where", inputs, np.where(*map(_example, inputs)))

    def _tile(self, _: Recorded, times: int) -> Recorded:
        return self.recording.node("Tile", [self, _whole([1, times])], np.tile(self.example, times))


def _as(dtype: Any, value: Any) -> Any:
    return value.astype(dtype) if isinstance(value, Recorded) else np.asarray(value, dtype)


def _example(value: Any) -> np.ndarray:
    return value.example if isinstance(value, Recorded) else value


def _whole(numbers: Any) -> np.ndarray:
    return np.asarray(numbers, np.int64)


def _arctan2(y: Any, x: Any) -> Any:
    turn = np.where(x < 0, np.where(y < 0, -np.pi, np.pi), 0)
    return np.where(x == 0, np.sign(y) * np.pi / 2, np.arctan(y / x) + turn)


def _near_zero(x: Any, curvature: float, otherwise: Any) -> Any:
    """Two terms of the series, where the plain formula would round `x` away."""
    return np.where(np.abs(x) < 1e-5, x + curvature * x * x, otherwise)


_DOUBLE = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.power: "Pow",
    np.fmod: "Mod",
    np.matmul: "MatMul",
    np.negative: "Neg",
    np.absolute: "Abs",
    np.sign: "Sign",
    np.floor: "Floor",
    np.ceil: "Ceil",
    np.rint: "Round",
    np.maximum: "Max",
    np.minimum: "Min",
    np.sqrt: "Sqrt",
    np.exp: "Exp",
    np.log: "Log",
    np.tanh: "Tanh",
    np.sin: "Sin",
    np.equal: "Equal",
    np.less: "Less",
    np.less_equal: "LessOrEqual",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
}
_SINGLE = {np.arcsin: "Asin", np.arccos: "Acos", np.arctan: "Atan"}
_LOGICAL = {np.bitwise_and: "And", np.bitwise_or: "Or", np.bitwise_xor: "Xor", np.invert: "Not"}
_COMPOSED: dict[np.ufunc, Callable[..., Any]] = {
    np.not_equal: lambda x, y: ~(x == y),
    np.isnan: lambda x: x != x,
    np.isfinite: lambda x: np.abs(x) < np.inf,
    np.trunc: lambda x: np.sign(x) * np.floor(np.abs(x)),
    np.cbrt: lambda x: np.sign(x) * np.abs(x) ** (1 / 3),
    np.log1p: lambda x: _near_zero(x, -0.5, np.log(1 + x)),
    np.expm1: lambda x: _near_zero(x, 0.5, np.exp(x) - 1),
    np.cos: lambda x: np.sin(x + np.pi / 2),  # older runtimes have no Cos in double precision
    np.tan: lambda x: np.sin(x) / np.cos(x),
    np.sinh: lambda x: (np.expm1(x) - np.expm1(-x)) / 2,
    np.cosh: lambda x: (np.exp(x) + np.exp(-x)) / 2,
    np.arcsinh: lambda x: np.sign(x) * np.log1p(np.abs(x) + x * x / (1 + np.sqrt(1 + x * x))),
    np.arccosh: lambda x: np.log(x + np.sqrt(x * x - 1)),
    np.arctanh: lambda x: (np.log1p(x) - np.log1p(-x)) / 2,
    np.arctan2: _arctan2,
}
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.concatenate: Recorded._concatenate,
    np.where: Recorded._where,
    np.tile: Recorded._tile,
    np.column_stack: lambda _, columns: np.concatenate([x[:, None] for x in columns], axis=1),
    np.clip: lambda _, x, low, high: np.minimum(np.maximum(x, low), high),
}
