"""The README's and the manual's examples, run as a reader would: page by page, from the top.

Blocks of Python are run, and so are the `causalseq` commands in shell blocks. A verdict shown in a
`text` block must be the one that the example before it printed.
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
from tests import plant

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^(?:\$ )?(?:\S*/)?causalseq (.*)", re.MULTILINE)
VERDICT = re.compile(r"^Verdict: \w+", re.MULTILINE)
PYTHON, SHELL = ("python", "py"), ("bash", "sh", "")
# A block that holds one of these has only its syntax checked.
EXCUSED = {
    "torch.no_grad()": "PyTorch is no dependency",
    "rlddm_data.csv": "it takes minutes; analyses/own_model.py runs this very block",
    "tcp://scheduler": "it needs a cluster; test_comparison.py runs both executors",
}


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


def has_examples(page):
    return any(
        language in PYTHON or (language in SHELL and any(commands(text)))
        for language, text in blocks(page)
    )


def provide_logs(page, request):
    """Put the logs that a page takes for granted in the working folder."""
    if page.name == "README.md":
        names = {"p": "gap", "v": "speed", "force": "accel", "episode": "trip", "step": "t"}
        plant.log(steps=60).to_frame().rename(columns=names).to_csv("drives.csv", index=False)
    if page.name == "case_studies.md":
        for log in ("ngsim/NGSIM.csv", "us_macro/macrodata.csv"):
            shutil.copy(request.getfixturevalue("shared") / "data" / log, ".")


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
            if language in PYTHON and any(excuse in text for excuse in EXCUSED):
                ast.parse(text, str(page))
            elif language in PYTHON:
                exec(compile(text, str(page), "exec"), vars(reader))
            elif language in SHELL:
                for words in commands(text):
                    assert exit_status(words) == 0, f"causalseq {shlex.join(words)}"
            elif language == "text" and printed is not None:
                assert set(VERDICT.findall(text)) <= set(VERDICT.findall(printed))
            printed = capsys.readouterr().out if language in PYTHON + SHELL else None

    yield run
    plt.close("all")
    for name in [name for name in sys.modules if name.partition(".")[0] == "models"]:
        del sys.modules[name]  # these came from the copy, which later tests must not meet


@pytest.mark.parametrize(
    "page", list(filter(has_examples, PAGES)), ids=lambda page: page.relative_to(ROOT).as_posix()
)
def test_the_examples_run(page, follow, request):
    provide_logs(page, request)
    follow(page)


def test_no_example_hides_behind_another_language():
    languages = {language for page in PAGES for language, _ in blocks(page)}
    assert languages <= {*PYTHON, *SHELL, "text", "json"}


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("```python\nx = 1\n```\n\n```py\n1 / (x - 1)\n```", ZeroDivisionError),
        ("```bash\ncausalseq identify \\\n  graphs/absent.dag\n```", AssertionError),
        ("```sh\ncausalseq identify graphs/mdp.dag --jason\n```", AssertionError),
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
