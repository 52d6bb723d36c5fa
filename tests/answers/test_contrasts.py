import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cliqueml as cq
from cliqueml._stats.means import Design, mean_interval
from tests.samples import mixed


@pytest.fixture(scope="module")
def exp():
    return cq.explain("linear", *mixed(200), sample_weight=np.arange(200) % 3)


def test_the_ratio_compares_weighted_mean_sizes(exp):
    size, weights, upper = exp.to_frame().flag.abs(), np.arange(200) % 3, exp.data["count"] > 2
    means = [np.average(size[side], weights=weights[side]) for side in (~upper, upper)]
    result = exp.contrast("flag", "count", 2)
    assert list(result.table.index) == ["count ≤ 2", "count > 2"]
    assert list(result.table.n) == [(~upper).sum(), upper.sum()]
    assert list(result.table.mean_abs) == pytest.approx(means)
    assert result.interval[0] < result.ratio == pytest.approx(max(means) / min(means))
    assert exp.contrast("flag", upper).ratio == result.ratio
    assert "95% interval" in repr(result)


def test_levels_dates_and_gaps_are_sides(exp):
    assert list(exp.contrast("flag", "town").table.index) == [
        "Aix",
        "Bonn",
        "Cork",
        "Delft",
        "missing",
    ]
    assert list(exp.contrast("flag", "town", ["Aix", "Cork"]).table.index) == [
        "other",
        "Aix, Cork",
        "missing",
    ]
    assert (
        exp.contrast("flag", "when", "2024-06-01").table.n.iloc[1]
        == (exp.data.when > "2024-06-01").sum()
    )
    assert list(exp.contrast("flag", "target").table.n) == [100, 100]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("flg", "count"), "Did you mean 'flag'"),
        (("flag", "count", 99), "one side"),
        (("flag", "count", "a"), "one value"),
        (("flag", "town", "Ely"), "no level 'Ely'"),
        (("flag", [1, 2]), "200 rows"),
    ],
)
def test_bad_contrasts_are_refused(exp, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        exp.contrast(*arguments)


def test_without_skew_the_interval_is_student_s():
    x = np.array([-3.0, -1, 0, 1, 3]) + 5
    _, low, high = mean_interval(x[:, None], Design(np.ones(5)))
    assert (low[0], high[0]) == pytest.approx(stats.ttest_1samp(x, 0).confidence_interval())


def test_intervals_cover_a_skewed_mean():
    samples = np.random.default_rng(0).exponential(size=(100, 2000))
    _, low, high = mean_interval(samples, Design(np.ones(100)))
    assert np.mean(high < 1) == pytest.approx(0.025, abs=0.012)
    assert np.mean(low > 1) == pytest.approx(0.025, abs=0.012)


def test_the_display_is_useful_and_escaped():
    X, y = cq.datasets.and_gate()
    exp = cq.explain("linear", X.rename(columns={"v1": "<b>"}), y)
    assert all(
        text in repr(exp)
        for text in ("400 rows", "classification", "inferred", "AUC", "accuracy", "<b>")
    )
    assert "&lt;b&gt;" in exp._repr_html_()
    assert isinstance(exp.summary(by="target").loc[1], pd.DataFrame)
