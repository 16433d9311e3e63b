"""Between a model's variables and the outside: a labelled data set, or a logger's columns."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from causalseq.data import Demonstrations, with_state_order
from causalseq.data.arrays import part_names
from causalseq.errors import InputError
from causalseq.scm.simulation import MOST_NUMBERS
from causalseq.scm.system import ModelVariable, System
from causalseq.stats.route import column_of

if TYPE_CHECKING:
    import xarray as xr


def to_dataset(system: System, arrays: Mapping[str, np.ndarray]) -> xr.Dataset:
    import xarray as xr

    variables = {
        v.name: ((*(() if v.shared else ("episode", "step")), *axes(v)), arrays[v.name])
        for v in system.variables
    }
    episodes, steps = arrays[system.variables[-1].name].shape[:2]
    return xr.Dataset(variables, {"episode": np.arange(episodes), "step": np.arange(steps)})


def axes(variable: ModelVariable) -> list[str]:
    return [f"{variable.name}_dim_{axis}" for axis in range(len(variable.shape))]


def columns(system: System, *names: str) -> tuple[str, ...]:
    """`s0`, `s1`, ... for a vector `s`; a variable with one number keeps its name."""
    return tuple(
        name if system[name].size == 1 else f"{name}{part}"
        for name in names
        for part in range(system[name].size)
    )


def extras(system: System) -> list[ModelVariable]:
    """What a logger records beside the state and the action."""
    taken = (*system.state, system.action, system.reward)
    return [v for v in system.variables if not v.latent and v.name not in taken]


def to_demonstrations(system: System, arrays: Mapping[str, np.ndarray]) -> Demonstrations:
    def flat(name: str) -> np.ndarray:
        array = arrays[name].reshape(*arrays[name].shape[:2], -1)
        if not np.isfinite(array).all():
            step = np.argwhere(~np.isfinite(array))[:, 1].min()
            raise InputError(
                f"{name!r} is no longer finite at step {step}: the model diverges, or a "
                "mechanism is undefined there. Look at model.sample(), or ask for fewer steps."
            )
        return array.astype(int) if array.dtype == bool else array

    return Demonstrations.from_arrays(
        np.concatenate([flat(name) for name in system.state], axis=-1),
        flat(system.action),
        state=columns(system, *system.state),
        action=columns(system, system.action),
        extra={variable.name: flat(variable.name) for variable in extras(system)},
        discrete=list(range(system.actions)) if system.actions else False,
    )


def logged_columns(system: System, demos: Demonstrations) -> dict[str, tuple[str, ...]]:
    """The log's columns for each variable that it holds.

    Extras go by name, and so do states that bear the model's names. The rest go by position.
    """
    names = iter(with_state_order(demos, columns(system, *system.state)).state_names)
    found = {name: tuple(islice(names, system[name].size)) for name in system.state}
    found[system.action] = demos.action_names
    for variable in (v for v in system.variables if not v.latent and v.name not in found):
        if set(parts := part_names(variable.name, variable.size)) <= set(demos.extra_names):
            found[variable.name] = parts
    return found


def from_demonstrations(system: System, demos: Any) -> dict[str, np.ndarray]:
    """The logged variables as floats shaped (episode, step, ...), with NaN in the gaps."""
    check_widths(system, demos)
    rows = {
        name: np.column_stack([column_of(demos, part) for part in parts])
        for name, parts in logged_columns(system, demos).items()
    }
    rows[system.action] = _actions(system, demos)
    longest, width = int(demos.step.max()) + 1, sum(system[name].size for name in rows)
    if demos.episodes * longest * width > MOST_NUMBERS:
        raise InputError(
            f"Padding the log's episodes to the longest, of {longest:,} steps, passes the limit of "
            f"{MOST_NUMBERS:,} numbers. Split the long episodes, above all at long pauses."
        )
    padded = {}
    for name, values in rows.items():
        grid = np.full((demos.episodes, longest, *system[name].shape), np.nan)
        grid[demos.episode, demos.step] = values.reshape(-1, *system[name].shape)
        padded[name] = grid
    return padded


def check_widths(system: System, demos: Any) -> None:
    """Refuse a log whose state or action is not of the model's size."""
    system.require_roles("Reading demonstrations")
    if not isinstance(demos, Demonstrations):
        raise InputError(
            f"Expected Demonstrations, not {type(demos).__name__}. Make them with "
            "model.demonstrate(), causalseq.read or Demonstrations.from_arrays."
        )
    for role, names, logged in (
        ("state", system.state, demos.state_names),
        ("action", (system.action,), demos.action_names),
    ):
        if len(logged) != len(wanted := columns(system, *names)):
            raise InputError(
                f"The model's {role} has {len(wanted)} numbers ({', '.join(wanted)}), but the log "
                f"has {len(logged)} ({', '.join(logged)}). Read the columns that the model has."
            )


def alphabetical_actions(demos: Demonstrations) -> list[str]:
    """The action's labels, if they are words whose order may be no choice of the user's."""
    words = [label for label in demos.action_labels or () if isinstance(label, str)]
    return words if words == sorted(words) else []


def _actions(system: System, demos: Demonstrations) -> np.ndarray:
    """The actions as the model numbers them: whole-number labels as they are, words by order."""
    actions, labels = demos.actions, demos.action_labels
    if labels is not None and np.asarray(labels).dtype.kind in "iuf":
        lookup = np.append(np.asarray(labels, dtype=float), np.nan)
        actions = lookup[np.nan_to_num(actions, nan=-1).astype(int)]
    logged = actions[~np.isnan(actions)]
    if system.actions and (foreign := logged[~np.isin(logged, range(system.actions))]).size:
        raise InputError(
            f"The log has the action {foreign[0]:g}, but the model's actions are 0 to "
            f"{system.actions - 1}. Number them in the same way."
        )
    return actions
