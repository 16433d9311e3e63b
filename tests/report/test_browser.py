import shutil

import pytest

from tests.report import fits

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


def test_the_report_opens_offline_and_fits_wide_and_narrow_windows(tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("there is no chromium on PATH")
    playwright = pytest.importorskip("playwright.sync_api")

    with playwright.sync_playwright() as driver:
        tab = driver.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        complaints, requests = [], []
        tab.on("console", lambda message: complaints.append(message.text))
        tab.on("pageerror", complaints.append)
        tab.on("request", lambda request: requests.append(request.url))
        for make in (fits.awkward, fits.wide):
            report = tmp_path / f"{make.__name__}.html"
            report.write_text(fits.html(make), encoding="utf-8")
            requests.clear()
            tab.goto(report.as_uri())
            assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
            assert tab.inner_text("body").startswith(f"Verdict: {make().verdict}")
            widths = tab.evaluate("[...document.images].map(image => image.naturalWidth)")
            assert min(widths) > 0
            for width in (1280, 320):
                tab.set_viewport_size({"width": width, "height": 800})
                assert tab.evaluate("document.documentElement.scrollWidth") <= width
            tab.click("nav >> text=Graph")
            tab.fill("textarea", "s -> a")
            assert tab.input_value("textarea") == "s -> a"
        assert complaints == []
