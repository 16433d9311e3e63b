import numpy as np
import pandas as pd
import pytest

import causalseq as cs
from tests.data.logs import from_columns

STEPS = np.array([0, 1, 2, 3, 5, 6, 7, 10, 11, 12, 13])
DAYS = pd.Timestamp("2024-02-22") + pd.to_timedelta(STEPS, "D")
MOMENTS = pd.Timestamp("2024-03-01 12:59:59") + pd.to_timedelta(STEPS * 250, "ms")
MONTH = 365.2425 * 86_400 / 12


def read_times(*columns, names=("t", "finer", "finest")):
    times = dict(zip(names, columns, strict=False))
    rows = np.arange(len(columns[0]))
    frame = pd.DataFrame(times | {"s": rows, "a": -rows}).iloc[::-1]
    return from_columns(frame, state="s", action="a", time=list(times))


@pytest.mark.parametrize(
    ("times", "duration"),
    [
        (STEPS + 7, 1),
        (STEPS * 0.1 + 1e-8 * (STEPS % 2), 0.1),
        (STEPS * 0.1 + np.random.default_rng(0).uniform(-0.008, 0.008, 11), 0.1),
        (np.round(STEPS / 30, 3), 1 / 30),
        (1.7e9 + STEPS / 100, 0.01),
        (1_700_000_000 * 10**9 + STEPS * 10**7, 1e7),
        ([f"step_{step}" for step in STEPS], 1),
        (pd.to_timedelta(STEPS * 20, "ms"), 0.02),
        (MOMENTS, 0.25),
        (MOMENTS.strftime("%Y-%m-%dT%H:%M:%S.%f+02:00"), 0.25),
        (MOMENTS.strftime("%H:%M:%S.%f"), 0.25),
        (MOMENTS.strftime("%I:%M:%S.%f %p"), 0.25),
        (MOMENTS.strftime("%m/%d/%Y %I:%M:%S.%f %p"), 0.25),
        (MOMENTS.time, 0.25),
        (pd.date_range("2024-03-31", periods=14, freq="h", tz="Europe/Paris")[STEPS], 3600),
        (DAYS.date, 86_400),
        *[
            (DAYS.strftime(spelling), 86_400)
            for spelling in (
                *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y"),
                *("%d %b %Y", "%B %d, %Y", "%d-%b-%y"),
            )
        ],
        (pd.date_range("2020-01-01", periods=14, freq="MS")[STEPS], MONTH),
        (pd.date_range("2020-01-01", periods=14, freq="ME")[STEPS].astype(str), MONTH),
        (pd.period_range("2020Q3", periods=14, freq="Q")[STEPS], 3 * MONTH),
        (pd.period_range("2020Q3", periods=14, freq="Q")[STEPS].astype(str), 3 * MONTH),
    ],
)
def test_times_fall_on_the_grid_that_they_imply(times, duration):
    demos = read_times(times)
    assert demos.step.tolist() == STEPS.tolist()
    assert demos.step_duration == pytest.approx(duration, rel=0.02)
    assert demos.notices == ("3 of 14 steps unusable: 3 absent or empty.",)


@pytest.mark.parametrize(
    "columns",
    [
        {"year": 1999 + (STEPS + 2) // 4, "quarter": (STEPS + 2) % 4 + 1},
        {"year": 1999 + STEPS // 4, "quarter": [f"Q{step % 4 + 1}" for step in STEPS]},
        {"year": DAYS.year, "month": DAYS.month, "day": DAYS.day},
        {"date": MOMENTS.strftime("%Y-%m-%d"), "clock": MOMENTS.strftime("%H:%M:%S.%f")},
        {"sec": 1_700_000_000 + STEPS // 5, "nanosec": STEPS % 5 * 200_000_000 + STEPS * 999},
    ],
    ids=" ".join,
)
def test_several_time_columns_run_from_coarse_to_fine(columns):
    assert read_times(*columns.values(), names=columns).step.tolist() == STEPS.tolist()


def test_the_grid_is_found_when_most_steps_are_skipped():
    steps = np.cumsum([0, 2, 2, 1, 2, 3, 2, 1, 2, 2])
    assert read_times(steps * 0.5).step.tolist() == steps.tolist()


def test_a_pause_off_the_grid_is_not_irregular_sampling():
    demos = read_times([0, 1, 2, 3, 60.4, 61.4, 62.4])
    assert demos.step.tolist() == [0, 1, 2, 3, 60, 61, 62]
    assert "irregular" not in " ".join(demos.notices)


@pytest.mark.parametrize("draw", ["uniform", "exponential", "lognormal"])
def test_irregular_sampling_is_said_and_loses_no_row(draw):
    demos = read_times(getattr(np.random.default_rng(0), draw)(size=2000).cumsum())
    assert "Sampling is irregular" in demos.notices[0]
    assert demos.states[:, 0].tolist() == list(range(2000))
    assert (demos.earlier(1) >= 0).mean() > 0.9


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/02/2024", "02/02/2024", "03/02/2024"], "whether the day or the month"),
        (["2024-01-01", "soon", "2024-01-03"], "'soon' in row 1"),
        (["1", "soon", "3"], "'soon' in row 1"),
        (["red", "green", "blue"], "not a number, a date"),
        ([0, 1, np.inf], "holds inf"),
        ([0, 1, 2, 3, 1e12], "limit of 2,000,000,000 steps"),
        ([0, None, None], "Most rows have no value for 't'"),
    ],
)
def test_times_that_cannot_be_placed_are_refused(times, message):
    with pytest.raises(cs.InputError, match=message):
        read_times(times)
