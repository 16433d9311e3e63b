"""What is public must keep working. `make surface` rewrites the record after an addition.

The record maps each name, flag and field to what callers rely on: a function's parameters, a
flag's form, or a field's type.
"""

import argparse
import contextlib
import inspect
import io
import json
import re
import tempfile
from importlib import import_module
from pathlib import Path

import pytest

import causalseq as cs
from causalseq import cli
from causalseq.policies.reward import Reward
from causalseq.scm.beliefs import Revelation
from models import lqg

ROOT = Path(__file__).resolve().parent.parent
RECORD = Path(__file__).with_name("public_surface.json")
MODULES = (cs, cs.plot, cs.testing)
PRIVATE_CONSTRUCTORS = (cs.Demonstrations, cs.Graph, cs.Fit, cs.Policy, cs.InputError)
# The reference page leaves out the same members, by the filters in mkdocs.yml.
PRIVATE_MEMBERS = re.compile(
    r"_(?!_call__)|(bidirected|earlier|facts|failed|labels|of|now|recipe|traits)$"
)


def exports():
    return {f"{m.__name__}.{name}": getattr(m, name) for m in MODULES for name in m.__all__}


def parameters(function):
    """As in a `def`, with "*, " before each one that must be passed by keyword."""
    marks = {"KEYWORD_ONLY": "*, ", "VAR_POSITIONAL": "*", "VAR_KEYWORD": "**"}
    return [
        marks.get(p.kind.name, "") + p.name + ("" if p.default is p.empty else f"={p.default!r}")
        for p in inspect.signature(function).parameters.values()
        if p.name != "self"
    ]


def members(path, kind):
    own = [base for base in kind.__mro__ if base.__module__.startswith("causalseq")]
    names = {name for base in own for name in (*vars(base), *inspect.get_annotations(base))}
    for name in names:
        if not PRIVATE_MEMBERS.match(name):
            member = getattr(kind, name, None)
            called = inspect.isfunction(member) or inspect.ismethod(member)
            yield f"{path}.{name}", parameters(member) if called else "attribute"


def python_names():
    for path, value in exports().items():
        yield path, "class" if value in PRIVATE_CONSTRUCTORS else parameters(value)
        if isinstance(value, type):
            yield from members(path, value)


def results(model):
    """The attributes, columns and variables of what the functions return."""
    fit = cs.fit(model.demonstrate(episodes=5, steps=100), cs.DoubIL(lag=1))
    for path, kind in {
        "fit.diagnosis": type(fit.diagnosis),
        "fit.diagnosis.checks[]": type(fit.diagnosis.checks[0]),
        "fit.policy": type(fit.policy),
        "fit.reward": Reward,
        "graph.variables[]": type(model.graph.variables["s"]),
        "identify()": type(cs.identify(model.graph)),
        "reveals_context()": Revelation,
    }.items():
        yield from members(path, kind)
    sizes = {"episodes": 5, "steps": 100}
    for path, names in {
        "fit.posterior": fit.posterior["posterior"].variables,
        "fit.summary()": fit.summary(),
        "graph.test()": model.graph.test(fit.demos),
        "compare()": cs.compare(model, [cs.DoubIL(lag=1)], seeds=1, **sizes),
        "calibrate()": cs.calibrate(model, cs.DoubIL(lag=1), runs=2, **sizes).children,
    }.items():
        yield from ((f"{path}[{name}]", "entry") for name in names)


def flags():
    for command in cli.COMMANDS:
        parser = argparse.ArgumentParser(add_help=False)
        import_module(f"causalseq.cli.{command}").add_arguments(parser)
        needed = [a.option_strings or [a.metavar] for a in parser._actions if a.required]
        yield f"causalseq {command}", "needs " + (" ".join(n[0] for n in needed) or "nothing")
        for action in parser._actions:
            for flag in action.option_strings or [action.metavar]:
                count = 1 if action.nargs is None else action.nargs
                yield f"causalseq {command} {flag}", f"takes {count}, default {action.default}"


def fields(path, value):
    yield path, type(value).__name__
    if isinstance(value, dict):
        for name, item in value.items():
            yield from fields(f"{path}.{name}", item)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        yield from fields(f"{path}[]", value[0])


def json_fields(model):
    with tempfile.TemporaryDirectory() as folder:
        log = f"{folder}/log.csv"
        model.demonstrate(episodes=5, steps=100).to_frame().to_csv(log, index=False)
        columns = ["--state", "s0", "s1", "--action", "a", "--episode", "episode"]
        graph = Path(folder, "graph.dag")  # no claim of it is skipped, so every field has a value
        graph.write_text("s0[t-1] -> s0[t] -> a[t]")
        for words in (
            ["fit", log, *columns, "--lag", "1"],
            ["export", str(ROOT / "tests/saved_runs/v2-recipe"), "--out", f"{folder}/policy.py"],
            ["identify", str(ROOT / "graphs/tcn_short.dag")],
            ["check", str(graph), log, "--episode", "episode"],
        ):
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                assert cli.main([*words, "--json"]) == 0
            yield from fields(f"{words[0]} --json ", json.loads(printed.getvalue()))


def surface():
    model = lqg.model()
    return dict(sorted([*python_names(), *results(model), *flags(), *json_fields(model)]))


def accepts_old_calls(old, new):
    """Whether every call that suited the parameters `old` means the same under `new`."""
    positional = [p for p in old if not p.startswith("*")]
    now = [p.removeprefix("*, ") for p in new]
    before = [p.removeprefix("*, ") for p in old]
    return (
        all(p in now or any(q.startswith(f"{p}=") for q in now) for p in before)
        and [p.partition("=")[0] for p in new[: len(positional)]]
        == [p.partition("=")[0] for p in positional]
        and all("=" in p or p.startswith("*") or p in before for p in now)
    )


def breaks(recorded, present):
    for path, old in recorded.items():
        new = present.get(path)
        if new is None:
            yield f"{path} is gone"
        elif isinstance(old, list) and isinstance(new, list):
            if not accepts_old_calls(old, new):
                yield f"{path} took ({', '.join(old)}), and now takes ({', '.join(new)})"
        elif new != old:
            yield f"{path} was {old!r}, and is now {new!r}"


def test_nothing_public_has_gone_or_changed():
    assert list(breaks(json.loads(RECORD.read_text()), surface())) == []


@pytest.mark.parametrize(
    ("function", "compatible"),
    [
        (lambda log, lag=1, *, seed=0: None, True),
        (lambda log, lag=1, more=2, *, seed=0, other=3: None, True),
        (lambda log=None, lag=1, seed=0, **more: None, True),
        (lambda log, *, seed=0: None, False),
        (lambda demos, lag=1, *, seed=0: None, False),
        (lambda log, more=2, lag=1, *, seed=0: None, False),
        (lambda log, *, lag=1, seed=0: None, False),
        (lambda log, lag=2, *, seed=0: None, False),
        (lambda log, lag, *, seed=0: None, False),
        (lambda log, lag=1, *, seed=0, needed: None, False),
    ],
)
def test_a_signature_may_only_grow(function, compatible):
    recorded = {"f": parameters(lambda log, lag=1, *, seed=0: None)}
    assert (not list(breaks(recorded, {"f": parameters(function)}))) == compatible


def test_the_version_is_told(capsys):
    with pytest.raises(SystemExit):
        cli.main(["--version"])
    assert capsys.readouterr().out == f"causalseq {cs.__version__}\n"


def test_a_field_may_be_added_but_not_removed_or_retyped():
    recorded = dict(fields("", {"error": {"mean": 0.5}}))
    assert not list(breaks(recorded, dict(fields("", {"error": {"mean": 1.5, "sd": 0.1}}))))
    assert list(breaks(recorded, dict(fields("", {"error": {}})))) == [".error.mean is gone"]
    assert list(breaks(recorded, dict(fields("", {"error": {"mean": "0.5"}}))))


def test_the_reference_has_every_export():
    page = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    entries = set(re.findall(r"(?:^::: |heading: )([\w.]+)", page, re.MULTILINE))
    assert set(exports()) - entries == set()


def test_the_command_line_page_has_every_flag_and_field():
    page = (ROOT / "docs/cli.md").read_text(encoding="utf-8")
    sections = {section.split()[0]: section for section in page.split("\n## ")}
    named = [
        match.groups()
        for path in (*dict(flags()), *json.loads(RECORD.read_text()))
        for pattern in (r"causalseq (\w+) (\S+)", r"(\w+) --json \.(\w+)")
        if (match := re.fullmatch(pattern, path))
    ]
    assert ("fit", "verdict") in named
    assert [(command, name) for command, name in named if f"`{name}" not in sections[command]] == []


if __name__ == "__main__":
    present = surface()
    for change in breaks(json.loads(RECORD.read_text()), present):
        print(f"This breaks callers: {change}.")
    lines = [f" {json.dumps(path)}: {json.dumps(form)}" for path, form in present.items()]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
