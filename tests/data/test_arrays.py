import dataclasses
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import causalseq as cs
from causalseq.data import column_warnings, select_episodes, select_rows
from tests.data.logs import assert_same

from_arrays = cs.Demonstrations.from_arrays
STATES = np.arange(24.0).reshape(2, 6, 2)
ACTIONS = -np.arange(12.0).reshape(2, 6, 1)


def test_every_shape_gives_the_same_demonstrations():
    demos = from_arrays(STATES, ACTIONS)
    assert (demos.episodes, demos.steps, demos.discrete) == (2, 12, False)
    assert (demos.state_names, demos.action_names) == (("s0", "s1"), ("a0",))
    assert_same(from_arrays(list(STATES), ACTIONS[..., 0]), demos)
    assert_same(from_arrays(STATES.tolist(), list(ACTIONS.astype(np.float32))), demos)


def test_an_action_is_paired_with_the_observation_before_it():
    demos = from_arrays([[1, 2, 3], [4, 5]], [[10, 20], [40, 50]], extra={"r": [[7, 8], [9, 9]]})
    assert demos.states[:, 0].tolist() == [1, 2, 3, 4, 5]
    np.testing.assert_array_equal(demos.actions[:, 0], [10, 20, np.nan, 40, 50])
    np.testing.assert_array_equal(demos.extras[:, 0], [7, 8, np.nan, 9, 9])
    assert (demos.steps, demos.notices) == (4, ())


def test_declared_labels_keep_the_place_of_an_unseen_action():
    demos = from_arrays([[0, 1, 2]], [[3, 0, 3]], discrete=[0, 2, 3])
    assert demos.action_labels == (0, 2, 3)
    assert demos.actions[:, 0].tolist() == [2, 0, 2]


def test_two_axes_that_may_be_one_episode_are_pointed_out():
    demos = from_arrays(np.ones((100, 2)), np.ones((100, 2)))
    assert demos.episodes == 100
    assert "from_arrays([states], [actions])" in demos.notices[0]


def test_a_masked_value_is_missing():
    demos = from_arrays(np.ma.masked_equal(STATES, 3), ACTIONS)
    assert np.flatnonzero(~demos.usable).tolist() == [1]


def test_reusing_a_small_buffer_leaves_the_demonstrations_alone():
    states = STATES.copy()
    demos = from_arrays(states, ACTIONS)
    states[:] = 0
    assert demos.states[-1, -1] == 23


def test_large_arrays_are_checked_without_being_copied():
    values = np.random.default_rng(0).random((3, 1500, 1000))
    states, actions = values[:2].reshape(1500, 1000, 2), values[2]
    tracemalloc.start()
    demos = from_arrays(states, actions)
    assert column_warnings(demos) == []
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.shares_memory(demos.states, values)
    assert np.shares_memory(demos.actions, values)
    assert peak < values.nbytes


@pytest.mark.parametrize(
    ("states", "actions", "options", "message"),
    [
        (STATES, ACTIONS[:1], {}, "2 episodes and actions has 1"),
        (STATES, ACTIONS[:, :4], {}, "6 steps in states and 4 in actions"),
        (STATES[0], ACTIONS[0], {}, r"from_arrays\(\[states\], \[actions\]\)"),
        ([STATES[0], STATES[1, :, :1]], ACTIONS, {}, "Episode 1 of states has 1 values"),
        ([], [], {}, "states is empty"),
        (None, ACTIONS, {}, "states is a NoneType"),
        (
            np.where(STATES == 15, np.inf, STATES),
            ACTIONS,
            {},
            "'s1' holds inf in episode 1, step 1",
        ),
        (STATES, ACTIONS * np.nan, {}, "'a0' never has a value"),
        ([[1, 2]], [["left", "right"]], {}, "discrete=True"),
        (STATES, STATES, {"discrete": True}, "argmax"),
        ([[1, 2]], [[0, 5]], {"discrete": [0, 1]}, "holds 5"),
        (STATES, ACTIONS, {"state": ["gap"]}, "1 name for 2 columns"),
        (STATES, ACTIONS, {"action": "s0"}, "both a state and an action"),
        (np.broadcast_to(0.0, (10**5, 10**5, 1)), ACTIONS, {}, "limits are 200,000,000 rows"),
        (np.zeros((1, 2, 2001)), [[0, 1]], {}, "limit is 2,000"),
        ([np.arange(1001)], [np.arange(1001)], {"discrete": True}, "limit is 1,000"),
    ],
)
def test_refusals_name_their_cause(states, actions, options, message):
    with pytest.raises(cs.InputError, match=message):
        from_arrays(states, actions, **options)


@given(
    gaps=st.lists(st.lists(st.sampled_from([1, 1, 1, 2, 4]), max_size=5), min_size=1, max_size=4),
    lag=st.integers(-7, 7),
    rows=st.slices(12),
)
def test_earlier_agrees_with_a_dictionary(gaps, lag, rows):
    steps = [np.cumsum([0, *episode]) for episode in gaps]
    demos = dataclasses.replace(from_arrays(steps, steps), step=np.concatenate(steps))
    places = list(zip(demos.episode.tolist(), demos.step.tolist(), strict=True))
    row_at = {place: row for row, place in enumerate(places)}
    expected = [row_at.get((episode, step - lag), -1) for episode, step in places]
    assert demos.earlier(lag, rows).tolist() == expected[rows]


def test_an_episode_chosen_twice_is_two_episodes():
    demos = from_arrays([[1, 2], [3], [4, 5, 6]], [[0, 0], [0], [0, 0, 0]])
    chosen = select_episodes(demos, [2, 2, 0])
    assert chosen.states[:, 0].tolist() == [4, 5, 6, 4, 5, 6, 1, 2]
    assert chosen.earlier(1).tolist() == [-1, 0, 1, -1, 3, 4, -1, 6]
    assert chosen.episode_labels == (2, 2, 0)


def test_chosen_rows_keep_their_labels_and_their_distances():
    states = np.arange(15.0).reshape(3, 5, 1)
    chosen = select_rows(
        cs.Demonstrations.from_arrays(states, -states), np.array([1, 2, 4, 12, 13])
    )
    assert chosen.to_frame()[["episode", "step", "s0"]].values.tolist() == [
        [0, 0, 1],
        [0, 1, 2],
        [0, 3, 4],
        [2, 0, 12],
        [2, 1, 13],
    ]
    assert chosen.earlier(1).tolist() == [-1, 0, -1, -1, 3]
