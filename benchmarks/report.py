"""The report of a large result: its size, and how soon it can be used."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright
from sklearn.datasets import make_friedman1

import cliqueml as cq
from benchmarks.measure import once, publish, seconds


def main() -> None:
    exp = cq.explain(
        "boosting", *make_friedman1(100_000, 50, noise=1.0, random_state=0), cv=2, pairs=10
    )
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = cq.report(exp, Path(folder, "report.html"))
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        opening = once(lambda: (page.goto(path.as_uri()), page.wait_for_selector(".dots circle")))
        text = (
            f"For 100,000 × 50 with ten pairs, the file takes **{path.stat().st_size / 1e6:.1f} MB**, "
            f"and Chromium has drawn it after **{seconds(opening)}** (`python -m benchmarks report`)."
        )
    publish("report.md", "report", text)
