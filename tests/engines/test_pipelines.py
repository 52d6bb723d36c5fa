"""Column-wise pipelines and feature groups stay on the tree engine; other wrappers leave it."""

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union

import cliqueml as cq
from tests import naive
from tests.samples import assert_close, donors_for, encoded, mixed, numbers


def forest():
    return RandomForestRegressor(5, random_state=0)


@pytest.mark.parametrize("grid", ["weighted", "all", "permutation"])
def test_a_column_transformer_gives_one_value_per_original_column(grid):
    X, y = mixed()
    model = encoded(forest()).fit(*mixed(seed=1))
    donors = donors_for(len(X), 25) if grid == "permutation" else None
    expected = naive.importance(model, X, y, grid=grid, donors=donors)
    for engine in ("trees", "predict"):
        exp = cq.explain_fitted(model, X, y, engine=engine, grid=grid)
        assert exp.feature_names == list(X.columns)
        assert_close(exp.values, expected)
        assert (exp.to_frame().when == 0).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "steps",
    [
        [pre.TargetEncoder(target_type="continuous")],
        [pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)],
        [pre.OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=4, drop="first")],
        [
            SimpleImputer(strategy="median", add_indicator=True),
            pre.RobustScaler(),
            SelectKBest(f_regression, k=3),
        ],
        [SimpleImputer(), pre.KBinsDiscretizer(3, strategy="uniform"), "passthrough"],
        [make_union(pre.FunctionTransformer(np.cos), pre.QuantileTransformer(n_quantiles=9))],
        [
            pre.MinMaxScaler().set_output(transform="pandas"),
            make_column_transformer(("drop", ["a"]), remainder="passthrough"),
        ],
    ],
    ids=lambda steps: type(steps[0]).__name__,
)
def test_column_wise_steps_equal_the_twin(steps):
    (X, y), (train, y_train) = numbers(gaps=True), numbers(n=200, seed=1, gaps=True)
    X, train = (
        pd.DataFrame(np.round(part, 1), columns=list("abcd")).assign(empty=np.nan)
        for part in (X, train)
    )
    X, train = (part[["a", "empty", "b", "c", "d"]] for part in (X, train))
    model = make_pipeline(*steps, forest()).fit(train, y_train)
    assert_close(
        cq.explain_fitted(model, X, y, engine="trees").values, naive.importance(model, X, y)
    )


def test_a_multi_class_target_encoder_equals_the_twin():
    X, y = numbers("multi-class")
    model = make_pipeline(pre.TargetEncoder(), RandomForestClassifier(5, random_state=0)).fit(
        X.round(), y
    )
    assert_close(
        cq.explain_fitted(model, X.round(), y, engine="trees").values,
        naive.importance(model, X.round(), y),
    )


def test_a_step_that_works_in_place_does_not_spoil_tied_rows():
    X, y = numbers("binary")
    model = make_pipeline(pre.StandardScaler(copy=False), RandomForestClassifier(2, random_state=0))
    model.fit(X * 9, y)
    trees, predict = (
        cq.explain_fitted(model, X * 9, y, loss="zero_one", engine=e) for e in ("trees", "predict")
    )
    assert_close(trees.values, predict.values)


class Clipped(RandomForestRegressor):
    def predict(self, X):
        return np.clip(super().predict(X), -1, 1)


@pytest.mark.parametrize(
    ("task", "model", "engine"),
    [
        ("regression", Clipped(5), "predict"),
        ("regression", make_pipeline(PCA(2), forest()), "predict"),
        ("regression", make_pipeline(KNNImputer(), forest()), "trees"),
        ("regression", make_pipeline(pre.FunctionTransformer(np.fliplr), forest()), "trees"),
    ],
)
def test_only_trees_behind_steps_that_keep_columns_apart_are_read(task, model, engine):
    X, y = numbers(task)
    exp = cq.explain_fitted(model.fit(X, y), X, y, n_grid=6)
    assert exp.engine == engine
    assert_close(exp.values, naive.importance(model, X, y, n_grid=6))


def test_a_fitted_search_is_walked_through_its_best_estimator():
    X, y = numbers()
    model = GridSearchCV(forest(), {"max_depth": [1, 4]}, cv=2).fit(X, y)
    assert_close(
        cq.explain_fitted(model, X, y, engine="trees").values, naive.importance(model, X, y)
    )


@pytest.mark.parametrize("engine", ["trees", "predict"])
@pytest.mark.parametrize("grid", ["all", "permutation"])
def test_groups_may_overlap_and_equal_the_twin(engine, grid):
    X, y = mixed()
    model = encoded(forest()).fit(*mixed(seed=1))
    groups = {"both": ["size", "town"], "size": ["size"], "rest": ["town", "flag", "count"]}
    donors = donors_for(len(X), 25) if grid == "permutation" else None
    exp = cq.explain_fitted(model, X, y, features=groups, grid=grid, engine=engine)
    assert exp.feature_names == list(groups)
    assert_close(
        exp.values, naive.importance(model, X, y, features=groups, grid=grid, donors=donors)
    )


def test_a_one_hot_block_scores_as_its_category_does():
    X, y = mixed()
    X = X[["count", "grade"]]
    dummies = pd.get_dummies(X, dtype=int)
    model = forest().fit(dummies, y)
    block = cq.explain_fitted(model, dummies, y, features={"grade": list(dummies)[1:]})
    whole = cq.explain_fitted(
        lambda rows: model.predict(pd.get_dummies(rows, dtype=int)), X, y, features=["grade"]
    )
    assert block.engine == "trees"
    assert_close(block.values, whole.values)
