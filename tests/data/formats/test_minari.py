"""Data sets as Minari 0.5 writes them, in HDF5, Arrow and Parquet."""

import json

import gymnasium as gym
import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pytest

import causalseq as cs
from tests.data.formats.test_layouts import ACTIONS, STATES, write_hdf5
from tests.data.logs import assert_same

JPEG = b"\xff\xd8\xff\xe0" + bytes(638)
LABELS = np.arange(10).reshape(5, 2) % 3


def box(*shape):
    return {"type": "Box", "shape": list(shape)}


def nested(parts):
    return {"type": "Dict" if isinstance(parts, dict) else "Tuple", "subspaces": parts}


def as_hdf5(key, value):
    if isinstance(value, dict | tuple):
        parts = (
            value if isinstance(value, dict) else {f"_index_{i}": v for i, v in enumerate(value)}
        )
        return {k: v for name in parts for k, v in as_hdf5(f"{key}/{name}", parts[name]).items()}
    if isinstance(value[0], bytes):
        return {key: np.array([np.frombuffer(frame, np.uint8) for frame in value])}
    return {key: value}


def as_arrow(value, pad=0):
    if isinstance(value, dict | tuple):
        parts = value if isinstance(value, dict) else {str(i): v for i, v in enumerate(value)}
        return pa.StructArray.from_arrays([as_arrow(v, pad) for v in parts.values()], list(parts))
    if isinstance(value, list):
        return pa.array(value)
    padded = np.concatenate([value, np.zeros_like(value[:pad])])
    if value.ndim == 1:
        return pa.array(padded)
    return pa.FixedSizeListArray.from_arrays(padded.reshape(-1), padded[0].size)


def write(folder, form, observe, observation_space, act=None, action_space=None):
    data, arrays = folder / "data", {}
    data.mkdir(parents=True)
    for index, (states, actions) in enumerate(zip(STATES, ACTIONS[:, :5], strict=True)):
        keys = {"observations": observe(states), "actions": act() if act else actions}
        keys["rewards"] = np.arange(5.0)
        for key, value in keys.items():
            arrays |= as_hdf5(f"episode_{index}/{key}", value)
        if form != "hdf5":
            table = pa.table({k: as_arrow(v, k != "observations") for k, v in keys.items()})
            pyarrow.dataset.write_dataset(table, data / str(index), format=form)
    if form == "hdf5":
        write_hdf5(data / "main_data.hdf5", arrays)
    spaces = {"observation_space": observation_space, "action_space": action_space or box(2)}
    metadata = {name: json.dumps(space) for name, space in spaces.items()} | {"data_format": form}
    (data / "metadata.json").write_text(json.dumps(metadata))
    return folder


@pytest.fixture(params=["hdf5", "arrow", "parquet"])
def form(request):
    return request.param


def test_the_state_is_in_the_order_that_gymnasium_flattens(tmp_path, form):
    def observe(states):
        twelve = tuple(states[:, :1] + part for part in range(12))
        return {"position": twelve, "goal": np.stack([states, -states], axis=1)}

    space = nested({"position": nested([box(1)] * 12), "goal": box(2, 3)})
    demos = cs.read(write(tmp_path, form, observe, space))
    one, matrix = (gym.spaces.Box(-99, 99, shape, float) for shape in ((1,), (2, 3)))
    own = gym.spaces.Dict([("position", gym.spaces.Tuple([one] * 12)), ("goal", matrix)])
    seen = observe(STATES[10])
    last = {"position": tuple(part[-1] for part in seen["position"]), "goal": seen["goal"][-1]}
    np.testing.assert_array_equal(demos.states[-1], gym.spaces.flatten(own, last))


@pytest.mark.parametrize("form", ["arrow", "parquet"])
def test_each_storage_reads_as_its_hdf5_twin(tmp_path, form):
    layout = lambda s: {"x": (s[:, :2], s[:, 2:])}, nested({"x": nested([box(2), box(1)])})
    demos, twin = (
        cs.read(write(tmp_path / f, f, *layout), extra="rewards") for f in (form, "hdf5")
    )
    assert_same(demos, twin)
    assert (demos.steps, demos.episode_labels) == (55, tuple(range(11)))


def test_still_frames_and_text_are_left_out_and_named(tmp_path, form):
    space = nested({"joint": box(3), "pixels": box(32, 32, 3), "mission": {"type": "Text"}})
    write(
        tmp_path,
        form,
        lambda s: {"joint": s, "pixels": [JPEG] * 6, "mission": ["gå", "stå"] * 3},
        space,
    )
    demos = cs.read(tmp_path)
    assert (demos.states.shape[1], demos.skipped_images) == (3, ("observations.pixels",))
    assert "as text: observations.mission" in demos.notices[0]
    demos = cs.read(tmp_path, state=["joint", "mission"], categorical="mission")
    assert demos.state_names[3:] == ("observations.mission=stå",)


@pytest.mark.parametrize(
    ("space", "act", "part", "labels"),
    [
        (
            {"type": "MultiDiscrete", "nvec": [3, 4], "start": [0, -1]},
            lambda: LABELS,
            "actions.1",
            (-1, 0, 1, 2),
        ),
        ({"type": "MultiBinary", "n": 2}, lambda: LABELS % 2, "actions.0", (0, 1)),
        (
            nested({"gear": {"type": "Discrete", "n": 4, "start": 0}, "steer": box(2)}),
            lambda: {"gear": LABELS[:, 0], "steer": ACTIONS[0, :5]},
            "gear",
            (0, 1, 2, 3),
        ),
    ],
)
def test_labels_stay_labels(tmp_path, form, space, act, part, labels):
    write(tmp_path, form, lambda states: states, box(3), act, space)
    with pytest.raises(cs.InputError, match=f"action space .* is {space['type']}"):
        cs.read(tmp_path)
    assert cs.read(tmp_path, action=part).action_labels == labels
    assert cs.read(tmp_path, discrete=False).action_labels is None
