import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import causalseq as cs
from causalseq.data import load_demonstrations, read_like, row_keys, save_demonstrations
from tests.data.logs import ROLES, assert_same, clean_log, from_columns, from_frame

RECIPE = {"state": ["headway", "gap[t-1]"], "derive": {"headway": "gap / speed"}}


def test_several_files_are_separate_episodes(tmp_path):
    log = clean_log()
    log.to_csv(tmp_path / "b.csv", index=False)
    log.rename(columns=str.upper).iloc[:6, ::-1].to_parquet(tmp_path / "a.parquet")
    demos = cs.read([tmp_path / "b.csv", tmp_path / "a.parquet"], **ROLES)
    assert demos.episode_labels == ("b.csv/7", "b.csv/9", "b.csv/10", "a.parquet/7")
    assert_same(demos, from_frame(pd.concat([log, log.iloc[:6].assign(trip=11)])))
    unlabelled = cs.read(tmp_path / "b.csv", tmp_path / "a.parquet", state="gap", action="accel")
    assert unlabelled.episode_labels == ("b.csv", "a.parquet")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("logs.csv", None, "does not exist. Did you mean 'log.csv'"),
        ("", None, "is a folder"),
        ("empty.csv", b"", "is empty"),
        ("log.pkl", b"anything", "formats read are"),
        ("picture.csv", b"\x89PNG\r\n\x1a\n\0\0", "not UTF-8 text"),
        ("log.parquet", b"gap,speed", "not Parquet"),
        ("log.xlsx", b"gap,speed", "not an .xlsx workbook"),
        ("log.npz", b"gap,speed", "not an .npz archive"),
        ("log.hdf5", b"gap,speed", "not HDF5"),
    ],
)
def test_a_path_that_is_no_log_is_refused(tmp_path, name, content, message):
    (tmp_path / "log.csv").touch()
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(cs.InputError, match=message):
        cs.read(tmp_path / name, **ROLES)


def test_a_wrong_path_or_name_is_refused_before_any_slow_import(tmp_path):
    clean_log().to_csv(tmp_path / "log.csv")
    script = """
import sys, causalseq as cs
for path in sys.argv[1:]:
    try:
        cs.read(path, state="gpa", action="accel")
    except cs.InputError:
        print(sorted({"pandas", "jax", "scipy", "xarray"} & set(sys.modules)))
"""
    command = [sys.executable, "-c", script, tmp_path / "absent.csv", tmp_path / "log.csv"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "[]\n[]\n"


def test_a_new_log_is_read_by_the_saved_recipe(tmp_path):
    log = clean_log()
    demos = from_frame(log, **RECIPE)
    save_demonstrations(demos, tmp_path)
    log.drop(columns="accel").iloc[::-1, ::-1].to_csv(tmp_path / "new.csv", index=False)
    new = read_like(tmp_path / "new.csv", load_demonstrations(tmp_path))
    np.testing.assert_array_equal(new.states, demos.states)
    assert np.isnan(new.actions).all()
    assert row_keys(new).to_dict("list") == log[["trip", "t"]].to_dict("list")


def test_a_new_log_needs_whatever_its_states_need(tmp_path):
    log, path = clean_log(), tmp_path / "new.csv"
    log[["speed", "gap"]].to_csv(path, index=False)
    new = read_like(path, from_frame(log))
    np.testing.assert_array_equal(new.states, log[["gap", "speed"]])
    assert row_keys(new).to_dict("list") == {"step": list(range(12))}
    with pytest.raises(cs.InputError, match="no column 'trip'"):
        read_like(path, from_frame(log, **RECIPE))
    with pytest.raises(cs.InputError, match="no column 'accel'"):
        read_like(path, from_frame(log, state="accel[t-1]"))


def test_a_new_log_at_another_rate_is_pointed_out(tmp_path):
    log = clean_log()
    log.assign(t=log.t * 5).to_csv(tmp_path / "new.csv")
    assert "steps last 0.5" in read_like(tmp_path / "new.csv", from_frame(log)).notices[0]


@pytest.mark.parametrize("labels", [["stop", "go", "wait"], [3, 0, 2], ["2", "1", "x"]])
def test_demonstrations_from_arrays_match_a_new_log_by_name(tmp_path, labels):
    states = [[[1, 2], [3, 4]]]
    demos = cs.Demonstrations.from_arrays(states, [labels[:2]], discrete=labels)
    (tmp_path / "new.csv").write_text(f"s1,a0,s0\n6,{labels[1]},5\n8,,7\n")
    new = read_like(tmp_path / "new.csv", demos)
    assert new.states.tolist() == [[5, 6], [7, 8]]
    assert new.action_labels == tuple(labels)
    np.testing.assert_array_equal(new.actions[:, 0], [1, np.nan])


def test_saved_demonstrations_reload_whole(tmp_path):
    columns = {
        "e": ["é", "é", "b"],
        "t": [0, 0.5, 0],
        "=1+1": [1, None, 3],
        "a": ["up", "no", "up"],
    }
    roles = {"state": "=1+1", "action": "a", "episode": "e", "time": "t", "extra": "x"}
    demos = from_columns(columns, **roles, derive={"x": "2 * t"}, discrete=True)
    save_demonstrations(demos, tmp_path / "run")
    loaded = load_demonstrations(tmp_path / "run")
    assert_same(loaded, demos)
    for field in ("episode_labels", "notices", "skipped_images", "step_duration", "recipe"):
        assert getattr(loaded, field) == getattr(demos, field)


@pytest.mark.parametrize("damage", ["cut", "renamed", "newer"])
def test_damaged_saved_demonstrations_are_refused(tmp_path, damage):
    save_demonstrations(from_frame(clean_log()), tmp_path)
    numbers, names = tmp_path / "demonstrations.npz", tmp_path / "demonstrations.json"
    if damage == "cut":
        numbers.write_bytes(numbers.read_bytes()[:300])
    else:
        change = {"version": 3} if damage == "newer" else {"state_names": ["gap"]}
        names.write_text(json.dumps(json.loads(names.read_text()) | change))
    with pytest.raises(cs.InputError, match="newer" if damage == "newer" else "damaged"):
        load_demonstrations(tmp_path)
