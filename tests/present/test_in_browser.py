import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cliqueml as cq
from cliqueml._cli import main
from tests.samples import mixed, needs, rise

HOSTILE = [
    "</script><b>x</b>",
    "=SUM(A1) $a$b$ %{x}",
    '<img src=x onerror="alert(1)">',
    "<!--" + "n" * 116,
]
X, Y = cq.datasets.interaction()
pytestmark = pytest.mark.xdist_group("browser")


@pytest.fixture(scope="module")
def browser():
    """Chromium, unless FIREFOX gives the path of that browser."""
    firefox = os.environ.get("FIREFOX")
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not (path or firefox):
        pytest.skip("no Chromium on PATH or in CHROMIUM")
    with needs("playwright.sync_api").sync_playwright() as playwright:
        if firefox:
            # The driver waits for a load event, which a page from the Back cache does not send.
            no_cache = {"browser.sessionhistory.max_total_viewers": 0}
            yield playwright.firefox.launch(
                channel="moz-firefox", executable_path=firefox, firefox_user_prefs=no_cache
            )
        else:
            flags = ["--disable-gpu", "--disable-quic"]
            yield playwright.chromium.launch(executable_path=path, args=flags)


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


@pytest.fixture(scope="module")
def houses():
    """Dated, weighted rows with gaps. The first is a huge house that sold for little."""
    rng = np.random.default_rng(0)
    n = 300
    rows = pd.DataFrame(index=pd.date_range("2020-01-01", periods=n, name="sold"))
    rows["area"] = [9000, *rng.integers(500, 3000, n - 1)]
    rows["latitude"] = [42, 42.01738599999999, *(42 + rng.random(n - 2) / 10)]
    rows["built"] = [2000, 1913, *rng.integers(1900, 2010, n - 2)]
    rows["rate"] = np.float32([0.25, 0.1, *rng.random(n - 2).round(2)])
    rows["plot"] = np.where(np.arange(n) % 10 == 1, np.nan, rng.random(n))
    rows["town"] = np.where(np.arange(n) % 43 == 5, "Hill", [f"t{k % 15}" for k in range(n)])
    price = 100 * rows.area + 500 * (rows.built - 1900) + 150_000 * (rows.town == "Hill")
    price = (price + rng.normal(0, 5000, n)).round().rename("price")
    price.iloc[0] = 90_000
    weights = np.r_[0.01, rng.uniform(0.5, 2, n - 1)]
    return cq.explain("linear", rows, price, sample_weight=weights, stability=True)


def test_a_reader_changes_the_feature_and_clicks_a_point(open_report):
    names = HOSTILE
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
    assert page.inner_text("#row-title") == f"Row {labels[row]}"
    assert page.inner_text("#row-features tr").startswith(exp.top(row, by="effect").index[0])
    assert "more error" in page.inner_text("#row-features")
    truth = page.locator("#row-tiles dd").last.inner_text().replace("−", "-")
    assert float(truth) == pytest.approx(Y[row], abs=1e-3)
    miss = abs(Y[row] - exp.predictions[row])
    assert f"The prediction is {miss:#.3g} too" in page.inner_text("#row-story")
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
    assert chosen == ["v1", "v3", "The push of v1, against v3", "Row 17 (counted from 0)"]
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
    assert page.locator("#ranking tbody tr:visible").count() == 10
    if not os.environ.get("FIREFOX"):  # Its driver cannot emulate print.
        page.emulate_media(media="print")
        for table in ("#row-features tr", "#ranking tbody tr"):
            assert page.locator(f"{table}:visible").count() == 33
        page.emulate_media(media="screen")
    assert fits_a_phone(page)
    assert page.locator("#row-features tr:visible").count() == 10
    page.focus("#all")
    page.keyboard.press("Space")
    assert page.locator("#row-features tr:visible").count() == 33


def test_search_is_forgiving_and_keeps_nothing_stale(open_report):
    labels = ["Site a", "site A", "twice", "twice", "Café", *(f"plot {k}" for k in range(4995))]
    rows = pd.DataFrame({"a": np.arange(5000) + 27905501, "b": 5167867.64}, labels)
    page = open_report(
        cq.explain_fitted(lambda rows: rows.a % 7, rows, np.arange(5000) % 9, task="regression")
    )
    for typed, label in {"site A": "site A", " CAFE": "Café", "4994 plot": "plot 4994"}.items():
        search(page, typed)
        assert page.inner_text("#row-title") == f"Row {label}"
    assert all(text in page.inner_text("#row-features") for text in ("27,910,500", "5,167,867.64"))
    for typed, n_found in (("SITE", 2), ("nobody", 0), ("twice", 2)):
        page.fill("#label", typed)
        assert page.locator("#matches button").count() == n_found
        assert ("No such row" in page.inner_text("#search-remark")) == (not n_found)
    page.click("#matches >> text=position 3")
    assert page.locator("#matches button").count() == 0
    page.reload()
    assert "27,905,504" in page.inner_text("#row-features")


def test_every_kind_of_column_can_be_explored(open_report):
    rows, y = mixed(150)
    rows = rows.assign(span=(rows.when - rows.when.min()).to_numpy()[::-1], empty=np.nan, same=1)
    page = open_report(
        cq.explain(
            "linear", rows, pd.Series(np.where(y > 2.5, "high", "low"), name="level"), repeats=2
        )
    )
    for name, other in zip(rows, np.roll(list(rows), 1), strict=True):
        page.select_option("#feature", label=name)
        page.select_option("#colour", label=other)
        assert page.locator(".dots circle").count() == 150
        assert ("missing" in page.locator("#scatter").text_content()) == rows[name].hasnans
    assert "level = high" in page.inner_text("#classes")
    assert "±" in page.inner_text("#row-features")


def test_each_class_has_its_leaders_and_pixels_are_pictures(open_report, wide):
    images, digits = cq.datasets.digits()
    exp = cq.explain("linear", images[:400], digits[:400], cv=2)
    page = open_report(exp)
    by_class = exp.summary(by="target")
    for digit, card in enumerate(page.locator("#classes article").all()):
        assert by_class.loc[digit].index[0] in card.inner_text()
    chosen = pd.crosstab(exp.target, exp.predictions.argmax(axis=1), normalize="index")
    share = (chosen - np.diag(np.diag(chosen))).max(axis=None)
    assert f"in {share:.1%} of that class's rows" in page.inner_text("#findings")
    assert page.locator("#classes .colour-key").is_visible()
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
    assert re.search("Event at|No event by", page.inner_text("#row-tiles"))
    assert "The risk of the event by" in page.inner_text("#row-story")
    page = open_report(cq.compare(cq.explain("linear", X, Y), cq.explain("forest", X, Y, cv=2)))
    assert "Model forest is better" in page.inner_text("#findings")
    assert fits_a_phone(page)
    page = open_report(cq.load(Path(__file__).parent.parent / "result" / "version-1.clique"))
    assert page.locator(".dots circle").count()
    assert "Run it again" in page.inner_text("#analyst")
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


def test_a_copied_link_opens_the_same_view_at_the_same_place(open_report, houses):
    page = open_report(houses)
    page.select_option("#across", label="built")
    page.select_option("#colour", label="town")
    page.select_option("#feature", label="latitude")
    assert page.inner_text("#scatter-title") == "The push of latitude, against built"
    search(page, "2020-02-11")
    links = {"inspector": page.url}
    links["explorer"] = page.evaluate("document.querySelector('#ranking a').href")
    assert "feature=latitude" in links["inspector"]
    titles = {"inspector": "latitude, against built", "explorer": "area, against its own value"}
    for section, link in links.items():
        page.goto("about:blank")
        page.goto(link)
        assert page.inner_text("#scatter-title") == f"The push of {titles[section]}"
        assert page.inner_text("#row-title") == "Row 2020-02-11"
        assert abs(page.locator(f"#{section}").bounding_box()["y"]) < 2


def test_a_link_to_what_the_report_lacks_says_so(open_report, houses):
    page = open_report(houses)
    link = f"{page.url}#feature=length&across=__proto__&row=1999&at=constructor"
    page.goto("about:blank")
    page.goto(link)
    assert "“length” and “__proto__”" in page.inner_text("#explorer-remark")
    assert "Row 1999" in page.inner_text("#inspector-remark")
    assert page.locator(".dots circle").count() == len(houses)


def dollars(amount, plus=""):
    return f"{'−' if amount < 0 else plus}${abs(amount):,.0f}"


def test_a_row_reads_as_a_story_whose_numbers_are_the_models(open_report, houses):
    page = open_report(cq.report(houses, "report.html", unit="$"))
    row = houses.baseline_loss.argmax()
    prediction, truth = houses.predictions[row], houses.target.iloc[row]
    weights = houses._result.weights
    typical = np.quantile(houses.predictions, 0.5, weights=weights, method="inverted_cdf")
    tiles = page.locator("#row-tiles dd").all_inner_texts()
    assert tiles == [dollars(typical), dollars(prediction), dollars(truth)]
    story = page.inner_text("#row-story").replace("\N{WORD JOINER}", "")
    assert f"is {dollars(prediction - truth)} too high" in story
    firmness = "firm" if houses.firm[row, 0] else "not firm"
    assert f"up most by area = 9,000 ({dollars(houses.effects[row, 0], '+')}, {firmness})" in story
    without = np.sqrt(houses.baseline_loss[row] + houses.values[row, 0])
    assert "area = 9,000 misled the model most" in story
    assert f"from {dollars(prediction - truth)} to {dollars(without)}." in story
    is_orange = page.eval_on_selector_all(
        "#row-features .bar", "b => b.map((one) => one.matches('.orange'))"
    )
    assert is_orange == list(houses.top(row, by="effect").effect < 0)


def test_the_largest_pushes_each_way_are_never_folded_away(open_report, wide):
    page = open_report(wide)
    for row in range(5):
        search(page, str(row))
        shown = [
            text.split(" =")[0]
            for text in page.locator("#row-features th:visible").all_inner_texts()
        ]
        effects = wide.to_frame("effects").iloc[row]
        assert {effects.idxmax(), effects.idxmin()} <= set(shown)


def test_numbers_are_written_as_a_person_would(open_report, houses):
    page = open_report(houses)
    search(page, "2020-01-02")
    cells = page.locator("#row-features th").all_inner_texts()
    assert {"latitude = 42.01739", "built = 1913", "rate = 0.10", "plot = missing"} <= set(cells)
    page.select_option("#across", label="latitude")
    for band in page.locator("#bands th").all_text_contents():
        low, high = re.fullmatch(r"latitude: (42\.\d{5}) to (42\.\d{5})", band).groups()
        assert low < high
    page.select_option("#across", label="built")
    assert "1940" in page.locator("#scatter .tick").all_text_contents()
    page.select_option("#across", label="sold")
    assert "2020-04" in page.locator("#scatter .tick").all_text_contents()


def test_a_rare_level_that_a_finding_names_is_drawn(open_report, houses):
    page = open_report(houses)
    card = page.locator("#directions article", has_text="town:")
    assert "being Hill rather than" in card.locator("h3").inner_text()
    assert card.locator("th").first.inner_text() == "Hill"
    page.select_option("#feature", label="town")
    assert {"Hill", "other"} <= set(page.locator("#scatter .tick").all_text_contents())


def test_a_phone_shows_the_same_content(open_report, houses):
    page = open_report(cq.report(houses, "report.html", unit="$"))
    sections = ("#findings", "#ranking", "#directions", "#row-table")
    wide_text = [page.inner_text(section).split() for section in sections]
    assert fits_a_phone(page)
    assert [page.inner_text(section).split() for section in sections] == wide_text
    assert page.locator("#timeline .ticks span:visible").count() == 3
    assert page.locator("#ranking .bar").first.bounding_box()["width"] > 40
    for name in ("area", "latitude", "built", "sold"):
        page.select_option("#across", label=name)
        assert page.locator("#scatter .tick").count() >= 3


@pytest.mark.parametrize("y", [1000 * Y, Y > 0, pd.qcut(Y, 3, labels=list("abc"))], ids=range(3))
def test_a_rows_parts_add_up_to_its_prediction(open_report, y):
    wide = X.join(pd.DataFrame(np.random.default_rng(0).normal(size=(len(X), 9))).add_prefix("n"))
    exp = cq.explain("boosting", wide, y, shapley=True, cv=2)
    page = open_report(exp)
    i = int(re.search(r"\d+", page.inner_text("#row-title"))[0])
    for _ in range(2):
        cells = page.locator("#row-features td.figure").all_inner_texts()
        texts = [re.sub(r"[^-\d.]", "", one.replace("\N{MINUS SIGN}", "-")) for one in cells]
        start, *parts, end = map(float, texts)
        step = 10.0 ** -len(texts[0].partition(".")[2])
        assert start + sum(parts) == pytest.approx(end, abs=step * len(texts) / 2)
        factor = 1 if y.dtype == float else 100
        assert end == pytest.approx(factor * exp.top(i).attrs["prediction"], abs=step)
        page.check("#all")
    assert len(parts) == 13 + (y.nunique() == 3)


def test_the_report_works_inside_a_notebook_s_page(open_report, wide):
    Path("notebook.html").write_text(f"<h1>Notebook</h1>{cq.report(wide)._repr_html_()}", "utf-8")
    page = open_report(Path("notebook.html"))
    inside = page.frame_locator("iframe")
    inside.locator("nav a").last.click()
    inside.locator("#label").fill("17")
    inside.locator("#label").press("Enter")
    assert inside.locator("#row-title").inner_text().startswith("Row 17")
    assert page.url.endswith("notebook.html")
    assert cq.report(wide, "report.html")._repr_html_() == cq.report(wide)._repr_html_()


def test_rows_are_found_as_people_type_them(open_report):
    days = X.set_axis(pd.date_range("2014-01-01", periods=400))
    page = open_report(cq.explain("linear", days, Y.to_numpy()))
    for typed, day in [
        ("22 July 2014", "07-22"),
        ("Jul 2nd, 2014", "07-02"),
        ("2014/03/04", "03-04"),
    ]:
        search(page, typed)
        assert page.inner_text("#row-title") == f"Row 2014-{day}"
    exp = cq.explain("linear", X.set_axis([f"H-{1400 + k}" for k in range(400)]), Y.to_numpy())
    page = open_report(cq.report(exp, "houses.html"))
    for typed, label in [("Row H-1498", "H-1498"), ("h1499", "H-1499")]:
        search(page, typed)
        assert page.inner_text("#row-title") == f"Row {label}"
    for chips, row in [("highest", exp.predictions.argmax()), ("lowest", exp.predictions.argmin())]:
        page.locator(f"#{chips} button").first.press("Enter")
        assert page.inner_text("#row-title") == f"Row H-{1400 + row}"


def test_a_band_s_importance_is_on_the_ranking_s_scale_and_a_link_keeps_it_open(open_report):
    exp = cq.explain("forest", X.assign(side=np.where(X.v3 > 0, "high", "low")), Y)
    page = open_report(exp)
    for menu, choice in [("feature", "v1"), ("show", "Importance"), ("across", "side")]:
        page.select_option(f"#{menu}", label=choice)
    page.check("#band-box input")
    page.reload()
    high = X.v3.to_numpy() > 0
    expected = rise(exp.baseline_loss[high].mean(), exp.values[high, 0].mean())
    assert page.locator("#bands").is_visible()
    assert float(page.locator("#bands td").nth(1).inner_text()) == pytest.approx(
        expected, abs=0.001
    )


def test_the_commonest_levels_are_never_among_the_others(open_report):
    sizes = [150, 100] + [10] * 15
    town = np.repeat([f"town {k}" for k in range(17)], sizes)
    price = 9.0 * (np.arange(400) >= 250) * X.v1 + X.v2
    page = open_report(cq.explain("boosting", X.assign(town=town), price))
    page.select_option("#across", label="town")
    assert {"town 0", "town 1", "other"} <= set(page.locator("#scatter .tick").all_text_contents())
