"""The manual's picture of a report: the top of the page, as Chromium shows it."""

import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import causalseq as cs
from analyses.common import DOCS
from models import lqg

WIDTH = 860


def main():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        sys.exit("Install Chromium, which takes the picture.")
    fit = cs.fit(lqg.model(order=5).demonstrate(episodes=20, steps=200))
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        report = Path(folder) / "report.html"
        fit.report(report)
        browser = driver.chromium.launch(executable_path=chromium)
        tab = browser.new_page(viewport={"width": WIDTH, "height": 800}, device_scale_factor=0.8)
        tab.goto(report.as_uri())
        last = tab.locator("#policy").bounding_box()
        top = {"x": 0, "y": 0, "width": WIDTH, "height": last["y"] + last["height"]}
        tab.screenshot(path=DOCS / "figures" / "report.png", clip=top, full_page=True)


if __name__ == "__main__":
    main()
