"""Tells the HDF5 layouts apart."""

from pathlib import Path

from causalseq.data.formats import d4rl, minari, robomimic
from causalseq.data.formats.groups import arrays_in, jpeg_keys, numbered, open_file, stored_at
from causalseq.data.formats.keyed import ACTION_KEYS, under
from causalseq.data.recipe import Recipe
from causalseq.data.table import Table
from causalseq.errors import InputError, suggest


def open_table(path: Path, recipe: Recipe) -> Table:
    """The table in a Minari, robomimic or D4RL file, or in any file of flat arrays."""
    with open_file(path) as file:
        if episodes := numbered(file, "episode"):
            return minari.episodes_table(path, recipe, file, episodes)
        if demos := numbered(file.get("data"), "demo"):
            return robomimic.demos_table(path, recipe, file, demos)
        arrays = arrays_in(file)
        if not (under(arrays, ACTION_KEYS) or recipe.action):
            raise InputError(
                f"{path} is HDF5, but not in the layout of Minari, D4RL or robomimic. If its "
                "arrays have one row a step, name them with state= and action= (--state, "
                f"--action). {suggest('', arrays) if arrays else 'It holds no arrays.'}"
            )
        places = {key: array.name for key, array in arrays.items()}
        return d4rl.flat_table(
            str(path), recipe, arrays, lambda key: stored_at(path, [places[key]]), jpeg_keys(arrays)
        )
