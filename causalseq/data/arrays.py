"""Demonstrations from arrays that are already split into episodes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from causalseq.data import limits
from causalseq.data.checks import check_finite, check_names, finish, names_of, within_range
from causalseq.data.demonstrations import Demonstrations, Names
from causalseq.data.faults import faults_in_arrays, with_faults
from causalseq.data.labels import declared_labels, encode, encode_actions
from causalseq.errors import InputError, suggest
from causalseq.phrases import counted

_SHAPES = "Give (episode, step, dim), or a list with one (step, dim) array an episode"
_SHARED_ABOVE = 1_000_000  # Fewer values are copied, so that the caller may reuse its buffers.


class _Flat(NamedTuple):
    values: np.ndarray  # (rows, dim)
    lengths: np.ndarray  # (episode,)


def from_arrays(
    states: Any,
    actions: Any,
    state: Names | None,
    action: Names | None,
    extra: Mapping[str, Any],
    discrete: bool | Sequence[Any],
    exogenous: Names | None,
    group: Any,
) -> Demonstrations:
    """See `Demonstrations.from_arrays`."""
    if not isinstance(extra, Mapping):
        raise InputError('extra must map names to arrays, as in extra={"wind": wind}.')
    notices = _check_split(states, actions)
    flat_states, flat_actions = _flatten("states", states), _flatten("actions", actions)
    flat_extras = {str(name): _flatten(f"extra {name!r}", part) for name, part in extra.items()}
    lengths = flat_states.lengths
    state_names = _names("state", state, flat_states.values.shape[1])
    action_names = _names("action", action, flat_actions.values.shape[1])
    extra_names = {name: part_names(name, f.values.shape[1]) for name, f in flat_extras.items()}
    all_extras = tuple(name for names in extra_names.values() for name in names)
    check_names(state_names, action_names, all_extras)
    rows = len(flat_states.values)
    limits.check_size(rows, len(state_names + action_names + all_extras))

    labels = declared_labels(discrete)
    if labels or discrete:
        if len(action_names) > 1:
            raise InputError(
                f"A discrete action is one label a step, but actions has {len(action_names)} "
                "values a step. For one-hot actions, pass actions.argmax(-1)."
            )
        indices, labels = encode_actions(action_names[0], flat_actions.values[:, 0], labels)
        flat_actions = _Flat(indices[:, None], flat_actions.lengths)

    padded_actions = _rows("actions", flat_actions, action_names, lengths)
    extras = [_rows(f"extra {n!r}", flat_extras[n], extra_names[n], lengths) for n in flat_extras]
    kept = np.flatnonzero(lengths)
    episode, step = count_off(lengths[kept])
    demos = Demonstrations(
        states=_rows("states", flat_states, state_names, lengths),
        actions=padded_actions,
        extras=np.hstack([np.empty((rows, 0)), *extras]),
        episode=episode,
        step=step,
        state_names=state_names,
        action_names=action_names,
        extra_names=all_extras,
        episode_labels=tuple(kept.tolist()),
        action_labels=labels,
        notices=notices,
        exogenous_names=_exogenous(exogenous, {n: (n,) for n in state_names} | extra_names),
        group_labels=None if group is None else _groups(group, len(lengths), kept),
    )
    return with_faults(finish(demos), faults_in_arrays(demos))


def _exogenous(given: Names | None, parts: Mapping[str, tuple[str, ...]]) -> tuple[str, ...]:
    columns = [column for names in parts.values() for column in names]
    chosen: set[str] = set()
    for name in names_of("exogenous", given):
        if name not in parts and name not in columns:
            raise InputError(
                f"exogenous names {name!r}, which is not a state or extra column. "
                f"{suggest(name, parts)}"
            )
        chosen.update(parts.get(name, [name]))
    return tuple(column for column in columns if column in chosen)


def _groups(given: Any, episodes: int, kept: np.ndarray) -> tuple[Any, ...]:
    cells = np.array(given.tolist() if hasattr(given, "tolist") else given, dtype=object)
    if cells.shape != (episodes,):
        raise InputError(
            f"group must have one label for each of {counted(episodes, 'episode')}, and has the "
            f"shape {cells.shape}."
        )
    codes, labels = encode(cells[kept])
    if (codes < 0).any():
        raise InputError(f"group has no label for episode {kept[codes.argmin()]}. Fill it in.")
    return tuple(labels[code] for code in codes)


def count_off(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The episode and step of each row, for episodes of these lengths laid end to end."""
    episode = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    step = np.arange(len(episode), dtype=np.int32)
    step -= np.repeat((np.cumsum(lengths) - lengths).astype(np.int32), lengths)
    return episode, step


def part_names(name: str, width: int) -> tuple[str, ...]:
    """Names for a vector's parts. A scalar keeps its own name."""
    return (name,) if width == 1 else tuple(f"{name}.{index}" for index in range(width))


def _check_split(states: Any, actions: Any) -> tuple[str, ...]:
    """Catch one episode's (step, dim) arrays, which would pass for many tiny scalar episodes."""
    shapes = [tuple(getattr(array, "shape", ())) for array in (states, actions)]
    if any(len(shape) != 2 for shape in shapes):
        return ()
    (rows, state_width), (_, action_width) = shapes
    doubt = (
        f"states {shapes[0]} and actions {shapes[1]} look like one episode's (step, dim), but two "
        "axes mean (episode, step). For one episode, write from_arrays([states], [actions]); for "
        "scalars, add a last axis."
    )
    if action_width == 1 or (state_width != action_width and action_width < min(rows, 5)):
        raise InputError(doubt)
    return (doubt,) if action_width < 5 and rows >= 50 else ()


def _flatten(role: str, episodes: Any) -> _Flat:
    if isinstance(episodes, list | tuple) or getattr(episodes, "shape", None) is None:
        return _concatenate(role, episodes)
    array = _array(role, episodes)
    if array.dtype == object and array.ndim == 1:
        return _concatenate(role, list(array))
    if array.ndim not in (2, 3) or array.size == 0:
        raise InputError(f"{role} has shape {array.shape}. {_SHAPES}.")
    count, steps = array.shape[:2]
    limits.check_size(count * steps, array.size // (count * steps))
    return _Flat(array.reshape(count * steps, -1), np.full(count, steps))


def _concatenate(role: str, episodes: Any) -> _Flat:
    if not isinstance(episodes, list | tuple):
        raise InputError(f"{role} is a {type(episodes).__name__}. {_SHAPES}.")
    arrays = [_array(role, episode) for episode in episodes]
    filled: list[np.ndarray] = []
    for index, array in enumerate(arrays):
        if array.ndim not in (1, 2):
            raise InputError(f"Episode {index} of {role} has shape {array.shape}. {_SHAPES}.")
        if array.size:
            filled.append(array.reshape(len(array), -1))
            if filled[-1].shape[1] != filled[0].shape[1]:
                raise InputError(
                    f"Episode {index} of {role} has {filled[-1].shape[1]} values a step, and the "
                    f"earlier ones have {filled[0].shape[1]}. Give every episode the same columns."
                )
    if not filled:
        raise InputError(f"{role} is empty. {_SHAPES}.")
    lengths = np.array([len(array) if array.size else 0 for array in arrays])
    limits.check_size(int(lengths.sum()), filled[0].shape[1])
    return _Flat(np.concatenate(filled), lengths)


def _array(role: str, values: Any) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float), np.nan)
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"The steps of {role} differ in size. {_SHAPES}.") from None


def _names(role: str, given: Names | None, width: int) -> tuple[str, ...]:
    if given is None:
        return tuple(f"{role[0]}{index}" for index in range(width))
    names = names_of(role, given)
    if len(names) != width:
        raise InputError(
            f"{role} gives {counted(len(names), 'name')} for {counted(width, 'column')}. "
            "Give one name a column."
        )
    return names


def _rows(role: str, flat: _Flat, names: Sequence[str], lengths: np.ndarray) -> np.ndarray:
    """Checked, read-only floats with a row for every state: NaN beside a final observation."""
    if len(flat.lengths) != len(lengths):
        raise InputError(
            f"states has {counted(len(lengths), 'episode')} and {role} has "
            f"{len(flat.lengths):,}. {_SHAPES}."
        )
    short = lengths - flat.lengths
    if (wrong := np.flatnonzero((short < 0) | (short > 1))).size:
        raise InputError(
            f"Episode {wrong[0]} has {lengths[wrong[0]]:,} steps in states and "
            f"{flat.lengths[wrong[0]]:,} in {role}, but states may be longer by one at most. "
            f"{_SHAPES}."
        )
    values = _floats(role, flat, names)
    if short.any():
        values = np.insert(values, np.cumsum(flat.lengths)[short == 1], np.nan, axis=0)
    values = values.view() if values.size > _SHARED_ABOVE else values.copy()
    values.flags.writeable = False
    return values


def _floats(role: str, flat: _Flat, names: Sequence[str]) -> np.ndarray:
    def locate(row: int) -> str:
        episode, step = count_off(flat.lengths)
        return f"episode {episode[row]}, step {step[row]}"

    if flat.values.dtype.kind in "cmM":
        raise InputError(f"{role} holds {flat.values.dtype} values. Give real numbers.")
    try:
        values = np.asarray(flat.values, dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{role} must hold numbers ({error}). If the actions are labels, pass discrete=True."
        ) from None
    if not within_range(values):
        for name, column in zip(names, values.T, strict=True):
            check_finite(name, column, locate)
    return values
