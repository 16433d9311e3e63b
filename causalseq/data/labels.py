"""The user's own labels, for episodes, groups, categories and discrete actions."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from causalseq.data import limits
from causalseq.errors import InputError
from causalseq.phrases import listed

NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
EXACT = 2.0**53 - 1  # A float would merge whole numbers beyond this, such as serial numbers.


def plain(label: Any) -> Any:
    """`label` as a bool, number or text, so that it prints plainly and survives JSON."""
    if isinstance(label, np.generic) and label.dtype.kind not in "mM":
        label = label.item()
    if isinstance(label, float) and label.is_integer():
        return int(label)
    if isinstance(label, int | float):
        return label
    return " ".join(unicodedata.normalize("NFC", str(label)).split())


def folded(name: str) -> str:
    """A name without its letter case and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def lookalikes(kind: str, labels: Sequence[Any]) -> list[str]:
    """A notice if two labels are probably one, typed in two ways."""
    seen: dict[str, str] = {}
    for label in labels:
        if not isinstance(label, str):
            continue
        if (twin := seen.setdefault(folded(label).rstrip("."), label)) != label:
            return [
                f"{twin!r} and {label!r} count as two {kind}. If they are one, spell it one way."
            ]
    return []


def natural_order(label: Any) -> tuple[Any, ...]:
    """A sort key that puts numbers first, and `episode_9` before `episode_10`."""
    if not isinstance(label, str):
        return (0, label)
    parts = re.split(r"([0-9]{1,30})", label)
    return (1, [int(part) if index % 2 else part for index, part in enumerate(parts)], label)


def encode(values: Any) -> tuple[np.ndarray, list[Any]]:
    """Each value's index into the sorted labels (-1 where it is missing), and those labels."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        distinct, codes = np.unique(values, return_inverse=True)
        codes[np.isnan(values)] = -1
        return codes, [plain(label) for label in distinct[~np.isnan(distinct)].tolist()]
    import pandas as pd

    codes, distinct = pd.factorize(values)
    found = [plain(label) for label in distinct]
    labels = sorted(set(found) - {""}, key=natural_order)
    place = {label: index for index, label in enumerate(labels)}
    return np.array([*(place.get(label, -1) for label in found), -1])[codes], labels


class Vocabulary:
    """Labels as floats, so that they are lagged and compared as numbers are.

    A number stands for itself, and a word for a value beyond any that a cell may hold.
    """

    def __init__(self) -> None:
        self._codes: dict[str, float] = {}

    def code(self, label: Any) -> float:
        word = str(plain(label))
        number = as_number({"true": "1", "false": "0"}.get(word.lower(), word))
        if number is not None and not (word.isdigit() and number > EXACT):
            return number
        return self._codes.setdefault(word, limits.MAGNITUDE * (len(self._codes) + 2))

    def labels(self, codes: np.ndarray) -> list[Any]:
        """The distinct labels that these codes stand for, in order."""
        words = {code: word for word, code in self._codes.items()}
        distinct = np.unique(codes[~np.isnan(codes)]).tolist()
        return sorted((words.get(code, plain(code)) for code in distinct), key=natural_order)


def as_number(text: Any) -> float | None:
    """The number that a label or a code spells, if it spells one."""
    return float(text) if re.fullmatch(NUMBER, str(text)) else None


def declared_labels(discrete: Any) -> tuple[Any, ...] | None:
    """The labels that the argument `discrete` lists, or None if it only says yes or no."""
    if discrete is None or isinstance(discrete, bool | np.bool_):
        return None
    if isinstance(discrete, str) or not hasattr(discrete, "__len__"):
        raise InputError(f"discrete must be True, False or a list of labels, not {discrete!r}.")
    labels = tuple(map(plain, discrete.tolist() if hasattr(discrete, "tolist") else discrete))
    if not labels or len(set(labels)) < len(labels):
        raise InputError(f"discrete must list each action once, not {list(labels)!r}.")
    return labels


def encode_actions(
    name: str, values: Any, declared: Sequence[Any] | None, kept: Any = slice(None)
) -> tuple[np.ndarray, tuple[Any, ...]]:
    """Discrete actions as float indices (NaN where missing), and the labels that they index.

    A label that no `kept` row has is no action, unless it is declared.
    """
    codes, seen = encode(values)
    taken = np.bincount(codes[kept] + 1, minlength=len(seen) + 1)[1:] > 0
    labels = tuple(compress(seen, taken) if declared is None else declared)
    if len(labels) > limits.DISCRETE_ACTIONS:
        raise InputError(
            f"The discrete action {name!r} takes {len(labels):,} different values, and the limit "
            f"is {limits.DISCRETE_ACTIONS:,}. If it is a quantity, leave out discrete."
        )
    # A text file cannot tell the label 1 from the label "1".
    place = {key: index for index, label in enumerate(labels) for key in (str(label), label)}
    indices = [place.get(label, place.get(str(label))) for label in seen]
    for label, index in compress(zip(seen, indices, strict=True), taken):
        if label in (np.inf, -np.inf):
            raise InputError(f"The discrete action {name!r} holds {label}. Correct or empty it.")
        if index is None:
            raise InputError(
                f"The action {name!r} holds {label!r}, which is not one of the known actions "
                f"({listed(labels)}). Correct it, or list it in discrete."
            )
    return np.array([*indices, np.nan], dtype=float)[codes], labels
