"""The README's and the manual's examples, run as a reader would: page by page, from the top.

Blocks fenced as `python` are run, and so are the `causalseq` commands in `bash` blocks. Those
fenced as `py` or `sh` need outside data, so only their syntax and flags are checked. A verdict
shown in a `text` block must be the one that the example before it printed.
"""

import ast
import re
import shlex
import shutil
import sys
import textwrap
import types
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from causalseq import cli

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^(?:\$ )?(?:\S*/)?causalseq (.*)", re.MULTILINE)
VERDICT = re.compile(r"^Verdict: \w+", re.MULTILINE)


def blocks(page):
    """Each block's language and text, padded so that a traceback names the page's own line."""
    text = page.read_text(encoding="utf-8")
    return [
        (block[1], "\n" * text.count("\n", 0, block.start(2)) + textwrap.dedent(block[2]))
        for block in BLOCK.finditer(text)
    ]


def commands(script):
    """The arguments of each `causalseq` command, up to any pipe or redirection."""
    for line in COMMAND.findall(script.replace("\\\n", " ")):
        yield shlex.split(re.split(r" (?:\||>|&&) ", line)[0], comments=True)


def exit_status(words):
    try:
        return cli.main(words)
    except SystemExit as stop:  # argparse leaves this way, also after --help
        return stop.code


def pages_with(*languages):
    found = [page for page in PAGES if any(kind in languages for kind, _ in blocks(page))]
    return [pytest.param(page, id=page.relative_to(ROOT).as_posix()) for page in found]


@pytest.fixture
def follow(tmp_path, monkeypatch, capsys):
    """Runs a page's examples in one namespace, in a folder with the worked graphs and models."""
    for folder in ("graphs", "models"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    reader = types.ModuleType("reader")  # dataclasses look up the module that defines them
    monkeypatch.setitem(sys.modules, reader.__name__, reader)
    for name in [name for name in sys.modules if name.partition(".")[0] == "models"]:
        monkeypatch.delitem(sys.modules, name)

    def run(page):
        printed = None
        for language, text in blocks(page):
            if language == "python":
                exec(compile(text, str(page), "exec"), vars(reader))
            elif language == "bash":
                for words in commands(text):
                    assert exit_status(words) == 0, f"causalseq {shlex.join(words)}"
            elif language == "text" and printed is not None:
                assert set(VERDICT.findall(text)) <= set(VERDICT.findall(printed))
            printed = capsys.readouterr().out if language in ("python", "bash") else None

    yield run
    plt.close("all")
    for name in [name for name in sys.modules if name.partition(".")[0] == "models"]:
        del sys.modules[name]  # these came from the copy, which later tests must not meet


@pytest.mark.parametrize("page", pages_with("python", "bash"))
def test_the_examples_run(page, follow):
    follow(page)


@pytest.mark.parametrize("page", pages_with("py", "sh"))
def test_the_examples_that_need_outside_data_parse(page, monkeypatch):
    for name in cli.COMMANDS:
        monkeypatch.setattr(f"causalseq.cli.{name}.run", lambda arguments: None)
    for language, text in blocks(page):
        if language == "py":
            ast.parse(text, str(page))
        elif language == "sh":
            for words in commands(text):
                assert exit_status(words) == 0, f"causalseq {shlex.join(words)}"


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("```python\nx = 1\n```\n\n```python\n1 / (x - 1)\n```", ZeroDivisionError),
        ("```bash\ncausalseq identify \\\n  graphs/absent.dag\n```", AssertionError),
        ("```bash\ncausalseq identify graphs/mdp.dag --jason\n```", AssertionError),
        (
            "```python\nprint('Verdict: weak')\n```\n```text\nVerdict: identified\n```",
            AssertionError,
        ),
    ],
    ids=["exception", "refusal", "unknown flag", "stale verdict"],
)
def test_a_broken_example_is_caught(text, error, follow, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(text)
    with pytest.raises(error):
        follow(page)


def test_the_index_of_results_lists_every_page():
    folder = ROOT / "docs/results"
    linked = set(re.findall(r"\((\w+\.md)\)", (folder / "index.md").read_text(encoding="utf-8")))
    assert {page.name for page in folder.glob("*.md")} - linked == {"index.md"}
