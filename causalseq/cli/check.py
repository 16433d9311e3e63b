"""`causalseq check`: test a log against the independences that a causal graph implies."""

from __future__ import annotations

import argparse
import json
import sys
from typing import TYPE_CHECKING

from causalseq.cli.log_options import (
    add_columns_option,
    add_log_options,
    mapped_columns,
    read_log,
    typed_columns,
)
from causalseq.graph import Graph
from causalseq.phrases import counted, wrapped

if TYPE_CHECKING:
    import pandas as pd


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("graph", metavar="GRAPH", help="a file in dagitty's syntax, with lags")
    add_log_options(parser)
    add_columns_option(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> None:
    graph = Graph.read(arguments.graph)
    observed = [name for name, variable in graph.variables.items() if not variable.latent]
    typed = typed_columns(arguments)
    unsaid = not (arguments.state or arguments.action or arguments.extra)
    if unsaid and len(observed) > 1 and (typed or set(observed) != {"s", "a"}):
        # No test depends on the roles, so variables whose columns are known need none.
        named = [f"{name}={name}" for name in observed if name in {"s", "a"} - set(typed)]
        *states, actions = (typed.get(name, name).split(",") for name in observed)
        arguments.state = [column.strip() for own in states for column in own]
        arguments.action = [column.strip() for column in actions]
        arguments.columns = [*(arguments.columns or ()), *named]
    demos = read_log(arguments)
    for notice in demos.notices:
        print(notice, file=sys.stderr)
    table = graph.test(demos, mapped_columns(arguments, demos))
    if arguments.json:
        print(
            json.dumps({"claims": json.loads(table.to_json(orient="records", double_precision=15))})
        )
    else:
        print(_in_words(table))


def _in_words(table: pd.DataFrame) -> str:
    if table.empty:
        return "The graph implies no independence among its observed variables, so it has no test."
    outcomes = ("failed", "passed", "skipped")
    counts = ", ".join(f"{sum(table['outcome'] == each)} {each}" for each in outcomes)
    lines = [f"The graph implies {counted(len(table), 'independence')}: {counts}."]
    ordered = table.sort_values("correlation", key=abs, ascending=False, kind="stable")
    for outcome in outcomes:
        rows = ordered[ordered["outcome"] == outcome].to_dict("records")
        lines += [f"\n{outcome.capitalize()}"] * bool(rows)
        for row in rows:
            figures = "correlation {correlation:.3f} ({low:.3f} to {high:.3f}), p = {p_value:.2g}"
            said = [figures.format(**row) * (outcome != "skipped"), row["detail"]]
            lines += [
                f"  {row['claim']}",
                wrapped(": ".join(filter(None, said)), "      ", "      "),
            ]
    return "\n".join(lines)
