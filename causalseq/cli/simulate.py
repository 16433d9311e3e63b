"""`causalseq simulate`: write demonstrations drawn from a model."""

import argparse
import runpy
import shlex
import sys
from pathlib import Path
from typing import Any

from causalseq.cli.csv_output import check_table_path, write_table
from causalseq.cli.law_file import running
from causalseq.errors import InputError, whole_number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model",
        type=Path,
        metavar="MODEL.py",
        help="a Python file, which is run, that defines `model`: a Model or a function giving one",
    )
    parser.add_argument("--episodes", type=int, default=20, metavar="N", help="default: 20")
    parser.add_argument("--steps", type=int, default=200, metavar="N", help="default: 200")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help=".csv, .tsv or .parquet"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")


def run(arguments: argparse.Namespace) -> None:
    out = arguments.out
    check_table_path(out)
    sizes = whole_number("--episodes", arguments.episodes), whole_number("--steps", arguments.steps)
    seed = whole_number("--seed", arguments.seed, least=0)
    demos = _load(arguments.model).demonstrate(*sizes, seed)
    write_table(demos.to_frame(), out)
    words = [str(out), "--state", *demos.state_names, "--action", *demos.action_names]
    words += ["--episode", "episode", "--time", "step"]
    if demos.extra_names:
        words += ["--extra", *demos.extra_names]
    if demos.discrete:
        words.append("--discrete")
    print(f"Wrote {demos.steps:,} steps to {out}. Fit them with:")
    print(f"  causalseq fit {shlex.join(words)}")


def _load(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give a Python file that defines `model`.")
    from causalseq.scm.model import as_model

    sys.path.insert(0, str(path.resolve().parent))  # as when Python runs it, for its neighbours
    try:
        with running(path):
            names = runpy.run_path(str(path))
            if "model" not in names:
                raise InputError("It defines no `model`. Add `model = cs.Model(...)`.")
            return as_model(names["model"])
    finally:
        sys.path.pop(0)
