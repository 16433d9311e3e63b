"""`causalseq predict`: a saved run's actions for the states of a log."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from causalseq.cli.law_file import add_law_option, load_run
from causalseq.cli.log_options import add_like_options, like_options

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
    add_law_option(parser)
    add_like_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from causalseq.cli.csv_output import check_paths, write_table

    check_paths([arguments.file], arguments.out)
    fit = load_run(arguments)
    from causalseq.data import read_like

    log = read_like(arguments.file, fit.demos, **like_options(arguments))
    if fit.verdict not in ("identified", None):
        print(f"Verdict: {fit.verdict}. {fit.diagnosis.reason}", file=sys.stderr)
    for notice in (*log.notices, *_lacking_history(fit, log)):
        print(notice, file=sys.stderr)
    write_table(_predictions(fit, log), arguments.out)


def _lacking_history(fit: Fit, log: Demonstrations) -> Iterator[str]:
    """What a policy with memory would read, and the log does not have."""
    import numpy as np

    from causalseq.data import row_keys
    from causalseq.data.labels import folded
    from causalseq.phrases import counted
    from causalseq.policies.window import MemoryPolicy
    from causalseq.results.habits import remembers

    if not (isinstance(fit.policy, MemoryPolicy) or remembers(fit.policy)):
        return
    recipe, keys = log.recipe or {}, set(map(folded, row_keys(log)))
    for role, effect in (("episode", "one episode"), ("time", "steps in the file's order")):
        if absent := [name for name in recipe[role] if folded(name) not in keys]:
            yield (
                f"The policy remembers earlier steps, and this log has no column {absent[0]!r}, so "
                f"its rows are read as {effect}."
            )
    if remembers(fit.policy):  # its own actions, and never the log's
        return
    unknown = np.isnan(log.actions).any(axis=1) & ~np.isnan(log.states).any(axis=1)
    if count := np.count_nonzero(unknown[:-1] & (np.diff(log.episode) == 0)):
        yield (
            f"The policy remembers earlier actions, and the log lacks {counted(count, 'action')}, "
            "so the output after each is a guess. To act on its own past, use fit.policy.start()."
        )


def _predictions(fit: Fit, log: Demonstrations) -> pd.DataFrame:
    """Each row's episode and time, and its action: for discrete ones, the likeliest label."""
    from dataclasses import replace

    import numpy as np

    from causalseq.data import row_keys

    actions = fit.policy.predict(log)
    if log.discrete:
        actions = np.where(np.isnan(actions[:, :1]), np.nan, actions.argmax(1)[:, None])
    return row_keys(log).join(replace(log, actions=actions).to_frame()[list(log.action_names)])
