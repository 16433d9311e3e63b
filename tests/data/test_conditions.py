"""Comparisons, logic, text, `wrap` and `cumsum`, and the rows that `where` keeps."""

import numpy as np
import pandas as pd
import pytest

import causalseq as cs
from causalseq.data import read_like
from tests.data.logs import from_columns, from_regulated, regulated

NAN = np.nan
RANDOM = np.random.default_rng(0)
LOG = pd.DataFrame(
    {
        "ep": np.repeat([1, 2], 20),
        "x": RANDOM.normal(size=40) * 5,
        "y": RANDOM.normal(size=40),
        "k": RANDOM.integers(3, size=40),
        "mode": RANDOM.choice(["auto", "by hand", "it's #3"], size=40),
        "other": RANDOM.choice(["auto", "off"], size=40),
        "on": RANDOM.random(40) < 0.5,
    }
)


def derived(expression, log=LOG, **roles):
    roles = {"state": "y", "action": "k", "episode": "ep"} | roles
    return from_columns(log, extra="new", derive={"new": expression}, **roles).extras[:, 0]


def chosen(where, log=LOG, **roles):
    return from_columns(log, where=where, **{"state": "x", "action": "y", "episode": "ep"} | roles)


@pytest.mark.parametrize(
    "condition",
    [
        "k == 1 and x > 1",
        "k != 0 or not y <= 0.5",
        "-1 < y <= x",
        "not (k == 1 or k == 2) and (x >= -2)",
        "mode == 'by hand' or \"it's #3\" == mode",
        "mode != other",
        "on and abs(x) < 2 * k",
        "on == False",
    ],
)
def test_conditions_agree_with_pandas(condition):
    expected = LOG.query(condition, engine="python")
    assert 0 < len(expected) < len(LOG)
    assert chosen(condition).states[:, 0].tolist() == expected.x.tolist()
    assert derived(condition).tolist() == LOG.index.isin(expected.index).tolist()


def test_conditions_may_be_typed_as_in_sql_or_a_word_processor():
    typed = derived("mode == “auto” AND NOT(k ≥ 2)")
    assert typed.tolist() == ((LOG["mode"] == "auto") & (LOG.k < 2)).tolist()


def test_a_column_may_still_be_called_or():
    assert derived("or + 2 * true", LOG.assign(**{"or": 1.0, "true": 3.0})).tolist() == [7] * 40


def test_an_empty_cell_leaves_a_condition_open_unless_the_rest_settles_it():
    log = {"ep": 0, "y": 0.0, "k": 0.0, "p": [NAN, NAN, NAN], "q": [0, 1, NAN]}
    for expression, expected in {
        "p > 0 and q": [0, NAN, NAN],
        "p > 0 or q": [NAN, 1, NAN],
        "not q": [1, 0, NAN],
        "q != 1": [1, 0, NAN],
    }.items():
        np.testing.assert_array_equal(derived(expression, log), expected)


def test_wrap_and_cumsum():
    np.testing.assert_allclose(derived("wrap(x)"), np.angle(np.exp(1j * LOG.x)))
    np.testing.assert_allclose(derived("cumsum(x)"), np.cumsum(LOG.x.values.reshape(2, 20), 1).flat)


def test_a_sum_is_unknown_after_a_step_with_no_value():
    log = {"ep": [0] * 4 + [1] * 4, "t": [0, 1, 2, 3, 0, 1, 3, 4], "y": 0.0, "k": 0.0}
    log["x"] = [NAN, 1, 2, 3, 1, 2, 3, 4]
    np.testing.assert_array_equal(
        derived("cumsum(x)", log, time="t"), [NAN, 1, 3, 6, 1, 3, NAN, NAN]
    )


def test_rows_left_out_leave_gaps_and_still_feed_lags():
    log = {"ep": [1] * 6 + [2], "x": np.arange(7.0), "y": 0.0, "on": [0, 1, 1, 0, NAN, 1, 0]}
    demos = chosen("on == 1", log, state=["x", "x[t-1]"])
    assert demos.states.tolist() == [[1, 0], [2, 1], [5, 4]]
    assert demos.step.tolist() == [0, 1, 4]
    assert demos.earlier(1).tolist() == [-1, 0, -1]
    assert demos.episode_labels == (1,)
    assert demos.notices == ("'on == 1' leaves out 4 of 7 rows, 1 of them for an empty cell.",)


def test_an_action_that_is_left_out_is_no_label():
    demos = chosen("mode != 'by hand'", action="mode", discrete=True)
    assert demos.action_labels == ("auto", "it's #3")
    assert demos.to_frame()["mode"].tolist() == [m for m in LOG["mode"] if m != "by hand"]
    assert chosen("k != 1", action="k", discrete=True).action_labels == (0, 2)


def test_text_that_is_spelt_two_ways_is_named():
    log = regulated(episodes=1, steps=3).assign(mode=["auto", "Auto.", "auto"])
    notice = from_regulated(log, where="mode == 'auto'").notices[0]
    assert notice.startswith("'Auto.' and 'auto' count as two labels of 'mode'")


def test_text_that_never_occurs_is_named():
    notice = chosen("mode != 'Auto'").notices[0]
    assert notice.startswith("'mode' is never 'Auto': it holds 'auto', 'by hand'")


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("mode == auto", 'no column .auto.*put it in quotes: "auto"'),
        ("mode == 'Auto'", "No row meets .* never 'Auto'"),
        ("mode == 1", "'mode' holds .* quoted text"),
        ("k = 1", "comparisons == !="),
        ("k == 1 & x > 0", "the words and, or, not"),
        ("mode > 'a'", "quoted text beside"),
        ("'auto'", "quoted text beside"),
        ("__import__('os').system('true')", "An expression holds"),
        (LOG.on, "condition as text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_wrong_condition_is_refused(where, message):
    with pytest.raises(cs.InputError, match=message):
        chosen(where)


def test_a_new_log_is_held_to_the_condition_if_it_has_the_columns(tmp_path):
    demos, path = chosen("k == 1"), tmp_path / "new.csv"
    path.write_text("ep,x,k\n1,5,1\n1,6,0\n1,7,\n")
    np.testing.assert_array_equal(read_like(path, demos).states[:, 0], [5, NAN, 7])
    path.write_text("x\n5\n6\n")
    new = read_like(path, demos)
    assert new.states[:, 0].tolist() == [5, 6]
    assert "lacks a column of the condition" in new.notices[0]
