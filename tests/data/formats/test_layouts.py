import json

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import causalseq as cs
from tests.data.logs import ROLES, assert_same, clean_log, from_frame

RANDOM = np.random.default_rng(0)
STATES, ACTIONS = RANDOM.normal(size=(11, 6, 3)), RANDOM.normal(size=(11, 6, 2))
FLAT = {"observations": STATES.reshape(-1, 3), "actions": ACTIONS.reshape(-1, 2)}
ENDS = np.arange(66) % 6 == 5


def write_hdf5(path, arrays):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def write_robomimic(folder):
    arrays = {}
    for index, (states, actions) in enumerate(zip(STATES, ACTIONS, strict=True)):
        before = np.roll(actions, 1, axis=0)
        seen = {"eef_pos": states[:, :2], "grip": states[:, 2], "actions": before, "echo": before}
        seen["wrist_image"] = np.zeros((6, 8, 8, 3), np.uint8)
        keys = {"actions": actions, "rewards": np.ones(6), "states": np.ones((6, 9))}
        keys |= {f"{group}/{key}": seen[key] for group in ("obs", "next_obs") for key in seen}
        arrays |= {f"data/demo_{index}/{key}": values for key, values in keys.items()}
    return write_hdf5(folder / "lift.hdf5", arrays | {"mask/train": [b"demo_0"]})


def write_lerobot(folder, names=("x", "y", "z"), **changes):
    features = {
        "observation.state": {"dtype": "float32", "names": names},
        "observation.images.top": {"dtype": "image"},
    }
    info = {"codebase_version": "v3.0", "fps": 20, "total_frames": 66, "features": features}
    (folder / "meta").mkdir()
    (folder / "meta" / "info.json").write_text(json.dumps(info | changes))
    frame = pd.DataFrame(
        {"observation.state": list(FLAT["observations"]), "action": list(FLAT["actions"])}
    )
    frame["episode_index"], frame["frame_index"] = np.divmod(np.arange(66), 6)
    frame["observation.effort"] = 1.0
    frame["observation.images.top"] = [{"bytes": b"png", "path": "a.png"}] * 66
    (folder / "data" / "chunk-000").mkdir(parents=True)
    for index, part in enumerate((frame[40:], frame[:40])):
        part.to_parquet(folder / "data" / "chunk-000" / f"file-00{index}.parquet", index=False)
    return folder


def assert_holds_the_episodes(demos):
    np.testing.assert_array_equal(demos.states, FLAT["observations"])
    np.testing.assert_array_equal(demos.actions, FLAT["actions"])
    assert demos.episode.tolist() == np.repeat(range(11), 6).tolist()


def test_robomimic_leaves_out_images_and_previous_actions(tmp_path):
    demos = cs.read(write_robomimic(tmp_path))
    assert_holds_the_episodes(demos)
    assert demos.state_names == ("obs.eef_pos.0", "obs.eef_pos.1", "obs.grip")
    assert demos.skipped_images == ("obs.wrist_image",)
    assert "previous action: obs.actions, obs.echo" in demos.notices[2]


def test_keys_are_picked_by_any_of_their_names(tmp_path):
    path = write_robomimic(tmp_path)
    for state in ("obs", ["eef_pos", "obs/grip"], ["obs/eef_pos", "grip"]):
        assert_holds_the_episodes(cs.read(path, state=state))
    demos = cs.read(path, state=["obs/actions", "eef_pos[t-1]"], extra="rewards")
    assert demos.state_names[1:3] == ("obs.actions.1", "obs.eef_pos.0[t-1]")
    with pytest.raises(cs.InputError, match="holds images"):
        cs.read(path, state="wrist_image")


def test_minari_has_a_final_observation_and_a_declared_action_space(tmp_path):
    arrays = {}
    for index, states in enumerate(STATES):
        keys = {"observations/x": states, "actions": [1, 3, 1, 1, 3], "rewards": np.arange(5)}
        keys["observations/camera"] = np.zeros((6, 4, 4), np.uint8)
        arrays |= {f"episode_{index}/{key}": values for key, values in keys.items()}
    write_hdf5(tmp_path / "data" / "main_data.hdf5", arrays)
    space = json.dumps({"type": "Discrete", "start": 1, "n": 3})
    (tmp_path / "data" / "metadata.json").write_text(json.dumps({"action_space": space}))
    demos = cs.read(tmp_path, extra="rewards")
    np.testing.assert_array_equal(demos.states, FLAT["observations"])
    np.testing.assert_array_equal(demos.actions[:6, 0], [0, 2, 0, 0, 2, np.nan])
    assert (demos.steps, demos.action_labels) == (55, (1, 2, 3))
    assert demos.skipped_images == ("observations.camera",)
    assert not cs.read(tmp_path, discrete=False).discrete


@pytest.mark.parametrize(
    "marks",
    [
        {"terminals": ENDS},
        {"terminals": (ENDS & (np.arange(66) < 30))[:, None], "timeouts": ENDS * 1.0},
        {"terminals": ENDS * 0, "next_observations": np.roll(STATES, -1, axis=1).reshape(-1, 3)},
        {"dones": ENDS, "infos/goal": np.ones((66, 2)), "metadata/weights": np.ones((5, 5, 5, 5))},
        {"terminated": ENDS & (np.arange(66) < 30), "truncated": ENDS & (np.arange(66) >= 30)},
        {"done": ENDS},
        {"episode_starts": np.roll(ENDS, 1)},
        {"episode": np.arange(66) // 6 + 7},
    ],
    ids=" ".join,
)
def test_flat_arrays_are_cut_where_episodes_end(tmp_path, marks):
    np.savez(tmp_path / "flat.npz", **FLAT, **marks, seed=3)
    for path in (write_hdf5(tmp_path / "flat.hdf5", FLAT | marks), tmp_path / "flat.npz"):
        demos = cs.read(path)
        assert_holds_the_episodes(demos)
        assert demos.notices == ()


def test_an_archive_may_be_split_into_episodes(tmp_path):
    path = tmp_path / "log.npz"
    np.savez(path, states=STATES, actions=ACTIONS, info=np.array({"pickled": True}))
    assert_holds_the_episodes(cs.read(path))
    np.savez(path, x=STATES, u=ACTIONS[:, :5, 0])
    demos = cs.read(path, state="x", action="u")
    np.testing.assert_array_equal(demos.actions[demos.usable, 0], ACTIONS[:, :5, 0].ravel())


def test_an_archive_may_hold_a_table(tmp_path):
    np.savez(tmp_path / "log.npz", **clean_log())
    assert_same(cs.read(tmp_path / "log.npz", **ROLES), from_frame(clean_log()))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (FLAT | {"actions": np.array([[1], [1, 2]], dtype=object)}, "'actions' .* is pickled"),
        (FLAT | {"actions": ACTIONS[0]}, "'actions' has 6 steps and another key has 66"),
        (FLAT | {"terminals": ENDS[:9]}, "'terminals' has 9 entries"),
        ({"x": STATES[0]}, "which columns .* are the state.* It has x"),
    ],
)
def test_a_wrong_archive_is_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "log.npz", **arrays)
    with pytest.raises(cs.InputError, match=message):
        cs.read(tmp_path / "log.npz")


@pytest.mark.parametrize(
    ("names", "last"),
    [(["x", "y", "z"], "z"), ([["x", "y", "z"]], "z"), ({"motors": list("xyz")}, "z"), (None, "2")],
)
def test_lerobot_names_its_joints(tmp_path, names, last):
    demos = cs.read(write_lerobot(tmp_path, names))
    assert_holds_the_episodes(demos)
    assert (demos.state_names[2], demos.action_names[0]) == (
        f"observation.state.{last}",
        "action.0",
    )
    assert (demos.step_duration, demos.skipped_images) == (0.05, ("observation.images.top",))
    assert "observation.effort" in demos.notices[0]


def test_an_incomplete_lerobot_download_is_named(tmp_path):
    second = write_lerobot(tmp_path) / "data" / "chunk-000" / "file-001.parquet"
    second.write_bytes(second.read_bytes()[:500])
    with pytest.raises(cs.InputError, match=r"file-001\.parquet is truncated"):
        cs.read(tmp_path)
    second.unlink()
    assert "counts 66 frames, and data/ holds 26" in cs.read(tmp_path).notices[1]


def test_a_workbook_is_searched_for_its_table(tmp_path):
    log = clean_log().round(9)
    log["t"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(log.t * 10, "s")
    with pd.ExcelWriter(tmp_path / "log.xlsx") as book:
        pd.DataFrame({"About": ["gap"]}).to_excel(book, sheet_name="Notes")
        spaced = log.rename(columns=str.title).reindex([*range(3), -1, *range(3, 12)])
        spaced.to_excel(book, sheet_name="Log", startrow=2, startcol=1, index=False)
    for time in ("t", None):
        assert_same(cs.read(tmp_path / "log.xlsx", **ROLES | {"time": time}), from_frame(log))


def test_numbers_stored_as_text_follow_the_decimal_mark_and_true_numbers_do_not(tmp_path):
    columns = {"s": ["1.234", 1.234, "7", "Total"], "a": ["0,5", 1, 2, 3.5]}
    pd.DataFrame(columns).to_excel(tmp_path / "log.xlsx", index=False)
    demos = cs.read(tmp_path / "log.xlsx", state="s", action="a")
    assert demos.states[:, 0].tolist() == [1234, 1.234, 7]


def test_parquet_keeps_types_and_an_index(tmp_path):
    log = clean_log()
    typed = log.assign(trip=log.trip.astype(str).astype("category"), t=pd.to_timedelta(log.t, "s"))
    typed.set_index("trip").to_parquet(tmp_path / "log.parquet")
    assert_same(cs.read(tmp_path / "log.parquet", **ROLES), from_frame(log))


def test_parquet_vectors_must_be_equally_long(tmp_path):
    pd.DataFrame({"x": [[1, 2], [3], [4, 5, 6]], "a": [1, 2, 3]}).to_parquet(tmp_path / "log.pq")
    with pytest.raises(cs.InputError, match="do not all have 2 parts"):
        cs.read(tmp_path / "log.pq", state="x", action="a")


@pytest.mark.parametrize("suffix", ["hdf5", "npz", "parquet", "xlsx", "csv.gz"])
def test_a_truncated_file_is_named(tmp_path, suffix):
    path, log = tmp_path / f"log.{suffix}", clean_log()
    writers = {
        "hdf5": lambda path: write_hdf5(path, dict(log.items())),
        "npz": lambda path: np.savez(path, **log),
        "parquet": log.to_parquet,
        "xlsx": log.to_excel,
        "csv.gz": log.to_csv,
    }
    writers[suffix](path)
    assert cs.read(path, **ROLES).steps == 12
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(cs.InputError, match=f"log.{suffix} is truncated"):
        cs.read(path, **ROLES)


def test_foreign_hdf5_is_named(tmp_path):
    path = write_hdf5(tmp_path / "model.h5", {"layers/dense": np.ones((3, 3))})
    with pytest.raises(cs.InputError, match=r"not in the layout of Minari.*layers\.dense"):
        cs.read(path)


def test_flat_arrays_with_no_flags_are_one_episode_and_say_so(tmp_path):
    np.savez(tmp_path / "log.npz", **FLAT)
    demos = cs.read(tmp_path / "log.npz")
    assert demos.episodes == 1
    assert "read as one episode" in demos.notices[0]


def test_imitation_marks_its_episodes_by_indices(tmp_path):
    lengths = [5, 2, 4]
    np.savez(
        tmp_path / "log.npz",
        obs=np.concatenate([STATES[i, : n + 1] for i, n in enumerate(lengths)]),
        acts=np.concatenate([ACTIONS[i, :n] for i, n in enumerate(lengths)]),
        infos=np.array([{}] * 11),
        terminal=[True, False, True],
        indices=np.cumsum(lengths[:-1]),
    )
    demos = cs.read(tmp_path / "log.npz")
    taken = np.arange(6) < np.array(lengths)[:, None]
    np.testing.assert_array_equal(demos.states[demos.usable], STATES[:3][taken])
    np.testing.assert_array_equal(demos.actions[demos.usable], ACTIONS[:3][taken])
    assert np.bincount(demos.episode).tolist() == [6, 3, 5]


def test_stacked_frames_are_steps_and_not_episodes(tmp_path):
    arrays = {"observations": RANDOM.normal(size=(66, 4, 11)), "actions": FLAT["observations"]}
    np.savez(tmp_path / "log.npz", **arrays, terminals=ENDS)
    demos = cs.read(tmp_path / "log.npz")
    assert (demos.episodes, demos.states.shape, demos.actions.shape) == (11, (66, 44), (66, 3))
    np.savez(tmp_path / "log.npz", **arrays)
    assert "stacks of 4 frames" in cs.read(tmp_path / "log.npz").notices[0]


def test_robomimic_masks_choose_and_group_demonstrations(tmp_path):
    path = write_robomimic(tmp_path)
    assert "where='mask.train'" in cs.read(path).notices[0]
    assert cs.read(path, where="mask.train").episode_labels == (0,)
    assert cs.read(path, where="not mask.train").episodes == 10
    assert cs.read(path, group="mask.train").group_labels == (1,) + (0,) * 10


def add_columns(folder, **columns):
    for file in folder.glob("data/*/*.parquet"):
        frame = pd.read_parquet(file)
        frame.assign(**columns).to_parquet(file)
    return folder


def test_lerobot_tasks_are_said_to_be_pooled(tmp_path):
    add_columns(write_lerobot(tmp_path), task_index=lambda frame: frame.episode_index % 4)
    assert "4 tasks are pooled" in cs.read(tmp_path).notices[0]
    demos = cs.read(tmp_path, where="task_index == 1", group="task_index")
    assert (demos.episode_labels, demos.group_labels) == ((1, 5, 9), (1, 1, 1))
    assert "pooled" not in " ".join(demos.notices)


@pytest.mark.parametrize("names", [("x", "y", "z"), ("x", "y", "grip")])
def test_lerobot_gives_each_number_of_the_state_once(tmp_path, names):
    parts = {
        "observation.state.arm": lambda frame: [state[:2] for state in frame["observation.state"]],
        "observation.state.grip": lambda frame: [state[2] for state in frame["observation.state"]],
        "observation.state.force": lambda frame: frame.frame_index**2,
    }
    demos = cs.read(add_columns(write_lerobot(tmp_path, names), **parts))
    expected = np.column_stack([FLAT["observations"], (np.arange(66) % 6) ** 2])
    np.testing.assert_array_equal(demos.states, expected)


def test_parquet_tensors_and_structs_are_vectors_and_columns(tmp_path):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(STATES.reshape(11, 2, 9))
    arm = pa.StructArray.from_arrays(
        [pa.array(ACTIONS[:, 0].tolist()), ACTIONS[:, 1, 0]], ["q", "g"]
    )
    pq.write_table(pa.table({"seen": tensors, "arm": arm}), tmp_path / "log.parquet")
    demos = cs.read(tmp_path / "log.parquet", state="seen", action="arm")
    np.testing.assert_array_equal(demos.states, STATES.reshape(11, 18))
    np.testing.assert_array_equal(demos.actions, ACTIONS.reshape(11, 12)[:, :3])
    assert demos.action_names == ("arm.q.0", "arm.q.1", "arm.g")


@pytest.mark.parametrize(
    "stray", [{"indices": [1, 4]}, {"episode": 3}, {"states": np.array([{}], dtype=object)}]
)
def test_a_stray_array_does_not_overrule_the_flags(stray, tmp_path):
    arrays = {"observations": np.eye(6), "actions": np.ones(6), "terminals": [0, 0, 1, 0, 0, 1]}
    np.savez(tmp_path / "log.npz", **arrays | stray)
    assert cs.read(tmp_path / "log.npz").episode.tolist() == [0, 0, 0, 1, 1, 1]


def test_a_vector_may_begin_with_many_empty_rows(tmp_path):
    frame = pd.DataFrame({"s": [None] * 1100 + [[1.0, 2.0]] * 3, "a": 1.0})
    frame.to_parquet(path := tmp_path / "log.parquet")
    assert cs.read(path, state="s", action="a").states[-1].tolist() == [1, 2]
