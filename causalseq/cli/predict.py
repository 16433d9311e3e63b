"""`causalseq predict`: a saved run's actions for the states of a log."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from causalseq.cli.log_options import add_text_options
from causalseq.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from causalseq.data import Demonstrations
    from causalseq.results.result import Fit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", help="a folder that `fit --out` wrote")
    parser.add_argument("file", type=Path, metavar="FILE", help="a log with the state's columns")
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help=".csv, .tsv or .parquet (default: print CSV)"
    )
    add_text_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from causalseq.cli.csv_output import check_table_path, write_table
    from causalseq.results.saved_runs import load

    if not arguments.file.exists():
        raise InputError(f"There is no file {arguments.file}. Check the path.")
    if arguments.out is not None:
        check_table_path(arguments.out)
        if arguments.out.exists() and arguments.out.samefile(arguments.file):
            raise InputError(f"--out would overwrite the log {arguments.file}. Name another file.")
    fit = load(arguments.folder)
    from causalseq.data import read_like

    log = read_like(arguments.file, fit.demos, arguments.encoding, arguments.decimal)
    if fit.verdict not in ("identified", None):
        print(f"Verdict: {fit.verdict}. {fit.diagnosis.reason}", file=sys.stderr)
    for notice in log.notices:
        print(notice, file=sys.stderr)
    write_table(_predictions(fit, log), arguments.out)


def _predictions(fit: Fit, log: Demonstrations) -> pd.DataFrame:
    """Each row's episode and time, and its action: for discrete ones, the likeliest label."""
    from dataclasses import replace

    import numpy as np

    from causalseq.data import row_keys

    actions = fit.policy.predict(log)
    if log.discrete:
        actions = np.where(np.isnan(actions[:, :1]), np.nan, actions.argmax(1)[:, None])
    return row_keys(log).join(replace(log, actions=actions).to_frame()[list(log.action_names)])
