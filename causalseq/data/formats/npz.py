"""NumPy archives (.npz): flat arrays as in D4RL, or arrays of (episode, step, ...)."""

import zipfile
from pathlib import Path

import numpy as np

from causalseq.data import limits
from causalseq.data.formats.d4rl import flat_table
from causalseq.data.formats.keyed import ACTION_KEYS, STATE_KEYS, keyed_table, under
from causalseq.data.recipe import Recipe
from causalseq.data.table import Table
from causalseq.errors import InputError


def open_table(path: Path, recipe: Recipe) -> Table:
    """The table of an archive's arrays. Pickled ones are never opened."""
    arrays, pickled = {}, []
    with zipfile.ZipFile(path) as archive:
        limits.check_unpacked(path, sum(member.file_size for member in archive.infolist()))
        for member in archive.namelist():
            key = member.removesuffix(".npy").replace("/", ".")
            with archive.open(member) as file:
                try:
                    arrays[key] = np.lib.format.read_array(file, allow_pickle=False)
                except ValueError as error:
                    if "allow_pickle" not in str(error):
                        raise
                    pickled.append(key)
    wanted = recipe.mentioned() | {*(recipe.state or STATE_KEYS), *(recipe.action or ACTION_KEYS)}
    if needed := [key for key in pickled if key in wanted]:
        raise InputError(
            f"{needed[0]!r} in {path} is pickled, and opening a pickle can run code. Save plain "
            "arrays, or load the file yourself and use Demonstrations.from_arrays."
        )
    states, actions = (
        [arrays[key].shape for key in under(arrays, [*given, *usual])]
        for given, usual in ((recipe.state, STATE_KEYS), (recipe.action, ACTION_KEYS))
    )
    shape = _episodes_and_steps(states, actions)
    if shape is None:
        return flat_table(str(path), arrays, arrays.__getitem__)
    count, steps = shape
    split = {
        key: array
        for key, array in arrays.items()
        if array.shape[:2] in ((count, steps - 1), (count, steps), (count, steps + 1))
    }
    first = {key: array[0] for key, array in split.items()}
    return keyed_table(str(path), first, lambda key: list(split[key]), range(count))


def _episodes_and_steps(
    states: list[tuple[int, ...]], actions: list[tuple[int, ...]]
) -> tuple[int, ...] | None:
    """The first two axes, if the arrays are split into episodes."""
    for count, steps, _ in (shape for shape in states if len(shape) == 3 and shape[0]):
        if all(shape[:2] in ((count, steps), (count, steps - 1)) for shape in actions):
            return count, steps
    return next((shape[:2] for shape in actions if len(shape) == 3 and shape[0]), None)
