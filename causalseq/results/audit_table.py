"""An audit as users hold it: a record that can be saved, and the table that is made from that."""

from __future__ import annotations

import html
import math
import warnings
from collections.abc import Sequence
from typing import Any

import pandas as pd

from causalseq.diagnosis.findings import Note
from causalseq.diagnosis.wording import audit_sentences
from causalseq.phrases import wrapped
from causalseq.replay.audit import Audited

# The `rows` by name, with None for NaN; the `facts`; and `said`, the sentences of each kind.
Record = dict[str, Any]
_MOST_STATES = 4


class AuditTable(pd.DataFrame):
    """A plain table, but that it shows its notes below itself."""

    def __repr__(self) -> str:
        notes = list(self.attrs.get("notes", ()))
        by_state = [name for name in self.columns if str(name).startswith("replay_error[")]
        hidden = by_state if _MOST_STATES < len(by_state) < self.shape[1] else []
        if hidden:
            notes.append(f"The columns of the {len(hidden)} states' own errors are not shown.")
        return "\n".join([self.drop(columns=hidden).to_string(), "", *map(wrapped, notes)])

    def _repr_html_(self) -> str:
        notes = (f"<p>{html.escape(note)}</p>" for note in self.attrs.get("notes", ()))
        return "".join([self.to_html(), *notes])


def record_of(audited: Audited) -> Record:
    rows = {
        name: {column: None if math.isnan(value) else value for column, value in row.items()}
        for name, row in audited.rows.items()
    }
    return {"rows": rows, "facts": audited.facts, "said": audit_sentences(audited.notes)}


def table_of(record: Record) -> pd.DataFrame:
    index = pd.Index(list(record["rows"]), name="policy", tupleize_cols=False)
    table = AuditTable(list(record["rows"].values()), index, dtype=float)
    table.attrs = {**record["facts"], "notes": notes_of(record)}
    return table


def warn_of(doubts: Sequence[Note]) -> None:
    """From the line that called the caller."""
    for sentence in audit_sentences(doubts)["doubts"]:
        warnings.warn(sentence, stacklevel=3)


def notes_of(record: Record, *kinds: str) -> list[str]:
    """The sentences of these kinds, or of all."""
    return [sentence for kind in kinds or record["said"] for sentence in record["said"][kind]]


def caveats(record: Record) -> list[str]:
    """What must be read with the `brief` table."""
    return notes_of(record, "obstacles", "findings") + notes_of(record, "doubts")[:1]


def brief(record: Record, every: bool = False) -> list[list[str]]:
    """The headings and cells that lead a fit's description: its policy, the clone and baselines."""
    facts, rows = record["facts"], record["rows"]
    own, reference = facts["policy"], facts["reference"]
    names = dict.fromkeys([own, reference, *(rows if every else facts["baselines"])])
    shown = {"replay_error": ".3g", "action_error": ".3g", "diverged": ".0%", "copycat": ".2f"}
    columns = [column for column in shown if column in rows[own]]
    place = "Held out" if facts["held_out"] else "On the fitted log"
    return [[place, *(column.replace("_", " ") for column in columns)]] + [
        [
            f"{name} (this policy)" if name == own else name,
            *("" if rows[name][c] is None else format(rows[name][c], shown[c]) for c in columns),
        ]
        for name in names
    ]
