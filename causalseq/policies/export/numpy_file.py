"""A program as one Python module that needs only NumPy."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import causalseq
from causalseq.policies.export.literals import literal
from causalseq.policies.export.program import Program


def numpy_file(program: Program) -> bytes:
    from jinja2 import StrictUndefined, Template

    template = Template(
        files(__package__).joinpath("module.py.jinja").read_text(encoding="utf-8"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return template.render(
        program=program,
        legend=program.legend,
        discrete=program.labels is not None,
        mixed=len(set(map(type, program.labels or ()))) > 1,
        assigned=_assigned,
        version=causalseq.__version__,
    ).encode()


def is_exported(file: Path) -> bool:
    """Whether it opens as the template does, or is empty."""
    opening = b'"""A policy that causalseq'
    with file.open("rb") as stream:
        return stream.read(len(opening)) in (opening, b"")


def _assigned(name: str, value: Any) -> str:
    return f"{name} = {literal(value, 97 - len(name))}"
