"""Scalar formulas, and their source with no more names or brackets than a reader needs."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from causalseq.policies.export.literals import literal

# How tightly Python binds each operator.
_BINDING = dict.fromkeys(["<", "<=", ">", ">=", "==", "!="], 0)
_BINDING |= {"|": 1, "^": 2, "&": 3, "+": 4, "-": 4, "*": 5, "/": 5, "**": 7}
_SIGN, _ATOM = 6, 8
_LONGEST = 80


@dataclass(frozen=True, eq=False)
class Term:
    """An operator or a NumPy function of `parts`, which are terms or numbers; or else a name."""

    head: str
    parts: tuple[Any, ...] = ()


class Terms:
    """Makes terms, each after its parts, and the same one only once."""

    def __init__(self) -> None:
        self._made: dict[tuple[Any, ...], Term] = {}

    def __len__(self) -> int:
        return len(self._made)

    def __call__(self, head: str, *parts: Any) -> Term:
        if parts and not head.isidentifier() and not any(isinstance(x, Term) for x in parts):
            parts = (self("asarray", parts[0]), *parts[1:])  # in plain Python, ~True is -2
        key = (head, *(x if isinstance(x, Term) else repr(x) for x in parts))  # as True == 1.0
        return self._made.setdefault(key, Term(head, parts))

    def source(self, results: list[Any]) -> tuple[list[str], list[str]]:
        """Assignments of the terms that are shared or long, and then each result's expression."""
        uses = Counter(results)
        for term in reversed(self._made.values()):
            uses.update(term.parts if uses[term] else ())
        lines: list[str] = []
        spelt: dict[Term, tuple[str, int]] = {}

        def spelling(part: Any) -> tuple[str, int]:
            if isinstance(part, Term):
                return spelt[part]
            return literal(part), _SIGN if literal(part).startswith("-") else _ATOM

        def name(term: Term) -> None:
            lines.append(f"x{len(lines) + 1} = {spelt[term][0]}")
            spelt[term] = f"x{len(lines)}", _ATOM

        for term in filter(uses.get, self._made.values()):
            inner = [x for x in term.parts if isinstance(x, Term) and x.parts and uses[x] == 1]
            for part in [*sorted(inner, key=lambda x: -len(spelt[x][0])), None]:
                spelt[term] = _spelt(term.head, list(map(spelling, term.parts)))
                if part is None or len(spelt[term][0]) <= _LONGEST:
                    break
                name(part)
            if term.parts and uses[term] > 1:
                name(term)
        return lines, [_within(spelling(result), _BINDING["+"]) for result in results]


def _spelt(head: str, parts: list[tuple[str, int]]) -> tuple[str, int]:
    if not parts:
        return head, _ATOM
    if head.isidentifier():
        return f"np.{head}({', '.join(text for text, _ in parts)})", _ATOM
    if len(parts) == 1:
        return head + _within(parts[0], _SIGN + 1), _SIGN
    binding = _BINDING[head]
    chains = head == "**" or binding == 0  # these do not group from the left
    return f"{_within(parts[0], binding + chains)} {head} {_within(parts[1], binding + 1)}", binding


def _within(part: tuple[str, int], least: int) -> str:
    return part[0] if part[1] >= least else f"({part[0]})"
