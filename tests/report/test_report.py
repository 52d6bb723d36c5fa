import base64
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import cliqueml as cq
from cliqueml._cli import main
from tests.samples import mixed, needs, real_data

HOSTILE = [
    "</script><b>x</b>",
    "=SUM(A1) $a$b$ %{x}",
    '<img src=x onerror="alert(1)">',
    "<!--" + "n" * 116,
]
X, Y = cq.datasets.interaction()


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
        "request",
        lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url),
    )

    def visit(exp):
        path = exp if isinstance(exp, Path) else cq.report(exp, "report.html")
        page.goto(path.resolve().as_uri())
        return page

    yield visit
    page.close()
    assert faults == []


def search(page, text):
    page.fill("#label", text)
    page.keyboard.press("Enter")


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.reload()
    return page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.fixture(scope="module")
def wide():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 33))).add_prefix("feature")
    return cq.explain("linear", rows, rows @ np.arange(33) + 30 * rows.feature0**2)


@pytest.mark.parametrize("names", [list(X), HOSTILE], ids=["plain", "hostile"])
def test_a_reader_changes_the_feature_and_clicks_a_point(open_report, names):
    labels = [f"<i>site {k}" for k in range(400)]
    rows = X.set_axis(names, axis=1).set_axis(labels)
    exp = cq.explain("forest", rows, Y.to_numpy(), cv="oob", pairs=2)
    page = open_report(exp)
    findings = page.inner_text("#findings")
    assert all(text in findings for text in (f"{names[0]} matters", "work together", "raises"))
    page.select_option("#feature", label=names[0])
    page.select_option("#show", "values")
    assert names[0] in page.inner_text("#scatter-title")
    row = int(exp.values[:, 0].argmin())  # The lowest dot stands well apart from the others.
    page.click(f'#scatter [data-row="{row}"]')
    assert page.inner_text("#row-title").startswith(f"Row {labels[row]}, at position {row} ")
    assert page.inner_text("#row-features tr").startswith(exp.top(row, by="size").index[0])
    assert "hurt by" in page.inner_text("#row-features")
    assert f"is {Y[row]}." in page.inner_text("#row-facts")
    miss = abs(Y[row] - exp.predictions[row])
    assert f"Its error is {miss:.3g}," in page.inner_text("#row-facts")
    assert page.locator("main b, main img").count() == 0
    assert fits_a_phone(page)


def test_the_view_survives_back_and_reload(open_report):
    page = open_report(cq.explain("forest", X, Y, cv="oob"))
    page.select_option("#feature", label="v1")
    page.select_option("#across", label="v3")
    search(page, "17")

    def view():
        menus = [
            page.locator(f"#{name} option:checked").inner_text() for name in ("feature", "across")
        ]
        return [*menus, page.inner_text("#scatter-title"), page.inner_text("#row-title")]

    chosen = view()
    assert chosen == ["v1", "v3", "The effect of v1, against v3", "Row 17 (counted from 0)"]
    page.click("nav >> text=Terms")
    page.reload()
    assert view() == chosen
    page.goto("about:blank")
    page.go_back()
    assert view() == chosen
    page.select_option("#feature", label="v4")
    page.go_back()
    assert view() == chosen


def test_bands_give_the_means_and_two_columns_give_a_map(open_report):
    rows = X.assign(side=np.where(X.v3 > 0, "north", "south"), skewed=np.exp(5 * X.v4))
    exp = cq.explain("forest", rows, Y, cv="oob")
    page = open_report(exp)
    page.select_option("#feature", label="v1")
    page.select_option("#show", "values")
    page.select_option("#across", label="side")
    north = float(page.locator("#bands td").nth(1).text_content())
    rises = np.sqrt(exp.baseline_loss + exp.values[:, 0]) - np.sqrt(exp.baseline_loss)
    assert north == pytest.approx(rises[X.v3 > 0].mean(), rel=5e-3)
    page.select_option("#colour", label="skewed")
    fills = page.eval_on_selector_all(
        ".dots circle", "dots => dots.map((dot) => dot.getAttribute('fill'))"
    )
    assert pd.Series(fills).value_counts(normalize=True).max() < 0.2
    page.select_option("#across", label="v2")
    page.select_option("#up", label="v3")
    page.select_option("#feature", label="v2")
    assert page.inner_text("#scatter-title") == "The importance of v2, over v2 and v3"


def test_print_holds_every_feature_and_the_screen_says_what_it_folds(open_report, wide):
    page = open_report(wide)
    assert "10 of 33" in page.inner_text("#row-more")
    assert page.locator("#row-features tr:visible").count() == 10
    assert page.inner_text("#row-title").startswith(f"Row {wide.baseline_loss.argmax()} ")
    assert page.locator("#ranking tbody tr:visible").count() == 12
    page.emulate_media(media="print")
    for table in ("#row-features tr", "#ranking tbody tr"):
        assert page.locator(f"{table}:visible").count() == 33
    page.emulate_media(media="screen")
    page.focus("#all")
    page.keyboard.press("Space")
    assert page.locator("#row-features tr:visible").count() == 33


def test_search_takes_the_exact_label_and_lists_the_rest(open_report):
    labels = ["Site a", "site A", "twice", "twice", "Café", *(f"plot {k}" for k in range(4995))]
    rows = pd.DataFrame({"a": np.arange(5000) + 27905501, "b": 5167867.64}, labels)
    page = open_report(
        cq.explain_fitted(lambda rows: rows.a % 7, rows, np.arange(5000) % 9, task="regression")
    )
    for label in ("site A", "plot 4994"):
        search(page, label)
        assert page.inner_text("#row-title").startswith(f"Row {label},")
    assert all(text in page.inner_text("#row-features") for text in ("27910500", "5167867.64"))
    for typed, n_found in (("twice", 2), ("SITE", 2), ("cafe", 1), ("nobody", 0)):
        search(page, typed)
        assert page.locator("#matches button").count() == n_found
        assert page.inner_text("#row-title").startswith("Row plot 4994,")
    assert "No such row" in page.inner_text("#search-remark")


def test_every_kind_of_column_can_be_explored(open_report):
    rows, y = mixed(150)
    rows = rows.assign(span=rows.when - rows.when.min(), empty=np.nan, same=1)
    page = open_report(
        cq.explain(
            "linear", rows, pd.Series(np.where(y > 2.5, "high", "low"), name="level"), repeats=2
        )
    )
    for name, other in zip(rows, np.roll(list(rows), 1), strict=True):
        page.select_option("#feature", label=name)
        page.select_option("#colour", label=other)
        assert page.locator(".dots circle").count() == (
            150 if name in ("town", "span") else rows[name].count()
        )
    assert "level = high" in page.inner_text("#classes")
    assert "±" in page.inner_text("#row-features")


def test_each_class_has_its_leaders_and_pixels_are_pictures(open_report, wide):
    images, digits = cq.datasets.digits()
    exp = cq.explain("forest", images, digits, cv="oob")
    page = open_report(exp)
    for digit, card in enumerate(page.locator("#classes article").all()):
        assert exp.summary(by="target").loc[digit].index[0] in card.inner_text()
    assert page.locator("#classes img").count() == 20
    assert page.locator("#row-pictures canvas").count() == 2
    assert fits_a_phone(page)
    square = cq.explain("linear", wide.data.iloc[:, :25], wide.target)
    assert open_report(square).locator("img").count() == 0


def test_survival_comparisons_and_old_files_read_naturally(open_report, wide):
    needs("sksurv")
    times = np.c_[np.exp(Y), X.v4 > -0.5]
    page = open_report(cq.explain("linear", X, times, task="survival"))
    assert "lasts longer" in page.inner_text("#findings")
    assert re.search("the event came|last seen", page.inner_text("#row-facts"))
    page = open_report(cq.compare(cq.explain("linear", X, Y), cq.explain("forest", X, Y, cv=2)))
    assert "Model b is better" in page.inner_text("#findings")
    assert fits_a_phone(page)
    page = open_report(cq.load(Path(__file__).parent.parent / "result" / "version-1.clique"))
    assert page.locator(".dots circle").count()
    assert "Run it again" in page.inner_text("main")
    page = open_report(cq.explain_fitted(lambda rows: rows.v1, X))
    assert "no known outcome" in page.inner_text("#findings")


def test_rows_are_named_by_their_line_in_the_file(open_report):
    frame = X.assign(y=Y.mask(X.index < 3))[:80]
    Path("data.csv").write_text("# A remark\n" + frame.to_csv(index=False))
    assert main(["explain", "data.csv", "--target=y", "--preset=linear", "--out=out"]) == 0
    page = open_report(cq.report(cq.load("out/explanation.clique"), "again.html"))
    assert "3 more rows were left out" in page.inner_text("header")
    search(page, "10")
    assert page.inner_text("#row-title") == "Row 10, on line 13 of the file"


def test_an_order_is_claimed_only_where_the_intervals_are_apart():
    def opening(function):
        return cq.report(cq.explain_fitted(function, X, function(X)), "report.html").read_text()

    assert "in that order" in opening(lambda rows: 2 * rows.v1 + rows.v2)
    assert "in that order" not in opening(lambda rows: rows.v1 + rows.v2)


def test_without_rows_no_label_or_cell_is_in_the_file():
    exp = cq.explain(
        "forest", X.set_axis([f"patient-{k}" for k in range(400)]), Y.to_numpy(), cv="oob"
    )
    secrets = ["patient-", base64.b64encode(X.v1.to_numpy()[:3].tobytes()).decode()[:4], "<script"]
    full, bare = (
        cq.report(exp, "report.html", include_rows=rows).read_text(encoding="utf-8")
        for rows in (True, False)
    )
    assert all(secret in full and secret not in bare for secret in secrets)
    assert "v1 matters" in bare


def test_the_lichen_report_is_small():
    exp = cq.explain("forest", pd.read_csv(real_data("lichen.csv")), "LobaOreg", cv="oob", pairs=10)
    assert cq.report(exp, "report.html").stat().st_size < 2e6


def test_a_large_result_holds_a_labelled_sample_and_its_worst_rows():
    rows = np.random.default_rng(0).random((100_000, 50))
    y = rows.sum(axis=1)
    exp = cq.explain_fitted(DecisionTreeRegressor().fit(rows[:2000], y[:2000]), rows, y)
    page = cq.report(exp, "report.html").read_text(encoding="utf-8")
    assert len(page.encode()) < 10e6
    assert re.search(r"sample of [\d,]+ of 100,000", page)
    positions = json.loads(re.search('application/json">(.*?)</script>', page)[1])["positions"]
    assert exp.baseline_loss.argmax() in np.frombuffer(base64.b64decode(positions["bytes"]), "<f4")
