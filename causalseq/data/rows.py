"""Puts the rows of one or several tables in order, on a grid of steps."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from causalseq.data import limits
from causalseq.data.cells import Cells
from causalseq.data.export import unused
from causalseq.data.expressions import Source
from causalseq.data.grid import find_grid
from causalseq.data.labels import encode, natural_order
from causalseq.data.plan import ColumnPlan
from causalseq.data.times import read_time
from causalseq.errors import InputError
from causalseq.phrases import counted, listed


class Rows:
    """The rows that hold something, sorted by episode and time, with each one's step.

    Attributes:
        values: The numeric columns.
        origin: Each row's position among all the tables' rows, laid end to end.
    """

    def __init__(
        self, sheets: Sequence[Cells], plan: ColumnPlan, values: dict[Source, np.ndarray]
    ) -> None:
        self.sheets, self.plan, self.values = sheets, plan, values
        self.starts = np.cumsum([0, *(sheet.rows for sheet in sheets)])
        self.files = _short_names([sheet.table.source for sheet in sheets])
        self.notices: list[str] = []
        self.spacing: float | None = None
        self.labels: list[Any] = []
        self.origin = np.arange(self.starts[-1])
        self.episode = np.concatenate([self._episodes(index) for index in range(len(sheets))])
        self.time = np.concatenate(
            [
                self._times(sheet, self.episode[start : start + sheet.rows])
                for sheet, start in zip(sheets, self.starts, strict=False)
            ]
        )
        self._drop_unplaced()
        self._sort()
        self.step = self._count_steps()
        used, self.episode = self.episode[self._firsts()], np.cumsum(self._firsts()) - 1
        self.labels = [self.labels[index] for index in used]

    def locate(self, row: int) -> str:
        """Where a row stood in its table, in words."""
        sheet, position = self._place(row)
        return sheet.table.locate(position)

    def keys(self) -> dict[str, np.ndarray]:
        """Each row's file, episode and time, as the log writes them."""
        plan = self.plan
        parts = {name: [sheet.episodes(name) for sheet in self.sheets] for name in plan.episode}
        parts |= {name: [_own_times(sheet, name) for sheet in self.sheets] for name in plan.time}
        keys = {name: pd.concat(part).iloc[self.origin].to_numpy() for name, part in parts.items()}
        taken = [*keys, *plan.action]
        if len(self.sheets) > 1:
            files = np.repeat(self.files, np.diff(self.starts))
            keys = {unused("file", taken): files[self.origin]} | keys
        return keys if plan.time else keys | {unused("step", taken): self.time.astype(int)}

    def _place(self, row: int) -> tuple[Cells, int]:
        index = np.searchsorted(self.starts, self.origin[row], side="right") - 1
        return self.sheets[index], int(self.origin[row] - self.starts[index])

    def _episodes(self, index: int) -> np.ndarray:
        """One table's rows as indices into `labels`, which grows; -1 where a label is missing."""
        sheet, first = self.sheets[index], len(self.labels)
        codes = np.zeros(sheet.rows, dtype=np.int64)
        labels: list[tuple[Any, ...]] = [()]
        for name in self.plan.episode:
            own, names = encode(sheet.episodes(name))
            known = (codes >= 0) & (own >= 0)
            combined, pairs = pd.factorize((codes * len(names) + own)[known], sort=True)
            labels = [(*labels[pair // len(names)], names[pair % len(names)]) for pair in pairs]
            codes = np.full(sheet.rows, -1)
            codes[known] = combined
        joined = [parts[0] if len(parts) == 1 else "/".join(map(str, parts)) for parts in labels]
        # Joined labels are sorted as text, so that `to_frame` reads back in the same order.
        order = sorted(range(len(joined)), key=lambda place: natural_order(joined[place]))
        if len(self.sheets) == 1:
            self.labels += [joined[place] if self.plan.episode else 0 for place in order]
        else:
            file = self.files[index]
            self.labels += [f"{file}/{joined[p]}" if self.plan.episode else file for p in order]
        return np.append(first + np.argsort(order), -1)[codes]

    def _times(self, sheet: Cells, episode: np.ndarray) -> np.ndarray:
        if self.plan.time:
            own = tuple(self.plan.time) == sheet.table.roles.time
            return read_time(sheet, self.plan.time) * (sheet.table.tick if own else 1.0)
        # In file order, a row with no label still takes a step of the episode around it.
        around = pd.Series(episode).where(episode >= 0).ffill()
        if sheet.blank is not None:
            around = around.mask(sheet.blank)
        return around.groupby(around).cumcount().to_numpy(dtype=float)

    def _take(self, rows: np.ndarray) -> None:
        self.origin, self.episode, self.time = (
            column[rows] for column in (self.origin, self.episode, self.time)
        )
        for name, column in self.values.items():
            self.values[name] = column[rows]

    def _firsts(self) -> np.ndarray:
        return np.append(True, self.episode[1:] != self.episode[:-1])

    def _drop_unplaced(self) -> None:
        """Drop empty rows, so that they mean what absent ones do, and rows that have no place."""
        kept = np.zeros(len(self.origin), dtype=bool)
        for column in self.values.values():
            kept |= ~np.isnan(column)
        if not kept.any():
            raise InputError(
                f"{self.sheets[0].table.source} has no rows with a value for "
                f"{listed(self.plan.columns)}. Check the file and the columns."
            )
        roles = (self.plan.episode, self.episode < 0), (self.plan.time, np.isnan(self.time))
        for names, missing in roles:
            if lost := np.count_nonzero(kept & missing):
                first = self.locate(int(np.argmax(kept & missing)))
                lack = f"no value for {listed([repr(name) for name in names])}, first in {first}"
                if lost * 2 > np.count_nonzero(kept):
                    raise InputError(f"Most rows have {lack}. Fill it in on every row.")
                self.notices.append(f"{counted(lost, 'row')} unusable with {lack}.")
                kept &= ~missing
        if not kept.all():
            self._take(kept)

    def _sort(self) -> None:
        later, same = np.diff(self.episode), np.diff(self.time) >= 0
        if not ((later > 0) | ((later == 0) & same)).all():
            self._take(np.lexsort((self.time, self.episode)))

    def _count_steps(self) -> np.ndarray:
        firsts = self._firsts()
        strides = np.diff(self.time, prepend=self.time[0])
        strides[firsts] = 0
        if self.plan.time and (grid := find_grid(strides)):
            self.spacing, strides = grid.spacing, grid.steps(strides)
            if not grid.regular:
                self.notices.append(
                    f"Sampling is irregular: {grid.misfit:.0%} of the intervals in "
                    f"{listed([repr(name) for name in self.plan.time])} are not a whole number of "
                    f"steps of {grid.spacing:.4g}, so a lag spans unequal times. Resample the log "
                    "at a fixed rate."
                )
        repeats = (strides == 0) & ~firsts
        if repeats.any():
            self._check_repeats(np.flatnonzero(repeats))
            self._take(~repeats)
            strides, firsts = strides[~repeats], firsts[~repeats]
        total = np.cumsum(strides)
        step = total - np.maximum.accumulate(np.where(firsts, total, 0))
        if step.max() > limits.EPISODE_STEPS:
            raise InputError(
                f"The time in {self.locate(int(step.argmax()))} is more than the limit of "
                f"{limits.EPISODE_STEPS:,} steps into its episode. Correct it, or split the log "
                "with episode= (--episode)."
            )
        return step.astype(np.int32)

    def _check_repeats(self, rows: np.ndarray) -> None:
        """Refuse rows that share the time of the row before them, unless they are copies of it."""
        differs = np.zeros(len(rows), dtype=bool)
        for column in self.values.values():
            this, last = column[rows], column[rows - 1]
            differs |= (this != last) & ~(np.isnan(this) & np.isnan(last))
        if not differs.any():
            self.notices.append(f"Left out {counted(len(rows), 'repeated row')}.")
            return
        row = int(rows[differs][0])
        sheet, position = self._place(row)
        time = ", ".join(f"{n!r} = {sheet.columns[n].iloc[position]}" for n in self.plan.time)
        if self.plan.episode:
            where = f" in episode {self.labels[self.episode[row]]}"
            fix = "Remove one, or add the column that tells them apart to episode or time."
        else:
            where = ""
            fix = "If the log holds several episodes, name their column with episode= (--episode)."
        raise InputError(
            f"Two different rows have the time {time}{where}: {self.locate(row - 1)} and "
            f"{self.locate(row)}. {fix}"
        )


def _short_names(sources: list[str]) -> list[str]:
    """The shortest names that tell the files apart."""
    numbered = [f"{index + 1}:{source}" for index, source in enumerate(sources)]
    spellings = [Path(source).name for source in sources], sources, numbered
    return next(names for names in spellings if len(set(names)) == len(sources))


def _own_times(sheet: Cells, name: str) -> pd.Series:
    """A time column as the log has it, except that numbers are not left as text."""
    if sheet.columns[name].dtype.kind in "biufmM":
        return sheet.columns[name]
    values, words = sheet.parse(name)
    whole = sheet.episodes(name)
    return whole if words.size or whole.dtype.kind == "i" else pd.Series(values)
