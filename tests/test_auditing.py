import json
import pickle

import numpy as np
import pandas as pd
import pytest

import causalseq as cs
from causalseq.cli import main
from tests import plant
from tests.replay.auditing import Foreign, line

EXPERT = {"expert": line(plant.K)}


def test_the_baselines_have_their_closed_forms():
    states, actions = plant.simulate(steps=50)
    errors = cs.audit(plant.log(steps=50), EXPERT)["action_error"]
    misses = actions - states @ plant.K.T, actions - actions.mean(), np.diff(actions, axis=1)
    assert list(errors.index) == ["expert", "mean action", "last action"]
    np.testing.assert_allclose(errors, [np.sqrt(np.mean(each**2)) for each in misses])


def test_a_policy_reads_its_own_columns_by_name():
    demos = plant.log(steps=50)
    policies = {"it": cs.fit(demos, cs.DoubIL(1)).policy}
    expected = cs.audit(demos, policies).loc["it", ["action_error", "replay_error[p]"]]
    wider = plant.reread(demos, ["v", "twice", "p"], derive={"twice": "2 * p"})
    np.testing.assert_allclose(cs.audit(wider, policies).loc["it", expected.index], expected, 1e-6)
    with pytest.raises(cs.InputError, match="'v'"):
        cs.audit(plant.reread(demos, ["p"]), policies)


def test_a_policy_cannot_change_the_log_and_may_bear_a_baselines_name():
    def vandal(states):
        states *= 0
        return states[:, 0]

    demos = plant.log(steps=30)
    table = cs.audit(
        demos, {"mean action": vandal, "other": Foreign(lambda: lambda s: s.fill(0) or 0)}
    )
    assert np.array_equal(demos.states, plant.log(steps=30).states)
    assert list(table.index) == ["mean action", "other", "mean action (baseline)", "last action"]


def test_labels_and_probabilities_are_both_choices():
    lights = np.random.default_rng(0).integers(2, size=(6, 40))
    demos = cs.Demonstrations.from_arrays(lights, np.where(lights, "go", "stop"), discrete=True)
    policies = {
        "labels": lambda s: np.where(s[:, 0], "go", "stop"),
        "chances": lambda s: np.c_[0.2 + 0.6 * s, 0.8 - 0.6 * s],
        "agent": Foreign(lambda: lambda state: "stop" if state[0] else "go"),
    }
    assert cs.audit(demos, policies)["action_error"].tolist()[:3] == [0, 0, 1]
    with pytest.raises(cs.InputError, match="none of"):
        cs.audit(demos, {"numbers": lambda s: s[:, 0]})


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"policies": line(plant.K)}, "by name"),
        ({"policies": {"it": cs.Linear()}}, "'it'"),
        ({"policies": {"it": lambda s: s}}, "shape"),
        ({"policies": {"it": lambda s: ["left"] * len(s)}}, "numbers"),
        ({"policies": {"it": lambda s: np.where(s[:, 0] > 0, np.nan, 0)}}, "episode"),
        ({"plant": lambda s, a: a}, "shape"),
        ({"plant": lambda s, a: s * np.nan}, "NaN"),
        ({"policies": {"it": Foreign(lambda: None)}}, "start"),
        ({"plant": 3}, "plant="),
        ({"steps": 0}, "steps"),
        ({"graph": "s -> a"}, "Graph"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, named):
    with pytest.raises(cs.InputError, match=named):
        cs.audit(plant.log(steps=20), **{"policies": EXPERT} | arguments)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("episodes", "steps"), [(1, 1), (50, 1), (1, 3), (2, 8), (40, 2), (1, 150)]
)
def test_a_short_log_gives_what_it_can(episodes, steps):
    states, actions = plant.simulate(episodes=episodes, steps=steps)
    demos = cs.Demonstrations.from_arrays(np.dstack([states, 0 * actions + 7]), actions)
    table = cs.audit(demos, {"it": line([[-2, -3, 0]])})
    assert ("replay_error" in table) == (episodes * (steps - 1) >= 14)
    assert np.isfinite(table.drop(columns=["low", "high"]).loc["it"]).all()


def test_the_table_shows_its_notes_as_text():
    table = cs.audit(plant.log(steps=30), {"<b>x": line(-plant.K)})
    assert isinstance(table, pd.DataFrame)
    assert " ".join(table.attrs["notes"]).split() == repr(table).split("\n\n")[1].split()
    assert "<b>" not in table._repr_html_()
    assert pickle.loads(pickle.dumps(table)).attrs == table.attrs


def test_the_plot_draws_the_replay_whose_error_the_table_gives():
    demos, policies = plant.log(episodes=1, steps=80), {"_$a^$": line(plant.K)}
    ax = cs.plot.replay(demos, policies, state="v")
    logged, replayed = (each.get_ydata() for each in ax.lines)
    error = cs.audit(demos, policies)["replay_error[v]"].iloc[0]
    assert np.array_equal(logged, demos.states[:, 1])
    assert np.sqrt(np.mean((replayed - logged)[1:] ** 2)) == pytest.approx(error)
    assert ax.get_legend().get_texts()[1].get_text().strip() == f"_$a^$: {error:.3g}"
    ax.figure.canvas.draw()
    demos = plant.log(episodes=3, steps=80)
    drawn = cs.plot.replay(demos, policies, state="p", episode=2).lines[0].get_ydata()
    assert np.array_equal(drawn, demos.states[160:, 0])
    wild = cs.plot.replay(demos, {"it": line(-9 * plant.K)}, state="v").lines[1]
    assert np.isnan(wild.get_ydata()[-1])
    assert "100% diverge" in wild.get_label()
    with pytest.raises(cs.InputError, match="episode"):
        cs.plot.replay(demos, policies, episode=7)


def test_the_command_audits_a_saved_run_on_other_logs(tmp_path, capsys):
    fit, run = cs.fit(plant.log(steps=60), cs.DoubIL(1)), str(tmp_path / "run")
    fit.save(run)
    other, files = plant.log(1, steps=60), [str(tmp_path / name) for name in ("a.csv", "b.csv")]
    frame = other.to_frame()
    frame[:600].to_csv(files[0], index=False)
    frame[600:].to_csv(files[1], index=False)
    out = str(tmp_path / "audit.csv")
    assert main(["audit", run, *files, "--steps", "20", "--json", "--out", out]) == 0
    expected = cs.audit(other, {"clone": fit.bc, "policy": fit.policy}, steps=20)
    printed = pd.DataFrame(json.loads(capsys.readouterr().out)["rows"]).T
    for table in (printed, pd.read_csv(out, index_col="policy")):
        np.testing.assert_allclose(table.loc[expected.index, list(expected)], expected, atol=1e-9)
    frame.rename(columns={"episode": "trip"}).to_csv(files[0], index=False)
    assert main(["audit", run, files[0], "--episode", "trip"]) == 0
    assert "fitted log" not in capsys.readouterr().err
    fit.demos.to_frame().to_csv(files[1], index=False)
    assert main(["audit", run, files[1]]) == 0
    assert "are in the fitted log" in capsys.readouterr().err
    for name in ("vv", "force"):
        assert main(["audit", run, files[0], "--exogenous", name]) == 2
        assert repr(name) in capsys.readouterr().err
    frame.drop(columns="force").to_csv(files[0], index=False)
    assert main(["audit", run, files[0]]) == 2
    assert "force" in capsys.readouterr().err
