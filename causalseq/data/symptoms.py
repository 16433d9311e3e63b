"""What a log that misleads looks like, in numbers. Columns are NaN where they have no value."""

import re
from typing import NamedTuple

import numpy as np

from causalseq.data.evaluation import wrapped

_SAMPLE = 20_000
_FEWEST_ROWS, _FEWEST_CUT = 30, 10
_SCALE_LEVELS = 10  # Fewer are a switch's.
# All nines, a repeated digit, or the end of an integer type's range.
_CODE = re.compile(r"-[19]|-?(9+\.?9+|(\d)\2{3,}|3276[78]|65535|214748364[78])|4294967295")
_CODE_GAP = 4  # standard deviations of the other values
_WILD_RATIO = 5  # times as far from the median as the next value
_WILD_SHARE = 0.05
_LONG_RUN, _SHORT_RUN, _IDLE_RUN_AT_END, _IDLE_SHARE = 10, 4, 3, 0.03
_PERIODS = (2 * np.pi, 360.0)


def _thinned(rows: np.ndarray) -> np.ndarray:
    """At random, since a stride could fall in step with the episodes."""
    if len(rows) <= _SAMPLE:
        return rows
    return rows[np.random.default_rng(0).integers(len(rows), size=_SAMPLE)]


def _too_few(rows: np.ndarray, states: np.ndarray) -> bool:
    return len(rows) < max(_FEWEST_ROWS, 5 * states.shape[1])


def _spells(opens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row and the length of each spell, given whether each row opens one."""
    starts = np.flatnonzero(opens)
    return starts, np.diff(starts, append=len(opens))


def unchanged(actions: np.ndarray) -> np.ndarray:
    """Whether each row equals the row before it."""
    return np.append(False, (actions[1:] == actions[:-1]).all(axis=1))


def _least_squares(inputs: np.ndarray, targets: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Predictions for all rows, from a linear fit to `rows`."""
    rows = _thinned(rows)
    centre, level = inputs[rows].mean(axis=0), targets[rows].mean(axis=0)
    scale = np.where((spread := inputs[rows].std(axis=0)) > 0, spread, 1)
    weights = np.linalg.lstsq((inputs[rows] - centre) / scale, targets[rows] - level, 1e-6)[0]
    weights /= scale[:, None]
    return inputs @ weights + (level - centre @ weights)


def missing_codes(column: np.ndarray) -> list[float]:
    """Values such as -9999 that lie well outside the range of all the others."""
    codes: list[float] = []
    rest = column
    while found := [end for end in _ends(rest) if _is_code(end) or _drops_out(rest, end)][:1]:
        codes += found
        rest = rest[rest != found[0]]
    if not codes or (levels := len(np.unique(_thinned(rest := rest[~np.isnan(rest)])))) < 2:
        return []
    if levels < _SCALE_LEVELS:  # Among a few levels, -1 or 99 may be one more.
        codes = [code for code in codes if abs(code) > 100]
    low, high, margin = rest.min(), rest.max(), _CODE_GAP * _thinned(rest).std()
    return sorted(code for code in codes if not low - margin <= code <= high + margin)


def _ends(column: np.ndarray) -> list[float]:
    low, high = np.fmin.reduce(column, initial=np.inf), np.fmax.reduce(column, initial=-np.inf)
    return [float(low), float(high)] if low < high else []


def _is_code(value: float) -> bool:
    spelling = f"{value:.0f}" if value.is_integer() else f"{value:.7g}"
    return abs(value) >= 1e20 or bool(_CODE.fullmatch(spelling))


def _drops_out(column: np.ndarray, value: float) -> bool:
    """Whether the value is a zero that comes seldom, and mostly for one step."""
    if value:
        return False
    zero = column == 0
    return bool(zero.mean() < 0.25 and 2 * np.sum(zero[1:] & zero[:-1]) < zero.sum())


def outliers(column: np.ndarray) -> np.ndarray:
    """The rows of a few values that lie many times further out than any other."""
    none = np.empty(0, dtype=int)
    sample = _thinned(column)
    if len(sample := sample[~np.isnan(sample)]) < _FEWEST_ROWS:
        return none
    centre = np.median(sample)
    usual = np.quantile(np.abs(sample - centre), 1 - _WILD_SHARE, method="lower")
    if not usual or all(abs(end - centre) < _WILD_RATIO * usual for end in _ends(column)):
        return none
    distance = np.abs(column - centre)
    far = np.sort(np.append(distance[distance > usual], usual))
    leaps = np.flatnonzero(far[1:] >= _WILD_RATIO * far[:-1])
    if not leaps.size or len(np.unique(sample)) < _SCALE_LEVELS:
        return none
    wild = distance > far[leaps[0]]
    matters = np.sum(distance[wild] ** 2) >= 0.02 * np.nansum(distance**2)
    return np.flatnonzero(wild) if matters else none


def a_turn_away(column: np.ndarray, rows: np.ndarray) -> bool:
    """Whether the values at `rows` lie just across the seam of an angle from the others."""
    low, high = np.nanmin(rest := np.delete(column, rows)), np.nanmax(rest)
    return any(
        np.nanmax(column) - np.nanmin(column) <= period
        and (np.abs(wrapped(column[rows] - (low + high) / 2, period)) < high - low).all()
        for period in _PERIODS
    )


def responds(column: np.ndarray, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Whether another column is far out too, at each of `rows` or just after it.

    A real shock shows in several columns and lasts. The same `values` there are no response.
    """
    sample = _thinned(column)
    if not len(sample := sample[~np.isnan(sample)]):
        return np.zeros(len(rows), dtype=bool)
    centre = np.median(sample)
    usual = np.quantile(np.abs(sample - centre), 1 - _WILD_SHARE, method="lower")
    near = column.take([rows, rows + 1], mode="clip")
    return ((np.abs(near - centre) > 3 * usual) & (near != values)).any(axis=0) & (usual > 0)


def idle_rows(states: np.ndarray, actions: np.ndarray, follows: np.ndarray) -> np.ndarray:
    """Rows in which the action holds still for long, though elsewhere it answers such states.

    Args:
        states: (rows, state), with none missing.
        actions: (rows, action), likewise.
        follows: Whether each row comes one step after the row before it.
    """
    none = np.empty(0, dtype=int)
    repeats = follows & unchanged(actions)
    if repeats.mean() < _IDLE_SHARE / 2:
        return none
    active = np.flatnonzero(~(idle := _long_holds(repeats, follows)))
    if idle.mean() < _IDLE_SHARE or _too_few(active, states):
        return none
    expected = _least_squares(states, actions, active)
    held, spread = actions[idle], expected[active].std(axis=0)
    answers = spread > 0.2 * actions[active].std(axis=0)
    missed = np.abs(np.clip(expected[idle], actions.min(axis=0), actions.max(axis=0)) - held)
    # An expert may push against a limit for long, above all with an integral. It was idle there
    # only if the miss is wide, and if it came and went by a leap.
    low, high = np.quantile(actions[_thinned(active)], [0.01, 0.99], axis=0)
    edges = np.flatnonzero(follows[1:] & (idle[1:] != idle[:-1]))
    moves = np.abs(actions[edges + 1] - actions[edges])
    leaps = 2 * (moves > (high - low) / 4).sum(axis=0) >= len(edges)
    at_limit = np.where(leaps, (high - low) / 2.5, np.inf)
    allowed = np.where((held <= low) | (held >= high), at_limit, 0.25 * spread)
    misses = (missed > allowed).mean(axis=0) > 0.5
    return np.flatnonzero(idle) if (answers & misses).any() else none


def _long_holds(repeats: np.ndarray, follows: np.ndarray) -> np.ndarray:
    """Whether each row is in a spell of repeats that stands out from the others by its length.

    A coarse scale, a dead band or a limit holds the action too, but for spells of every length.
    """
    starts, lengths = _spells(~repeats)
    at_end = ~follows[starts] | ~np.append(follows, False)[starts + lengths]
    for run in (_SHORT_RUN, _LONG_RUN):
        long = lengths >= np.where(at_end, _IDLE_RUN_AT_END, run)
        if np.count_nonzero(lengths[~long] >= run / 2) <= 0.03 * np.count_nonzero(long):
            return np.repeat(long, lengths)
    return np.repeat(long, lengths) & (np.sum(lengths[~long] - 1) <= 0.1 * lengths[long].sum())


def cut_by_value(states: np.ndarray, actions: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The rows not `kept` for the value that an action took, as by a flag for saturation.

    They come in brief spells, unlike a mode, and answer the state, unlike a dropout.
    """
    _, lengths = _spells(np.diff(kept, prepend=~kept[0]))
    whole = np.isfinite(states).all(axis=1) & np.isfinite(actions).all(axis=1)
    cut = ~kept & whole & np.repeat(lengths < _LONG_RUN, lengths)
    rows = _thinned(np.flatnonzero(kept & whole))
    if cut.sum() < _FEWEST_CUT or _too_few(rows, states):
        return np.zeros_like(kept)
    for action, expected in zip(actions.T, _least_squares(states, actions, rows).T, strict=True):
        by_chance = expected[rows].var() + np.mean((action[cut] - expected[rows].mean()) ** 2)
        answers = np.mean((action[cut] - expected[cut]) ** 2) < 0.7 * by_chance
        by_state = _apart(expected[cut], expected[rows])
        if answers and _apart(action[cut], action[rows]) and not by_state:
            return cut
    return np.zeros_like(kept)


def _apart(values: np.ndarray, others: np.ndarray) -> bool:
    """Whether nearly all `values` lie in one or two intervals that hold none of the `others`."""
    others = np.sort(others)
    places, beyond = (np.searchsorted(others, values, side) for side in ("left", "right"))
    return bool(np.sort(np.bincount(places[places == beyond]))[-2:].sum() >= 0.9 * len(values))


class Jumps(NamedTuple):
    """The rows at which an angle has just jumped by a whole turn, which is `period`."""

    rows: np.ndarray
    period: float


def turns(column: np.ndarray, follows: np.ndarray) -> Jumps | None:
    """Where a column jumps by about a whole turn, if it otherwise moves by far less."""
    ends = _ends(column)
    for period in _PERIODS:
        if not (ends and 0.75 * period < ends[1] - ends[0] < 2.05 * period):
            continue
        moves = np.where(follows, np.abs(np.diff(column, prepend=np.nan)), 0) / period
        jumps = np.flatnonzero(np.abs(moves - 1) < 0.25)
        if np.count_nonzero(np.abs(moves - 0.5) < 0.15) * 4 < len(jumps):
            return Jumps(jumps, period)
    return None


def unanswered_turns(
    states: np.ndarray, actions: np.ndarray, follows: np.ndarray
) -> dict[int, Jumps]:
    """The columns, states then actions, whose jumps the relation between the two does not have.

    An expert may really act on the angle as it is logged, and then its action jumps with it.
    """
    found = (turns(column, follows) for column in (*states.T, *actions.T))
    angles = {index: jumps for index, jumps in enumerate(found) if jumps}
    if not angles:
        return {}
    width = states.shape[1]
    logged = np.diff(np.hstack([states, actions]), axis=0, prepend=np.nan)
    smooth, ordinary = logged.copy(), follows.copy()
    for index, jumps in angles.items():
        smooth[:, index] = wrapped(logged[:, index], jumps.period)
        ordinary[jumps.rows] = False
    rows = np.flatnonzero(ordinary)
    if _too_few(rows, states):
        return {}
    both = np.vstack([logged, smooth])
    residuals = both[:, width:] - _least_squares(both[:, :width], both[:, width:], rows)
    as_logged, if_smooth = np.split(residuals**2, 2)
    noise = as_logged[rows].mean(axis=0)
    # Where a set point steps, the action may well leap, and the other rows do not say how far.
    usual = np.abs(logged[rows, :width]).max(axis=0)
    steps = (np.abs(smooth[:, :width]) > 2 * usual).any(axis=1)
    excess = np.where(steps[:, None], 0, as_logged - 2 * if_smooth)
    return {
        i: jumps for i, jumps in angles.items() if (excess[jumps.rows].sum(0) > 25 * noise).any()
    }


def seamless_centre(column: np.ndarray, follows: np.ndarray, jumps: Jumps) -> float | None:
    """An angle about which the column can be wrapped with hardly a jump, if there is one."""
    radians = 2 * np.pi / jumps.period
    mean = float(np.angle(np.exp(1j * radians * column).mean())) / radians
    for centre in (0.0, round(mean, 1)):
        moves = np.abs(np.diff(wrapped(column - centre, jumps.period)))[follows[1:]]
        if np.count_nonzero(moves > jumps.period / 2) * 10 <= len(jumps.rows):
            return centre
    return None


def copies(states: np.ndarray, actions: np.ndarray) -> dict[int, int]:
    """For each action that varies and equals a state in nearly every row, that state."""
    rows = np.linspace(0, len(states) - 1, min(len(states), 200)).astype(int)
    seen, found = states[rows], {}
    for index, action in enumerate(actions[rows].T):
        if (
            len(np.unique(action)) >= _FEWEST_ROWS
        ):  # On a few levels, a sound rule may well be the identity.
            tolerance = 1e-6 * np.abs(action) + 1e-9 * action.std()
            equal = (np.abs(seen.T - action) <= np.minimum(tolerance, 1e-3 * action.std())).mean(1)
            if equal.max() >= 0.98:
                found[index] = int(equal.argmax())
    return found
