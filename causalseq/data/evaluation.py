"""Computes an expression's terms. NaN is a missing value, or a condition that is not known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from causalseq.data.expressions import Expression, Source
from causalseq.data.labels import Vocabulary
from causalseq.data.timeline import Timeline


def wrapped(angles: np.ndarray, period: float = 2 * np.pi) -> np.ndarray:
    """The same angles, from minus half a turn up to half a turn."""
    return angles - period * np.floor(angles / period + 0.5)


def _as_typed(values: np.ndarray, constant: float) -> np.ndarray:
    """The values, with a short decimal restored where single precision has rounded it."""
    single = np.float32(constant)
    if constant.is_integer() or float(str(single)) != constant:
        return values
    return np.where(values == float(single), constant, values)


@dataclass
class Evaluator:
    """Computes terms from columns whose rows are sorted by episode and time.

    Attributes:
        levels: The labels of each categorical column. Any other counts as missing.
        known: The terms computed so far.
    """

    columns: Mapping[Source, np.ndarray]
    timeline: Timeline
    time: np.ndarray
    vocabulary: Vocabulary
    levels: Mapping[str, Sequence[object]] = field(default_factory=dict)
    known: dict[Expression, np.ndarray] = field(default_factory=dict)

    def __call__(self, term: Expression) -> np.ndarray:
        if term not in self.known:
            with np.errstate(all="ignore"):
                self.known[term] = self._compute(term, list(map(self, term.parts)))
        return self.known[term]

    def _compute(self, term: Expression, parts: list[np.ndarray]) -> np.ndarray:
        match term.kind:
            case "column" | "labels":
                return self.columns[term.kind, term.value]
            case "number":
                return np.broadcast_to(term.value, self.time.shape)
            case "text":
                return np.broadcast_to(self.vocabulary.code(term.value), self.time.shape)
            case "category":
                codes = list(map(self.vocabulary.code, self.levels[term.value]))
                return np.where(np.isin(parts[0], codes), parts[0], np.nan)
            case "lag":
                return self._lagged(parts[0], term.value)
            case "rate":
                elapsed = self._lagged(self.time, -1) - self.time
                return (self._lagged(parts[0], -1) - parts[0]) / elapsed
            case "cumsum":
                return self._running_sum(parts[0])
            case "wrap":
                return wrapped(parts[0])
            case "compare":
                for side, other in ((0, 1), (1, 0)):
                    if not term.parts[other].sources and parts[other].size:
                        parts[side] = _as_typed(parts[side], float(parts[other][0]))
                return np.where(np.isnan(parts).any(axis=0), np.nan, term.value(*parts))
            case "not":
                return 1 - np.abs(np.sign(parts[0]))
            case "and" | "or":  # One part that is known may settle it, whatever the others are.
                truths, settling = np.abs(np.sign(parts)), float(term.kind == "or")
                return np.where((truths == settling).any(axis=0), settling, truths.max(axis=0))
        return term.kind(*parts)

    def _lagged(self, values: np.ndarray, lag: int) -> np.ndarray:
        rows = self.timeline.earlier(lag)
        return np.where(rows < 0, np.nan, values[rows])

    def _running_sum(self, values: np.ndarray) -> np.ndarray:
        """From each episode's first value, up to the first step that has none."""
        import pandas as pd

        episode = self.timeline.episode
        opens = ~np.isnan(values) & np.isnan(self._lagged(values, 1))
        runs = pd.Series(opens).groupby(episode).cumsum().to_numpy()
        return np.where(runs == 1, pd.Series(values).groupby(episode).cumsum(), np.nan)
