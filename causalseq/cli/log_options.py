"""The flags that say how to read a log: one for each argument of `causalseq.read`."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

import causalseq
from causalseq.errors import InputError

if TYPE_CHECKING:
    from causalseq.data import Demonstrations

_COLUMNS = {
    "state": "what the expert saw; 'gap[t-10]' is gap ten steps earlier",
    "action": "what the expert chose",
    "episode": "what names the episode (default: one episode a file)",
    "time": "the time, from coarse to fine (default: the rows' order)",
    "extra": "further columns that the graph names",
    "exogenous": "state or extra columns that no action ever affects",
    "categorical": "state or extra columns of labels, read as indicators",
}
_ORDER = ("episode", "time")
_MAPPING = "VARIABLE=COL,COL"


def add_log_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="tables, or a data set's path")
    options = parser.add_argument_group("reading the log")
    for name, meaning in _COLUMNS.items():
        _add_several(options, name, "COL", meaning)
    options.add_argument("--group", metavar="COL", help="who demonstrated each episode")
    meaning = "new columns, such as 'gap=lead - own' or 'accel=rate(speed)'"
    _add_several(options, "derive", "NAME=EXPR", meaning)
    options.add_argument("--discrete", action="store_true", help="the action is a label")
    options.add_argument("--no-header", action="store_true", help="the columns are c1, c2, ...")
    _add_file_options(options)


def add_columns_option(parser: argparse.ArgumentParser) -> None:
    meaning = "the columns that a variable of the graph stands for, where its name does not say"
    _add_several(parser, "columns", _MAPPING, meaning)


def typed_columns(arguments: argparse.Namespace) -> dict[str, str]:
    return definitions("--columns", _MAPPING, arguments.columns)


def mapped_columns(arguments: argparse.Namespace, demos: Demonstrations) -> dict[str, list[str]]:
    recorded = demos.state_names + demos.action_names + demos.extra_names
    return {
        variable: [typed] if typed in recorded else [name.strip() for name in typed.split(",")]
        for variable, typed in typed_columns(arguments).items()
    }


def add_like_options(parser: argparse.ArgumentParser) -> None:
    """For a log that is read like a saved run's own."""
    for name in _ORDER:
        _add_several(parser, name, "COL", "in place of the run's own")
    _add_file_options(parser)


def like_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in _ORDER} | _file_options(arguments)


def _add_several(parser: argparse._ActionsContainer, name: str, form: str, meaning: str) -> None:
    parser.add_argument(f"--{name}", nargs="+", action="extend", metavar=form, help=meaning)


def _add_file_options(parser: argparse._ActionsContainer) -> None:
    """The flags that may differ between two logs of the same columns."""
    parser.add_argument(
        "--where",
        action="append",
        metavar="EXPR",
        help="the rows that count, such as 'mode == 1'; if repeated, all must hold",
    )
    _add_several(parser, "missing", "CODE", "codes that mean an empty cell, such as -9999")
    parser.add_argument("--encoding", metavar="NAME", help="for text that is not UTF-8")
    parser.add_argument("--decimal", metavar="MARK", help="'.' or ',', if the file is ambiguous")


def _file_options(arguments: argparse.Namespace) -> dict[str, Any]:
    conditions = arguments.where or [None]
    where = " and ".join(f"({c})" for c in conditions) if conditions[1:] else conditions[0]
    named = ("missing", "encoding", "decimal")
    return {"where": where} | {name: getattr(arguments, name) for name in named}


def read_log(arguments: argparse.Namespace) -> Demonstrations:
    return causalseq.read(
        arguments.files,
        derive=definitions("--derive", "NAME=EXPR", arguments.derive),
        discrete=arguments.discrete or None,
        header=not arguments.no_header,
        **{name: getattr(arguments, name) for name in (*_COLUMNS, "group")},
        **_file_options(arguments),
    )


def definitions(flag: str, form: str, typed: list[str] | None) -> dict[str, str]:
    """What stands after the equals sign in each of a flag's values, by what stands before it."""
    defined = {}
    for definition in typed or []:
        name, _, meaning = (part.strip() for part in definition.partition("="))
        if not name or not meaning:
            raise InputError(
                f"{flag} takes {form}, not {definition!r}. Quote a definition that has spaces."
            )
        if name in defined:
            raise InputError(f"{flag} defines {name!r} twice. Keep one definition.")
        defined[name] = meaning
    return defined
