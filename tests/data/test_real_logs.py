import h5py
import numpy as np
import pandas as pd
import pytest

import causalseq as cs
from causalseq.data import column_warnings
from tests.data.logs import assert_same


@pytest.fixture
def data(shared):
    return shared / "data"


def test_ngsim(data):
    path = data / "ngsim" / "NGSIM.csv"
    demos = cs.read(
        path,
        state=["gap", "follower_speed(m/s)"],
        action="follower_acc(m/s^2)",
        episode="trajectory_number",
        time="Time",
        derive={"gap": "`leader_position(m)` - `follower_position(m)`"},
    )
    log = pd.read_csv(path)
    assert (demos.episodes, demos.steps, demos.step_duration, demos.notices) == (16, 8166, 0.1, ())
    gap = log["leader_position(m)"] - log["follower_position(m)"]
    np.testing.assert_allclose(demos.states[:, 0], gap, atol=1e-10)


def test_openacc(data):
    path = data / "openacc" / "handling_part40.csv"
    demos = cs.read(
        path, state=["Speed6", "IVS3"], action="a", time="Time", derive={"a": "rate(Speed6)"}
    )
    speed = pd.read_csv(path, skiprows=5, usecols=["Speed6"]).Speed6
    np.testing.assert_allclose(demos.actions[:-1, 0], np.diff(speed) / 0.1, atol=1e-9)
    assert np.isnan(demos.states[:, 1]).sum() == 107


def test_us_macro(data):
    path = data / "us_macro" / "macrodata.csv"
    demos = cs.read(path, state=["infl", "unemp"], action="tbilrate", time=["year", "quarter"])
    assert (demos.step.tolist(), demos.notices) == (list(range(203)), ())


def test_bandit_choices(data):
    path = data / "bandit_pst" / "rlddm_data.csv"
    keys = ["subj_idx", "cond"]
    demos = cs.read(
        path, state="response[t-1]", action="response", episode=keys, time="trial", discrete=True
    )
    log = pd.read_csv(path)
    pairs = log.merge(log.assign(trial=log.trial + 1), on=[*keys, "trial"])
    assert (demos.episodes, demos.steps, demos.action_labels) == (84, len(pairs), (0, 1))
    repeats = (demos.states == demos.actions).sum()
    assert repeats == (pairs.response_x == pairs.response_y).sum()


def test_the_dryer_saturates(data):
    demos = cs.read(
        data / "dryer" / "dryer.csv",
        state="JacketTemperature",
        action="JacketTemperatureSP",
        episode="batch_id",
        time="ClockTime",
    )
    assert (demos.episodes, demos.steps) == (71, 9220)
    assert "30% at 0 or 100" in column_warnings(demos)[0]


def test_both_lerobot_versions_load_identically(data):
    old, new = cs.read(data / "lerobot_v21_g1"), cs.read(data / "lerobot_v3_g1")
    assert_same(old, new)
    assert (new.episodes, new.states.shape) == (12, (4947, 26))
    assert new.state_names[3] == "observation.state.kLeftElbow"
    assert old.skipped_images == new.skipped_images == ("observation.images.cam_high",)
    assert cs.read(data / "lerobot_v3_rebot").action_names[-1] == "action.gripper.pos"


def test_minari(data):
    assert cs.read(data / "minari" / "pendulum-box-v0").steps == 2400
    demos = cs.read(data / "minari" / "cartpole-dict-v0", state="obs")
    assert (demos.episodes, demos.steps, demos.action_labels) == (12, 1143, (0, 1))
    with h5py.File(data / "minari" / "cartpole-dict-v0" / "data" / "main_data.hdf5") as file:
        tenth = file["episode_10/observations/obs"][()]
    np.testing.assert_array_equal(demos.states[demos.episode == 10], tenth)


def test_d4rl(data):
    demos = cs.read(data / "d4rl_style_push_ball" / "trajectories.hdf5")
    assert np.bincount(demos.episode).tolist() == [2000] * 10
    assert (demos.states.shape[1], demos.actions.shape[1]) == (8, 3)
