"""Names what would mislead a fit, with its rows and the argument that would mend it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from causalseq.data import symptoms
from causalseq.data.demonstrations import Demonstrations, Fault
from causalseq.data.expressions import spelt, split_lag
from causalseq.lags import index_text, unlagged
from causalseq.phrases import conjoined, counted, listed

Locate = Callable[[int], str]
_MOST_CODES = 5
_DEGREES = 57.29578  # in a radian


def with_faults(demos: Demonstrations, faults: Sequence[Fault]) -> Demonstrations:
    said = [f"{fault.finding} {fault.advice}" for fault in faults]
    return replace(demos, _faults=tuple(faults), notices=(*said, *demos.notices))


def faults_in_arrays(demos: Demonstrations) -> list[Fault]:
    def locate(row: int) -> str:
        return f"step {demos.step[row]} of episode {demos.episode_labels[demos.episode[row]]}"

    columns = dict(zip(demos.state_names, demos.states.T, strict=True))
    if not demos.discrete:
        columns |= zip(demos.action_names, demos.actions.T, strict=True)
    faults = wild_faults(columns, wild_cells(columns), locate) or faults_in_law(demos, locate)
    arrays = "Those are arguments of Demonstrations.from_frame, which reads what to_frame() gives."
    return [replace(f, advice=f"{f.advice} {arrays}" if f.flags else f.advice) for f in faults]


def wild_cells(
    columns: Mapping[str, np.ndarray], feeds_fit: Callable[[str], bool] = lambda name: True
) -> dict[str, np.ndarray]:
    """Each column's rows that hold a missing-value code, or a value that nothing else bears out."""
    wild = {}
    for name, column in columns.items():
        coded = np.empty(0, dtype=int)
        if codes := symptoms.missing_codes(column):
            coded = np.flatnonzero(np.isin(column, codes))
            column = np.where(np.isin(column, codes), np.nan, column)
        far = symptoms.outliers(column)
        if far.size:
            others = (other for key, other in columns.items() if key != name)
            borne_out = np.any([symptoms.responds(c, far, column[far]) for c in others], axis=0)
            sound = np.mean(borne_out) >= 0.5 or symptoms.a_turn_away(column, far)
            far = far if not sound and feeds_fit(name) else far[:0]
        if coded.size or far.size:
            wild[name] = np.union1d(coded, far)
    return wild


def wild_faults(
    columns: Mapping[str, np.ndarray],
    wild: Mapping[str, np.ndarray],
    locate: Locate,
    where: str | None = None,
    lags: Callable[[str], Sequence[int]] = lambda name: (0,),
) -> list[Fault]:
    """`where` is the condition so far, and `lags` gives those at which a column is read."""
    if not wild:
        return []
    findings, bounds, values = [], [], set()
    for name, rows in wild.items():
        own = np.unique(columns[name][rows]).tolist()
        rest = np.delete(columns[name], rows)
        low, high = np.nanmin(rest), np.nanmax(rest)
        findings.append(
            f"{name!r} holds {conjoined(map(_number, own), most=2)} in {_places(rows, locate)}, "
            f"and otherwise lies between {low:.4g} and {high:.4g}"
        )
        margin = (high - low) / 2
        digits = max(0, 1 - int(np.floor(np.log10(margin))))
        for cell in (spelt(name) + (index_text(lag) if lag else "") for lag in lags(name)):
            between = f"{low - margin:.{digits}f} < {cell} < {high + margin:.{digits}f}"
            bounds.append(between if own[1:] else f"{cell} != {_number(own[0])}")
        values.update(own)
    more = f" So do {counted(len(wild) - 3, 'more column')}." if len(wild) > 3 else ""
    finding = " ".join(f"Column {text}." for text in findings[:3]) + more
    # A missing code applies to every column, and in another it may be a true value.
    if len(values) > _MOST_CODES or any(
        np.isin(column, list(values)).sum() > len(wild.get(name, ()))
        for name, column in columns.items()
    ):
        argument, flags = _narrowed(where, " and ".join(bounds[:10]))
        return [Fault("wild_cells", finding, f"If those are glitches, add {argument}.", flags)]
    codes = list(map(_number, sorted(values)))
    advice = f"If those cells stand for no value, add missing=[{', '.join(codes)}]."
    return [Fault("wild_cells", finding, advice, [f"--missing={code}" for code in codes])]


def faults_in_law(demos: Demonstrations, locate: Locate) -> list[Fault]:
    """What makes the relation of action to state other than the expert's."""
    rows = np.flatnonzero(demos.usable)
    if demos.discrete or not rows.size:
        return []
    whole = slice(None) if len(rows) == len(demos.step) else rows  # A slice copies nothing.
    states, actions = demos.states[whole], demos.actions[whole]
    follows = np.append(False, np.diff(demos.step[whole]) == 1)
    follows[1:] &= np.diff(demos.episode[whole]) == 0
    if copied := symptoms.copies(states, actions):
        return [_copy(demos, copied)]

    def located(row: int) -> str:
        return locate(int(rows[row]))

    faults = list(_angles(demos, states, actions, follows, located))
    if (idle := symptoms.idle_rows(states, actions, follows)).size:
        faults.insert(0, _idle(demos, actions, idle, located))
    return faults


def _copy(demos: Demonstrations, copied: Mapping[int, int]) -> Fault:
    actions = [demos.action_names[index] for index in copied]
    states = [demos.state_names[index] for index in copied.values()]
    pairs = [f"{a!r} equals {s!r}" for a, s in zip(actions, states, strict=True)]
    return Fault(
        "action_copies_state",
        f"The action is a copy of the state: {listed(pairs, 3)}, row by row. That usually means "
        "that no command was recorded, and the measured position was written in its place.",
        "Name the commanded values as the action. If the log has none, learn where the expert goes "
        f"next, as in action={[f'{name}[t+1]' for name in states[:8]]} (--action).",
    )


def _idle(demos: Demonstrations, actions: np.ndarray, idle: np.ndarray, locate: Locate) -> Fault:
    names, usual = demos.action_names, np.median(actions[idle], axis=0)
    fixed = np.flatnonzero((actions[idle] == usual).mean(axis=0) >= 0.8)[:8]
    at_rest = (actions[:, fixed] == usual[fixed]).all(axis=1)
    if fixed.size:
        idle = idle[at_rest[idle]] if at_rest[idle].any() else idle
        tests = [f"{spelt(names[i])} != {_number(usual[i])}" for i in fixed]
        still = conjoined(f"{names[i]!r} stays at {_number(usual[i])}" for i in fixed)
    else:
        at_rest = symptoms.unchanged(actions)
        tests = [f"{spelt(name)} != {_before(name)}" for name in names[:8]]
        still = f"{listed(list(map(repr, names)), 3)} does not change"
    breaks = np.flatnonzero(np.diff(idle) > 1)
    first = idle[: breaks[0] + 1] if breaks.size else idle
    argument, flags = _narrowed((demos.recipe or {}).get("where"), " or ".join(tests))
    if np.delete(at_rest, idle).sum() > 0.01 * len(actions):  # It would cut sound rows too.
        argument, flags = "where= (--where), with a condition on a mode or on the time", []
    return Fault(
        "idle_steps",
        f"The expert looks idle in {counted(len(idle), 'step')} ({len(idle) / len(actions):.0%} of "
        f"the log): {still}, whatever the state. The first {len(first):,} begin in "
        f"{locate(first[0])}.",
        f"If it was not in control there, add {argument}.",
        flags,
    )


def _before(name: str) -> str:
    column, lag = split_lag(name)
    return spelt(column) + index_text(lag + 1)


def _angles(
    demos: Demonstrations,
    states: np.ndarray,
    actions: np.ndarray,
    follows: np.ndarray,
    locate: Locate,
) -> Iterator[Fault]:
    names, columns = demos.state_names + demos.action_names, (*states.T, *actions.T)
    found = symptoms.unanswered_turns(states, actions, follows)
    for name, index in {unlagged(names[index])[0]: index for index in reversed(found)}.items():
        jumps, is_state = found[index], index < len(demos.state_names)
        finding = (
            f"{angle_jumps(name, jumps, locate)}, and the {'action' if is_state else 'state'} does "
            "not jump with it."
        )
        kind = "wrapped_state" if is_state else "wrapped_action"
        centre = symptoms.seamless_centre(columns[index], follows, jumps)
        if centre is None:
            yield Fault(
                kind,
                finding,
                "It goes all the way round, so derive what the expert acts on: its sin and cos, or "
                f"an error such as {wrapping(f'target - {spelt(name)}', jumps.period)}.",
            )
            continue
        derived = (demos.recipe or {}).get("derive", {}).get(name)
        shift = f" {'-' if centre > 0 else '+'} {abs(centre):g}" if centre else ""
        mended = wrapping((derived or spelt(name)) + shift, jumps.period)
        advice = (
            f"Move the jump to where the angle does not go, with derive={{{name!r}: {mended!r}}}"
            f"{' in place of its present definition' if derived else ''}."
        )
        yield Fault(kind, finding, advice, () if derived else ["--derive", f"{name}={mended}"])


def angle_jumps(name: str, jumps: symptoms.Jumps, locate: Locate) -> str:
    turn = "360" if jumps.period == 360 else "2π"
    return (
        f"{name!r} looks like a wrapped angle: it jumps by {turn} in {_places(jumps.rows, locate)}"
    )


def wrapping(angle: str, period: float) -> str:
    """The expression that wraps an angle, in its own unit."""
    return f"wrap(({angle}) / {_DEGREES}) * {_DEGREES}" if period == 360 else f"wrap({angle})"


def _narrowed(where: str | None, condition: str) -> tuple[str, list[str]]:
    """The argument and the flags that add a condition to any earlier one."""
    whole = f"({where}) and ({condition})" if where else condition
    return f"where={whole!r}", ["--where", condition]


def _places(rows: np.ndarray, locate: Locate) -> str:
    """The first few rows, with the file's name once if they share it."""
    places = [locate(int(row)).partition(" of ") for row in rows[:4]]
    shared = len({source for _, _, source in places}) == 1
    shown = [row if shared else row + of + source for row, of, source in places]
    more = [f"{len(rows) - len(shown):,} more"] * (len(rows) > len(shown))
    return conjoined(shown + more) + (f" of {places[0][2]}" if shared else "")


def _number(value: float) -> str:
    """The shortest spelling that reads back as the same float."""
    return repr(float(value) + 0).removesuffix(".0")
