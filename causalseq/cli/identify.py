"""`causalseq identify`: say whether and how a causal graph identifies the policy."""

import argparse
import json

from causalseq.graph import Graph, identify


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("graph", metavar="GRAPH", help="a file in dagitty's syntax, with lags")
    parser.add_argument(
        "--treatment",
        nargs="+",
        action="extend",
        metavar="NODE",
        help="the policy's inputs (default: the nodes marked exposure, or else 's[t]')",
    )
    parser.add_argument(
        "--outcome",
        metavar="NODE",
        help="the action (default: the node marked outcome, or else 'a[t]')",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> None:
    found = identify(Graph.read(arguments.graph), arguments.treatment, arguments.outcome)
    if not arguments.json:
        print(found)
        return
    fields = {
        "treatment": found.treatment,
        "outcome": found.outcome,
        "identified": found.identified,
        "adjustment": found.adjustment,
        "instruments": [instrument._asdict() for instrument in found.instruments],
        "explanation": str(found),
    }
    print(json.dumps(fields))
