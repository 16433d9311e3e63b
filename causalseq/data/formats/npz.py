"""NumPy archives (.npz): flat arrays as in D4RL, or arrays of (episode, step, ...)."""

import math
import zipfile
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from causalseq.data import limits
from causalseq.data.formats.d4rl import MARKS, flat_table
from causalseq.data.formats.keyed import ACTION_KEYS, STATE_KEYS, Stored, keyed_table, under
from causalseq.data.recipe import Recipe
from causalseq.data.table import Table
from causalseq.errors import InputError

_MOST_FRAMES = 16  # More along the second axis are an episode's steps, not a stack of frames.


def open_table(path: Path, recipe: Recipe) -> Table:
    """The table of an archive's arrays. Only those in use are unpacked, and no pickled one."""
    with zipfile.ZipFile(path) as archive:
        members = {
            name.removesuffix(".npy").replace("/", "."): _member(path, archive, name)
            for name in archive.namelist()
        }
    arrays = {key: array for key, array in members.items() if not array.dtype.hasobject}
    wanted = recipe.mentioned()
    for given, usual in ((recipe.state, STATE_KEYS), (recipe.action, ACTION_KEYS)):
        wanted |= set() if given or under(arrays, usual) else set(usual)
    if needed := [key for key in members if key in wanted and key not in arrays]:
        raise InputError(
            f"{needed[0]!r} in {path} is pickled, and opening a pickle can run code. Save plain "
            "arrays, or load the file yourself and use Demonstrations.from_arrays."
        )
    states, actions = (
        [arrays[key].shape for key in under(arrays, [*given, *usual]) if arrays[key].shape]
        for given, usual in ((recipe.state, STATE_KEYS), (recipe.action, ACTION_KEYS))
    )
    if states and actions and (cuts := _cuts(arrays, states[0][0], actions[0][0])) is not None:
        return _cut_table(path, recipe, arrays, cuts)
    shape = _episodes_and_steps(states, actions)
    # (1000, 4, 11) beside (1000, 3) may be four frames and three actions, or three steps.
    doubtful = shape and shape[1] <= _MOST_FRAMES < shape[0] and {len(s) for s in actions} == {2}
    marked = shape and any(math.prod(arrays[k].shape) == shape[0] for k in MARKS if k in arrays)
    if shape is None or (doubtful and marked):
        return flat_table(str(path), recipe, arrays, lambda key: [arrays[key]])
    table = _split_table(path, recipe, arrays, *shape)
    if doubtful:
        table.notices.append(
            f"{path} was read as {shape[0]:,} short episodes. If its observations are stacks of "
            f"{shape[1]} frames instead, add terminals, with one flag for each stack."
        )
    return table


def _member(path: Path, archive: zipfile.ZipFile, name: str) -> Stored:
    with archive.open(name) as file:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(file)

    @cache
    def read() -> np.ndarray:
        limits.check_unpacked(path, math.prod(shape) * dtype.itemsize)
        with zipfile.ZipFile(path) as reopened, reopened.open(name) as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    return Stored(shape, dtype, read)


def _cuts(arrays: dict[str, Stored], observations: int, steps: int) -> np.ndarray | None:
    """The bounds of the episodes, if `indices` lists where they meet, as `imitation` writes it."""
    indices = arrays.get("indices")
    if indices is None or indices.shape != (observations - steps - 1,) or observations > 2 * steps:
        return None
    limits.check_size(steps, 1)
    cuts = np.concatenate([[0], indices[:], [steps]]).astype(int)
    return cuts if (np.diff(cuts) > 0).all() else None


def _cut_table(path: Path, recipe: Recipe, arrays: dict[str, Stored], cuts: np.ndarray) -> Table:
    with_final = cuts + np.arange(len(cuts))  # Each episode has one more observation.
    bounds: dict[tuple[int, ...], list[int]] = {
        (own[-1],): own.tolist() for own in (cuts, with_final)
    }

    def stored(key: str) -> list[Stored]:
        return [arrays[key].part(slice(*pair)) for pair in pairwise(bounds[arrays[key].shape[:1]])]

    first = {key: stored(key)[0] for key, array in arrays.items() if array.shape[:1] in bounds}
    return keyed_table(str(path), recipe, first, stored, range(len(cuts) - 1))


def _split_table(
    path: Path, recipe: Recipe, arrays: dict[str, Stored], count: int, steps: int
) -> Table:
    limits.check_size(count * max(steps, 1), 1)
    first = {
        key: array.part(0)
        for key, array in arrays.items()
        if array.shape[:2] in ((count, steps - 1), (count, steps), (count, steps + 1))
    }
    return keyed_table(
        str(path), recipe, first, lambda key: map(arrays[key].part, range(count)), range(count)
    )


def _episodes_and_steps(
    states: list[tuple[int, ...]], actions: list[tuple[int, ...]]
) -> tuple[int, ...] | None:
    """The first two axes, if the arrays may be split into episodes."""
    for count, steps, _ in (shape for shape in states if len(shape) == 3 and shape[0]):
        if all(shape[:2] in ((count, steps), (count, steps - 1)) for shape in actions):
            return count, steps
    return next((shape[:2] for shape in actions if len(shape) == 3 and shape[0]), None)
