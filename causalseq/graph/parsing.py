"""Reads dagitty's text format, with time indices."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

from causalseq.errors import InputError, suggest
from causalseq.graph.draft import ATTRIBUTES, Draft
from causalseq.graph.structure import Node, check_size, split_node
from causalseq.lags import INDEX, index_lag

MAX_CHARACTERS = 5_000_000
MAX_NESTING = 50

WORD = r"[\w.]+"
_TOKEN = re.compile(
    rf"""(?P<blank>\s+|(?:\#|//)[^\n]*)|(?P<word>{WORD})|(?P<arrow><->|->|<-)|(?P<index>{INDEX})
    |(?P<quoted>"(?:[^"\\]|\\.)*+")|(?P<mark>[][{{}};,=])|(?P<number>-[0-9.]+)|(?P<other>--|.)""",
    re.VERBOSE | re.DOTALL,
)
_BLANK = r"(?:\s|(?:\#|//)[^\n]*)*+"
# dagitty's own: any letter case, and the graph may have a name.
_HEADER = re.compile(
    rf"""{_BLANK}(?:strict\s+)?(?P<kind>dag|digraph|graph|pdag|mag|pag)\b
    {_BLANK}(?:{WORD}|"[^"]*")?{_BLANK}(?=\{{)""",
    re.VERBOSE | re.IGNORECASE,
)
# Its old format opens with lines of a name and a status, then lists each name's children.
_OLD_FORMAT = re.compile(r"\s*(?:[^\s{};<>#]+ +[1AEOU](?: +@\S+)? *\r?\n)+ *\r?\n[^<>{]*\Z")
_FLAGS = {
    **dict.fromkeys(["latent", "unobserved", "l", "u"], "latent"),
    **dict.fromkeys(["exposure", "source", "e"], "exposure"),
    **dict.fromkeys(["outcome", "target", "o"], "outcome"),
    **dict.fromkeys(["adjusted", "a"], "adjusted"),  # accepted, but identify finds its own sets
    "deterministic": "deterministic",
}
_TRUTH = {"true": True, "1": True, "false": False, "0": False}


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


def parse(text: str) -> Draft:
    """Read a graph's text. Every fault is an `InputError` that points at its line and column."""
    if not isinstance(text, str):
        raise InputError(f"A graph is parsed from text, not {type(text).__name__}.")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"A graph's text is limited to {MAX_CHARACTERS:,} characters.")
    if _OLD_FORMAT.match(text + "\n\n"):
        raise InputError(
            "This is dagitty's old format. Paste it into dagitty.net and copy the model code "
            "again, or write edges as x -> y."
        )
    parser = _Parser(text)
    try:
        parser.graph()
    except InputError as error:
        raise InputError(_located(str(error), text, parser.blamed.start)) from None
    return parser.draft


def _located(message: str, text: str, at: int) -> str:
    line, start = text.count("\n", 0, at) + 1, text.rfind("\n", 0, at) + 1
    before = text[max(start, at - 60) : at].replace("\t", " ")
    after = text[at : at + 30].partition("\n")[0].rstrip()
    return (
        f"Graph, line {line}, column {at - start + 1}: {message}\n"
        f"    {before}{after}\n    {' ' * len(before)}^"
    )


class _Parser:
    """Recursive descent. `blamed` is the token at which a refusal points."""

    def __init__(self, text: str) -> None:
        self.draft, self.header = Draft(), _HEADER.match(text)
        self.end = _Token("end", "", len(text.rstrip()))
        self.tokens = (
            _Token(match[0] if match.lastgroup == "mark" else str(match.lastgroup), match[0], at)
            for match in _TOKEN.finditer(text)
            if match.lastgroup != "blank"
            for at in [match.start()]
        )
        self.blamed = self.next = next(self.tokens, self.end)
        self.after = next(self.tokens, self.end)

    def take(self) -> _Token:
        self.blamed, self.next, self.after = self.next, self.after, next(self.tokens, self.end)
        return self.blamed

    def expected(self, what: str) -> NoReturn:
        kind, text, _ = self.take()
        if text == "--":
            raise InputError("an edge needs a direction. Write ->, <- or <->.")
        if text == '"':
            raise InputError("this quotation mark is never closed.")
        found = "the end of the text" if kind == "end" else repr(text[:30])
        advice = " Put a name that has other characters in double quotes." * (kind == "other")
        raise InputError(f"expected {what}, but found {found}.{advice}")

    def graph(self) -> None:
        if self.header is not None:
            kind = self.header["kind"]
            if kind.lower() not in ("dag", "digraph"):
                raise InputError(f"a {kind} has edges that are not causal arrows. Write a dag.")
            while self.next.start < self.header.end():
                self.take()
        self.statements("end", depth=0)

    def statements(self, closer: str, depth: int) -> list[Node]:
        nodes: list[Node] = []
        while self.next.kind != closer:
            if self.next.kind in (";", ","):
                self.take()
            elif self.next.kind == "end":
                self.expected("a closing '}'")
            elif self.next.kind == "word" and self.after.kind == "=":  # layout, as in bb="0,0,1,1"
                if (key := self.take().text) in ATTRIBUTES:
                    raise InputError(f"{key} belongs in brackets after a name: s [{key}=...].")
                self.take()
                self.value()
            else:
                nodes += self.chain(depth)
        self.take()
        return list(dict.fromkeys(nodes))

    def chain(self, depth: int) -> list[Node]:
        keyword = self.next.text.lower() in ("graph", "node", "edge") and self.after.kind == "["
        left = [Node(self.take().text)] if keyword else self.group(depth)
        nodes, said = list(left), list(self.attributes())
        if keyword and self.next.kind != "arrow" and not any(key in ATTRIBUTES for key, _ in said):
            return []  # layout, as in graph [bb="0,0,1,1"]
        for node in left:
            self.draft.mention(node)
            for key, value in said:
                self.draft.describe(node, key, value)
        while self.next.kind == "arrow":
            arrow = self.take()
            right = self.group(depth)
            self.blamed = arrow
            check_size(0, self.draft.edges + len(left) * len(right))
            causes, effects = (right, left) if arrow.text == "<-" else (left, right)
            for cause in causes:
                for effect in effects:
                    self.draft.connect(cause, effect, bidirected=arrow.text == "<->")
            for key, _ in self.attributes():
                if key in ATTRIBUTES:
                    raise InputError(
                        f"here {key} would describe the edge. "
                        f"Give the variable a statement of its own, as in u [{key}]."
                    )
            nodes += right
            left = right
        return nodes

    def group(self, depth: int) -> list[Node]:
        if self.next.kind == "{":
            self.take()
            if depth >= MAX_NESTING:
                raise InputError(f"braces may be nested at most {MAX_NESTING} deep.")
            return self.statements("}", depth + 1)
        if self.next.kind not in ("word", "quoted"):
            self.expected("a name")
        name = self.value()
        indexed = self.next.kind == "index"
        node = Node(name, index_lag(self.take().text)) if indexed else split_node(name)
        self.draft.mention(node)
        return [node]

    def value(self) -> str:
        if self.next.kind not in ("word", "quoted", "number"):
            self.expected("a value")
        kind, text, _ = self.take()
        return re.sub(r'\\(["\\])', r"\1", text[1:-1]) if kind == "quoted" else text

    def attributes(self) -> Iterator[tuple[str, Any]]:
        while self.next.kind == "[":
            self.take()
            while self.next.kind != "]":
                if self.next.kind in (",", ";"):
                    self.take()
                else:
                    yield self.attribute()
            self.take()

    def attribute(self) -> tuple[str, Any]:
        if self.next.kind != "word":
            self.expected("an attribute or ']'")
        word = self.take()
        key, value = word.text, None
        if self.next.kind == "=":
            self.take()
            value = self.value()
        if key == "measures" and value:
            subject = split_node(value + (self.take().text if self.next.kind == "index" else ""))
            if not subject.lag:
                return key, subject.name
        self.blamed = word
        if key in _FLAGS and (value or "true").lower() in _TRUTH:
            return _FLAGS[key], _TRUTH[(value or "true").lower()]
        if key in _FLAGS:
            raise InputError(f"{key} takes no value.")
        if key == "measures":
            raise InputError("measures needs a variable of the same step, as in s [measures=x].")
        if key in ("selected", "s"):
            raise InputError("selection nodes are not supported. Describe the log as it was kept.")
        if key in ("t", "T") or key.isdigit():
            raise InputError("a time index is [t], or [t-k] with a whole number k.")
        advice = suggest(key.lower(), ATTRIBUTES)
        if value is None or advice.startswith("Did you mean 'measures'"):
            raise InputError(f"{key!r} is not an attribute. {advice}")
        return key, value  # layout, such as pos="1,2"
