"""Sheets with no header, with too short a one, or with merged cells."""

import openpyxl
import pytest

import causalseq as cs
from tests.data.logs import ROLES, assert_same, clean_log, from_frame

NUMBERED = {"state": ["c3", "c4"], "action": "c5", "episode": "c1", "time": "c2"}
LOG = clean_log().round(6)
EXPECTED = from_frame(LOG.set_axis([f"c{i}" for i in range(1, 6)], axis=1), **NUMBERED)


@pytest.mark.parametrize(
    ("above", "options"),
    [
        ("", {}),
        ("\ufeff", {"lineterminator": "\r\n"}),
        ("Logger 2\n\n", {"sep": ";", "decimal": ","}),
        ("# trip t gap speed accel\n", {"sep": " "}),
        ("", {"sep": "\t", "decimal": ","}),
    ],
)
def test_columns_are_numbered_where_there_is_no_header(tmp_path, above, options):
    text = above + LOG.to_csv(header=False, index=False, **options)
    (tmp_path / "log.txt").write_bytes(text.encode())
    assert_same(cs.read(tmp_path / "log.txt", header=False, **NUMBERED), EXPECTED)


def test_a_workbook_may_have_no_header(tmp_path):
    LOG.to_excel(tmp_path / "log.xlsx", header=False, index=False)
    assert_same(cs.read(tmp_path / "log.xlsx", header=False, **NUMBERED), EXPECTED)


def test_a_missing_header_is_named(tmp_path):
    LOG.to_csv(tmp_path / "log.csv", header=False, index=False)
    with pytest.raises(cs.InputError, match="header=False"):
        cs.read(tmp_path / "log.csv", **NUMBERED)


def as_r_writes(path, row_names, quote, separator):
    lines = [[f"{quote}{name}{quote}" for name in LOG]]
    rows = zip(row_names, LOG.itertuples(index=False), strict=True)
    lines += [[f"{quote}{name}{quote}", *map(str, row)] for name, row in rows]
    path.write_text("".join(separator.join(line) + "\n" for line in lines))
    return path


@pytest.mark.parametrize(
    "style",
    [
        (range(1, 13), '"', " "),
        (range(1, 13), "", "\t"),
        (range(5, 29, 2), '"', ","),
        ("abcdefghijkl", "", " "),
    ],
)
def test_r_leaves_its_row_names_out_of_the_header(tmp_path, style):
    demos = cs.read(as_r_writes(tmp_path / "log.txt", *style), **ROLES)
    assert_same(demos, from_frame(LOG))
    assert "row names" in demos.notices[0]


def test_a_header_that_may_lack_its_last_name_is_refused(tmp_path):
    path = as_r_writes(tmp_path / "log.csv", [n / 2 for n in range(12)], "", ",")
    with pytest.raises(cs.InputError, match="has 6 cells, but the header has 5"):
        cs.read(path, **ROLES)


def test_a_merged_cell_holds_for_all_its_rows(tmp_path):
    LOG.set_index(["trip", "t"]).to_excel(tmp_path / "log.xlsx", startrow=2)
    assert len(openpyxl.load_workbook(tmp_path / "log.xlsx").active.merged_cells.ranges) == 2
    assert_same(cs.read(tmp_path / "log.xlsx", **ROLES), from_frame(LOG))
