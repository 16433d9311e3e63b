"""The copycat shortcut: a log in which the last action nearly predicts the next."""

from collections.abc import Sequence

import numpy as np

from causalseq.data import Demonstrations
from causalseq.diagnosis import thresholds
from causalseq.diagnosis.check import Check, Code, failure
from causalseq.diagnosis.findings import Note
from causalseq.lags import lagged
from causalseq.stats.least_squares import standardised
from causalseq.stats.subsamples import consecutive_rows

_FEWEST_PAIRS = 10


def copycat_note(demos: Demonstrations) -> Note | None:
    """What to say, if anything, before a policy that sees its past is cloned from this log."""
    rows, before = consecutive_rows(demos)
    if len(rows) < _FEWEST_PAIRS:
        return None
    now, last = demos.actions[rows], demos.actions[before]
    if demos.discrete:
        repeats = np.mean(now == last)
        chance = np.sum((np.bincount(now[:, 0].astype(int)) / len(now)) ** 2)
        # An action that is nearly always the same repeats without the last one telling anything.
        telling = repeats >= thresholds.COPYCAT_SHARE and repeats - chance > (1 - chance) / 2
        return Note("copycat", share=repeats) if telling else None
    shares = np.diag(_correlations(now, last)) ** 2
    names = [demos.action_names[i] for i in np.flatnonzero(shares >= thresholds.COPYCAT_SHARE)]
    return Note("copycat", share=shares.max(), names=names) if names else None


def echo_check(demos: Demonstrations) -> Check | None:
    """A failure if the state shows a last action that nearly predicts the next."""
    echoed = echoes(demos)
    return failure(Code.NO_ECHO, names=echoed) if echoed and copycat_note(demos) else None


def echoes(demos: Demonstrations) -> tuple[str, ...]:
    """The state columns that show the last action, as a brake light does."""
    rows, before = consecutive_rows(demos)
    if len(rows) < _FEWEST_PAIRS:
        return ()
    last = demos.actions[before]
    if demos.discrete:
        last = np.hstack([last, last == np.unique(last)])
    copies = np.abs(_correlations(demos.states[rows], last)).max(1) > thresholds.ECHO_CORRELATION
    return tuple(demos.state_names[i] for i in np.flatnonzero(copies))


def reads_last_action(demos: Demonstrations, state: Sequence[str] | None = None) -> bool:
    """Whether one is among the log's state columns, or else in another `state`."""
    state = demos.state_names if state is None else state
    return any(lagged(name, 1) in state for name in demos.action_names)


def _correlations(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Between each column of `left` and each of `right`; zero for a constant column."""
    return standardised(left).T @ standardised(right) / len(left)
