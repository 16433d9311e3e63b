"""The user's own Python file of a law or a model, which is run only when they name it."""

import argparse
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from traceback import extract_tb
from typing import Any, TypeGuard

import causalseq
from causalseq.errors import InputError


def is_law_file(typed: str | None) -> TypeGuard[str]:
    return typed is not None and typed.lower().endswith(".py")


def add_law_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--policy", metavar="LAW.py", help="the law or the model that the run was fitted with"
    )


def load_run(arguments: argparse.Namespace) -> Any:
    return causalseq.load(
        arguments.folder, arguments.policy and policy_in(arguments.policy, "model")
    )


@contextmanager
def running(path: Path) -> Iterator[None]:
    """Turn whatever the file's code raises into a refusal that names its line."""
    try:
        with redirect_stdout(sys.stderr):  # or what it prints would spoil --json
            yield
    except (Exception, SystemExit) as error:
        lines = [x.lineno for x in extract_tb(error.__traceback__) if x.filename == str(path)]
        where = f", line {lines[-1]}" if lines else ""
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        raise InputError(f"{path}{where}: {kind}{error}") from error


def policy_in(typed: str, otherwise: str = "policy") -> Any:
    """What the file defines as `policy`."""
    path = Path(typed).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {typed}. --policy LAW.py names a Python file.")
    sys.path.append(str(path.absolute().parent))  # it may import its neighbours, as a script may
    with running(path):
        defined = runpy.run_path(str(path))
    if not defined.keys() & {"policy", otherwise}:
        raise InputError(
            f"{typed} defines no `policy`. End it with policy = causalseq.Parametric(law, priors)."
        )
    return defined.get("policy", defined.get(otherwise))
