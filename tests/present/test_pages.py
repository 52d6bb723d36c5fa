import base64
import html
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import cliqueml as cq
from cliqueml._cli import main
from cliqueml._present.report.formats import Format
from tests.samples import needs, real_data, rough

X, Y = cq.datasets.interaction()
PRICE = (200_000 + 50_000 * (X.v1 + Y)).rename("price")


def sections(result, **options):
    """Give the text of each section of a report."""
    path = result if isinstance(result, Path) else cq.report(result, "report.html", **options)
    found = re.findall(r'<section id="(\w+)"(.*?)</section>', path.read_text("utf-8"), re.S)
    return {
        name: " ".join(html.unescape(re.sub("<.*?>", " ", body)).split()) for name, body in found
    }


def typical_error(exp, rows=slice(None)):
    return np.sqrt(exp.baseline_loss[rows].mean())


@pytest.mark.parametrize(
    ("unit", "form"), [("$", "${:,.0f}"), ("US$", "US${:,.0f}"), ("<kg>", "{:,.0f} <kg>")]
)
def test_sizes_have_the_unit_and_none_is_squared(unit, form):
    exp = cq.explain("linear", X, PRICE)
    page = sections(exp, unit=unit)
    assert f"typical error is {form.format(float(f'{typical_error(exp):.3g}'))}" in page["findings"]
    assert f"by {form.format(float(f'{exp.summary().change.iloc[0]:.3g}'))}." in page["findings"]
    assert not re.search(r"\d,\d{3},\d{3}|\de\+", " ".join(page.values()))
    assert "unit" not in exp.settings


def test_a_unit_is_refused_where_there_is_none():
    with pytest.raises(ValueError, match="unit= is for a numeric target"):
        cq.report(cq.explain("linear", X, Y > 0), "report.html", unit="$")
    with pytest.raises(ValueError, match="unit= must be text"):
        cq.report(cq.explain("linear", X, Y), "report.html", unit=3)


def test_the_command_keeps_the_unit_and_no_flag_reaches_the_reader(capsys):
    table = X.assign(twin=X.v1 + X.v4 / 100, price=PRICE)
    pd.concat([table, table]).to_csv("data.csv", index=False)
    run = ["explain", "data.csv", "--preset=linear"]
    assert main([*run, "--target=price", "--unit=$", "--out=a"]) == 0
    assert "typical error is $" in capsys.readouterr().out
    assert main(["report", "a", "--out=again.html"]) == 0
    page = sections(Path("again.html"))
    assert page == sections(Path("a/report.html"))
    assert "collinear_sets" in page.pop("analyst")
    assert "twin is tied to v1 and v4." in page["ranking"]
    assert not re.search(r"--[a-z]|\w=['\w{]|collinear", " ".join(page.values()))

    assert main([*run, "--target=price", "--unit=€", "--out=b"]) == 0
    assert main(["compare", "a", "b"]) == 1
    assert "different units" in capsys.readouterr().err
    table.assign(price=Y > 0).to_csv("data.csv", index=False)
    assert main([*run, "--target=price", "--unit=$", "--out=c"]) == 0
    assert "--unit was not used" in capsys.readouterr().err


def test_survival_has_its_unit_of_time_and_speaks_of_risk():
    needs("sksurv")
    exp = cq.explain("linear", X, np.c_[100 * np.exp(Y), X.v4 > -0.5], task="survival")
    assert "unit=" in sections(exp)["analyst"]
    page = sections(exp, unit="days")
    assert re.search(r"between \S+ and \d+ days\) by [\d.]+ days", page["findings"])
    assert "less risk" in page["ranking"]
    assert "Time, in days" in page["errors"]


@pytest.mark.parametrize("seed", range(8))
def test_the_findings_name_only_features_that_the_table_calls_real(seed):
    rng = np.random.default_rng(seed)
    exp = cq.explain(
        "linear", X[:150], 0.35 * X.v1[:150] + 0.35 * X.v2[:150] + rng.normal(size=150)
    )
    tests = exp.significance()
    findings = sections(exp)["findings"].partition("Where does it matter?")[0]
    assert set(re.findall(r"v\d", findings)) == set(tests.index[tests.selected])


def test_a_comparison_names_the_rows_that_decide_it():
    rows = X.set_axis([f"house-{k}" for k in range(400)])
    price = PRICE.to_numpy()
    wild = np.argsort(-X.v4.to_numpy())[:5]

    def explained(function):
        return cq.explain_fitted(function, rows, price)

    old = explained(lambda rows: 2e5 + 4e4 * rows.v1 + 5e5 * (rows.v4 >= X.v4[wild].min()))
    new = explained(lambda rows: 2e5 + 5e4 * rows.v1)
    comparison = cq.compare(old, new, names=("old", "new"))
    page = sections(comparison, unit="$")
    assert set(re.findall(r"house-(\d+)", page["deciding"])) == set(map(str, wild))
    rest = [typical_error(exp, np.delete(np.arange(400), wild)) for exp in (old, new)]
    share = 1 - (rest[0] - rest[1]) / (typical_error(old) - typical_error(new))
    assert f"make {share:.0%} of the gap" in page["findings"]
    assert f"is ${rough(rest[0])} for old and ${rough(rest[1])} for new" in page["findings"]
    assert f"make {share:.0%} of the gap" in repr(comparison)
    assert "house-" not in " ".join(sections(comparison, include_rows=False).values())


def test_the_rows_that_decide_a_gap_between_groups_can_be_in_either():
    rows = X.assign(v1=(X.v1 + (X.index >= 200)).mask(X.index == 0, -40).mask(X.index == 399, 40))
    exp = cq.explain_fitted(lambda rows: rows.v1, rows, grid="all")
    page = sections(cq.compare(exp[:200], exp[200:], what="prediction"))
    assert re.search(r" 0 v1 = -40; .*? unknown -40 the first set", page["deciding"])
    assert re.search(r" 399 v1 = 40; .*? unknown 40 the second set", page["deciding"])


@pytest.mark.parametrize(
    ("cells", "texts"),
    [
        ([1913, 2005], ["1913", "2005"]),
        ([9500, 120_000], ["9,500", "120,000"]),
        ([0.1 + 0.2, 2], ["0.3", "2.0"]),
        ([-1 / 3, 2 / 3], ["−0.3333", "0.6667"]),
        ([1e-20, 3e-20], ["1.000e-20", "3.000e-20"]),
    ],
)
def test_a_column_has_one_format(cells, texts):
    assert list(map(Format.of_cells(np.array(cells, float)), cells)) == texts


def test_every_result_has_a_form_for_notebooks_in_which_names_stay_text():
    rows = X.rename(columns={"v1": "<b>$v1$"})
    exp = cq.explain("linear", rows, Y)
    results = [
        exp,
        cq.compare(exp[:200], exp[200:]),
        exp.contrast("v2", by="<b>$v1$"),
        cq.curves(lambda rows: rows.v2, rows, "<b>$v1$"),
    ]
    for result in results:
        page = result._repr_html_()
        assert "<table" in page
        assert "&lt;b&gt;$v1$" in page
        assert "<b>" not in page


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
    assert cq.report(exp, "report.html").stat().st_size < 1.2e6


def test_a_large_result_holds_a_labelled_sample_and_its_worst_rows():
    rows = np.random.default_rng(0).random((100_000, 50))
    y = rows.sum(axis=1)
    exp = cq.explain_fitted(DecisionTreeRegressor().fit(rows[:2000], y[:2000]), rows, y)
    page = cq.report(exp, "report.html").read_text(encoding="utf-8")
    assert len(page.encode()) < 10e6
    assert re.search(r"sample of [\d,]+ of 100,000", page)
    positions = json.loads(re.search('application/json">(.*?)</script>', page)[1])["positions"]
    assert exp.baseline_loss.argmax() in np.frombuffer(base64.b64decode(positions["bytes"]), "<f4")


def test_a_feature_with_twice_the_slope_matters_twice_as_much():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": rng.uniform(size=2000), "c": rng.integers(2, size=2000)})

    def function(rows):
        return 20 * rows.a * (1 + rows.c)

    exp = cq.explain_fitted(function, rows, function(rows) + rng.normal(0, 0.1, 2000))
    ratio = re.search(r"a matters ([\d.]+)× more where c is 1. There \1×", sections(exp)["regions"])
    assert float(ratio[1]) == pytest.approx(2, abs=0.15)
    assert f"a matters {ratio[1]}× more" in exp.regions("a").sentence[0]
    assert exp.regions("a").ratio[0] == pytest.approx(4, abs=0.6)


def test_a_selection_gets_no_bars_of_other_rows():
    rows = X.assign(c=(X.v3 > 0) * 1)
    exp = cq.explain_fitted(lambda rows: 10 * (rows.v1 + 2) * rows.c, rows)
    bars = r"rather than 0 raises the prediction by [\d.]+\. 1 \+"
    assert re.search(bars, sections(exp)["directions"])
    text = sections(exp[rows.v1 > 0.5])["directions"]
    assert "rather than 0 raises" in text
    assert not re.search(bars, text)


def test_a_comparison_tells_close_totals_apart_and_explains_no_unclear_gap():
    def explained(shift):
        return cq.explain_fitted(lambda rows: 2000 + rows.v1 + shift(rows), X)

    plain = explained(lambda rows: 0)
    findings = sections(cq.compare(plain, explained(lambda rows: 0.03)))["findings"]
    a, b = re.search(r"is ([\d,.]+) for the first model and ([\d,.]+) for", findings).groups()
    assert float(b.replace(",", "")) - float(a.replace(",", "")) == pytest.approx(0.03)
    assert "deciding" not in sections(
        cq.compare(plain, explained(lambda rows: rows.v4 - X.v4.mean() + 1e-3))
    )


def test_a_comparison_names_what_each_run_follows():
    classes = pd.cut(Y, 3, labels=["lo", "mid", "hi"]).astype(str).rename("k")
    a = cq.explain("linear", X, classes, output="hi")
    b = cq.explain("boosting", X, classes, output="lo", cv=2)
    assert (
        "k = hi for linear, and the chance of k = lo for boosting"
        in sections(cq.compare(a, b))["deciding"]
    )
