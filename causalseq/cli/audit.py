"""`causalseq audit`: a saved run's policy beside its clone and the baselines, on another log."""

from __future__ import annotations

import argparse
import json
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import causalseq
from causalseq.cli.law_file import add_law_option, load_run
from causalseq.cli.log_options import add_like_options, like_options
from causalseq.errors import InputError, suggest, whole_number
from causalseq.phrases import listed

if TYPE_CHECKING:
    from causalseq.data import Demonstrations


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", help="a folder that `fit --out` wrote")
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="logs like the run's")
    parser.add_argument("--steps", type=int, default=200, metavar="N", help="a replay's length")
    parser.add_argument(
        "--exogenous",
        nargs="+",
        action="extend",
        metavar="COL",
        help="further columns that no action ever affects",
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="seeds everything random")
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="also write .csv, .tsv or .parquet"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_law_option(parser)
    add_like_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from causalseq.cli.csv_output import check_paths, write_table

    whole_number("--steps", arguments.steps)
    whole_number("--seed", arguments.seed, least=0, most=2**32 - 1)
    check_paths(arguments.files, arguments.out)
    fit = load_run(arguments)
    from causalseq.data import read_like

    known = fit.demos.state_names + fit.demos.extra_names
    for name in arguments.exogenous or ():
        if name not in known:
            raise InputError(f"{name!r} is no state or extra column. {suggest(name, known)}")
    exogenous = [*fit._exogenous, *(arguments.exogenous or ())]
    log = read_like(arguments.files, fit.demos, exogenous=exogenous, **like_options(arguments))
    if not log.steps:
        raise InputError(
            f"An audit compares the policy with the logged actions, and no row has "
            f"{listed(log.action_names)} beside its state. To only act, use causalseq predict."
        )
    for notice in log.notices:
        print(notice, file=sys.stderr)
    if shared := _shared_rows(log, fit.demos):
        seen = f"{shared:,} of these {log.steps:,} steps are in the fitted log"
        print(f"{seen}, which flatters both the policy and the clone.", file=sys.stderr)
    policies = ({"clone": fit.bc} if fit.bc else {}) | {"policy": fit.policy}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the notes repeat them
        table = causalseq.audit(log, policies, arguments.steps, seed=arguments.seed)
    if arguments.out is not None:
        write_table(table.reset_index(), arguments.out)
    if arguments.json:
        rows = json.loads(table.to_json(orient="index", double_precision=15))
        print(json.dumps({"rows": rows, **table.attrs}, allow_nan=False))
    else:
        print(table)


def _shared_rows(log: Demonstrations, fitted: Demonstrations) -> int:
    """How many steps are in both, or 0 if they are few or could be alike by chance."""
    import numpy as np
    import pandas as pd

    new, old = (
        pd.util.hash_pandas_object(pd.DataFrame(rows), index=False)
        for rows in (np.hstack([x.states, x.actions])[x.usable] for x in (log, fitted))
    )
    shared = int(new.isin(old).sum())
    return shared if shared > log.steps / 10 and new.nunique() > log.steps / 2 else 0
