"""A policy as a file that runs without causalseq.

`describing` writes each policy once, as NumPy source. `numpy_file` sets that in a module, and
`onnx_file` runs it on arrays that record a graph, so the two formats cannot drift apart.
"""

import os
from pathlib import Path

from causalseq.errors import InputError
from causalseq.files import attempting, written_whole
from causalseq.policies.base import Policy
from causalseq.policies.export.describing import program_of
from causalseq.policies.export.numpy_file import is_exported, numpy_file
from causalseq.policies.export.onnx_file import onnx_file
from causalseq.policies.export.program import Program

_FORMATS = {".onnx": onnx_file, ".py": numpy_file}


def checked_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"export takes a file's path, such as 'policy.onnx', not {path!r:.80}.")
    file = Path(path).expanduser()
    if file.suffix.lower() not in _FORMATS:
        raise InputError(f"Cannot export to {str(file)!r}. End its name in .onnx or .py.")
    if not file.parent.is_dir():
        raise InputError(f"There is no folder {file.parent} to export into. Make it first.")
    return file


def export(policy: Policy, path: str | os.PathLike[str]) -> Program:
    """Write the file, whole or not at all, and return what went into it."""
    file, program = checked_path(path), program_of(policy)
    with attempting(f"export to {file}"):
        if file.suffix.lower() == ".py" and file.is_file() and not is_exported(file):
            raise InputError(
                f"{file} holds other code, which an export would replace. Name another file."
            )
    contents = _FORMATS[file.suffix.lower()](program)
    with written_whole(file) as stream:
        stream.write(contents)
    return program
