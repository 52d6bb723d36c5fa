"""Shapley values equal brute force over all coalitions, and add up to the model's own output."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logit
from sklearn import ensemble, linear_model, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer
from sklearn.tree import DecisionTreeRegressor

import cliqueml as cq
from cliqueml._engines.shapley import trees as tree_method
from cliqueml._models.libraries import library_of
from tests import naive
from tests.engines.test_tree_libraries import (
    CASES,
    CAT,
    HGB,
    LGB,
    SK,
    XGB,
    on_thresholds,
    tolerance,
    with_levels,
)
from tests.samples import assert_close, mixed, needs, numbers

pytestmark = pytest.mark.filterwarnings(
    "ignore:Using the fractional value",
    "ignore:X does not have valid feature names",
    "ignore::cliqueml.CliqueWarning",
)


def total(exp):
    return exp.base_value + exp.shapley.sum(axis=1)


def brute_force(model, X, reference, score=0, players=None):
    read = library_of(model).read_trees(model)
    every = np.arange(read.n_columns)
    rows, reached = (read.dense_columns(read.read_input(one), every) for one in (X, reference))
    sources = every if read.sources is None else read.sources
    players = np.arange(X.shape[1]) if players is None else np.array(players)
    worth = naive.tree_worth(read.trees, rows, reached, players[sources], score)
    return naive.shapley(worth, players.max() + 1) / (len(read.trees.roots) if read.average else 1)


@pytest.mark.parametrize(
    ("library", "name", "params", "task"), CASES, ids=[f"{k}-{c[1]}" for k, c in enumerate(CASES)]
)
@settings(max_examples=1)
@given(seed=st.integers(0, 999))
def test_every_library_equals_brute_force(library, name, params, task, seed):
    gaps = not name.startswith("GradientBoosting")
    model = getattr(needs(library), name)(**params).fit(*numbers(task, 100, seed, gaps))
    X, reference = (numbers(task, n, seed + n, gaps)[0] for n in (9, 70))
    X = on_thresholds(model, X, np.random.default_rng(seed))
    score = int(task.startswith("multi"))
    output = {"output": 1} if score else {}
    exp = cq.explain_fitted(model, X, reference=reference, shapley=True, n_grid=2, **output)
    assert exp.settings["shapley"] == "exact"
    assert_close(exp.shapley, brute_force(model, X, reference, score))
    if exp.settings["shapley_scale"] == "output":
        assert_close(total(exp), exp._result.followed_prediction, tolerance(library))


@pytest.mark.parametrize(
    ("library", "name", "params"),
    [
        (SK, "HistGradientBoostingRegressor", HGB | {"categorical_features": "from_dtype"}),
        ("lightgbm", "LGBMRegressor", LGB | {"min_data_per_group": 2, "cat_smooth": 1}),
        ("xgboost", "XGBRegressor", XGB | {"enable_categorical": True}),
    ],
)
def test_categories_equal_brute_force(library, name, params):
    levels = [f"L{k}" for k in range(40)]
    model = getattr(needs(library), name)(**params).fit(*with_levels(600, 0, levels))
    X, _ = with_levels(70, 1, levels)
    exp = cq.explain_fitted(model, X, shapley=True)
    assert_close(exp.shapley, brute_force(model, X, X))
    assert_close(total(exp), model.predict(X), tolerance(library))


def test_a_deep_tree_on_many_features_is_exact_and_equals_tree_explainer():
    rng = np.random.default_rng(0)
    X = (rng.random((600, 60)) < 0.05) * 1.0
    model = DecisionTreeRegressor(random_state=0).fit(X, rng.normal(size=600))
    assert model.get_depth() > 30
    exp = cq.explain_fitted(model, X, shapley=True, n_grid=2)
    assert_close(total(exp), model.predict(X))
    model.set_params(max_depth=20).fit(X, X[:, 0] + rng.normal(size=600))  # shap's rounding grows.
    exp = cq.explain_fitted(model, X, shapley=True, n_grid=2)
    assert_close(exp.shapley, needs("shap").TreeExplainer(model).shap_values(X), 1e-6)


@pytest.mark.parametrize("task", ["regression", "binary", "multi-class"])
def test_lightgbm_equals_its_own_contributions_on_its_training_rows(task):
    X, y = numbers(task, 300, gaps=True)
    kind = "LGBMRegressor" if task == "regression" else "LGBMClassifier"
    model = getattr(needs("lightgbm"), kind)(**LGB).fit(X, y)
    exp = cq.explain_fitted(model, X, y, shapley=True)
    own = model.predict(X, pred_contrib=True).reshape(300, -1, 5)
    own = own[np.arange(300), y if task == "multi-class" else 0]
    assert_close(np.column_stack([exp.shapley, exp.base_value]), own)


def test_the_players_are_features_and_groups_and_not_encoded_columns():
    X, y = mixed()
    X = X[["count", "grade", "flag"]].assign(x=np.random.default_rng(0).normal(size=len(X)))
    encoder = make_column_transformer((OneHotEncoder(), ["grade"]), remainder="passthrough")
    model = make_pipeline(encoder, ensemble.GradientBoostingRegressor(n_estimators=5)).fit(X, y)
    encoded = encoder.transform(X).astype(float)
    exp = cq.explain_fitted(model, X, shapley=True)
    assert_close(exp.shapley, brute_force(model[-1], encoded, encoded, 0, [1, 1, 1, 0, 2, 3]))
    groups = {"a": ["count", "flag"], "grade": ["grade"], "x": ["x"]}
    grouped = cq.explain_fitted(model, X, shapley=True, features=groups)
    assert_close(grouped.shapley, brute_force(model[-1], encoded, encoded, 0, [1, 1, 1, 0, 0, 2]))
    some = cq.explain_fitted(model, X, shapley=True, features=["grade"])
    assert_close(some.shapley, exp.shapley[:, [1]])
    assert_close(total(some), model.predict(X))
    with pytest.raises(ValueError, match="'a' and 'b' share the column 'x'"):
        cq.explain(model, X, y, shapley=True, features={"a": ["x"], "b": ["x", "flag"]})


@pytest.mark.parametrize("complexity", [1, 3])
def test_catboost_with_categories_adds_up_and_gives_an_unused_column_nothing(complexity):
    X, y = mixed(300)
    X = X[["count", "town", "grade", "flag"]].astype({"grade": str}).fillna("none").assign(same=1)
    params = CAT | {"iterations": 30, "max_ctr_complexity": complexity}
    model = needs("catboost").CatBoostRegressor(cat_features=["town", "grade"], **params).fit(X, y)
    exp = cq.explain_fitted(model, X, shapley=True)
    assert exp.settings["shapley"] == "exact"
    assert_close(total(exp), model.predict(X))
    assert_close(exp.base_value, np.full(300, model.predict(X).mean()))
    assert (np.abs(exp.shapley).max(axis=0) > 0).tolist() == [True] * 4 + [False]
    sampled = cq.explain_fitted(model, X[:60], reference=X, shapley=True, engine="predict")
    assert_close(exp.shapley[:60], sampled.shapley, 0.3)


def test_onnx_trees_give_the_values_of_their_source():
    X, y = numbers("binary")
    X = X.astype(np.float32)
    model = ensemble.GradientBoostingClassifier(n_estimators=5).fit(X, y)
    graph = needs("skl2onnx").to_onnx(model, X[:1], options={"zipmap": False})
    own, exported = (cq.explain_fitted(one, X, y, shapley=True) for one in (model, graph))
    assert_close(exported.shapley, own.shapley, 1e-5)


@pytest.mark.parametrize(
    "model",
    [
        linear_model.Ridge(),
        linear_model.PoissonRegressor(),
        linear_model.LogisticRegression(),
        make_pipeline(SplineTransformer(), linear_model.Ridge()),
        svm.LinearSVC(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_matrix])
def test_a_linear_models_values_are_its_effects_on_the_link_scale(model, layout):
    X, y = numbers("binary")
    X = X if hasattr(model, "steps") else layout(X)
    exp = cq.explain_fitted(model.fit(X, y), X, y, shapley=True, grid="all", scale="link")
    assert exp.settings["shapley"] == "exact"
    assert_close(exp.shapley, exp.effects)
    assert_close(
        total(exp),
        exp._result.followed_prediction
        if exp._result.link_predictions is None
        else exp._result.link_predictions,
    )


def product(rows):
    return rows[:, 0] * rows[:, 1] + np.maximum(rows[:, 2], rows[:, 3])


def test_sampled_paths_add_up_from_the_mean_and_come_near_the_exact_values():
    X, _ = numbers(n=300)
    exp = cq.explain_fitted(product, X[:40], reference=X, shapley=True)
    assert exp.settings["shapley"] == "sampled"
    assert "Shapley values are sampled" in repr(exp)
    assert_close(total(exp), product(X[:40]))
    assert_close(exp.base_value, np.full(40, product(X).mean()))

    def worth(present):
        is_own = np.isin(np.arange(4), list(present))
        return np.array([product(np.where(is_own, row, X)).mean() for row in X[:40]])

    exact = naive.shapley(worth, 4)
    assert np.abs(exp.shapley - exact).sum() < 0.15 * np.abs(exact).sum()
    alone = cq.explain_fitted(product, X[7:8], reference=X, shapley=True)
    assert_close(alone.shapley, exp.shapley[7:8])


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_sampled_paths_keep_every_kind_of_column(library):
    X, y = mixed()
    convert = {"polars": needs("polars").from_pandas, "pyarrow": needs("pyarrow").table}
    rows = convert.get(library, pd.DataFrame)(X)
    model = cq.cross_fit("boosting", rows, y, cv=2, refit=True).final_model
    exp = cq.explain_fitted(model, rows[:12], reference=rows, shapley=True, engine="predict")
    assert_close(total(exp), model.predict(rows[:12]))


SMALL = {"n_estimators": 8, "random_state": 0}
BOOSTER = ensemble.GradientBoostingClassifier(**SMALL)
FOREST = ensemble.RandomForestClassifier(**SMALL)
LOG_TARGET = TransformedTargetRegressor(DecisionTreeRegressor(), func=np.log, inverse_func=np.exp)
VOTE = ensemble.VotingClassifier([("a", BOOSTER), ("b", FOREST)], voting="soft")


@pytest.mark.parametrize(
    ("model", "task", "options", "way", "scale"),
    [
        (FOREST, "binary", {"output": 0}, "exact", lambda p, y: p[:, 0]),
        (FOREST, "multi-class", {}, "exact", lambda p, y: p[np.arange(len(y)), y]),
        (FOREST, "multi-class", {"output": (2, 0)}, "exact", lambda p, y: p[:, 2] - p[:, 0]),
        (ensemble.RandomForestRegressor(60), "regression", {"cv": "oob"}, "exact", lambda p, y: p),
        (FOREST, "binary", {"repeats": 2}, "exact", lambda p, y: p[:, 1]),
        (BOOSTER, "binary", {"output": 0}, "exact", lambda p, y: logit(p[:, 0])),
        (BOOSTER, "binary", {"output": (1, 0)}, "exact", lambda p, y: logit(p[:, 1])),
        (
            BOOSTER,
            "multi-class",
            {"output": (2, 0)},
            "exact",
            lambda p, y: np.log(p[:, 2] / p[:, 0]),
        ),
        (BOOSTER, "binary", {"engine": "predict"}, "sampled", lambda p, y: logit(p[:, 1])),
        (BOOSTER, "binary", {"grid": "conditional"}, "exact", lambda p, y: logit(p[:, 1])),
        (LOG_TARGET, "positive", {}, "exact", lambda p, y: np.log(p)),
        (CalibratedClassifierCV(BOOSTER, cv=2), "binary", {}, "sampled", lambda p, y: p[:, 1]),
        (VOTE, "binary", {}, "sampled", lambda p, y: p[:, 1]),
        (
            KNeighborsClassifier(),
            "multi-class",
            {},
            "sampled",
            lambda p, y: p[np.arange(len(y)), y],
        ),
    ],
)
def test_held_out_rows_add_up_on_the_additive_scale(model, task, options, way, scale):
    X, y = numbers(task, 60)
    exp = cq.explain(model, X, y, shapley=True, **{"cv": 2} | options)
    assert exp.settings["shapley"] == way
    assert_close(total(exp), scale(exp.predictions, y))


@pytest.mark.parametrize("engine", ["auto", "predict"])
@pytest.mark.parametrize("preset", ["linear", "boosting"])
def test_an_offset_joins_the_base_value(preset, engine):
    X, y = numbers("positive")
    offset = np.random.default_rng(0).normal(size=len(y)) / 3
    exp = cq.explain(preset, X, y, offset=offset, loss="poisson", shapley=True, engine=engine, cv=2)
    assert exp.settings["shapley"] == ("exact" if engine == "auto" else "sampled")
    assert_close(total(exp), np.log(exp.predictions))
    assert np.ptp((exp.base_value - offset)[exp.fold == 0]) < 1e-9


def test_a_fold_counts_its_own_training_rows():
    X, y = numbers()
    folds = cq.cross_fit(DecisionTreeRegressor(max_depth=4), X, y, cv=2)
    exp = cq.explain(folds, X, y, shapley=True)
    for model, (train, test) in zip(folds.models, folds.splits, strict=True):
        assert_close(exp.shapley[test], brute_force(model, X[test], X[train]))


def test_values_that_do_not_add_up_to_the_models_output_are_not_reported(monkeypatch):
    X, y = numbers()
    model = DecisionTreeRegressor(max_depth=4).fit(X, y)
    add_up = tree_method.kernel.add_up
    monkeypatch.setattr(tree_method.kernel, "add_up", lambda *own: add_up(*own) * 1.000001)
    exp = cq.explain_fitted(model, X, shapley=True)
    assert exp.settings["shapley"] == "sampled"
    assert_close(total(exp), model.predict(X))
    assert cq.explain_fitted(model, X, shapley="auto").shapley is None


def test_threads_and_memory_change_nothing():
    X, y = numbers(n=700)
    one, other = (
        cq.explain(ensemble.RandomForestRegressor(5), X, y, shapley=True, **options).shapley
        for options in ({"n_jobs": 1}, {"n_jobs": 2, "max_memory": "100kB"})
    )
    np.testing.assert_array_equal(one, other)


def test_too_many_sampled_predictions_are_refused_before_any_fit():
    X = np.random.default_rng(0).integers(0, 2, (40_000, 800), np.int8)
    with pytest.raises(ValueError, match="sampled, and would send 2,050,560,000 rows"):
        cq.explain(svm.SVR(), X, np.arange(40_000.0), shapley=True)
