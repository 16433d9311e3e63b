import numpy as np
import pytest

import causalseq as cs
from tests.data.logs import clean_log, from_columns, from_frame

LOG = clean_log().assign(**{"lead (m)": np.arange(12.0), "in": 2.0, "obs.0": 3.0})


def derived(expression, **more):
    return from_frame(LOG, extra="x", derive=more | {"x": expression}).extras[:, 0]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("`lead (m)` - gap", LOG["lead (m)"] - LOG.gap),
        ("-gap^2 / (1.5e1 + speed) * in", -(LOG.gap**2) / (15 + LOG.speed) * 2),
        ("sqrt(abs(GAP)) + obs.0 ** 2 - .5", np.sqrt(LOG.gap.abs()) + 8.5),
        ("gap - gap[t-1]", LOG.groupby("trip").gap.diff()),
        ("`lead (m)`[t+1]", LOG.groupby("trip")["lead (m)"].shift(-1)),
        ("rate(2 * speed)", -20 * LOG.groupby("trip").speed.diff(-1)),
    ],
)
def test_expressions_agree_with_pandas(expression, expected):
    np.testing.assert_allclose(derived(expression), expected)


def test_a_derived_column_sees_earlier_ones_and_may_replace_its_source():
    np.testing.assert_allclose(derived("speed + 1", speed="speed / 3.6"), LOG.speed / 3.6 + 1)


def test_a_rate_stops_at_a_skip_in_time():
    columns = {"t": [0, 2, 4, 8, 10], "v": [1, 2, 4, 0, 6]}
    demos = from_columns(columns, state="v", action="a", time="t", derive={"a": "rate(v)"})
    np.testing.assert_array_equal(demos.actions[:, 0], [0.5, 1, np.nan, 3, np.nan])


def test_division_by_zero_is_a_missing_cell_with_a_notice():
    columns = {"gap": [4, 4], "v": [0, 2], "a": [1, 1]}
    demos = from_columns(columns, state="headway", action="a", derive={"headway": "gap / v"})
    np.testing.assert_array_equal(demos.states[:, 0], [np.nan, 2])
    assert "'headway' is infinite in 1 row, first in row 0" in demos.notices[0]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("gpa + 1", "Cannot derive 'x'.*Did you mean 'gap'"),
        ("lead (m) - gap", "backticks"),
        ("print('ran')", "backticks"),
        ("gap.sum()", "backticks"),
        ("gap if speed else 0", "backticks"),
        ("gap # metres", "backticks"),
        ("gap +", "backticks"),
        ("rate(gap, speed)", "backticks"),
        ("gap + " * 200 + "1", "limit of 1,000 characters"),
        ("-" * 300 + "gap", "limit of 200 operations"),
    ],
)
def test_anything_but_arithmetic_is_refused(expression, message, capsys):
    with pytest.raises(cs.InputError, match=message):
        derived(expression)
    assert capsys.readouterr().out == ""
