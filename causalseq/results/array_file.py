"""A run's arrays in one `.npz` file, in which long runs of draws are compressed."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np

_FEWEST_DRAWN, _SAMPLED, _WORTHWHILE = 16_000, 8, 0.8


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """As `numpy.savez_compressed` would, in a fifth of the time."""
    with ZipFile(path, "w", compresslevel=1) as file:
        for key, array in arrays.items():
            # pandas holds labels as objects, which NumPy could only pickle.
            array = array.astype(str) if array.dtype == object else array
            # Each unknown's draws then lie together, and are much alike.
            array = np.asfortranarray(array) if _many_draws(array) else array
            file.compression = ZIP_DEFLATED if _compresses(array) else ZIP_STORED
            with file.open(f"{key}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with np.load(path) as file:
        return {
            key: np.ascontiguousarray(array) if _many_draws(array) else array
            for key, array in file.items()
        }


def _many_draws(array: np.ndarray) -> bool:
    return array.ndim > 2 and array.size >= _FEWEST_DRAWN


def _compresses(array: np.ndarray) -> bool:
    if not _many_draws(array):
        return False
    columns = array.reshape(np.prod(array.shape[:2]), -1, order="F")
    sample = columns[:, :: max(columns.shape[1] // _SAMPLED, 1)].tobytes("F")
    return len(zlib.compress(sample, 1)) < _WORTHWHILE * len(sample)
