import gzip
import re

import numpy as np
import pytest

import causalseq as cs
from causalseq.data import limits
from tests.data.logs import ROLES, assert_same, clean_log, from_frame

CLEAN = clean_log().to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)
SPELLINGS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": clean_log().to_csv(index=False, decimal=","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "aligned": "# " + CLEAN.replace(",", "   "),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\n9,", "\n\n,,,,\n  \n9,") + "\n\n",
    "titles": 'Drive log; gap, in "metres"\nt,12:00\n\nsep=,\n' + CLEAN,
    "comments": CLEAN.replace("\n9,", "\n# rain, then sun\n9,"),
    "header case": " Trip ,T,  GAP,Speed ,Accel\n" + BODY,
    "spaces and quotes": re.sub(r"([^,\n]+)", r' "\1"', CLEAN).replace('\n "', '\n"').lstrip(),
    "trailing delimiter": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "index column": clean_log().to_csv(),
    "notes": clean_log().assign(note='slow,\n"wet"').to_csv(index=False),
    "joined files": CLEAN.replace("\n9,", f"\n{HEADER}\n9,"),
    "typeset minus": CLEAN.replace("-", "−"),
    "units": f"{HEADER}\n-,s,m,m/s,m/s^2\n{BODY}",
    "inch mark": clean_log().assign(note=['5" rain'] + [""] * 11).to_csv(index=False, quoting=3),
    "no final newline": CLEAN.rstrip(),
}


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="log.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return cs.read(path, **ROLES | options)

    return write_and_read


@pytest.mark.parametrize("time", ["t", None])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_clean_result(read, spelling, time):
    demos = read(SPELLINGS[spelling], time=time)
    assert_same(demos, from_frame(clean_log()))
    assert (demos.episode_labels, demos.notices) == ((7, 9, 10), ())


def test_a_row_of_totals_is_not_an_episode(read):
    demos = read(f"{CLEAN}Total,9,9,9,9\n\n")
    assert_same(demos, from_frame(clean_log()))
    assert "totals: row 13 (line 14)" in demos.notices[0]


def test_true_and_false_stay_the_labels_of_a_discrete_action(read):
    demos = read(
        "s,a\n1,True\n2,False", state="s", action="a", episode=None, time=None, discrete=True
    )
    assert demos.to_frame().a.tolist() == ["True", "False"]


def test_compressed_text(read):
    assert_same(read(gzip.compress(CLEAN.encode()), "log.csv.gz"), from_frame(clean_log()))


def test_floats_read_back_exactly(read):
    random = np.random.default_rng(0)
    values = random.normal(size=(4, 300, 2)) * 10.0 ** random.integers(-90, 90, (4, 300, 2))
    demos = cs.Demonstrations.from_arrays(values, values[:, 1:, 0] / 3)
    roles = {"state": ["s0", "s1"], "action": "a0", "episode": "episode", "time": "step"}
    assert_same(read(demos.to_frame().to_csv(index=False), **roles), demos)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(read, encoding):
    content = f"Température\n{CLEAN}".encode(encoding)
    with pytest.raises(cs.InputError, match=r"not UTF-8 text.*--encoding"):
        read(content)
    assert_same(read(content, encoding=encoding), from_frame(clean_log()))


@pytest.mark.parametrize(
    ("rows", "decimal", "expected"),
    [
        ("1,234;1\n5;2", ",", [1.234, 5]),
        ("1,234;1\n5;2", ".", [1234, 5]),
        ("1.234;1\n5;2", ",", [1234, 5]),
        ("1,234;0,5\n5;2", None, [1.234, 5]),
        ("1.234;0,5\n5;2", None, [1234, 5]),
        ("1.234;0.5\n5;2", None, [1.234, 5]),
        ("1.234,5;1\n1 000;2", None, [1234.5, 1000]),
        ("1,234.5;1\n+2E3;2", None, [1234.5, 2000]),
        ("TRUE;1\nfalse;2", None, [1, 0]),
        ("NA;1\n#N/A;1\nnull;1\n7;2", None, [np.nan, np.nan, np.nan, 7]),
    ],
)
def test_numbers_as_spreadsheets_write_them(read, rows, decimal, expected):
    demos = read(f"gap;accel\n{rows}", state="gap", episode=None, time=None, decimal=decimal)
    np.testing.assert_array_equal(demos.states[:, 0], expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("gap;accel\n1,234;1\n5;2", r"'1,234' in row 1 \(line 2\).*--decimal"),
        ("gap;accel\n1.234;1\n5;2", "--decimal"),
        ("gap;accel\n1.5;1\n2.5;1\n3,5;2", "'3,5' in row 3"),
        ("Title\ngap,accel\n1,2\n\nfast,3", r"'gap' holds 'fast' in row 3 \(line 5\)"),
        ("gap,accel\n1,2\n1e999,3", "'gap' holds inf in row 2"),
        ("gap,accel\n1,left\n2,right", "--discrete"),
        ("gap,accel\n1,2\n3,4\n5", "Line 4 .* has 1 cell, but the header has 2.*truncated"),
        ("gap,accel\n1,5,2,5\n3,5,4,5", "Line 2 .* has 4 cells"),
        ('gap,accel,note\n1,2,"wet\n3,4,dry\n', "never closed"),
        ("gap,accel\n", "no rows"),
        ("gap,accel\n,\n", "no rows with a value"),
        ("\n\n", "only blank lines"),
        ("Title\n,x,y\n0,1,2\n1,3,4", "no column 'gap'.*'x', 'y'"),
    ],
)
def test_a_fault_is_refused_with_its_place(read, content, message):
    with pytest.raises(cs.InputError, match=message):
        read(content, state="gap", episode=None, time=None)


@pytest.mark.parametrize(("limit", "message"), [("ROWS", "10 rows"), ("FILE_BYTES", "Parquet")])
def test_a_file_past_a_limit_is_refused(read, monkeypatch, limit, message):
    monkeypatch.setattr(limits, limit, 10)
    with pytest.raises(cs.InputError, match=message):
        read(CLEAN)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("c1 c2\n1.5 2\n# 10 20\n4 5\n", {}),
        ("c1,c2\n1.5,2\n# one,two\n4,5\n", {}),
        ("1.5,2\n#10,20\n4,5\n", {"header": False}),
        ("1,5 2\n4,0 5\n", {"header": False, "decimal": ","}),
        ('Logger A; unit 3\n1.5,2,ok\n4,5,"a; b"\n', {"header": False}),
    ],
)
def test_a_comment_is_no_row_and_a_stray_mark_no_delimiter(text, options, tmp_path):
    (path := tmp_path / "log.txt").write_text(text)
    demos = cs.read(path, state="c1", action="c2", **options)
    assert np.hstack([demos.states, demos.actions]).tolist() == [[1.5, 2], [4, 5]]


def test_a_column_of_labels_may_begin_with_the_comment_mark(tmp_path):
    (path := tmp_path / "log.csv").write_text("run,s,a\n# 1,1,2\n# 2,3,4\nextra,5,6\n")
    demos = cs.read(path, state="s", action="a", episode="run")
    assert demos.episode_labels == ("# 1", "# 2", "extra")
