"""`causalseq export`: a saved run's policy as a file that runs without causalseq."""

import argparse
import json
import sys
import warnings
from pathlib import Path

from causalseq.cli.law_file import add_law_option, load_run
from causalseq.phrases import listed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", help="a folder that `fit --out` wrote")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help=".onnx or .py")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_law_option(parser)


def run(arguments: argparse.Namespace) -> None:
    from causalseq.policies.export import checked_path, export
    from causalseq.policies.export.onnx_file import memory_width

    out = checked_path(arguments.out)
    fit = load_run(arguments)
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        program = export(fit.policy, out)
    if fit.verdict not in ("identified", None):
        print(f"Verdict: {fit.verdict}. {fit.diagnosis.reason}", file=sys.stderr)
    for warning in caught:
        print(warning.message, file=sys.stderr)
    form, memory = out.suffix.lower()[1:], memory_width(program)
    if arguments.json:
        written = {"file": str(out), "format": form, "verdict": fit.verdict, "memory": memory}
        print(json.dumps(written | program.facts))
        return
    print(f"Wrote {out}. Its state is {listed(program.state_names)}.")
    if memory and form == "py":
        print("The policy has a memory, so deploy it with agent = start().")
    elif memory:
        print(f"Give it `memory` too: (n, {memory}) zeros at first, and then its `next_memory`.")
