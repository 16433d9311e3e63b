import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import causalseq as cs
from tests.data.logs import assert_same, clean_log, from_columns, from_frame

LAGGED = ["gap", "speed[t-1]"]


def test_the_clean_log_is_read_as_it_stands():
    log = clean_log()
    demos = from_frame(log)
    np.testing.assert_array_equal(demos.states, log[["gap", "speed"]])
    np.testing.assert_array_equal(demos.actions, log[["accel"]])
    assert demos.step.tolist() == [0, 1, 2, 3, 4, 5, 0, 0, 1, 2, 3, 4]
    assert (demos.episode_labels, demos.step_duration, demos.notices) == ((7, 9, 10), 0.1, ())
    pd.testing.assert_frame_equal(log, clean_log())


def test_a_lag_never_crosses_an_episode():
    log = clean_log()
    demos = from_frame(log, state=["gap[t-2]", "accel[ t - 1 ]"])
    assert demos.state_names == ("gap[t-2]", "accel[t-1]")
    np.testing.assert_array_equal(demos.states[:, 0], log.groupby("trip").gap.shift(2))
    np.testing.assert_array_equal(demos.states[:, 1], log.groupby("trip").accel.shift(1))


@settings(max_examples=20)
@given(
    order=st.permutations(range(12)),
    label=st.sampled_from([str, float, "episode_{}".format, lambda trip: trip * 10**17]),
)
def test_row_order_and_the_kind_of_label_do_not_matter(order, label):
    log = clean_log()
    changed = log.assign(trip=log.trip.map(label)).iloc[order]
    assert_same(from_frame(changed, state=LAGGED), from_frame(log, state=LAGGED))


def test_interleaved_episodes_keep_their_order_without_a_time_column():
    log = clean_log()
    assert_same(from_frame(log.sort_values(["t", "trip"]), time=None), from_frame(log))


def test_labels_that_are_one_number_stay_two_episodes():
    columns = {"e": ["1.1", "1.10", "007", "7"], "s": [1, 2, 3, 4], "a": [1, 2, 3, 4]}
    assert from_columns(columns, state="s", action="a", episode="e").episodes == 4


def test_several_columns_name_an_episode():
    columns = {"who": [10, 9, 10, 9], "task": list("abbb"), "s": [1, 2, 3, 4], "a": [0] * 4}
    demos = from_columns(columns, state="s", action="a", episode=["who", "task"])
    assert demos.episode_labels == ("9/b", "10/a", "10/b")
    assert demos.states[:, 0].tolist() == [2, 4, 1, 3]


@pytest.mark.parametrize("row", [0, 2, 5])
def test_an_absent_row_and_an_empty_row_mean_the_same(row):
    emptied = clean_log()
    emptied.loc[row, ["gap", "speed", "accel"]] = np.nan
    empty, absent = (from_frame(log, state=LAGGED) for log in (emptied, emptied.drop(row)))
    assert_same(empty, absent)
    assert empty.notices == absent.notices


def test_lags_count_steps_and_lost_steps_are_counted():
    columns = {"t": [0, 1, 2, 4, 5], "s": [10, 11, 12, 14, 15], "a": [1] * 5}
    demos = from_columns(columns, state="s[t-2]", action="a", time="t")
    np.testing.assert_array_equal(demos.states[:, 0], [np.nan, np.nan, 10, 12, np.nan])
    assert demos.notices == (
        "4 of 6 steps unusable: 1 absent or empty; 3 with no value for 's[t-2]'.",
    )


@pytest.mark.parametrize(("column", "time"), [("t", "t"), ("trip", "t"), ("trip", None)])
def test_a_row_with_no_place_leaves_a_gap(column, time):
    log = clean_log()
    log[column] = log[column].mask(log.index == 2)
    demos = from_frame(log, time=time)
    assert_same(demos, from_frame(clean_log().drop(2)))
    assert f"1 row unusable with no value for {column!r}" in demos.notices[0]


def test_two_different_rows_for_one_time_are_refused():
    log = clean_log()
    with pytest.raises(cs.InputError, match=r"'t' = 0\.0.*--episode"):
        from_frame(log, episode=None)
    log.loc[10, "t"] = 0.20000001
    with pytest.raises(cs.InputError, match=r"'t' = 0\.2.* in episode 10"):
        from_frame(log)


def test_a_repeated_row_counts_once():
    log = clean_log()
    demos = from_frame(pd.concat([log, log.iloc[[3]]]))
    assert_same(demos, from_frame(log))
    assert demos.notices == ("Left out 1 repeated row.",)


def test_whole_and_large_actions_stay_as_they_are():
    demos = from_columns({"s": [1, 2, 3], "a": [0, 250, -3]}, state="s", action="a")
    assert not demos.discrete
    assert demos.actions[:, 0].tolist() == [0, 250, -3]


@pytest.mark.parametrize(
    "labels", [(0, 2, 3), (-1, 0.5, 2), ("None", "left", "right"), (0, "go", "stop"), (False, True)]
)
def test_discrete_actions_keep_their_labels(labels):
    taken = [labels[-1], *labels, labels[-1]]
    demos = from_columns({"s": range(len(taken)), "a": taken}, state="s", action="a", discrete=True)
    assert demos.actions[:, 0].tolist() == [labels.index(label) for label in taken]
    assert demos.to_frame().a.tolist() == taken


def test_labels_that_print_alike_are_one_and_near_misses_are_pointed_out():
    taken = ["caf\u00e9 up", "cafe\u0301\u00a0up ", "left", "LEFT"]
    demos = from_columns({"s": range(4), "a": taken}, state="s", action="a", discrete=True)
    assert demos.action_labels == ("LEFT", "caf\u00e9 up", "left")
    assert "'LEFT' and 'left' count as two actions" in demos.notices[0]


def test_a_worded_action_can_be_a_lagged_state():
    columns = {"a": ["up", "down", None, "up"]}
    demos = from_columns(columns, state="a[t-1]", action="a", discrete=True)
    np.testing.assert_array_equal(demos.states[:, 0], [np.nan, 1, np.nan])
    assert "down = 0, up = 1" in demos.notices[0]


@pytest.mark.parametrize("value", ["fast", np.inf, "-inf", "12 m"])
def test_a_word_or_infinity_is_refused_with_its_place(value):
    log = clean_log().astype({"speed": object})
    log.loc[4, "speed"] = value
    with pytest.raises(cs.InputError, match=f"'speed' holds '?{value}'? in row 4 "):
        from_frame(log)


def test_a_stray_word_is_not_a_new_discrete_action():
    with pytest.raises(cs.InputError, match="'oops' in row 3"):
        from_columns(
            {"s": range(5), "a": [0, 1, 1, "oops", 0]}, state="s", action="a", discrete=True
        )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"state": ["gap", "sped"]}, "no column 'sped'. Did you mean 'speed'"),
        ({"state": "gap,speed"}, "no commas"),
        ({"state": []}, "which columns of the frame are the state"),
        ({"state": ["gap", "gap"]}, "named twice"),
        ({"state": "ACCEL"}, r"accel\[t-1\]|ACCEL\[t-1\]"),
        ({"state": "gap[t+1]"}, "future"),
        ({"state": "gap[t-50]"}, "longer than any lag"),
        ({"state": "gap[t-100001]"}, "limit of 100,000"),
        ({"action": ["accel", "t"], "discrete": True}, "one column of labels"),
        ({"discrete": "yes"}, "discrete must be"),
        ({"derive": ["x=1"]}, "derive must map"),
        ({"time": "trip"}, "both the episode and the time"),
    ],
)
def test_wrong_arguments_are_refused(changes, message):
    with pytest.raises(cs.InputError, match=message):
        from_frame(clean_log(), **changes)


def test_an_ambiguous_name_is_refused_only_if_it_is_used():
    log = clean_log()
    assert_same(from_frame(log.assign(x=1, X=2)), from_frame(log))
    with pytest.raises(cs.InputError, match="several columns named 'gap'"):
        from_frame(pd.concat([log, log.gap], axis=1))


def test_an_unnamed_episode_column_is_pointed_out():
    log = clean_log().rename(columns={"trip": "episode"})
    assert "--episode" in from_frame(log, episode=None, time=None).notices[0]


def test_index_levels_vector_cells_and_nullable_types_are_columns():
    log = clean_log()
    frame = log.assign(x=list(log[["gap", "speed"]].to_numpy())).convert_dtypes()
    demos = from_frame(frame.set_index(["trip", "t"]), state=["x", "x.1[t-1]"])
    assert demos.state_names == ("x.0", "x.1", "x.1[t-1]")
    np.testing.assert_array_equal(
        demos.states, from_frame(log, state=["gap", "speed", "speed[t-1]"]).states
    )


@pytest.mark.parametrize("name", ["speed(m/s)", "<b>x", "=1+1", "s[0]", "gap[t-1]", 'a, "b"', "#"])
@pytest.mark.parametrize("through_file", [False, True])
def test_any_name_survives_to_frame_and_back(name, through_file, tmp_path):
    log = clean_log().rename(columns={"speed": name}).drop(3).assign(wind=1e-300, who="x")
    demos = from_frame(log, state=["gap", name, "gap[t-2]"], extra="wind", episode=["who", "trip"])
    np.testing.assert_array_equal(demos.states[:, 1], log[name])
    frame = demos.to_frame()
    assert list(frame) == ["episode", "step", "gap", name, "gap[t-2]", "accel", "wind"]
    roles = {"state": demos.state_names, "action": "accel", "extra": "wind"}
    roles |= {"episode": "episode", "time": "step"}
    if through_file:
        frame.to_csv(tmp_path / "log.csv", index=False)
    back = cs.read(tmp_path / "log.csv", **roles) if through_file else from_frame(frame, **roles)
    assert_same(back, demos)
    assert back.episode_labels == demos.episode_labels


def test_a_state_named_step_is_not_overwritten():
    frame = from_columns({"step": [5, 6], "a": [1, 2]}, state="step", action="a").to_frame()
    assert (frame.step.tolist(), frame.step_.tolist()) == ([5, 6], [0, 1])
