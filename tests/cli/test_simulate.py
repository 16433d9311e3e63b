import shlex

import numpy as np
import pytest

import causalseq as cs
from causalseq.cli import main
from models import instrument, lqg
from tests.scm.examples import LQG


def test_the_file_reads_back_as_the_demonstrations(tmp_path, capsys):
    out = tmp_path / "log.csv"
    sizes = ["--episodes", "4", "--steps", "30", "--seed", "3"]
    assert main(["simulate", lqg.__file__, *sizes, "--out", str(out)]) == 0
    assert "--state s0 s1 --action a" in capsys.readouterr().out
    read = cs.read(out, state=["s0", "s1"], action="a", episode="episode", time="step")
    np.testing.assert_allclose(read.actions, LQG.demonstrate(4, 30, seed=3).actions)


def test_the_command_that_it_prints_runs_and_keeps_the_extra_columns(tmp_path, capsys):
    sizes = ["--episodes", "300", "--steps", "1"]
    assert main(["simulate", instrument.__file__, *sizes, "--out", f"{tmp_path}/my log.csv"]) == 0
    _, *words = shlex.split(capsys.readouterr().out.splitlines()[-1])
    assert words[-2:] == ["--extra", "z"]
    assert main([*words, "--method", "bc"]) == 0


@pytest.mark.parametrize(
    ("source", "out", "message"),
    [
        ("x = 1", "log.csv", "defines no `model`"),
        ("model = 3", "log.csv", "Expected a Model"),
        ("\nmodel = nothing", "log.csv", "line 2: NameError"),
        ("", "log.doc", "must end in"),
        ("", "nowhere/log.csv", "no folder"),
    ],
)
def test_refusals(tmp_path, capsys, source, out, message):
    (tmp_path / "mine.py").write_text(source)
    assert main(["simulate", str(tmp_path / "mine.py"), "--out", str(tmp_path / out)]) == 2
    assert message in capsys.readouterr().err
