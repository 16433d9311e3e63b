"""Minari's layout, in which an episode has one more observation than actions."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from causalseq.data import limits
from causalseq.data.formats.groups import episode_arrays, jpeg_keys
from causalseq.data.formats.keyed import Arrays, keyed_table
from causalseq.data.recipe import Recipe
from causalseq.data.table import Table

Space = dict[str, Any]  # A Gymnasium space, as Minari writes it in JSON.


def episodes_table(path: Path, recipe: Recipe, file: Any, episodes: Mapping[int, str]) -> Table:
    """The table of a Minari file in HDF5."""
    described = path.with_name("metadata.json")
    # Before version 0.5, the description was in the HDF5 file's attributes.
    metadata = json.loads(described.read_bytes()) if described.is_file() else file.attrs
    first, stored = episode_arrays(path, file, episodes)
    return described_table(path, recipe, metadata, first, stored, list(episodes), jpeg_keys(first))


def described_table(
    path: Path,
    recipe: Recipe,
    metadata: Any,
    first: Arrays,
    stored: Callable[[str], Iterable[Any]],
    labels: Sequence[int],
    pictures: Sequence[str],
) -> Table:
    """The table whose keys are in the order of their spaces, and are labels where those say so."""
    spaces = leaf_spaces(metadata)
    ordered = {key: first[key] for key in (*spaces, *first) if key in first}
    table = keyed_table(str(path), recipe, ordered, stored, labels, ["observations"], pictures)
    table.action_space = json.loads(metadata.get("action_space", "{}")).get("type", "")
    table.labelled = {
        column: labels
        for key in table.roles.action
        for column, labels in zip(
            table.vectors.get(key, [key]), _labels(spaces.get(key, {})), strict=False
        )
    }
    return table


def leaf_spaces(metadata: Any) -> dict[str, Space]:
    """The space of each array, by its key and in the order in which Gymnasium flattens them."""
    leaves: dict[str, Space] = {}
    for key, name in (("observations", "observation_space"), ("actions", "action_space")):
        if name in metadata:
            leaves |= _leaves(key, json.loads(metadata[name]))
    return leaves


def _leaves(key: str, space: Space) -> dict[str, Space]:
    parts = space.get("subspaces")
    if parts is None:
        return {key: space}
    if isinstance(parts, list):
        parts = {f"_index_{index}": part for index, part in enumerate(parts)}
    inner = (_leaves(f"{key}.{name.replace('/', '.')}", part) for name, part in parts.items())
    return {name: leaf for leaves in inner for name, leaf in leaves.items()}


def _labels(space: Space) -> list[tuple[int, ...] | bool]:
    """The labels of each part of a space, if its parts are labels."""
    match space.get("type"):
        case "Discrete" | "MultiDiscrete":
            counts, starts = np.broadcast_arrays(
                space["nvec" if "nvec" in space else "n"], space.get("start", 0)
            )
            return [
                count > limits.DISCRETE_ACTIONS or tuple(range(start, start + count))
                for count, start in zip(
                    counts.ravel().tolist(), starts.ravel().tolist(), strict=True
                )
            ]
        case "MultiBinary":
            return [(0, 1)] * min(int(np.prod(space["n"])), limits.COLUMNS)
    return []
