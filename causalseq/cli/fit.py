"""`causalseq fit`: from log files to a verdict, a policy and a saved run."""

from __future__ import annotations

import argparse
import json
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import causalseq
from causalseq.cli.law_file import is_law_file, policy_in
from causalseq.cli.log_options import (
    add_columns_option,
    add_log_options,
    definitions,
    mapped_columns,
    read_log,
    typed_columns,
)
from causalseq.errors import InputError, suggest, whole_number

if TYPE_CHECKING:
    from causalseq.results.result import Fit

_OFFLINE = ("Auto", "BC", "Adjustment", "DoubIL", "ResiduIL", "NoiseModel", "Deconfounded")
_ONLINE = ("GAIL", "MaxEntIRL", "HybridIV", "DAgger")
_LAGGED = ("Auto", "DoubIL", "ResiduIL", "NoiseModel")
_SIZES = {
    "history": "how many earlier steps a Linear or MLP policy also reads",
    "width": "the units in each layer of an MLP, or in a Recurrent policy's memory",
    "depth": "the hidden layers of an MLP",
}
_HABITS = ("delay", "inertia", "integral", "derivative", "limits")
_POLICIES = {
    "Linear": ["history", "varying"],
    "MLP": list(_SIZES),
    "Recurrent": ["width"],
    "Tabular": [],
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_log_options(parser)
    parser.add_argument("--method", default="Auto", metavar="NAME", help=", ".join(_OFFLINE))
    parser.add_argument(
        "--policy", metavar="NAME", help=f"{', '.join(_POLICIES)}, or LAW.py, which defines policy"
    )
    parser.add_argument(
        "--varying", action="store_true", help="let a Linear policy differ between the groups"
    )
    for name, meaning in _SIZES.items():
        parser.add_argument(f"--{name}", type=int, metavar="N", help=meaning)
    parser.add_argument(
        "--dynamic",
        nargs="*",
        action="extend",
        metavar="HABIT=VALUE",
        help="give the policy habits; fix any as in delay=3 inertia=yes integral=no limits=-1,1",
    )
    parser.add_argument(
        "--lag",
        nargs="+",
        type=int,
        metavar="N",
        help="the instruments' lags, or NoiseModel's order; with no --method, it selects DoubIL",
    )
    parser.add_argument("--graph", metavar="FILE", help="the causal graph that you believe")
    add_columns_option(parser)
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="seeds everything random")
    parser.add_argument("--out", metavar="DIR", help="save the run and its report.html here")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> Fit:
    """Everything that can be refused is checked before the slow imports and the fit."""
    method, settings = _method(arguments.method, arguments.lag)
    policy, sizes = _policy(arguments)
    habits = None if arguments.dynamic is None else _habits(arguments.dynamic)
    whole_number("--seed", arguments.seed, least=0, most=2**32 - 1)
    if arguments.out is not None:
        from causalseq.results.saved_runs import check_destination

        check_destination(arguments.out)
    graph = causalseq.Graph.read(arguments.graph) if arguments.graph is not None else None
    if typed_columns(arguments) and graph is None:
        raise InputError("--columns maps a graph's variables to columns. Pass --graph too.")
    demos = read_log(arguments)
    if is_law_file(policy):
        shape = policy_in(policy)
        if habits is not None and isinstance(shape, causalseq.Dynamic):
            raise InputError(
                f"{policy} already has Dynamic. Set its habits there, not by --dynamic."
            )
    else:
        shape = getattr(causalseq, policy)(**sizes) if policy else None
    fit = causalseq.fit(
        demos,
        getattr(causalseq, method)(**settings),
        policy=shape if habits is None else causalseq.Dynamic(shape, **habits),
        graph=graph,
        columns=mapped_columns(arguments, demos),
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
    if (flags := [flag for fault in fit.demos._faults for flag in fault.flags]) and not in_json:
        print(f"\nTo mend the log, add: {shlex.join(flags)}")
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


def _policy(arguments: argparse.Namespace) -> tuple[str | None, dict[str, int]]:
    """The policy class and its sizes. Sizes alone choose the simplest class that has them."""
    sizes = {name: size for name in _SIZES if (size := getattr(arguments, name)) is not None}
    sizes |= {"varying": True} if arguments.varying else {}
    if is_law_file(arguments.policy):
        if sizes:
            raise InputError(f"--{next(iter(sizes))} is not for a law. Set it up in its file.")
        return arguments.policy, {}
    able = tuple(name for name, own in _POLICIES.items() if sizes.keys() <= set(own))
    if not able:
        raise InputError("--varying is for a Linear policy. Leave out --width and --depth.")
    if not arguments.policy:
        return able[0] if sizes else None, sizes
    name = _spelt("policy", arguments.policy, tuple(_POLICIES))
    if spare := [size for size in sizes if size not in _POLICIES[name]]:
        raise InputError(f"{name} takes no --{spare[0]}. Leave it out, or use --policy {able[0]}.")
    return name, sizes


def _habits(typed: list[str]) -> dict[str, Any]:
    habits: dict[str, Any] = {}
    for name, said in definitions("--dynamic", "HABIT=VALUE", typed).items():
        habit, words = _spelt("habit", name, _HABITS), {"yes": True, "no": False}
        try:
            numbers = (
                words[said.lower()]
                if said.lower() in words
                else [float(x) for x in said.split(",")]
            )
        except ValueError:
            raise InputError(
                f"--dynamic {habit}= takes yes, no or numbers, not {said!r}."
            ) from None
        if isinstance(numbers, list) and len(numbers) == 1:
            whole = habit == "delay" and numbers[0].is_integer()
            habits[habit] = int(numbers[0]) if whole else numbers[0]
        else:
            habits[habit] = numbers
    return habits
