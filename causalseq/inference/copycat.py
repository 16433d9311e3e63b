"""The copycat shortcut: a log in which the last action nearly predicts the next."""

from __future__ import annotations

import numpy as np

from causalseq.data import Demonstrations
from causalseq.inference.diagnosis import Diagnosis
from causalseq.phrases import listed

_NEARLY = 0.8
_MOST_ROWS = 20_000


def copycat_warning(demos: Demonstrations) -> str | None:
    """What to say, if anything, before a policy that sees its past is cloned from this log."""
    rows, before = _pairs(demos)
    if len(rows) < 10:
        return None
    now, last = demos.actions[rows], demos.actions[before]
    if demos.discrete:
        repeats = np.mean(now == last)
        chance = np.sum((np.bincount(now[:, 0].astype(int)) / len(now)) ** 2)
        # An action that is nearly always the same repeats without the last one telling anything.
        if repeats < _NEARLY or repeats - chance <= (1 - chance) / 2:
            return None
        evidence = f"The expert repeats its last action in {repeats:.0%} of steps"
    else:
        shares = np.diag(_correlations(now, last)) ** 2
        if shares.max() < _NEARLY:
            return None
        named = listed([repr(demos.action_names[i]) for i in np.flatnonzero(shares >= _NEARLY)])
        evidence = f"The last action explains up to {shares.max():.0%} of the variance of {named}"
    return (
        f"{evidence}. A policy that sees its past and is trained offline may learn the copycat "
        "shortcut of repeating itself, which scores well on held-out logs and fails when deployed. "
        "Inertia can also be real: compare with a policy that cannot see its past, in the "
        "environment, or train with DAgger."
    )


def by_echo(demos: Demonstrations) -> Diagnosis | None:
    """The verdict on a log whose state shows a last action that nearly predicts the next."""
    if not ((echoed := echoes(demos)) and copycat_warning(demos)):
        return None
    return Diagnosis(
        "unidentified",
        f"The state shows the last action ({listed(echoed)}), which nearly predicts the next. "
        "An expert with inertia and one who reacts to something that the log lacks explain "
        "that equally well, and need different policies.",
        "Pass graph= if you know which it is, or leave those columns out.",
    )


def echoes(demos: Demonstrations) -> tuple[str, ...]:
    """The state columns that show the last action, as a brake light does."""
    rows, before = _pairs(demos)
    if len(rows) < 10:
        return ()
    last = demos.actions[before]
    if demos.discrete:
        last = np.hstack([last, last == np.unique(last)])
    copies = np.abs(_correlations(demos.states[rows], last)).max(1) > 0.999
    return tuple(demos.state_names[i] for i in np.flatnonzero(copies))


def _pairs(demos: Demonstrations) -> tuple[np.ndarray, np.ndarray]:
    """Usable rows that follow a usable row, and the rows that they follow."""
    before = demos.earlier(1)
    rows = np.flatnonzero(demos.usable & (before >= 0) & demos.usable[before])
    if len(rows) > _MOST_ROWS:
        rows = np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False)
    return rows, before[rows]


def _correlations(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Between each column of `left` and each of `right`; zero for a constant column."""

    def unit(values: np.ndarray) -> np.ndarray:
        centred = values - values[0]
        centred -= centred.mean(0)
        lengths = np.linalg.norm(centred, axis=0)
        return centred / np.where(lengths > 0, lengths, 1)

    return unit(left).T @ unit(right)
