"""Small files that declare huge shapes. `analyses/oversize.py` times them under a memory cap."""

import io
import tracemalloc
import zipfile

import h5py
import numpy as np
import openpyxl
import pytest

import causalseq as cs


def declared_npz(path, **arrays):
    """An archive in which a shape stands for an array that is only a header."""
    with zipfile.ZipFile(path := path / "log.npz", "w") as archive:
        for key, array in arrays.items():
            buffer = io.BytesIO()
            if isinstance(array, tuple):
                header = {"descr": "<f4", "fortran_order": False, "shape": array}
                np.lib.format.write_array_header_1_0(buffer, header)
            else:
                np.save(buffer, array)
            archive.writestr(f"{key}.npy", buffer.getvalue())
    return path


def declared_hdf5(path, groups=("",), **shapes):
    with h5py.File(path := path / "log.hdf5", "w") as file:
        for group in groups:
            for key, shape in shapes.items():
                file.create_dataset(group + key, shape, "f4", chunks=True)
    return path


def distant_row(path):
    book = openpyxl.Workbook()
    for row in (["observations", "actions"], [1, 2], [3, 4]):
        book.active.append(row)
    book.save(buffer := io.BytesIO())
    with zipfile.ZipFile(buffer) as old, zipfile.ZipFile(path := path / "log.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'row r="3"', b'row r="900000000"'))
    return path


WIDE = {"observations": (10, 50_000_000), "actions": (10, 1)}
LONG = {"observations": (10**12, 3), "actions": (10**12, 1), "terminals": (10**12,)}
MANY = {"observations": (300, 10**6, 3), "actions": (300, 10**6, 1)}
DEMOS = [f"data/demo_{index}/" for index in range(300)]
OVERSIZED = {
    "wide .npz": lambda folder: declared_npz(folder, **WIDE),
    "wide HDF5": lambda folder: declared_hdf5(folder, **WIDE),
    "long .npz": lambda folder: declared_npz(folder, **LONG),
    "long HDF5": lambda folder: declared_hdf5(folder, **LONG),
    "many episodes in .npz": lambda folder: declared_npz(folder, **MANY),
    "many episodes in HDF5": lambda folder: declared_hdf5(
        folder, DEMOS, **{"obs/observations": (10**6, 3), "actions": (10**6, 1)}
    ),
    "a distant row in a workbook": distant_row,
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_a_declared_shape_is_refused_before_it_takes_memory(name, tmp_path):
    path = OVERSIZED[name](tmp_path)
    import causalseq.data.assembly  # noqa: F401 (so that no import is counted)

    tracemalloc.start()
    try:
        with pytest.raises(cs.InputError, match="limit"):
            cs.read(path, state="observations", action="actions")
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_an_array_that_is_not_used_is_never_unpacked(tmp_path):
    used = {"obs/joint": np.arange(8.0), "actions": np.ones(8)}
    unused = {"obs/camera": (8, 50_000, 50_000, 3), "rewards": (10**12,)}  # To read one would fail.
    demos = cs.read(declared_npz(tmp_path, **used, **unused))
    assert (demos.steps, demos.skipped_images) == (8, ("obs.camera",))
