"""Lagged and derived columns. An expression is parsed into a tree of terms, and never run."""

import ast
import re
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from causalseq.data import limits
from causalseq.errors import InputError, NoSuchColumn
from causalseq.lags import INDEX, split_index

_TOKEN = re.compile(
    r"""(?P<text>"[^"]*"|'[^']*'|“[^”]*”|‘[^’]*’)|"""
    rf"(?:`(?P<quoted>[^`]+)`|(?<![\w.])(?P<bare>[^\W\d][\w.]*+)(?!\s*\())(?P<lag>{INDEX})?"
)
_CONNECTIVE = re.compile(r"(?i)\b(and|or|not)\b")
_SYMBOLS = str.maketrans({"^": "**", "−": "-", "≤": "<=", "≥": ">=", "≠": "!="})
_TRUTH = {"false": 0.0, "true": 1.0}
_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.And: "and",
    ast.Or: "or",
    ast.Not: "not",
}
_EQUALITIES: dict[type, np.ufunc] = {ast.Eq: np.equal, ast.NotEq: np.not_equal}
_INEQUALITIES: dict[type, np.ufunc] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_FUNCTIONS = {name: name for name in ("rate", "cumsum", "wrap")} | {
    name: getattr(np, name) for name in ("abs", "sqrt", "exp", "log", "sin", "cos")
}

Source = tuple[str, str]  # How a column is read, "column" for numbers or "labels", and its name.


class Expression:
    """A node of an expression. `Evaluator` knows each `kind`; any other is a NumPy function.

    Attributes:
        sources: The columns that it reads.
        reach: For each of them, the least and the greatest lag at which it is read.
    """

    def __init__(self, kind: Any, *parts: "Expression", value: Any = None) -> None:
        self.kind, self.parts, self.value = kind, parts, value
        own = [(kind, value)] if kind in ("column", "labels") else []
        self.sources: list[Source] = list(
            dict.fromkeys(own + [s for p in parts for s in p.sources])
        )
        self.spans_steps: bool = kind in ("lag", "rate", "cumsum") or any(
            part.spans_steps for part in parts
        )
        self.depth: int = 1 + max((part.depth for part in parts), default=0)
        self.reach: dict[str, tuple[int, int]] = {value: (0, 0)} if own else {}
        ahead, behind = (value, value) if kind == "lag" else (-1, 0) if kind == "rate" else (0, 0)
        for column, (least, most) in (item for part in parts for item in part.reach.items()):
            lags = (least + ahead, most + behind, *self.reach.get(column, ()))
            self.reach[column] = min(lags), max(lags)

    @property
    def unlagged(self) -> "Expression":
        return self.parts[0].unlagged if self.kind == "lag" else self

    @property
    def is_threshold(self) -> bool:
        return self.kind == "compare" and self.value in _INEQUALITIES.values()

    def as_labels(self) -> "Expression":
        """The same term, but that a column which it merely repeats may hold words."""
        if self.kind == "lag":
            return Expression("lag", self.parts[0].as_labels(), value=self.value)
        return Expression("labels", value=self.value) if self.kind == "column" else self


def split_lag(name: str) -> tuple[str, int]:
    """A column as the user typed it, and its lag: 0 if it has no index."""
    column, lag = split_index(name.rstrip())
    if lag is None:
        return name, 0
    if abs(lag) > limits.LAG:
        raise InputError(f"The lag of {name!r} passes the limit of {limits.LAG:,} steps.")
    return column.strip(), lag


def mentioned(expression: str) -> set[str]:
    """The columns that an expression may name."""
    tokens = _TOKEN.finditer(expression)
    return {found["quoted"] or found["bare"] for found in tokens if not found["text"]}


def spelt(column: str) -> str:
    """A column's name as an expression must write it."""
    name, lag = split_index(column)
    bare = re.fullmatch(r"[^\W\d][\w.]*", name) and not _CONNECTIVE.fullmatch(name)
    return column if bare else f"`{name}`{column[len(name) :] if lag is not None else ''}"


def parse(task: str, expression: str, column: Callable[[str], Expression]) -> Expression:
    """The term of an expression, where `column` finds each column that it names.

    `task` is what a refusal says cannot be done, as in "derive 'gap'".
    """
    if len(expression) > limits.EXPRESSION_LENGTH:
        raise InputError(
            f"Cannot {task}: the expression passes the limit of {limits.EXPRESSION_LENGTH:,} "
            "characters. Split it into several derived columns."
        )
    try:
        try:  # A column may be called `or`, so that reading is tried first.
            term = (parser := _Parser(expression, column, connectives=False)).term(parser.tree)
        except (SyntaxError, NoSuchColumn):
            term = (parser := _Parser(expression, column, connectives=True)).term(parser.tree)
    except (SyntaxError, OverflowError, RecursionError, MemoryError):
        raise InputError(
            f"Cannot {task} from {expression!r}. An expression holds columns, numbers, + - * / **, "
            "brackets, the comparisons == != < <= > >=, the words and, or, not, quoted text beside "
            f"== or !=, and the functions {', '.join(_FUNCTIONS)}. Put a name with spaces or "
            "symbols in backticks, as in `speed (m/s)`."
        ) from None
    if term.depth > limits.EXPRESSION_DEPTH:
        raise InputError(
            f"Cannot {task}: it nests more than the limit of {limits.EXPRESSION_DEPTH} operations. "
            "Compute it beforehand, as a column of the log."
        )
    return term


class _Parser:
    """Python's parser, once every name and text has been replaced by a plain identifier."""

    def __init__(
        self, expression: str, column: Callable[[str], Expression], connectives: bool
    ) -> None:
        self.column, self.connectives = column, connectives
        self.tokens: dict[str, re.Match[str]] = {}
        code = _TOKEN.sub(self._stand_in, expression).translate(_SYMBOLS)
        code = " ".join(_CONNECTIVE.sub(lambda word: word[0].lower(), code).split())
        if re.search(r"[#\\'\"]|[\d.)]\s*\(", code):  # A comment, or a product with no sign.
            raise SyntaxError
        self.tree = ast.parse(code, mode="eval").body

    def _stand_in(self, found: re.Match[str]) -> str:
        if self.connectives and _CONNECTIVE.fullmatch(found[0]):
            return found[0]
        identifier = f"_{len(self.tokens)}"
        self.tokens[identifier] = found
        return f" {identifier} "

    def term(self, node: ast.expr, may_be_text: bool = False) -> Expression:
        match node:
            case ast.Name(id=identifier) if identifier in self.tokens:
                return self._named(self.tokens[identifier], may_be_text)
            case ast.Constant(value=int(number) | float(number)):
                return Expression("number", value=float(number))
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return Expression(_OPERATORS[type(operator)], self.term(left), self.term(right))
            case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
                return Expression(_OPERATORS[type(operator)], self.term(operand))
            case ast.BoolOp(connective, operands):
                return Expression(_OPERATORS[type(connective)], *map(self.term, operands))
            case ast.Compare(first, operators, rest):
                links = map(self._comparison, operators, pairwise([first, *rest]))
                return reduce(lambda left, right: Expression("and", left, right), links)
            case ast.Call(ast.Name(id=function), [argument], []) if function in _FUNCTIONS:
                return Expression(_FUNCTIONS[function], self.term(argument))
        raise SyntaxError

    def _named(self, token: re.Match[str], may_be_text: bool) -> Expression:
        if token["text"]:
            if not may_be_text:
                raise SyntaxError
            return Expression("text", value=token["text"][1:-1])
        name = (token["quoted"] or token["bare"]) + (token["lag"] or "")
        try:
            return self.column(name)
        except NoSuchColumn as error:
            if name.lower() in _TRUTH:
                return Expression("number", value=_TRUTH[name.lower()])
            hint = f' If it is text, put it in quotes: "{name}".' if may_be_text else ""
            raise NoSuchColumn(f"{error}{hint}") from None

    def _comparison(self, operator: ast.cmpop, sides: tuple[ast.expr, ast.expr]) -> Expression:
        if type(operator) in _INEQUALITIES:
            return Expression(
                "compare", *map(self.term, sides), value=_INEQUALITIES[type(operator)]
            )
        if type(operator) not in _EQUALITIES:
            raise SyntaxError
        terms = [self.term(side, may_be_text=True) for side in sides]
        if all(term.unlagged.kind in ("column", "text") for term in terms):
            terms = [term.as_labels() for term in terms]
        return Expression("compare", *terms, value=_EQUALITIES[type(operator)])
