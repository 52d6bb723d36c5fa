"""Columns that move together are found, swept as one, and spoken of as one."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import cliqueml as cq
from cliqueml._cli import main

SET = "area (+2 tied)"


def houses(n=400, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"first": rng.integers(500, 2000, n), "second": rng.integers(1, 1500, n)})
    X = X.assign(area=X["first"] + X.second, age=rng.uniform(0, 80, n), noise=rng.normal(size=n))
    return X, price(X) + rng.normal(0, 5, n)


def price(X):
    """The second floor alone seems to lower it."""
    return 0.1 * X.area - 0.02 * X.second - 0.5 * X.age


def sets_of(X, **options):
    exp = cq.explain_fitted(lambda rows: np.zeros(len(rows)), X, **options)
    return exp.settings["collinear_sets"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("formula", "parts"),
    [
        (lambda X: X.a + X.b, "ab"),
        (lambda X: X.a + 2 * X.b - X.c, "abc"),
        (lambda X: X.a * X.b, "ab"),
        (lambda X: X.a / X.b, "ab"),
        (lambda X: 32 - 1.8 * X.a, "a"),
        (lambda X: X.a + X.e / 5, "a"),
        (lambda X: np.exp(X.a), "a"),
        (lambda X: pd.qcut(X.a, 8, labels=list("stuvwxyz")).astype(str), "a"),
        (lambda X: (X.a + X.b).mask(X.index % 10 == 0), "ab"),
    ],
)
def test_a_planted_tie_is_found_with_no_other_column(formula, parts, seed):
    X = pd.DataFrame(np.random.default_rng(seed).uniform(1, 9, (300, 5)), columns=list("abcde"))
    (found,) = sets_of(X.assign(new=formula(X)).drop(columns="e"))
    assert set(found) == {"new", *parts}


def test_columns_that_merely_correlate_or_share_a_wild_row_are_not_tied():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 6)) + 1.5 * rng.normal(size=(300, 1))
    X[0] = 1e6
    assert sets_of(X) == []
    assert cq.explain(Ridge(), X[1:], X[1:, 0]).together is None


def test_near_copies_do_not_chain():
    X = np.cumsum(np.random.default_rng(0).normal(size=(500, 12)) * [1, *[0.35] * 11], axis=1)
    found = sets_of(X)
    assert len(found) > 1
    for names in found:
        assert np.corrcoef(X[:, [int(name[1:]) for name in names]].T).min() > 0.88


def test_one_definition_also_groups_correlated_features_and_the_caller_wins():
    X, y = houses()
    grouped = cq.explain(Ridge(), X, y, feature_groups="correlated")
    assert grouped.feature_columns["first + second + area"] == ["area", "first", "second"]
    assert grouped.together is None
    assert sets_of(X, feature_groups={"floors": ["first", "second"]}) == []
    assert sets_of(X, grid="conditional") == []


@pytest.mark.parametrize("engine", ["trees", "predict"])
def test_a_set_is_one_more_feature_and_leaves_the_others_as_they_are(engine):
    X, y = houses(80)
    model = RandomForestRegressor(5, random_state=0).fit(*houses(seed=1))
    exp = cq.explain_fitted(model, X, y, grid="all", engine=engine)
    assert exp.together.feature_columns == {SET: ["area", "first", "second"]}
    assert exp.feature_names == list(X) == sorted(exp.summary().index, key=list(X).index)
    moved = np.array([model.predict(X.assign(**row[:3])) for _, row in X.iterrows()])
    own = model.predict(X)
    rises = np.square(moved - y.to_numpy()).mean(axis=0) - np.square(own - y)
    np.testing.assert_allclose(exp.together.values[:, 0], rises, atol=1e-8)
    np.testing.assert_allclose(exp.together.effects[:, 0], own - moved.mean(axis=0), atol=1e-9)
    apart = cq.explain_fitted(model, X, y, grid="all", feature_groups={"area": ["area"]})
    np.testing.assert_allclose(exp.values.sum(axis=1), apart.values.sum(axis=1), atol=1e-8)
    on_grid = cq.explain_fitted(model, X, y, engine=engine).together
    assert np.abs(on_grid.values[:, 0] - rises).sum() < 0.1 * np.abs(rises).sum()


@pytest.mark.parametrize("groups", [None, {"size": ["area", "first", "second"]}])
def test_the_what_if_of_a_set_or_a_group_is_true_of_the_model_and_keeps_the_tie(groups):
    X, y = houses()
    model = RandomForestRegressor(10, random_state=0).fit(*houses(seed=1))
    exp = cq.explain_fitted(model, X, y, feature_groups=groups)
    owner, name = (exp, "size") if groups else (exp.together, SET)
    line = owner.summary().loc[name]
    ends = [
        dict(zip(owner.feature_columns[name], one, strict=True))
        for one in (line.from_value, line.to_value)
    ]
    assert all(end["area"] == end["first"] + end["second"] for end in ends)
    assert [end["area"] for end in ends] == pytest.approx(
        list(X.area.quantile([0.25, 0.75])), rel=0.1
    )
    low, high = (model.predict(X.assign(**end)).mean() for end in ends)
    assert (line.direction, line.change) == ("up", pytest.approx(high - low))


def test_findings_reasons_and_the_report_speak_of_the_set(capsys):
    X, y = houses()
    exp = cq.explain_fitted(price, X, y)
    assert exp.summary().direction["second"] == "down"
    assert f"relies mainly on {SET}." in repr(exp)
    assert "area is tied to first and second." in repr(exp)
    assert "second:" not in repr(exp)
    reasons = pd.concat([exp.reasons(), exp.reasons(direction="down")])
    assert set(reasons.feature) == {SET, "age"}
    assert SET in cq.report(exp, "report.html").read_text()
    assert main(["show", str(exp.save("a.clique")), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["together"]["sets"] == [{"feature": SET, "columns": ["area", "first", "second"]}]


def test_sets_survive_saving_pickling_and_selecting():
    exp = cq.explain(Ridge(), *houses(), repeats=2, stability=True, pairs=2)
    for other in (cq.load(exp.save("a.clique")), pickle.loads(pickle.dumps(exp))):
        assert repr(other) == repr(exp)
        pd.testing.assert_frame_equal(other.together.summary(), exp.together.summary())
        np.testing.assert_array_equal(other.together.firm, exp.together.firm)
    np.testing.assert_array_equal(exp[5:9].together.stderr, exp.together.stderr[5:9])


def test_an_explainer_has_the_sets_and_its_pickle_has_no_real_row_of_them():
    X, y = houses()
    model = Ridge().fit(X, y)
    explainer = cq.Explainer(model, X)
    ((*_, points, _, _, _),) = explainer.__getstate__()["sets"]
    assert (points.area == points["first"] + points.second).all()
    assert points.merge(X).empty
    expected = cq.explain_fitted(model, X[:9], y[:9], reference=X).together.values
    for one in (explainer, pickle.loads(pickle.dumps(explainer))):
        np.testing.assert_allclose(one.explain(X[:9], y[:9]).together.values, expected)


@pytest.mark.parametrize("vary", [None, ["second"], ["area"]])
def test_a_counterfactual_keeps_the_tie(vary):
    X, _ = houses()
    rows = X[price(X) < 130].query("second < 600 and first > 900")[:8]
    found = cq.Explainer(price, X).counterfactuals(rows, above=150, vary=vary)
    assert found.found.all()
    changed = pd.DataFrame([dict(rows.loc[label]) | found.changes[label] for label in rows.index])
    np.testing.assert_allclose(changed.area, changed["first"] + changed.second, atol=1)
    assert (price(changed) >= 150).all()


def test_a_stream_writes_the_sets_beside_the_features():
    X, y = houses()
    model = Ridge().fit(X, y)
    X.assign(y=y).to_parquet("rows.parquet")
    folder = cq.explain_dataset(model, "rows.parquet", "out", target="y", reference=X)
    expected = cq.explain_fitted(model, X, y).together
    np.testing.assert_allclose(pd.read_parquet(folder / "_together")[[SET]], expected.values)
    effects = pd.read_parquet(folder / "_together/_effects")
    np.testing.assert_allclose(effects[[SET]], expected.effects)
    assert list(pd.read_parquet(folder)) == ["row", *X]
    assert cq.load(folder / "_sample.clique").together.feature_names == [SET]


def test_the_selector_keeps_a_set_whole_and_loses_no_accuracy():
    X, y = houses()
    kept = cq.CliqueSelector(Ridge()).fit(X, y).get_feature_names_out()
    assert list(kept) == ["first", "second", "area", "age"]
    X, y = load_diabetes(return_X_y=True, scaled=False)
    every, chosen = (
        cross_val_score(make_pipeline(*steps, Ridge()), X, y, scoring="neg_mean_squared_error")
        for steps in ([], [cq.CliqueSelector(Ridge())])
    )
    assert chosen.mean() / every.mean() < 1.05


def test_the_selector_keeps_something_where_many_weak_columns_give_skill():
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(120, 1))
    X, y = shared + rng.normal(size=(120, 20)), shared[:, 0] + rng.normal(size=120)
    selector = cq.CliqueSelector(Ridge(alpha=300), fdr=1e-4).fit(X, y)
    assert not selector.significance_.selected.any()
    assert selector.support_.any()


def test_a_detector_s_reason_names_the_wild_column_and_not_its_set():
    rows = cq.datasets.interaction(300)[0]
    rows["copy"] = (2 * rows.v1).mask(rows.index == 7, 40)
    exp = cq.explain_fitted(lambda X: X["copy"].abs(), rows, task="anomaly")
    assert exp.together is not None
    assert exp[7].reasons(1).feature[0] == "copy"
