import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import causalseq as cs
from causalseq.cli import main
from tests import plant
from tests.data.logs import from_regulated, regulated

COLUMNS = ["--state", "p", "v", "--action", "force", "--episode", "episode", "--time", "step"]


@pytest.fixture
def log(tmp_path):
    plant.log(steps=60).to_frame().to_csv(tmp_path / "log.csv", index=False)
    return str(tmp_path / "log.csv")


def test_json_has_the_same_numbers_as_python(log, capsys):
    assert main(["fit", log, *COLUMNS, "--method", "residuil", "--lag", "1", "2", "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    fit = cs.fit(plant.log(steps=60), cs.ResiduIL((1, 2)))
    assert [record[key] for key in ("verdict", "method", "lag", "episodes", "steps")] == [
        "identified", "ResiduIL", 1, 20, 1200,
    ]  # fmt: skip
    expected = fit.summary().loc["coefficients[force, v]", ["mean", "low", "high"]].to_dict()
    assert record["coefficients"]["force"]["v"] == pytest.approx(expected)
    assert record["bc_error"]["mean"] == pytest.approx(fit.summary().loc["bc_error", "mean"])


def test_predict_applies_the_saved_recipe_to_a_log_without_actions(log, tmp_path, capsys):
    run, new = tmp_path / "run", tmp_path / "new.csv"
    options = ["--derive", "twice = 2 * v", "--state", "p", "twice", *COLUMNS[3:], "--lag", "1"]
    assert main(["fit", log, *options, "--out", str(run)]) == 0
    assert (run / "report.html").exists()
    new.write_text("episode,step,p,v\n=1+1,5,1,0\n=1+1,6,0,1\n")
    capsys.readouterr()
    assert main(["predict", str(run), str(new)]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert table[["episode", "step"]].values.tolist() == [["'=1+1", 5], ["'=1+1", 6]]
    np.testing.assert_allclose(table["force"], cs.load(run).policy([[1, 0], [0, 2]])[:, 0])
    assert main(["predict", str(run), str(new), "--out", str(new)]) == 2


def test_predictions_come_back_in_the_users_labels(tmp_path, capsys):
    rows = [f"{i // 20},{i % 2},{['stop', 'go'][i % 2]}\n" for i in range(200)]
    log, run = tmp_path / "lights.csv", str(tmp_path / "run")
    log.write_text("trip,green,choice\n" + "".join(rows))
    options = ["--state", "green", "--action", "choice", "--episode", "trip", "--discrete"]
    assert main(["fit", str(log), *options, "--method", "bc", "--json", "--out", run]) == 0
    capsys.readouterr()
    assert main(["predict", run, str(log)]) == 0
    assert (
        pd.read_csv(io.StringIO(capsys.readouterr().out))["choice"].tolist() == ["stop", "go"] * 100
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--state", "pp"], "'pp'"),
        (["--method", "doubel"], "Did you mean 'doubil'"),
        (["--method", "gail"], "env="),
        (["--policy", "tree"], "no policy"),
        (["--method", "bc", "--lag", "2"], "no --lag"),
        (["--lag", "0"], "--lag must be"),
        (["--lag", "500"], "nearer lag"),
        (["--derive", "gap"], "NAME=EXPR"),
        (["--graph", "absent.dag"], "absent.dag"),
    ],
)
def test_refused_input_gets_one_message_and_writes_nothing(log, tmp_path, capsys, options, message):
    assert main(["fit", log, *COLUMNS, *options, "--out", str(tmp_path / "run")]) == 2
    output = capsys.readouterr()
    assert message in output.err
    assert not output.out
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("words", [["--help"], ["fit", "absent.csv"], ["predict", "no", "no.csv"]])
def test_help_and_refusals_load_nothing_slow(words):
    command = [sys.executable, "-X", "importtime", "-m", "causalseq", *words]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == (0 if "--help" in words else 2)
    assert "causalseq.cli" in loaded
    assert not loaded & {"jax", "pandas", "scipy", "xarray"}


@pytest.mark.parametrize("during", ["causalseq.cli.import_module", "causalseq.read", "numpy.savez"])
def test_ctrl_c_prints_one_line_and_leaves_no_part_of_a_run(
    during, log, tmp_path, capsys, monkeypatch, ctrl_c
):
    monkeypatch.setattr(during, lambda *_, **__: ctrl_c())
    assert main(["fit", log, *COLUMNS, "--lag", "1", "--out", str(tmp_path / "run")]) == 130
    assert capsys.readouterr().err == "causalseq: interrupted\n"
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} <= {"log.csv", ".lock"}


def test_derived_names_let_a_graphs_variable_stand_for_several_columns(log, tmp_path, capsys):
    graph = tmp_path / "cart.dag"
    graph.write_text(
        "x[t-1] -> x[t] <- force[t-1]; {x[t] u[t] u[t-1]} -> force[t]"
        "; u [latent]; x [deterministic]"
    )
    options = ["--derive", "x.0=p", "x.1=v", "--state", "x.0", "x.1", *COLUMNS[3:]]
    assert main(["fit", log, *options, "--graph", str(graph), "--method", "doubil", "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert (record["verdict"], record["lag"]) == ("identified", 1)


def test_the_demo_shows_true_errors_beside_estimated_ones(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path)]) == 0
    ours, cloning = (line.split()[2:] for line in capsys.readouterr().out.splitlines()[-2:])
    assert float(ours[0]) < 0.15 < 0.25 < float(cloning[0])
    assert float(cloning[1]) == pytest.approx(float(cloning[0]), abs=0.1)
    assert cs.load(tmp_path / "run").verdict == "identified"


def test_a_failed_output_leaves_the_earlier_file_and_names_the_fix(log, tmp_path):
    run, out = str(tmp_path / "run"), tmp_path / "actions.csv"
    cs.fit(plant.log(steps=60), cs.BC()).save(run)
    out.write_text("earlier")
    small_files = ["sh", "-c", 'ulimit -f 2 && exec "$@"', "sh"]
    command = [*small_files, sys.executable, "-m", "causalseq", "predict", run, log, "--out", out]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, out.read_text()) == (2, "earlier")
    assert f"Cannot write {out}: File too large. Free some space" in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["actions.csv", "log.csv", "run"]


def test_a_closed_pipe_does_not_cost_the_run(log, tmp_path):
    command = [sys.executable, "-m", "causalseq", "fit", log, *COLUMNS, "--lag", "1"]
    with subprocess.Popen([*command, "--out", tmp_path / "run"], stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert (process.returncode, cs.load(tmp_path / "run").lag) == (141, 1)


def test_reading_flags_reach_the_run_and_predict(tmp_path, capsys):
    frame = regulated().assign(gear=["lo", "hi"] * 1000, who=lambda log: log.ep % 2, on=1)
    frame.loc[3, "s"], frame.loc[5, "on"] = -9999, 0
    frame.to_csv(path := tmp_path / "log.csv", index=False, header=False)
    flags = "--no-header --state c3 c5 --action c4 --episode c1 --time c2 --categorical c5"
    flags += " --exogenous c5 --group c6 --missing -9999 --where c7==1 --where c2<190"
    assert main(["fit", str(path), *flags.split(), "--out", str(tmp_path / "run")]) == 0
    fit = cs.load(tmp_path / "run")
    assert (fit.demos.steps, fit.demos.exogenous_names) == (1898, ("c5=lo",))
    assert fit.demos.group_labels == (0, 1) * 5
    capsys.readouterr()
    assert main(["predict", str(tmp_path / "run"), str(path)]) == 0
    predicted = pd.read_csv(io.StringIO(capsys.readouterr().out)).c4
    assert predicted.isna().tolist() == (frame.index.isin([3, 5]) | (frame.t >= 190)).tolist()
    assert predicted[0] == pytest.approx(fit.policy([[frame.s[0], 1]]).item())


def test_predict_names_wild_cells_and_takes_the_flags_that_mend_them(tmp_path, capsys):
    frame, run, path = regulated(), str(tmp_path / "run"), str(tmp_path / "new.csv")
    frame.loc[3, "s"] = -9999
    cs.fit(from_regulated(frame, where="t < 100", missing=-9999), cs.BC()).save(run)
    frame.loc[7, "s"] = 32767
    frame.to_csv(path, index=False)
    main(["predict", run, path])
    assert "'s' holds 32767 in row 8" in capsys.readouterr().err
    main(["predict", run, path, "--missing", "32767", "--where", "true"])
    predicted = pd.read_csv(io.StringIO(capsys.readouterr().out)).a
    assert predicted.index[predicted.isna()].tolist() == [3, 7]


def test_predict_says_what_history_the_log_lacks(tmp_path, capsys):
    frame, run, path = regulated(), str(tmp_path / "run"), str(tmp_path / "new.csv")
    cs.fit(from_regulated(frame), cs.BC(), policy=cs.Linear(history=1)).save(run)
    frame.rename(columns=str.upper).to_csv(path, index=False)
    assert main(["predict", run, path]) == 0
    assert "remembers" not in capsys.readouterr().err
    for absent, expected in [([], []), (["a"], ["1,990 actions"]), (["ep", "t"], ["'ep'", "'t'"])]:
        frame.drop(columns=absent).to_csv(path, index=False)
        assert main(["predict", run, path]) == 0
        said = [line for line in capsys.readouterr().err.splitlines() if "remembers" in line]
        assert all(part in line for part, line in zip(expected, said, strict=True))


def test_flags_set_what_the_advice_names(log, tmp_path, capsys):
    assert main(["fit", log, *COLUMNS, "--history", "1", "--method", "bc", "--json"]) == 0
    assert "force[t-1]" in json.loads(capsys.readouterr().out)["coefficients"]["force"]
    assert main(["fit", log, *COLUMNS, "--policy", "linear", "--width", "8"]) == 2
    assert "--policy MLP" in capsys.readouterr().err
    (graph := tmp_path / "graph.dag").write_text("x[t-1] -> x[t]; y[t-1] -> x[t]; x[t] -> y[t]")
    mapped = ["--graph", str(graph), "--columns", "x=p,v", "y=force", "--json"]
    assert main(["fit", log, *COLUMNS, *mapped]) == 0
    # Without the graph, which leaves out the lasting noise, this log is identified.
    assert json.loads(capsys.readouterr().out)["verdict"] == "contradicted"


def test_habits_go_from_flags_to_a_report_and_to_predictions(tmp_path, capsys):
    demos, run = plant.log(delay=2, process=0.05, steps=60), tmp_path / "run"
    demos.to_frame().to_csv(tmp_path / "late.csv", index=False)
    words = ["fit", str(tmp_path / "late.csv"), *COLUMNS, "--dynamic"]
    habits = ["delay=2", "inertia=no", "limits=-90,inf"]
    assert main([*words, *habits, "--json", "--out", str(run)]) == 0
    found = json.loads(capsys.readouterr().out)["habits"]
    assert {row["name"]: row["mean"] for row in found} == {"dead_time": 2, "lower_limit": -90}
    page = (run / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("dead time", "to a step in p"))

    assert main(["predict", str(run), str(tmp_path / "late.csv")]) == 0
    predicted = pd.read_csv(io.StringIO(capsys.readouterr().out))["force"].to_numpy()
    np.testing.assert_allclose(predicted[2:60], cs.load(run).policy(demos.states[:58])[:, 0])
    assert main([*words, "delay=soon"]) == 2
    assert "yes, no or numbers" in capsys.readouterr().err
