"""`causalseq fit`: from log files to a verdict, a policy and a saved run."""

from __future__ import annotations

import argparse
import json
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import causalseq
from causalseq.cli.options import add_text_options
from causalseq.errors import InputError, suggest, whole_number

if TYPE_CHECKING:
    from causalseq.results.result import Fit

_OFFLINE = ("Auto", "BC", "Adjustment", "DoubIL", "ResiduIL", "NoiseModel", "Deconfounded")
_ONLINE = ("GAIL", "MaxEntIRL", "HybridIV", "DAgger")
_LAGGED = ("Auto", "DoubIL", "ResiduIL", "NoiseModel")
_POLICIES = ("Linear", "MLP", "Recurrent", "Tabular")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="tables, or a data set's path")
    for name, meaning in (
        ("state", "what the expert saw; 'gap[t-10]' is gap ten steps earlier"),
        ("action", "what the expert chose"),
        ("episode", "what names the episode (default: one episode a file)"),
        ("time", "the time, from coarse to fine (default: the rows' order)"),
        ("extra", "further columns that the graph names"),
    ):
        parser.add_argument(f"--{name}", nargs="+", action="extend", metavar="COL", help=meaning)
    parser.add_argument(
        "--derive",
        nargs="+",
        action="extend",
        metavar="NAME=EXPR",
        help="new columns, such as 'gap=lead - own' or 'accel=rate(speed)'",
    )
    parser.add_argument("--discrete", action="store_true", help="the action is a label")
    add_text_options(parser)
    parser.add_argument("--method", default="Auto", metavar="NAME", help=", ".join(_OFFLINE))
    parser.add_argument("--policy", metavar="NAME", help=", ".join(_POLICIES))
    parser.add_argument(
        "--lag",
        nargs="+",
        type=int,
        metavar="N",
        help="the instruments' lags, or NoiseModel's order; with no --method, it selects DoubIL",
    )
    parser.add_argument("--graph", metavar="FILE", help="the causal graph that you believe")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="seeds everything random")
    parser.add_argument("--out", metavar="DIR", help="save the run and its report.html here")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> Fit:
    """Everything that can be refused is checked before the slow imports and the fit."""
    method, settings = _method(arguments.method, arguments.lag)
    policy = arguments.policy and _spelt("policy", arguments.policy, _POLICIES)
    whole_number("--seed", arguments.seed, least=0, most=2**32 - 1)
    if arguments.out is not None:
        from causalseq.results.saved_runs import check_destination

        check_destination(arguments.out)
    graph = causalseq.Graph.read(arguments.graph) if arguments.graph is not None else None
    named = ("state", "action", "episode", "time", "extra", "encoding", "decimal")
    demos = causalseq.read(
        arguments.files,
        derive=_derived(arguments.derive or []),
        discrete=arguments.discrete or None,
        **{name: getattr(arguments, name) for name in named},
    )
    fit = causalseq.fit(
        demos,
        getattr(causalseq, method)(**settings),
        policy=getattr(causalseq, policy)() if policy else None,
        graph=graph,
        seed=arguments.seed,
    )
    try:
        _print(fit, arguments.json)
    except OSError:  # such as a reader that closed the pipe, which must not cost the run
        _save(fit, arguments.out)
        raise
    _save(fit, arguments.out)
    return fit


def _print(fit: Fit, in_json: bool) -> None:
    from causalseq.results.description import as_json

    print(json.dumps(as_json(fit), allow_nan=False) if in_json else fit, flush=True)
    if fit.diagnosis.suggested_state and not in_json:
        print(f"\nTo try the suggested state: --state {shlex.join(fit.diagnosis.suggested_state)}")


def _save(fit: Fit, out: str | None) -> None:
    from causalseq.results.saved_runs import save

    if out is not None:
        save(fit, out, with_report=True)
        report = Path(out) / "report.html"
        print(f"\nSaved the run in {out}. Its report is {report}.", file=sys.stderr)


def _method(typed: str, lags: list[int] | None) -> tuple[str, dict[str, Any]]:
    name = _spelt("method", typed, _OFFLINE + _ONLINE)
    if name in _ONLINE:
        raise InputError(
            f"{name} needs an environment to act in, which only Python can pass: "
            f"causalseq.fit(demos, causalseq.{name}(), env=...). Here, use {', '.join(_OFFLINE)}."
        )
    if lags is None:
        return name, {}
    if name not in _LAGGED:
        raise InputError(f"{name} takes no --lag. Leave it out, or use --method DoubIL.")
    if name == "NoiseModel" and len(lags) > 1:
        raise InputError("NoiseModel takes one --lag: the order of the noise.")
    for lag in lags:
        whole_number("--lag", lag, least=int(name != "NoiseModel"), most=1000)
    return "DoubIL" if name == "Auto" else name, {"lag": tuple(lags) if lags[1:] else lags[0]}


def _spelt(kind: str, typed: str, names: tuple[str, ...]) -> str:
    known = {name.lower(): name for name in names}
    if typed.lower() not in known:
        raise InputError(f"There is no {kind} {typed!r}. {suggest(typed.lower(), known)}")
    return known[typed.lower()]


def _derived(definitions: list[str]) -> dict[str, str]:
    derived = {}
    for definition in definitions:
        name, _, expression = (part.strip() for part in definition.partition("="))
        if not name or not expression:
            raise InputError(
                f"--derive takes NAME=EXPR, not {definition!r}. Quote a definition that has "
                "spaces, as in 'gap=lead - own'."
            )
        if name in derived:
            raise InputError(f"--derive defines {name!r} twice. Keep one definition.")
        derived[name] = expression
    return derived
