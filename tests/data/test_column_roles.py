"""The arguments `exogenous`, `group`, `missing` and `categorical`."""

import numpy as np
import pandas as pd
import pytest

import causalseq as cs
from causalseq.data import load_demonstrations, read_like, save_demonstrations, select_episodes
from tests.data.logs import ROLES, assert_same, clean_log, from_frame, from_regulated, regulated

GEARS = ["low", "high", "reverse", "low", None, "high"] * 2
DRIVERS = ["bo"] * 6 + ["al"] + [None] * 4 + ["bo"]
LOG = clean_log().assign(gear=GEARS, driver=DRIVERS, wind=np.arange(12.0))


def test_exogenous_covers_lags_parts_and_indicators():
    log = LOG.assign(lead=[[1.0, float(i)] for i in range(12)])
    state = ["gap", "Wind", "wind[t-2]", "gear"]
    demos = from_frame(
        log, state=state, extra="lead", categorical="gear", exogenous=["lead", "gear", "wind"]
    )
    assert demos.exogenous_names == (*demos.state_names[1:], "lead.0", "lead.1")


def test_each_episode_has_its_group_in_any_order_of_rows():
    demos = from_frame(LOG.sample(frac=1, random_state=0), group="driver")
    assert demos.group_labels == ("bo", "al", "bo")
    assert select_episodes(demos, [1, 1, 0]).group_labels == ("al", "al", "bo")
    assert demos.to_frame()["group"].tolist() == ["bo"] * 6 + ["al"] + ["bo"] * 5
    assert from_frame(LOG, group="driver", where="driver == 'al'").group_labels == ("al",)
    assert from_frame(LOG, group="trip").group_labels == (7, 9, 10)
    assert from_frame(LOG).group_labels is None


def test_arrays_take_both():
    states, actions = [np.ones((n, 2)) for n in (3, 0, 2)], [np.ones(n) for n in (3, 0, 2)]
    roles = {"extra": {"wind": states}, "exogenous": ["wind", "s1"], "group": np.array([5, 6, 7])}
    demos = cs.Demonstrations.from_arrays(states, actions, **roles)
    assert (demos.exogenous_names, demos.group_labels) == (("s1", "wind.0", "wind.1"), (5, 7))
    for wrong, message in (
        ({"group": ["a", "b"]}, "one label for each of 3 episodes"),
        ({"group": "abc"}, "one label for each"),
        ({"group": ["a", "b", None]}, "no label for episode 2"),
        ({"exogenous": "a0"}, "not a state or extra column"),
    ):
        with pytest.raises(cs.InputError, match=message):
            cs.Demonstrations.from_arrays(states, actions, **wrong)


@pytest.mark.parametrize(
    ("cell", "missing"),
    [(-9999, [-9999]), ("-9999,0", "-9999"), ("Bad Input", ["bad input", 7]), ("inf", np.inf)],
)
def test_a_code_is_an_empty_cell(tmp_path, cell, missing):
    log = clean_log().astype({"gap": object})
    log.loc[2, "gap"] = cell
    log.map(lambda x: str(x).replace(".", ",")).to_csv(tmp_path / "log.csv", sep=";", index=False)
    log.loc[2, "gap"] = None
    assert_same(cs.read(tmp_path / "log.csv", **ROLES, missing=missing), from_frame(log))


def test_codes_match_in_single_precision_and_spare_the_time_and_episode():
    log = clean_log().astype({"gap": "float32"})
    log.loc[2, "gap"] = -999.9
    demos = from_frame(log, missing=[-999.9, 0, 7])
    assert np.flatnonzero(~demos.usable).tolist() == [2]
    assert (len(demos.step), demos.episode_labels[0]) == (12, 7)


def test_indicators_are_those_of_pandas():
    demos = from_frame(LOG, state=["gap", "gear", "gear[t-1]"], categorical="gear")
    expected = pd.get_dummies(LOG.gear, drop_first=True, dtype=float).mask(LOG.gear.isna())
    names = ("gear=low", "gear=reverse")
    assert demos.state_names == ("gap", *names, *(f"{name}[t-1]" for name in names))
    np.testing.assert_array_equal(demos.states[:, 1:3], expected)
    np.testing.assert_array_equal(demos.states[:, 3:], expected.groupby(LOG.trip).shift())
    assert_same(from_frame(LOG, state=demos.state_names, categorical="gear"), demos)


def test_a_fit_finds_what_each_label_adds():
    log = regulated().assign(gear=np.random.default_rng(1).choice([1, 2, 10], size=2000))
    log["a"] += log.gear.map({1: 0, 2: 1, 10: -0.5})
    fit = cs.fit(from_regulated(log, state=["s", "gear"], categorical="gear"), cs.BC())
    assert fit.demos.state_names == ("s", "gear=2", "gear=10")
    np.testing.assert_allclose(fit.policy.gain, [[-2, 1, -0.5]], atol=0.06)


def test_a_saved_recipe_reads_a_new_log_alike(tmp_path):
    roles = {"categorical": "gear", "missing": -1, "group": "driver", "exogenous": "gear"}
    save_demonstrations(from_frame(LOG, state=["gap", "gear"], **roles), tmp_path)
    demos = load_demonstrations(tmp_path)
    assert demos.group_labels == ("bo", "al", "bo")
    (tmp_path / "new.csv").write_text("gap,gear\n1,reverse\n-1,low\n3,park\n")
    new = read_like(tmp_path / "new.csv", demos)
    np.testing.assert_array_equal(new.states, [[1, 0, 1], [np.nan, 1, 0], [3, np.nan, np.nan]])
    assert "label that the fitted log lacks ('park')" in new.notices[0]
    assert new.exogenous_names == demos.exogenous_names == ("gear=low", "gear=reverse")


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"state": "gear"}, r"'gear' holds 'low' in row 0 .* categorical=\['gear'\]"),
        ({"categorical": "gear"}, "not a state or extra column"),
        ({"categorical": "accel"}, "the action. Use discrete"),
        ({"exogenous": "wind"}, "not a state or extra column"),
        ({"exogenous": "wnid"}, "Did you mean 'wind'"),
        ({"state": "accel[t-1]", "exogenous": "accel[t-1]"}, "is the action"),
        ({"group": "gear"}, "Episode 7 has two values .* add 'gear' to episode"),
        ({"group": "driver", "missing": "al"}, "Episode 9 has no value for the group"),
        ({"missing": {"gap": -1}}, "apply to every column"),
    ],
)
def test_a_wrong_role_is_refused(roles, message):
    with pytest.raises(cs.InputError, match=message):
        from_frame(LOG, **roles)


def test_a_quantity_is_not_spelt_out_as_indicators():
    with pytest.raises(cs.InputError, match="2,000 labels, and the limit is 200"):
        from_regulated(regulated(), categorical="s")


def test_a_graph_variable_may_stand_for_a_categorical_column():
    log = regulated().assign(gear=["lo", "hi", "mid", "lo"] * 500)
    demos = from_regulated(log, state=["s", "gear"], categorical="gear")
    graph = cs.Graph.parse("s[t] -> a[t]; g[t] -> a[t]; a[t-1] -> s[t]")
    assert cs.fit(demos, graph=graph, columns={"g": ["gear"]}).verdict == "identified"


def test_a_policy_reads_a_table_by_its_names():
    log = regulated()
    policy = cs.fit(from_regulated(log.assign(x=log.t), state=["s", "x"]), cs.BC()).policy
    table = log.assign(x=log.t)[["x", "a", "s"]]
    np.testing.assert_allclose(policy(table), policy(table[["s", "x"]].to_numpy()))


@pytest.mark.parametrize("categorical", ["gear", ["gear", "last"]])
def test_a_derived_lag_of_a_category_keeps_its_lag(categorical, tmp_path):
    roles = {"state": ["gear", "last", "last[t-1]"], "derive": {"last": "gear[t-1]"}}
    log = regulated(episodes=1, steps=9).assign(gear=list("abcabcabc"))
    demos = from_regulated(log, **roles, categorical=categorical)
    assert demos.state_names[::2] == ("gear=b", "last=b", "last=b[t-1]")
    np.testing.assert_array_equal(demos.states[2:5, ::2], [[0, 1, 0], [0, 0, 1], [1, 0, 0]])
    log.to_csv(path := tmp_path / "new.csv", index=False)
    np.testing.assert_array_equal(read_like(path, demos).states, demos.states)
    log.drop(columns="gear").to_csv(path, index=False)
    with pytest.raises(cs.InputError, match="no column 'gear'"):
        read_like(path, demos)


def test_a_column_never_stands_in_for_the_derived_one_that_replaced_it(tmp_path):
    demos = from_regulated(regulated().assign(offset=1), derive={"s": "s - offset"})
    regulated().to_csv(path := tmp_path / "new.csv", index=False)
    with pytest.raises(cs.InputError, match="no column 'offset'"):
        read_like(path, demos)


def test_a_missing_code_spares_the_episode_and_the_time():
    assert from_regulated(regulated(), where="ep != 2 and t < 3", missing=0).steps == 27


def test_labels_that_look_like_numbers_are_not_merged_silently():
    log = regulated(episodes=1, steps=4).assign(
        serial=[2**60, 2**60 + 1] * 2, version=["1.1", "1.10"] * 2
    )
    for frame in (log, log.astype({"serial": str})):
        assert from_regulated(frame, where=f"serial == '{2**60}'").steps == 2
    assert "1.1 and 1.10" in " ".join(from_regulated(log, where="version == '1.1'").notices)


def test_single_precision_equals_the_decimal_that_was_typed():
    log = regulated(episodes=1, steps=4).assign(goal=np.float32([-0.1, 0.2, -0.1, 0.3]))
    assert from_regulated(log, where="goal != -0.1").steps == 2
    assert from_regulated(log, where="not -goal < -0.2").steps == 3
    demos = from_regulated(log, state="goal", categorical="goal")
    assert demos.state_names == ("goal=0.2", "goal=0.3")


def test_na_is_no_demonstrator():
    log = regulated(episodes=2, steps=2).assign(who=["al", "NA", "NA", "bo"])
    assert from_regulated(log, group="who").group_labels == ("al", "bo")


def test_a_condition_on_a_rate_is_dropped_where_the_time_is_absent(tmp_path):
    demos = from_regulated(regulated(), where="rate(s) > 0")
    regulated().drop(columns="t").to_csv(path := tmp_path / "new.csv", index=False)
    assert not np.isnan(read_like(path, demos).states).any()
