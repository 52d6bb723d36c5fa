import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import TimeSeriesSplit

import cliqueml as cq

RNG = np.random.default_rng(0)
DAYS = pd.date_range("2020-01-01", periods=90, name="day")
X = pd.DataFrame(RNG.normal(size=(90, 3)), DAYS, ["small", "large", "none"])
Y = (X.small + 3 * X.large + RNG.normal(size=90) / 2).rename("sales")
pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning", "error::RuntimeWarning", "ignore::cliqueml.CliqueWarning"
)


@pytest.fixture(autouse=True)
def _closed():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def exp():
    """January only trains."""
    return cq.explain(Ridge(), X, Y, cv=TimeSeriesSplit(2, test_size=29, gap=1))


def fitted(rows, y=None, **options):
    return cq.explain_fitted(lambda rows: 2 * rows.large, rows, y, features=["large"], **options)


def heights(ax):
    return [line.get_ydata() for line in ax.lines]


def test_it_draws_the_truth_the_predictions_and_the_largest_effects_in_order_of_time(exp):
    ax = cq.plot.timeline(exp[RNG.permutation(90)], k=2)
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), DAYS)
    np.testing.assert_array_equal(heights(ax), [Y, exp.predictions])
    strips = ax.figure.axes[1:]
    assert [one.get_legend().get_title().get_text() for one in strips] == ["large", "small"]
    np.testing.assert_array_equal([heights(one)[0] for one in strips], exp.effects.T[[1, 0]])
    assert strips[0].get_ylim() == strips[1].get_ylim()
    assert ax.get_legend().get_texts()[-1].get_text() == "never held out"
    assert ax.get_title("right") == "2 of 3 features"


def test_it_stays_within_the_callers_axes(exp):
    figure = plt.figure()
    ax = figure.add_axes((0.1, 0.2, 0.3, 0.6))
    assert cq.plot.timeline(exp, ax=ax, k=1) is ax
    top, bottom = (one.get_position() for one in figure.axes)
    assert (top.x0, top.x1, bottom.y0, top.y1) == pytest.approx((0.1, 0.4, 0.2, 0.8))


def test_rows_of_one_time_are_averaged_with_their_weights():
    weights = np.tile([1, 3, 0], 30)
    ax = cq.plot.timeline(fitted(X, Y, sample_weight=weights), np.arange(90) // 3)
    means = [np.reshape(one.to_numpy(), (30, 3)) @ [0.25, 0.75, 0] for one in (Y, 2 * X.large)]
    np.testing.assert_allclose(heights(ax), means)
    assert ax.get_title("right") == "means over the rows of each time; 60 of 90 rows"


def test_a_points_truth_comes_from_the_rows_that_it_predicts(exp):
    truth, prediction = heights(cq.plot.timeline(exp, DAYS.to_period("M"), k=1))
    assert truth[:2] == pytest.approx([Y["2020-01"].mean(), Y["2020-02-02":"2020-02-29"].mean()])
    assert prediction[1] == pytest.approx(exp.predictions[32:60].mean())


def test_a_long_series_is_drawn_as_means():
    rows = pd.DataFrame({"large": np.arange(3000.0)})
    ax = cq.plot.timeline(fitted(rows))
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), np.arange(2, 3000, 5)[:, None] * [1, 2])
    assert ax.get_title("right") == "means over 5 times"


def test_dates_are_shown_in_their_own_zone():
    hours = pd.date_range("2020-06-01 09:00", periods=6, freq="h", tz="Asia/Tokyo")
    below = cq.plot.timeline(fitted(X[:6].set_axis(hours))).figure.axes[-1]
    assert below.get_xticklabels()[0].get_text() == "09:00"
    assert below.get_xlabel() == "Time (Asia/Tokyo)"


def test_it_finds_the_dates_in_a_column_or_a_level():
    rows = X.reset_index()
    panel = rows.assign(shop="a").set_index(["shop", "day"])
    for given, time in [(rows, None), (panel, None), (panel, "day")]:
        ax = cq.plot.timeline(fitted(given), time)
        np.testing.assert_array_equal(ax.lines[0].get_xdata(), DAYS)
    with pytest.raises(ValueError, match="'day', 'due' hold dates. Pass one as time="):
        cq.plot.timeline(fitted(rows.assign(due=DAYS)))
    with pytest.raises(TypeError, match="needs dates or numbers; got '2020-01-01'"):
        cq.plot.timeline(fitted(X), DAYS.astype(str))


def test_the_truth_is_that_of_the_followed_output():
    thirds = pd.qcut(Y, 3, labels=list("abc"))
    model = LogisticRegression().fit(X, thirds)
    ax = cq.plot.timeline(cq.explain_fitted(model, X, thirds, output="b", scale="link"), k=1)
    np.testing.assert_allclose(heights(ax), [thirds == "b", model.predict_proba(X)[:, 1]])
    assert len(cq.plot.timeline(cq.explain_fitted(model, X, thirds), k=1).lines) == 1
    both = pd.DataFrame({"sales": Y, "costs": -Y})
    ax = cq.plot.timeline(cq.explain_fitted(Ridge().fit(X, both), X, both, output="costs"), k=1)
    np.testing.assert_array_equal(heights(ax)[0], -Y)


@pytest.mark.parametrize(
    "ask",
    [
        lambda exp: exp.top(0),
        lambda exp: cq.plot.row(exp, 0),
        lambda exp: exp.contrast("large", by="small"),
        lambda exp: cq.compare(exp, exp),
        lambda exp: cq.report(exp, "report.html"),
        cq.plot.timeline,
    ],
)
def test_rows_that_were_never_held_out_say_so(exp, ask):
    with pytest.raises(ValueError, match="never held out.*fold >= 0"):
        ask(exp.loc["2020-01"])


def test_such_rows_make_no_claim_about_the_model(exp):
    january = exp.loc["2020-01"]
    assert "The selected rows were never held out" in repr(january)
    assert "No feature" not in repr(january)
    with pytest.warns(cq.CliqueWarning, match="never held out"):
        assert january.reasons().empty
    pd.testing.assert_frame_equal(exp.reasons(), exp[exp.fold >= 0].reasons())
