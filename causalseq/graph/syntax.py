"""dagitty's text format, with time indices: reading it and writing it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from causalseq.errors import InputError, suggest
from causalseq.graph.structure import (
    INDEX,
    Node,
    Variable,
    check_size,
    edge_fault,
    index_lag,
    index_text,
    split_node,
)

MAX_CHARACTERS = 5_000_000
MAX_NESTING = 50

_WORD = r"[\w.]+"
_TOKEN = re.compile(
    rf"""(?P<blank>\s+|(?:\#|//)[^\n]*)|(?P<word>{_WORD})|(?P<arrow><->|->|<-)|(?P<index>{INDEX})
    |(?P<quoted>"(?:[^"\\]|\\.)*+")|(?P<mark>[][{{}};,=])|(?P<number>-[0-9.]+)|(?P<other>--|.)""",
    re.VERBOSE | re.DOTALL,
)
_FLAGS = {
    **dict.fromkeys(["latent", "unobserved", "l", "u"], "latent"),
    **dict.fromkeys(["exposure", "source", "e"], "exposure"),
    **dict.fromkeys(["outcome", "target", "o"], "outcome"),
    **dict.fromkeys(["adjusted", "a"], "adjusted"),  # accepted, but identify finds its own sets
    "deterministic": "deterministic",
}
_ATTRIBUTES = ["latent", "deterministic", "measures", "exposure", "outcome"]
_TRUTH = {"true": True, "1": True, "false": False, "0": False}


@dataclass
class Draft:
    """A graph as it is being declared, from text or from another library's graph."""

    attributes: dict[str, dict[str, Any]] = field(default_factory=dict)
    indexed: dict[str, bool] = field(default_factory=dict)
    parents: dict[str, list[Node]] = field(default_factory=dict)
    bidirected: list[tuple[Node, Node]] = field(default_factory=list)
    marked: dict[str, list[Node]] = field(default_factory=lambda: {"exposure": [], "outcome": []})
    edges: int = 0

    def mention(self, node: Node, in_edge: bool = False) -> None:
        """Note a variable. Outside an edge, a bare name does not say that it is a constant."""
        if node.name not in self.attributes:
            if not node.name or split_node(node.name).lag is not None:
                raise InputError(f"{str(node)!r} is no node. Write a name, and at most one index.")
            self.attributes[node.name] = {}
            check_size(len(self.attributes), 0)
        indexed = node.lag is not None
        if (in_edge or indexed) and self.indexed.setdefault(node.name, indexed) != indexed:
            raise InputError(
                f"{node.name} appears both with and without a time index. Write {node.name}[t] "
                "in every edge if it changes, and in none if it is constant within an episode."
            )

    def connect(self, cause: Node, effect: Node, bidirected: bool = False) -> None:
        self.edges += 1
        self.mention(cause, in_edge=True)
        self.mention(effect, in_edge=True)
        if bidirected:
            self.bidirected.append((cause, effect))
        elif fault := edge_fault(cause, effect):
            raise InputError(fault)
        else:
            self.parents.setdefault(effect.name, []).append(cause.earlier(-(effect.lag or 0)))

    def describe(self, node: Node, key: str, value: Any) -> None:
        if key in self.marked:
            self.marked[key] += [node] if value else []
        elif key in _ATTRIBUTES:
            self.attributes[node.name][key] = value

    def variables(self) -> Iterator[Variable]:
        for name, attributes in self.attributes.items():
            # A sensor that is in no edge has a reading whenever its subject has a value.
            indexed = self.indexed.get(
                name, self.indexed.get(attributes.get("measures", ""), False)
            )
            yield Variable(name, indexed, parents=tuple(self.parents.get(name, ())), **attributes)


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
    parser = _Parser(text)
    try:
        parser.graph()
    except InputError as error:
        raise InputError(_located(str(error), text, parser.blamed.start)) from None
    return parser.draft


def write(
    variables: Iterable[Variable],
    bidirected: Sequence[tuple[Node, Node]],
    exposures: Sequence[Node],
    outcomes: Sequence[Node],
) -> str:
    """Text that parses back to an equal graph."""
    edges, notes = [], []
    for variable in variables:
        if variable.parents:
            causes = " ".join(map(_spelt, variable.parents))
            group = f"{{{causes}}}" if len(variable.parents) > 1 else causes
            edges.append(f"{group} -> {_spelt(variable.now)}")
        said = [flag for flag in ("latent", "deterministic") if getattr(variable, flag)]
        if variable.measures is not None:
            said.append(f"measures={_spelt(Node(variable.measures))}")
        if said or not variable.parents:
            notes.append(_spelt(variable.now) + (f" [{', '.join(said)}]" if said else ""))
    edges += [f"{_spelt(first)} <-> {_spelt(second)}" for first, second in bidirected]
    notes += [f"{_spelt(node)} [exposure]" for node in exposures]
    notes += [f"{_spelt(node)} [outcome]" for node in outcomes]
    return "dag {\n" + "".join(f"    {line}\n" for line in edges + notes) + "}"


def _spelt(node: Node) -> str:
    plain = re.fullmatch(_WORD, node.name)
    name = node.name if plain else '"' + re.sub(r'(["\\])', r"\\\1", node.name) + '"'
    return name + index_text(node.lag)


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
        self.draft = Draft()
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
        if self.next.text in ("pdag", "mag", "pag", "graph") and self.after.kind == "{":
            raise InputError(f"a {self.next.text} leaves edges undirected. Write a dag.")
        if self.next.text in ("dag", "digraph") and self.after.kind == "{":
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
                if (key := self.take().text) in _ATTRIBUTES:
                    raise InputError(f"{key} belongs in brackets after a name: s [{key}=...].")
                self.take()
                self.value()
            else:
                nodes += self.chain(depth)
        self.take()
        return list(dict.fromkeys(nodes))

    def chain(self, depth: int) -> list[Node]:
        left = self.group(depth)
        nodes = list(left)
        for key, value in self.attributes():
            for node in left:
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
                if key in _ATTRIBUTES:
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
        advice = suggest(key.lower(), _ATTRIBUTES)
        if value is None or advice.startswith("Did you mean 'measures'"):
            raise InputError(f"{key!r} is not an attribute. {advice}")
        return key, value  # layout, such as pos="1,2"
