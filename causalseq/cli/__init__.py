"""The command line. Each command's module has `add_arguments(parser)` and `run(arguments)`."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

import causalseq
from causalseq.errors import InputError
from causalseq.files import file_error
from causalseq.interrupts import interruptible

COMMANDS = {
    "fit": "learn a policy from logs, and say how wrong it may be",
    "identify": "say whether and how a causal graph identifies the policy",
    "check": "test a log against the independences that a causal graph implies",
    "simulate": "write demonstrations drawn from a model",
    "predict": "apply a saved run's policy to a log",
    "audit": "replay a saved run's policy on a log, beside cloning and the baselines",
    "export": "write a saved run's policy as ONNX, or as Python that needs only NumPy",
    "demo": "simulate a confounded log, fit it, and compare with the truth",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. The exit status is 0 for any verdict and 2 for refused input."""
    try:
        with interruptible():
            arguments = _parse(list(sys.argv[1:] if argv is None else argv))
            arguments.run(arguments)
            sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        _discard_output()
        return 141
    except InputError as error:
        print(f"causalseq: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        task = f"use {error.filename}" if error.filename else "write to standard output"
        print(f"causalseq: {file_error(task, error)}", file=sys.stderr)
        if not error.filename:
            _discard_output()
        return 2
    except KeyboardInterrupt:
        print("causalseq: interrupted", file=sys.stderr)
        return 130
    return 0


def _discard_output() -> None:
    """Python flushes standard output at exit, which would fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="causalseq", description="Learn an expert's policy from confounded logs."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {causalseq.__version__}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:  # importing only the chosen command keeps the others' start quick
            module = import_module(f"causalseq.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser.parse_args(words)
