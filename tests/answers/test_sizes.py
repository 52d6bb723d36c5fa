"""Printed sizes, against the same figures worked out from the model's predictions."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import cliqueml as cq
from cliqueml._answers.output_scale import effect_scale
from tests.samples import rough, shown

pytestmark = pytest.mark.filterwarnings("ignore::cliqueml.CliqueWarning")

RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.integers(0, 5, 600) * 1.0, "b": RNG.integers(0, 2, 600) * 1.0})
WEIGHTS = RNG.uniform(0.5, 2, 600)
NOISE = RNG.normal(size=600) * np.where(X.b, 20_000, 5000)


def price(rows):
    return 30_000 * rows.a * (1 + rows.b)


def chance(rows):
    risk = 0.01 + 0.02 * rows.a.to_numpy()
    return np.column_stack([1 - risk, risk])


Y = (price(X) + NOISE).rename("price")
RARE = pd.Series(RNG.random(600) < chance(X)[:, 1], name="Class").astype(int)


def explained(model=price, y=Y, **options):
    return cq.explain_fitted(model, X, y, grid="all", **options)


def root(squares, weights=None):
    return np.sqrt(np.average(squares, weights=weights))


def swapped_squares(model, y):
    """Give each row's mean squared miss over all rows' values of a."""
    shares = X.a.value_counts(normalize=True)
    return sum(share * (y - model(X.assign(a=a))) ** 2 for a, share in shares.items())


def page(result):
    return cq.report(result, "report.html", include_rows=False).read_text("utf-8")


def everywhere(exp):
    return [repr(exp), exp._repr_html_(), shown(exp), page(exp)]


def test_sizes_are_in_the_targets_units():
    exp = explained(sample_weight=WEIGHTS)
    error = root(NOISE**2, WEIGHTS)
    without = root(swapped_squares(price, Y), WEIGHTS)
    guess = root((Y - np.average(Y, weights=WEIGHTS)) ** 2, WEIGHTS)
    for text in everywhere(exp):
        assert (
            f"typical error is {rough(error)}. The best constant guess gives {rough(guess)}" in text
        )
        assert f"from {rough(error)} to {rough(without)}" in text
        assert f"+{without - error:,.0f}" in text
        assert not re.search(r"\d,\d{3},\d{3}|\de\+\d", text)
    ax = cq.plot.ranking(exp)
    assert ax.patches[0].get_width() == pytest.approx(without - error)


def test_the_interval_of_a_rise_agrees_with_the_bootstrap():
    before = NOISE**2
    after = swapped_squares(price, Y).to_numpy()
    draws = np.random.default_rng(1).integers(0, 600, (2000, 600))
    rises = np.sqrt(after[draws].mean(axis=1)) - np.sqrt(before[draws].mean(axis=1))
    ends = re.search(r"\na .* ([\d,]+) to ([\d,]+)", repr(explained())).groups()
    found = [float(end.replace(",", "")) for end in ends]
    assert found == pytest.approx(np.quantile(rises, [0.025, 0.975]), abs=0.3 * rises.std())


def test_absolute_error_and_unlabelled_rows():
    assert f"average error is {rough(np.abs(NOISE).mean())}" in repr(
        explained(loss="absolute_error")
    )
    change = root(swapped_squares(price, price(X)))
    assert re.search(rf"\na +{change:,.0f} ", repr(explained(y=None)))


def test_a_ratio_of_errors_is_that_of_the_typical_errors():
    found = explained().errors().iloc[0]
    there, elsewhere = np.sqrt([found.loss_inside, found.loss_outside])
    assert there / elsewhere == pytest.approx(4, rel=0.2)
    assert found.sentence.startswith(
        f"The typical error is {there / elsewhere:.1f}× as large where "
    )
    assert f"It is {rough(there)} there and {rough(elsewhere)} elsewhere" in found.sentence
    assert "nois" not in found.sentence


def test_contrasts_and_comparisons():
    exp = explained()
    side = X.b == 1
    error = root(NOISE[side] ** 2)
    without = root(swapped_squares(price, Y)[side])
    line = rf"{error:,.0f} +{without:,.0f} +\+{without - error:,.0f}"
    assert re.search(line, repr(exp.contrast("a", "b")))

    def plain(rows):
        return 45_000 * rows.a

    comparison = cq.compare(explained(plain), exp, names=("old", "new"))
    a = root((Y - plain(X)) ** 2)
    b = root(NOISE**2)
    for text in (repr(comparison), page(comparison)):
        assert f"{rough(a)} for old and {rough(b)} for new." in text
        assert f"a difference of {rough(abs(b - a))}" in text
        assert f"{root(swapped_squares(plain, Y)) - a:,.0f}" in text
        assert not re.search(r"\d,\d{3},\d{3}|\de\+\d", text)


def test_a_rare_class_is_named_and_scored_by_auc():
    exp = explained(chance, RARE, sample_weight=WEIGHTS, task="classification")
    risk = chance(X)[:, 1]
    auc = roc_auc_score(RARE, risk, sample_weight=WEIGHTS)
    for text in everywhere(exp):
        assert f"AUC is {auc:.3f}, where guessing gives 0.5" in text
        assert f"chances is {100 * root((RARE - risk) ** 2, WEIGHTS):.3g} points" in text
        assert "accuracy" not in text
    assert exp.settings["score"]["metric"] == "accuracy"


def test_one_row_has_its_miss_and_no_interval():
    text = repr(explained()[8])
    assert f"typical error is {rough(abs(NOISE[8]))}" in text
    assert "nan" not in text


@pytest.mark.parametrize(
    ("column", "unit"),
    [("survival_days", "days"), ("futime", "units of futime"), (0, "units of time")],
)
def test_survival_time_is_named_after_its_column(column, unit):
    result = explained()._result
    run = replace(result.run, scale="survival", output=2013.0, outputs=[90, 2013.0])
    target = pd.DataFrame({column: Y, "event": 1})
    name = effect_scale(replace(result, run=run, target=target)).name()
    assert name == f"the mean survival time (counted between 90 and 2,013 {unit})"


def test_an_unused_feature_adds_exactly_nothing():
    for seed in range(4):
        y = X.a + np.random.default_rng(seed).normal(size=600)
        exp = cq.explain_fitted(lambda X: X.a, X, y, sample_weight=WEIGHTS)
        assert re.search(r"\nb +[\d.]+ +0 +0 to 0 ", str(exp))
