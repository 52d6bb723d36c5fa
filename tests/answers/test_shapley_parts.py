"""Shapley values reach every door, and what is shown of them adds up in the reader's units."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge

import cliqueml as cq
from cliqueml._cli import main
from tests.answers.test_ties import SET, houses, price
from tests.samples import assert_close, needs

pytestmark = pytest.mark.filterwarnings("ignore::cliqueml.CliqueWarning")
X, Y = houses()
IS_DEAR = Y.median() < Y
THIRD = pd.qcut(Y, 3, labels=False)
BOOSTER = GradientBoostingClassifier(n_estimators=20, random_state=0)


def bars_of(ax):
    """Give the start and the end of each bar, and the figures beside them as numbers."""
    spans = np.array([(bar.get_x(), bar.get_x() + bar.get_width()) for bar in ax.patches])
    texts = [one.get_text().replace("\N{MINUS SIGN}", "-").replace(",", "") for one in ax.texts]
    return spans, [float(re.search(r"[-+]?[\d.]+", text)[0]) for text in texts]


@pytest.mark.parametrize(
    ("model", "y", "options", "factor"),
    [
        (Ridge(), Y, {}, 1),
        (BOOSTER, IS_DEAR, {}, 100),
        (BOOSTER, IS_DEAR, {"repeats": 2, "scale": "link", "output": False}, 100),
        (BOOSTER, THIRD, {}, 100),
        (BOOSTER, THIRD, {"output": (0, 2)}, 100),
        (BOOSTER, IS_DEAR, {"features": ["age"]}, 100),
    ],
)
@pytest.mark.parametrize("k", [1, 10])
def test_the_bars_lead_from_the_typical_prediction_to_the_rows(model, y, options, factor, k):
    exp = cq.explain(model, X, y, shapley=True, cv=2, **options)
    spans, (start, *steps, end) = bars_of(cq.plot.waterfall(exp, 17, k))
    np.testing.assert_allclose(spans[1:, 0], spans[:-1, 1])
    assert spans[-1, 1] == pytest.approx(factor * exp.top(17).attrs["prediction"])
    np.testing.assert_allclose([start, end], [spans[0, 0], spans[-1, 1]], atol=0.51)
    np.testing.assert_allclose(steps, np.diff(spans)[:, 0], atol=0.51)


def test_the_typical_chance_is_that_of_the_mean_score():
    for y, link in ((IS_DEAR, expit), (THIRD, lambda scores: softmax(scores)[2])):
        model = BOOSTER.fit(X, y)
        exp = cq.explain_fitted(model, X, y, shapley=True, output=y.max())
        spans, _ = bars_of(cq.plot.waterfall(exp, 3))
        assert spans[0, 0] == pytest.approx(100 * link(model.decision_function(X).mean(axis=0)))


def test_a_survival_row_adds_up_in_time():
    needs("sksurv")
    outcome = pd.DataFrame({"days": Y.clip(1), "died": np.arange(len(Y)) % 4 > 0})
    for preset in ("linear", "forest", "boosting"):
        exp = cq.explain(preset, X[:80], outcome[:80], task="survival", shapley=True, cv=2)
        assert exp.settings["shapley"] == "exact"
        result = exp._result
        parts = exp.shapley.sum(axis=1) * result.shapley_factor
        assert_close(result.typical_prediction + parts, result.followed_prediction, 1e-6)
        assert set(exp.reasons(1).sentence.str.contains("raises the mean survival time")) == {True}


def test_a_set_is_the_sum_of_its_members():
    exp = cq.explain(Ridge(), X, Y, shapley=True)
    members = exp.to_frame("shapley")[["area", "first", "second"]].sum(axis=1)
    assert_close(exp.together.shapley[:, 0], members)
    assert_close(exp.together.base_value + members, exp.predictions)
    labels = [one.get_text() for one in cq.plot.waterfall(exp, 0).get_yticklabels()]
    assert f"area = {X.area[0]:,} (+2 tied)" in labels
    assert len(labels) == 5


def test_reasons_are_ranked_and_worded_by_the_parts():
    exp = cq.explain(BOOSTER, X, IS_DEAR, shapley=True)
    i = int(exp.predictions[:, 1].argmax())
    found = exp[i].reasons(k=9)
    assert found.feature[0] == SET
    assert found.shapley.is_monotonic_decreasing
    assert found.shapley[0] == pytest.approx(exp.together.shapley[i, 0])
    points = [float(re.search(r"by ([\d.]+) point", one)[1]) for one in found.sentence]
    spans, _ = bars_of(cq.plot.waterfall(exp, i))
    np.testing.assert_allclose(points, [one for one in np.diff(spans)[:, 0] if one > 0], rtol=0.05)
    assert "shapley" not in cq.explain(BOOSTER, X, IS_DEAR).reasons()


def test_they_are_saved_selected_and_plotted():
    exp = cq.explain(BOOSTER, X, IS_DEAR, shapley=True, pairs=1, cv=2)
    loaded = cq.load(exp.save("a.clique"))
    np.testing.assert_array_equal(loaded[5:9].shapley, exp.shapley[5:9])
    np.testing.assert_array_equal(loaded.base_value, exp.base_value)
    pd.testing.assert_frame_equal(loaded.reasons(), exp.reasons())
    assert loaded.pairs.shapley is exp.pairs.shapley is None
    for plot in (cq.plot.ranking, cq.plot.beeswarm):
        assert "Shapley value in the log-odds of" in plot(exp, what="shapley").get_xlabel()
    assert len(cq.plot.heatmap(exp, what="shapley").images) == 1


def test_without_them_the_error_says_how_to_get_them():
    exp = cq.explain(Ridge(), X, Y)
    assert exp.shapley is exp.base_value is None
    for call in (lambda: exp.to_frame("shapley"), lambda: cq.plot.waterfall(exp, 0)):
        with pytest.raises(ValueError, match="Explain again with shapley=True"):
            call()


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (GradientBoostingRegressor(n_estimators=9), Y),
        (BOOSTER, THIRD),
        (LogisticRegression(), IS_DEAR),
    ],
)
@pytest.mark.filterwarnings("ignore:lbfgs")
def test_an_explainer_and_its_pickle_give_the_values_of_explain_fitted(model, y):
    model.fit(X, y)
    explainer = cq.Explainer(model, X)
    expected = cq.explain_fitted(model, X[:9], reference=X, shapley=True)
    labelled = cq.explain_fitted(model, X[:9], y[:9], reference=X, shapley=True)
    for one in (explainer, pickle.loads(pickle.dumps(explainer))):
        assert_close(one.shapley(X[:9]), expected.shapley)
        assert_close(one.shapley(dict(X.iloc[4])), expected.shapley[4:5])
        assert_close(one.explain(X[:9], y[:9], shapley=True).shapley, labelled.shapley)
        assert one.explain(X[:9]).shapley is None
        classes = model.predict(X[:9]) if y is THIRD else ()
        assert_close(np.asarray(one.base_value)[classes], expected.base_value)
    with pytest.raises(ValueError, match="'age'"):
        explainer.shapley(dict(X.iloc[4]) | {"age": None})


def test_a_pickle_with_damaged_counts_is_refused():
    state = cq.Explainer(BOOSTER.fit(X, IS_DEAR), X).__getstate__()
    state["shapley"]["counts"][1] += 1
    with pytest.raises(ValueError, match="no longer gives the answers"):
        cq.Explainer.__new__(cq.Explainer).__setstate__(state)


def test_a_pickle_keeps_no_rows_to_sample_from():
    explainer = cq.Explainer(price, X)
    assert_close(explainer.shapley(X[:5]).sum(axis=1) + explainer.base_value, price(X[:5]))
    assert explainer.base_value == pytest.approx(price(X).mean())
    loaded = pickle.loads(pickle.dumps(explainer))
    assert_close(loaded.effects(X[:5]), explainer.effects(X[:5]))
    for call in (lambda: loaded.shapley(X[:5]), lambda: loaded.base_value):
        with pytest.raises(ValueError, match="Prepare it again"):
            call()


@pytest.mark.parametrize("engine", ["auto", "predict"])
@pytest.mark.parametrize("reference", [None, X[:200]])
def test_a_stream_writes_them_and_does_not_mix_runs(engine, reference):
    model = BOOSTER.fit(X, IS_DEAR)
    X.assign(y=IS_DEAR)[:150].to_parquet("rows.parquet")
    options = {"reference": reference, "engine": engine}
    folder = cq.explain_dataset(model, "rows.parquet", "out", target="y", shapley=True, **options)
    expected = cq.explain_fitted(model, X[:150], shapley=True, **options)
    found = pd.read_parquet(folder / "_shapley")
    assert_close(found[list(X)], expected.shapley)
    assert_close(found.base_value, expected.base_value)
    assert_close(cq.load(folder / "_sample.clique").shapley, expected.shapley)
    with pytest.raises(ValueError, match="different choice of shapley"):
        cq.explain_dataset(model, "rows.parquet", "out", target="y", **options)


@pytest.mark.parametrize(
    ("flags", "way"),
    [
        (["--preset=boosting"], "exact"),
        (["--preset=linear"], "exact"),
        (["--preset=linear", "--no-shapley"], None),
        (["--preset=linear", "--engine=predict"], None),
        (["--preset=linear", "--engine=predict", "--shapley"], "sampled"),
    ],
)
def test_the_command_turns_them_on_where_they_are_exact(flags, way):
    X.assign(price=Y)[:100].to_csv("houses.csv", index=False)
    assert main(["explain", "houses.csv", "--target=price", "--out=out", "--cv=2", *flags]) == 0
    exp = cq.load("out/explanation.clique")
    assert exp.settings.get("shapley") == way
    assert Path("out/shapley.csv").exists() == bool(way)
    if way:
        assert_close(pd.read_csv("out/shapley.csv", index_col=0).sum(axis=1), exp.predictions)
