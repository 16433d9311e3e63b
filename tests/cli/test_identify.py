import json
import os
import subprocess
import sys

from causalseq import identify
from causalseq.cli import main
from tests.graph.worked import FOLDER, worked


def test_it_prints_the_answer_in_words_whatever_that_is(capsys):
    assert main(["identify", str(FOLDER / "autoregressive_exact.dag")]) == 0
    assert capsys.readouterr().out == f"{identify(worked('autoregressive_exact'))}\n"


def test_json(capsys):
    question = ["--treatment", "s[t-1]", "--outcome", "a[t-1]"]
    assert main(["identify", str(FOLDER / "autoregressive_noisy.dag"), *question, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["identified"] is True
    assert printed["adjustment"] == ["a[t-2]", "s[t-2]"]
    assert printed["instruments"] == [{"node": "s[t-2]", "given": ["a[t-3]", "s[t-3]"]}]


def test_refused_input_gets_one_message(capsys, tmp_path):
    (tmp_path / "bad.dag").write_text("s[t] -> -> a[t]")
    for arguments, cause in [
        ([str(tmp_path / "bad.dag")], "line 1, column 9"),
        ([str(tmp_path / "absent.dag")], "absent.dag"),
        ([str(FOLDER / "mdp.dag"), "--treatment", "ss[t]"], "Did you mean 's[t]'?"),
    ]:
        assert main(["identify", *arguments]) == 2
        printed = capsys.readouterr()
        assert (printed.out, cause in printed.err) == ("", True)


def test_a_reader_that_leaves_early_is_no_error_to_report():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "causalseq", "identify", FOLDER / "mdp.dag"]
    with open(writing, "wb") as pipe:
        result = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (141, b"")
