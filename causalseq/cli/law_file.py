"""The user's own Python file of a law or a model, which is run only when they name it."""

import argparse
import runpy
import sys
from contextlib import redirect_stdout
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


def policy_in(typed: str, otherwise: str = "policy") -> Any:
    """What the file defines as `policy`. It may import its neighbours, as a script may."""
    path = Path(typed).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {typed}. --policy LAW.py names a Python file.")
    sys.path.append(str(path.absolute().parent))
    try:
        with redirect_stdout(sys.stderr):  # or what it prints would spoil --json
            defined = runpy.run_path(str(path))
    except (Exception, SystemExit) as error:  # the user's code, which may raise anything
        lines = [x.lineno for x in extract_tb(error.__traceback__) if x.filename == str(path)]
        where = f", line {lines[-1]}," if lines else ""
        raise InputError(f"{typed}{where} raised {type(error).__name__}: {error}") from error
    if not defined.keys() & {"policy", otherwise}:
        raise InputError(
            f"{typed} defines no `policy`. End it with policy = causalseq.Parametric(law, priors)."
        )
    return defined.get("policy", defined.get(otherwise))
