import errno
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import reduce
from operator import getitem

import numpy as np
import pytest

import causalseq as cs
from tests import plant


@pytest.fixture(scope="module")
def fit():
    return cs.fit(plant.log(steps=50), cs.DoubIL(1))


def test_a_saved_run_reloads_whole(fit, tmp_path):
    fit.save(tmp_path / "run")
    loaded = cs.load(tmp_path / "run")
    np.testing.assert_array_equal(loaded.policy(fit.demos.states), fit.policy(fit.demos.states))
    assert (str(loaded), loaded.graph, loaded.diagnosis) == (str(fit), fit.graph, fit.diagnosis)
    assert loaded.posterior.identical(fit.posterior)
    assert loaded.error_of(lambda s: s[:, 0]).identical(fit.error_of(lambda s: s[:, 0]))


@pytest.mark.parametrize("step", ["savez", "fsync", "replace"])
def test_an_interrupted_save_leaves_the_earlier_run(fit, tmp_path, monkeypatch, step):
    def interrupt(*arguments, **keywords):
        raise KeyboardInterrupt

    other = cs.fit(fit.demos, cs.DoubIL(2))
    fit.save(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(np if step == "savez" else os, step, interrupt)
        with pytest.raises(KeyboardInterrupt):
            other.save(tmp_path)
    assert cs.load(tmp_path).lag == 1
    other.save(tmp_path)
    assert cs.load(tmp_path).lag == 2
    assert len(list(tmp_path.glob("contents-*"))) == 1


def test_saving_never_mixes_with_other_files(fit, tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    for place in (tmp_path, tmp_path / "thesis.tex", tmp_path / "thesis.tex" / "run"):
        with pytest.raises(cs.InputError, match="Name a"):
            fit.save(place)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_damaged_foreign_and_newer_runs_are_refused(fit, tmp_path):
    with pytest.raises(cs.InputError, match="not a saved run"):
        cs.load(tmp_path)
    fit.save(tmp_path)
    arrays = next(tmp_path.glob("*/arrays.npz"))
    arrays.write_bytes(arrays.read_bytes()[:999])
    with pytest.raises(cs.InputError, match="damaged"):
        cs.load(tmp_path)
    manifest = json.loads((tmp_path / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(manifest | {"version": 99}))
    with pytest.raises(cs.InputError, match="Upgrade"):
        cs.load(tmp_path)


def test_a_loaded_clone_keeps_its_caveat(tmp_path):
    cloned = cs.fit(plant.log(weights=(1,), steps=30), cs.BC())
    cloned.save(tmp_path)
    assert str(cs.load(tmp_path)) == str(cloned)


def test_racing_saves_leave_one_whole_run_and_disturb_no_reader(fit, tmp_path):
    def save_and_load(lag):
        replace(fit, lag=lag).save(tmp_path / "run")
        return cs.load(tmp_path / "run").lag

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(save_and_load, range(200))) <= set(range(200))
    assert cs.load(tmp_path / "run").posterior.identical(fit.posterior)
    assert len(list(tmp_path.glob("run/contents-*"))) == 1


def test_processes_race_safely_too(fit, tmp_path):
    fit.save(tmp_path)
    program = "import causalseq as cs\nfor _ in range(30): cs.load('.').save('.')"
    racers = [subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path) for _ in range(2)]
    assert [racer.wait() for racer in racers] == [0, 0]
    assert str(cs.load(tmp_path)) == str(fit)


def test_a_full_disk_is_named_and_the_earlier_run_stays(fit, tmp_path, monkeypatch):
    def full(*arguments, **keywords):
        raise OSError(errno.ENOSPC, "No space left on device")

    fit.save(tmp_path)
    monkeypatch.setattr(np, "savez", full)
    with pytest.raises(OSError, match=rf"save the run in {tmp_path}: No space .* Free some"):
        replace(fit, lag=9).save(tmp_path)
    assert cs.load(tmp_path).lag == 1


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("contents", ".."),
        ("contents", None),
        ("version", "2"),
        ("lag", "x"),
        ("graph", 5),
        ("policy", None),
        ("policy/fields", []),
        ("policy/fields/gain", {"array": "bc.intercept"}),
        ("policy/fields/state_names", ["p"]),
        ("experts/fields/centre", None),
        ("posterior", 5),
        ("diagnosis", []),
        ("diagnosis/verdict", "sure"),
        ("diagnosis/reason", None),
        ("diagnosis/measures", "x"),
    ],
)
def test_a_damaged_field_is_refused_on_opening(fit, tmp_path, field, value):
    fit.save(tmp_path)
    manifest, (*outer, last) = json.loads((tmp_path / "run.json").read_text()), field.split("/")
    reduce(getitem, outer, manifest)[last] = value
    (tmp_path / "run.json").write_text(json.dumps(manifest))
    with pytest.raises(cs.InputError, match="damaged"):
        cs.load(tmp_path)


@pytest.mark.parametrize("text", [b"", b'{"format": "causalseq', b"\xff\0", b"[" * 10**5], ids=len)
def test_an_unreadable_manifest_is_refused_and_can_be_saved_over(fit, tmp_path, text):
    fit.save(tmp_path)
    (tmp_path / "run.json").write_bytes(text)
    with pytest.raises(cs.InputError, match="damaged"):
        cs.load(tmp_path)
    fit.save(tmp_path)
    assert cs.load(tmp_path).lag == 1
