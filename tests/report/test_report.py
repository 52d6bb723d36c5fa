import os
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import cliqueml as cq
from tests.samples import mixed, needs

HOSTILE = [
    "</script><b>x</b>",
    "=SUM(A1) $a$b$ %{x}",
    '<img src=x onerror="alert(1)">',
    "<!--" + "n" * 116,
]


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not path:
        pytest.skip("no Chromium on PATH or in CHROMIUM")
    with needs("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def open_report(browser):
    page, faults = browser.new_page(), []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on(
        "request", lambda request: request.url.endswith("report.html") or faults.append(request.url)
    )

    def visit(exp):
        page.goto(cq.report(exp, "report.html").resolve().as_uri())
        page.wait_for_selector("#scatter .point")
        return page

    yield visit
    page.close()
    assert faults == []


@pytest.mark.parametrize("names", [["v1", "v2", "v3", "v4"], HOSTILE], ids=["plain", "hostile"])
def test_a_reader_changes_the_feature_and_clicks_a_point(open_report, names):
    X, y = cq.datasets.interaction()
    labels = [f"<i>site {k}" for k in range(400)]
    exp = cq.explain("forest", X.set_axis(names, axis=1).set_axis(labels), y.to_numpy(), cv="oob")
    page = open_report(exp)
    assert f"{names[0]} matters" in page.inner_text("#findings")
    page.select_option("#feature", label=names[0])
    assert names[0] in page.text_content("#scatter .xtitle")
    page.locator("#scatter").scroll_into_view_if_needed()
    # The lowest dot stands well apart from the others.
    x, y = page.evaluate(
        """() => [...document.querySelectorAll("#scatter .scatterlayer .point")]
            .map((dot) => dot.getBoundingClientRect())
            .map((box) => [box.x + box.width / 2, box.y + box.height / 2]).sort((a, b) => b[1] - a[1])[0]"""
    )
    page.mouse.move(x, y)
    page.wait_for_selector("#scatter .hovertext")
    page.mouse.click(x, y)
    row = int(exp.values[:, 0].argmin())
    page.wait_for_function(
        "(title) => document.getElementById('row-title').textContent === title",
        arg=f"Row {labels[row]}",
    )
    assert page.inner_text("#row-features tr").startswith(exp.top(row).index[0])
    page.fill("#label", "<i>site 12")
    page.keyboard.press("Enter")
    assert page.inner_text("#row-title") == "Row <i>site 12"
    assert page.locator("main b, main img").count() == 0
    page.set_viewport_size({"width": 360, "height": 700})
    page.reload()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_every_kind_of_column_can_be_explored(open_report):
    X, y = mixed(150)
    page = open_report(
        cq.explain(
            "linear", X, pd.Series(np.where(y > 2.5, "high", "low"), name="level"), repeats=2
        )
    )
    for name, other in zip(X, np.roll(list(X), 1), strict=True):
        page.select_option("#feature", label=name)
        page.select_option("#colour", label=other)
        drawn = 150 if name == "town" else X[name].count()
        assert page.locator("#scatter .scatterlayer .point").count() - drawn in (
            0,
            1,
        )  # 1 marks the row.
    assert "high" in page.inner_text("#classes")
    assert "±" in page.inner_text("#row-features")
    page.fill("#label", "nobody")
    page.click("#search button")
    assert "No row" in page.inner_text("#search-remark")


def test_without_rows_no_label_or_cell_is_in_the_file():
    X, y = cq.datasets.and_gate()
    exp = cq.explain(
        "forest", X.set_axis([f"patient-{k}" for k in range(400)]), y.to_numpy(), cv="oob"
    )
    secrets = ["patient-", f"{X.v1[7]:.8f}"[:-1], "<script"]
    full, bare = (
        cq.report(exp, "report.html", include_rows=rows).read_text(encoding="utf-8")
        for rows in (True, False)
    )
    assert all(secret in full and secret not in bare for secret in secrets)
    assert "v1 matters" in bare


def test_a_large_result_draws_a_labelled_sample_and_stays_small():
    X = np.random.default_rng(0).random((100_000, 50))
    y = X.sum(axis=1)
    path = cq.report(
        cq.explain_fitted(DecisionTreeRegressor().fit(X[:2000], y[:2000]), X, y), "report.html"
    )
    assert path.stat().st_size < 15e6
    assert all(
        text in path.read_text(encoding="utf-8")
        for text in ("sample of 4,000 of 100,000", "all 100,000 rows")
    )
