"""What every reader returns: the names in a source, and a way to fetch some of its columns.

Names come first so that a misspelt column is refused before a large file is read.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from causalseq.data.labels import as_number, folded
from causalseq.data.recipe import Recipe
from causalseq.errors import InputError, NoSuchColumn, suggest
from causalseq.phrases import listed

if TYPE_CHECKING:
    import pandas as pd

# What the field calls a flag on the row that ends an episode.
END_FLAGS = (
    *("terminals", "terminal", "terminations", "terminated", "is_terminal", "dones", "done"),
    *("timeouts", "timeout", "truncations", "truncated", "is_last"),
)


@dataclass
class Table:
    """One source of rows.

    Attributes:
        source: What messages call it.
        names: Its keys, in order. A key holds one value a row, or a vector.
        fetch: Reads some keys: a sequence for each, or a (rows, parts) array for a vector.
        vectors: The names of each vector's parts.
        roles: The roles that the source itself gives to its keys.
        labelled: The columns that the source declares to be labels, each with all its labels,
            or with True if they are too many to list.
        action_space: What the source calls its kind of action.
        nested: Whether a key such as `obs.speed` also answers to `speed` and `obs/speed`.
        left_out: Keys that are read only when named in full.
        images: Keys that hold pictures, and are never read.
        notices: What to tell the user about the source.
        tick: Seconds in one unit of the source's own time column, if it says.
        first_line: The line of a file on which the first row stands.
        blank: After `fetch`, the rows that hold nothing at all, and so take no step.
        point_may_group: Whether `1.234` may well be a whole number here.
    """

    source: str
    names: Sequence[str]
    fetch: Callable[[list[str]], Mapping[str, Any]]
    vectors: Mapping[str, Sequence[str]] = field(default_factory=dict)
    roles: Recipe = field(default_factory=Recipe)
    labelled: Mapping[str, tuple[int, ...] | bool] = field(default_factory=dict)
    action_space: str = ""
    nested: bool = False
    left_out: Sequence[str] = ()
    images: Sequence[str] = ()
    notices: list[str] = field(default_factory=list)
    tick: float = 1.0
    first_line: int | None = None
    blank: Any = None
    point_may_group: bool = False

    @cached_property
    def _owners(self) -> dict[str, tuple[str, int | None]]:
        """Each column's key, and its place there if that is a vector."""
        owners: dict[str, tuple[str, int | None]] = {}
        for key in filter(None, self.names):
            if key in self.vectors:
                owners |= {part: (key, index) for index, part in enumerate(self.vectors[key])}
            else:
                owners[key] = key, None
        return owners

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for column in self._owners:
            spellings.setdefault(self._fold(column), []).append(column)
        return spellings

    @cached_property
    def _counts(self) -> Counter[str]:
        return Counter(self.names)

    def _fold(self, name: str) -> str:
        return folded(name.replace("/", ".") if self.nested else name)

    def find(self, name: str) -> dict[str, str]:
        """The columns that `name` stands for, by the names they will bear. Empty if none."""
        if name in self.vectors:
            return {part: part for part in self.vectors[name]}
        wanted = self._fold(name)
        if matches := [name] if name in self._owners else self._spellings.get(wanted, []):
            if len(matches) > 1 or self._counts[matches[0]] > 1:
                raise InputError(
                    f"{self.source} has several columns named {name!r}. Rename all but one."
                )
            return {name: matches[0]}
        keys = [key for key in self.names if self._fold(key) == wanted]
        keys = keys or [
            key
            for key in self.names
            if self._fold(key).startswith(f"{wanted}.") and key not in self.left_out
        ]
        if self.nested and not keys:
            keys = [key for key in self.names if self._fold(key).endswith(f".{wanted}")]
            if len(keys) > 1:  # `obs.speed` is meant, not `next_obs.speed`.
                keys = [key for key in keys if key in (*self.roles.state, *self.left_out)][:1]
        return {part: part for key in keys for part in self.vectors.get(key, [key])}

    def missing(self, name: str, also: Iterable[str] = ()) -> InputError:
        """The refusal for a name that `find` does not know."""
        if any(f".{self._fold(image)}".endswith(f".{self._fold(name)}") for image in self.images):
            return InputError(f"{name!r} holds images, which are not read. Choose numeric keys.")
        known = dict.fromkeys([*filter(None, self.names), *also, *self._owners])
        hint = suggest(name, known)
        if "," in name and all(self.find(part) for part in name.split(",")):
            hint = "Give several columns as separate names, with no commas."
        elif self.first_line and 2 * sum(as_number(n) is not None for n in self.names) > len(
            self.names
        ):
            hint = (
                f"Its first row holds numbers ({listed(self.names, 3)}). If it has no header, pass "
                "header=False (--no-header), and call the columns c1, c2 and so on."
            )
        elif hint.startswith("Did"):
            hint += f" Its columns are {listed(list(filter(None, self.names)), 12)}."
        return NoSuchColumn(f"{self.source} has no column {name!r}. {hint}")

    def pooled(self, subject: str, example: str, recipe: Recipe) -> None:
        """Say that unlike episodes are read as one expert's, unless the recipe tells them apart."""
        if not (recipe.where or recipe.group):
            self.notices.append(
                f"{subject} are pooled, as if one expert gave them all. Pick some with "
                f"where={example!r} (--where)."
            )

    def load(self, names: Iterable[str]) -> dict[str, pd.Series]:
        """The single columns of these names."""
        owners = {}
        for name in names:
            if len(found := self.find(name)) != 1:
                raise self.missing(name)
            owners[name] = self._owners[found.popitem()[1]]
        fetched = self.fetch(list(dict.fromkeys(key for key, _ in owners.values())))
        import pandas as pd

        return {
            name: pd.Series(fetched[key] if part is None else fetched[key][:, part], copy=False)
            for name, (key, part) in owners.items()
        }

    def locate(self, row: int) -> str:
        """Where the row at this position is, in words."""
        if self.first_line is None:
            return f"row {row} (counting from 0) of {self.source}"
        return f"row {row + 1} (line {row + self.first_line}) of {self.source}"
