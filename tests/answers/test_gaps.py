"""The gap in mean prediction between two groups, its parts and the remainder."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

import cliqueml as cq
from cliqueml._cli import main

RNG = np.random.default_rng(0)
IN_B = np.arange(400) % 2 == 1
X = pd.DataFrame(RNG.normal(size=(400, 3)) + np.outer(IN_B, [1, 1, 0]), columns=["u", "v", "w"])
Y = (2 * X.u - X.v + RNG.normal(size=400)).rename("price")
NAMES = ("<old> $1$", "new")


def additive(X):
    return 2 * X.u - X.v + 0.1 * X.w**2


def explained(model=additive, rows=X, y=None, **options):
    return cq.explain_fitted(model, rows, y, **{"reference": X, "n_grid": 8} | options)


def split(exp, **options):
    return cq.compare(exp[~IN_B], exp[IN_B], **{"what": "prediction"} | options)


def gap_in(values, weights=None):
    weights = np.ones(400) if weights is None else weights
    return np.average(values, 0, weights * IN_B) - np.average(values, 0, weights * ~IN_B)


def test_the_parts_of_an_additive_model_add_up():
    weights = np.linspace(1, 5, 400)
    found = split(explained(y=Y, sample_weight=weights))
    assert found.difference == pytest.approx(gap_in(additive(X), weights))
    assert found.table.difference["v"] == pytest.approx(-gap_in(X.v, weights))
    assert found.remainder == pytest.approx(0, abs=1e-12)
    assert "no single feature carries, is 0." in repr(found)


def test_an_interaction_is_left_in_the_remainder():
    product = X.u * X.v
    found = split(explained(lambda X: X.u * X.v, grid="all"))
    rest = gap_in(product - (X.u - X.u.mean()) * X.v - (X.v - X.v.mean()) * X.u)
    assert found.remainder == pytest.approx(rest)
    assert f"carries, is {rest:+.3g}." in repr(found)
    welch = stats.ttest_ind(product[IN_B], product[~IN_B], equal_var=False)
    assert found.interval == pytest.approx(tuple(welch.confidence_interval()))


def test_log_odds_add_up_and_class_weights_are_left_out():
    model = LogisticRegression(class_weight="balanced").fit(X, Y > 2)
    on_link, plain = (explained(model, y=Y > 2, scale=scale) for scale in ("link", "response"))
    assert split(on_link).difference == pytest.approx(gap_in(model.decision_function(X)))
    assert split(on_link).remainder == pytest.approx(0, abs=1e-9)
    chance = gap_in(model.predict_proba(X)[:, 1])
    assert split(plain).difference == pytest.approx(chance)
    assert f"a difference of {100 * chance:.3g} " in repr(split(plain))
    assert "without the class weights" in repr(split(plain))
    assert "use class weights" not in repr(split(plain))
    with pytest.raises(ValueError, match=r"the log-odds of price = True and the chance of"):
        cq.compare(on_link[IN_B], plain[~IN_B], what="prediction")


def test_neither_y_nor_the_loss_matters():
    expected = split(explained(), what="loss")
    first = explained(rows=X[~IN_B], y=Y[~IN_B], loss="absolute_error")
    for y in (None, Y[IN_B]):
        found = cq.compare(first, explained(rows=X[IN_B], y=y), what="prediction")
        pd.testing.assert_frame_equal(found.table, expected.table)
        assert found.interval == pytest.approx(expected.interval)


@pytest.mark.parametrize("gap", [0, 0.25])
def test_parts_that_cancel_are_named_without_shares(gap, tmp_path):
    slope = (gap_in(X.u) - gap) / gap_in(X.v)
    rows = X.assign(v=X.v * slope)
    many = pd.concat([rows] * 4, ignore_index=True)
    exp = explained(lambda X: X.u - X.v, many)
    found = cq.compare(exp[::2], exp[1::2], what="prediction", names=NAMES)
    assert (found.interval[0] > 0) == bool(gap)
    assert list(found.table)[:2] == ["a", "b"]
    page = cq.report(found, tmp_path / "gap.html").read_text("utf-8")
    for text in (repr(found), page):
        assert f"u raises the prediction for new by {gap_in(X.u):.3g}, compared" in text
        assert f"v lowers the prediction for new by {gap_in(X.u) - gap:.3g}, compared" in text
        means = map(
            float, re.search(r"u raises .*?averages (\S+) for new, and (\S+) for", text).groups()
        )
        assert list(means) == pytest.approx([X.u[IN_B].mean(), X.u[~IN_B].mean()], abs=1e-3)
        assert "These largely cancel." in text
    assert "share" not in repr(found)
    assert "<old>" not in page
    ax = cq.plot.comparison(found)
    labels = [label.get_text() for label in ax.get_yticklabels()]
    widths = dict(zip(labels, (bar.get_width() for bar in ax.patches), strict=True))
    parts = {"u": gap_in(X.u), "v": gap - gap_in(X.u), "w": 0}
    assert widths == pytest.approx(parts | {"Remainder": 0, "Whole difference": gap})
    assert r"<old> \$1\$" in ax.get_xlabel().replace("\n", " ")


def test_a_group_on_both_sides_is_one_draw():
    people = np.arange(400) // 2
    rows = X.assign(u=X.u + 5 * np.sin(people))
    predictions = additive(rows)
    paired = stats.ttest_rel(predictions[IN_B], predictions[~IN_B]).confidence_interval()
    assert split(explained(rows=rows, groups=people)).interval == pytest.approx(tuple(paired))


def test_the_remainder_of_a_loss_is_what_the_shares_leave():
    found = cq.compare(explained(y=Y), explained(lambda X: X.u, y=Y), names=("full", "plain"))
    assert found.remainder == pytest.approx(found.difference * (1 - found.table.share_of_gap.sum()))
    assert "Model full is better" in repr(found)


def test_a_shift_between_two_models_is_the_remainder():
    shifted = explained(lambda X: additive(X) + 3, y=Y + 1)
    found = cq.compare(explained(y=Y), shifted, what="prediction")
    assert found.paired
    assert (found.difference, found.remainder) == pytest.approx((3, 3))


def test_what_cannot_be_compared_is_refused():
    classes = pd.qcut(Y, 3, labels=False)
    model = LogisticRegression().fit(X, classes)
    with pytest.raises(ValueError, match="output= set to one of 0, 1, 2"):
        split(explained(model, y=classes))
    with pytest.raises(ValueError, match="class 0 and the chance of class 2"):
        cq.compare(explained(model, output=0), explained(model, output=2))
    old = Path(__file__).parent.parent / "result" / "version-1.clique"
    with pytest.raises(ValueError, match="kept no effects"):
        cq.compare(old, old, what="prediction")
    assert cq.compare(old, old).remainder == 0
    exp = explained()
    with pytest.raises(ValueError, match="what must be"):
        split(exp, what="effects")
    for names in ("ab", ["x"], ["x", "x"], ["x", " "], {"x", "y"}):
        with pytest.raises(ValueError, match="two different names"):
            split(exp, names=names)


def test_the_command_takes_what_and_names(capsys):
    exp = explained(y=Y)
    files = [str(exp[rows].save(f"{k}.clique")) for k, rows in enumerate([~IN_B, IN_B])]
    assert main(["compare", *files, "--what", "prediction", "--names", *NAMES, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["what"], found["names"]) == ("prediction", [*NAMES])
    assert found["difference"] == pytest.approx(gap_in(additive(X)))
    assert found["interval"] == pytest.approx(split(exp).interval)
    assert found["remainder"] == pytest.approx(0, abs=1e-12)


def test_only_selections_from_one_run_share_their_groups():
    sites = np.arange(400) // 10
    first, second = (explained(rows=X + sites[:, None] / 10 + k, groups=sites) for k in (0, 0.1))
    apart = cq.compare(first[~IN_B], second[IN_B], what="prediction")
    sides = (
        explained(rows=run.data[side], groups=sites[side])
        for run, side in [(first, ~IN_B), (second, IN_B)]
    )
    assert apart.interval == pytest.approx(cq.compare(*sides, what="prediction").interval)
    saved = [cq.load(first[side].save(f"{k}.clique")) for k, side in enumerate([~IN_B, IN_B])]
    together = cq.compare(*saved, what="prediction")
    assert together.interval == pytest.approx(split(first).interval)
    assert np.ptp(together.interval) < 0.9 * np.ptp(apart.interval)


def test_a_comparison_says_that_its_rows_are_weighted():
    assert "Rows count by their weights." in repr(split(explained(sample_weight=1 + X.w.abs())))
    assert "weight" not in repr(split(explained()))


def test_groups_are_told_apart_by_a_level_or_by_missing_values():
    rows = pd.DataFrame({"job": ["fixed"] * 70 + ["temp"] * 30 + ["fixed"] * 20 + ["temp"] * 80})
    rows["pay"] = np.where(rows.index % 2 * (rows.index >= 100), np.nan, 1.0)
    exp = cq.explain_fitted(
        lambda X: 1.0 * (X.job == "temp") + X.pay.isna(), rows, task="regression"
    )
    text = repr(cq.compare(exp[:100], exp[100:], what="prediction", names=("old", "new")))
    assert "It is temp in 80% of new, and in 30% of old." in text
    assert "It is missing in 50% of new, and in 0% of old." in text
