"""Lagged and derived columns. An expression is parsed into a tree of terms, and never run."""

import ast
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from causalseq.data import limits
from causalseq.data.timeline import Timeline
from causalseq.errors import InputError
from causalseq.lags import INDEX, split_index

_COLUMN = re.compile(
    rf"(?:`(?P<quoted>[^`]+)`|(?<![\w.])(?P<bare>[^\W\d][\w.]*+)(?!\s*\())(?P<lag>{INDEX})?"
)
_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_FUNCTIONS = {"rate": "rate"} | {
    name: getattr(np, name) for name in ("abs", "sqrt", "exp", "log", "sin", "cos")
}


class Expression:
    """A node of an expression: `"column"`, `"number"`, `"lag"`, `"rate"` or a NumPy function."""

    def __init__(self, kind: Any, *parts: "Expression", value: Any = None) -> None:
        self.kind, self.parts, self.value = kind, parts, value
        own = [value] if kind == "column" else []
        self.columns: list[str] = list(dict.fromkeys(own + [c for p in parts for c in p.columns]))
        self.spans_steps: bool = kind in ("lag", "rate") or any(p.spans_steps for p in parts)
        self.depth: int = 1 + max((part.depth for part in parts), default=0)


class Evaluator:
    """Computes terms from numeric columns whose rows are sorted by episode and time."""

    def __init__(
        self, columns: Mapping[str, np.ndarray], timeline: Timeline, time: np.ndarray
    ) -> None:
        self.columns, self.timeline, self.time = columns, timeline, time
        self.known: dict[Expression, np.ndarray] = {}

    def __call__(self, term: Expression) -> np.ndarray:
        if term not in self.known:
            with np.errstate(all="ignore"):
                self.known[term] = self._compute(term, list(map(self, term.parts)))
        return self.known[term]

    def _compute(self, term: Expression, parts: list[np.ndarray]) -> np.ndarray:
        match term.kind:
            case "column":
                return self.columns[term.value]
            case "number":
                return np.broadcast_to(term.value, self.time.shape)
            case "lag":
                return self._lagged(parts[0], term.value)
            case "rate":
                elapsed = self._lagged(self.time, -1) - self.time
                return (self._lagged(parts[0], -1) - parts[0]) / elapsed
        return term.kind(*parts)

    def _lagged(self, values: np.ndarray, lag: int) -> np.ndarray:
        rows = self.timeline.earlier(lag)
        return np.where(rows < 0, np.nan, values[rows])


def split_lag(name: str) -> tuple[str, int]:
    """A column as the user typed it, and its lag: 0 if it has no index."""
    column, lag = split_index(name.rstrip())
    if lag is None:
        return name, 0
    if abs(lag) > limits.LAG:
        raise InputError(f"The lag of {name!r} passes the limit of {limits.LAG:,} steps.")
    return column.strip(), lag


def mentioned(expression: str) -> set[str]:
    """The columns that an expression names."""
    return {found["quoted"] or found["bare"] for found in _COLUMN.finditer(expression)}


def parse(name: str, expression: str, column: Callable[[str], Expression]) -> Expression:
    """The term of the derived column `name`, where `column` finds each column that it names."""
    if len(expression) > limits.EXPRESSION_LENGTH:
        raise InputError(
            f"The expression for {name!r} passes the limit of {limits.EXPRESSION_LENGTH:,} "
            "characters. Split it into several derived columns."
        )
    refusal = InputError(
        f"Cannot derive {name!r} from {expression!r}. An expression holds columns, numbers, "
        f"+ - * / **, brackets and the functions {', '.join(_FUNCTIONS)}. Put a name with spaces "
        "or symbols in backticks, as in `speed (m/s)`."
    )
    names: dict[str, str] = {}

    def stand_in(found: re.Match[str]) -> str:
        identifier = f"_{len(names)}"
        names[identifier] = (found["quoted"] or found["bare"]) + (found["lag"] or "")
        return f" {identifier} "

    def convert(node: ast.expr) -> Expression:
        match node:
            case ast.Name(id=identifier) if identifier in names:
                return column(names[identifier])
            case ast.Constant(value=int(number) | float(number)):
                return Expression("number", value=float(number))
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return Expression(_OPERATORS[type(operator)], convert(left), convert(right))
            case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
                return Expression(_OPERATORS[type(operator)], convert(operand))
            case ast.Call(ast.Name(id=function), [argument], []) if function in _FUNCTIONS:
                return Expression(_FUNCTIONS[function], convert(argument))
        raise refusal

    code = _COLUMN.sub(stand_in, expression).replace("^", "**").replace("−", "-").strip()
    if re.search(r"[#\\'\"]|[\d.)]\s*\(", code):  # A comment, text, or a product with no sign.
        raise refusal
    try:
        term = convert(ast.parse(code, mode="eval").body)
    except (SyntaxError, OverflowError, RecursionError, MemoryError):
        raise refusal from None
    if term.depth > limits.EXPRESSION_DEPTH:
        raise InputError(
            f"{name!r} nests more than the limit of {limits.EXPRESSION_DEPTH} operations. "
            "Compute it beforehand, as a column of the log."
        )
    return term
