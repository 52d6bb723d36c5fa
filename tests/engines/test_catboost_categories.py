"""CatBoost's one-hot splits and counters are walked, and equal the naive twin."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cliqueml as cq
from cliqueml._models.libraries.catboost_counters import read_counters
from tests import naive
from tests.samples import assert_close, donors_for, needs

catboost = needs("catboost")
LEVELS = ("town", "shop", "open", "grade")
SETTINGS = {
    "iterations": 30,
    "learning_rate": 0.2,
    "max_ctr_complexity": 4,  # The default, but for so few trees.
    "verbose": False,
    "thread_count": 1,
    "allow_writing_files": False,
}


def shops(n, seed):
    """Each seed brings a level of its own."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n),
            "town": rng.choice(["Aix", "Köln", 'a "b"', "", f"new {seed}"], n),
            "shop": rng.integers(-3, 9 + seed, n),
            "age": np.where(rng.random(n) < 0.1, np.nan, rng.random(n)),
            "open": rng.random(n) < 0.5,
            "grade": pd.Categorical(rng.choice(list("abc"), n)),
        }
    )
    y = X["size"] * (X.town == "Aix") + (X.shop % 3 == X.grade.cat.codes) + X.open * (X.shop > 2)
    return X, (y + X.age.isna() + 0.1 * rng.normal(size=n)).to_numpy()


def regressor(**changes):
    return catboost.CatBoostRegressor(cat_features=LEVELS, **SETTINGS | changes)


@pytest.fixture(scope="module")
def model():
    return regressor().fit(*shops(400, 0))


def test_the_model_combines_levels_with_levels_borders_and_one_hot_splits(model):
    read = read_counters(model)
    joined = {read.is_level[read.tests[bit][0]] for one in read.combinations for bit in one.tests}
    assert joined == {False, True}
    assert max(len(one.columns) for one in read.combinations) > 1


@pytest.mark.parametrize("grid", ["weighted", "all", "permutation"])
def test_values_and_effects_equal_the_twin(model, grid):
    X, y = shops(40, 1)
    options = {"grid": grid, "donors": donors_for(len(X), 25) if grid == "permutation" else None}
    exp = cq.explain_fitted(model, X, y, grid=grid, engine="trees")
    assert_close(exp.values, naive.importance(model, X, y, **options))
    assert_close(exp.effects, naive.importance(model, X, y, what="effects", **options))


@pytest.mark.parametrize(
    "changes",
    [
        {"nan_mode": "Max"},
        {"one_hot_max_size": 255},
        {"simple_ctr": ["Counter:Prior=3"], "combinations_ctr": ["Counter:Prior=20"]},
        {"simple_ctr": ["Borders:TargetBorderCount=3", "Buckets:TargetBorderCount=2"]},
    ],
    ids=str,
)
def test_other_settings_equal_the_twin(changes):
    model = regressor(**changes).fit(*shops(300, 0))
    X, y = shops(40, 1)
    exp = cq.explain_fitted(model, X, y, engine="trees")
    assert_close(exp.values, naive.importance(model, X, y))


@pytest.mark.parametrize("cuts", [[0.5], [0.3, 1.2]])
def test_classifiers_equal_the_twin(cuts):
    (train, target), (X, y) = shops(300, 0), shops(40, 1)
    model = catboost.CatBoostClassifier(cat_features=LEVELS, **SETTINGS)
    model.fit(train, np.digitize(target, cuts))
    y = np.digitize(y, cuts)
    for loss in ("log_loss", "zero_one"):
        exp = cq.explain_fitted(model, X, y, loss=loss, engine="trees")
        assert_close(exp.values, naive.importance(model, X, y, loss=loss))


@pytest.mark.parametrize(
    "options",
    [
        {"grid": "conditional"},
        {"features": {"place": ["town", "shop"], "both": ["shop", "size"]}},
        {"pairs": [("size", "town")], "n_grid": 5},
    ],
    ids=str,
)
def test_other_options_equal_predict(model, options):
    X, y = shops(60, 1)
    fast, plain = (
        cq.explain_fitted(model, X, y, engine=e, **options) for e in ("trees", "predict")
    )
    assert_close(fast.values, plain.values)
    if "pairs" in options:
        assert_close(fast.pairs.values, plain.pairs.values)


@pytest.mark.parametrize("grid", ["weighted", "permutation"])
def test_predict_equals_the_kernel(model, grid):
    X, y = shops(40, 1)
    compiled = cq.explain_fitted(model, X, y, grid=grid, engine="trees")
    predicted = cq.explain_fitted(model, X, y, grid=grid, engine="predict")
    assert_close(predicted.values, compiled.values)
    assert_close(predicted.effects, compiled.effects)


def test_curves_equal_the_model(model):
    X, _ = shops(30, 1)
    curves = cq.curves(model, X, "town")
    expected = [model.predict(naive.replaced(X, "town", level)) for level in curves.grid]
    assert_close(curves.ice[0], np.transpose(expected))


def test_it_is_walked_behind_a_pipeline_and_inside_a_wrapper():
    steps = make_column_transformer(
        (StandardScaler(), ["age"]), remainder="passthrough", verbose_feature_names_out=False
    ).set_output(transform="pandas")
    inner = TransformedTargetRegressor(regressor(), transformer=StandardScaler())
    model = make_pipeline(steps, inner).fit(*shops(300, 0))
    X, y = shops(40, 1)
    exp = cq.explain_fitted(model, X, y)
    assert exp.engine == "composite"
    assert_close(exp.values, naive.importance(model, X, y))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"grow_policy": "Depthwise"}, "symmetric"),
        ({"simple_ctr": ["BinarizedTargetMeanValue"]}, "kind of counter"),
    ],
)
def test_what_is_not_read_falls_back_and_says_why(changes, reason):
    X, y = shops(200, 0)
    exp = cq.explain_fitted(regressor(**changes).fit(X, y), X, y, n_grid=3)
    assert exp.engine == "predict"
    assert reason in exp.settings["fallback"]
