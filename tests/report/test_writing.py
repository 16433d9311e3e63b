import pytest

from causalseq import InputError
from causalseq.report import write_report, writing


@pytest.fixture(autouse=True)
def _text_for_a_fit(monkeypatch, tmp_path):
    monkeypatch.setattr(writing, "page", lambda fit: "<!doctype html>" + fit)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["report.html", "report"])
def test_a_report_replaces_a_report(tmp_path, name):
    write_report("old", name)
    write_report("né", name)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == ["<!doctype html>né".encode()]


def test_a_failure_keeps_the_earlier_report_and_leaves_nothing_else(tmp_path):
    write_report("old", "report.html")
    with pytest.raises(TypeError):
        write_report(None, "report.html")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["<!doctype html>old"]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (".", "it is a folder"),
        ("absent/report.html", "there is no folder"),
        ("log.csv/report.html", "there is no folder"),
        ("log.csv", "not a web page"),
        ("x" * 300, "Choose another place"),
        (None, "needs a file's path"),
    ],
)
def test_a_bad_path_is_refused_and_loses_nothing(tmp_path, path, message):
    (tmp_path / "log.csv").write_text("s,a")
    with pytest.raises(InputError, match=message):
        write_report("page", path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["s,a"]
