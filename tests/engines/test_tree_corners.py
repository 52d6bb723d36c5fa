"""Unusual models and inputs, where a library's predict has rules of its own."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import ensemble, tree
from sklearn.model_selection import GridSearchCV

import cliqueml as cq
from tests import naive
from tests.engines.test_out_of_bag import only_trees_without
from tests.engines.test_tree_libraries import CAT, XGB, with_levels
from tests.samples import assert_close, needs, numbers

ENGINES = pytest.mark.parametrize("engine", ["trees", "predict"])


@pytest.mark.parametrize("missing", [0, 2])
def test_xgboost_applies_missing_to_a_frame_s_own_codes(missing):
    model = needs("xgboost").XGBRegressor(**XGB, missing=missing, enable_categorical=True)
    model.fit(*with_levels(600, 0, list("abcdef")))
    X, y = with_levels(100, 1, list("fedcba"))
    exp = cq.explain_fitted(model, X, y, engine="trees", grid="all")
    assert_close(exp.values, naive.importance(model, X, y, grid="all"), 2e-5)


def storing_zeros(X, layout=scipy.sparse.csr_matrix):
    """Store every cell but NaN, which XGBoost reads as it reads an absent cell."""
    cells = np.nonzero(~np.isnan(X))
    return layout((X[cells], cells), shape=X.shape)


@ENGINES
@pytest.mark.parametrize("layout", [scipy.sparse.csr_matrix, scipy.sparse.csc_array])
@pytest.mark.parametrize("gaps", [False, True])
def test_xgboost_tells_stored_zeros_from_absent_cells(engine, layout, gaps):
    X, y = numbers(gaps=True)
    model = needs("xgboost").XGBRegressor(**XGB).fit(storing_zeros(X), y)
    X, y = numbers(seed=1, gaps=gaps)
    exp = cq.explain_fitted(model, storing_zeros(X, layout), y, engine=engine, grid="all")
    assert_close(exp.values, naive.importance(model, X, y, grid="all"), 2e-5)


@pytest.mark.parametrize("grid", ["weighted", "uniform", "permutation", {"x2": [0, 1]}], ids=str)
def test_engines_agree_on_stored_zeros_for_every_grid(grid):
    X, y = numbers(gaps=True)
    X = storing_zeros(X.astype(np.float32))
    model = needs("xgboost").XGBRegressor(**XGB).fit(X, y)
    trees, predict = (
        cq.explain_fitted(model, X, y, engine=engine, grid=grid) for engine in ("trees", "predict")
    )
    assert_close(trees.values, predict.values, 2e-5)


def test_stored_zeros_are_plain_zeros_to_other_models():
    X, y = numbers()
    X += 0.0  # No negative zeros.
    stored = storing_zeros(np.where((X == 0) & (np.arange(80) > 40)[:, None], np.nan, X))
    folds = cq.cross_fit(tree.DecisionTreeRegressor(random_state=0), X, y, cv=2)
    assert_close(cq.explain(folds, stored, y).values, naive.out_of_fold(folds, X, y))


@pytest.mark.parametrize("wrap", [np.asarray, storing_zeros])
def test_xgboost_codes_may_be_negative_fractional_or_huge(wrap):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(0, 8, 400), rng.normal(size=400)])
    model = needs("xgboost").XGBRegressor(**XGB, enable_categorical=True, feature_types=["c", "q"])
    model.fit(X, np.sin(3 * X[:, 0]) + 3 * (X[:, 0] == 0) + X[:, 1])
    X = X[:30]
    X[:8, 0] = [-1, -0.5, 0.5, 2.9, 99, 1e12, np.nan, 7.01]
    exp = cq.explain_fitted(model, wrap(X), engine="trees", grid="all")
    assert_close(exp.values, naive.importance(model, X, grid="all"), 2e-5)


@pytest.mark.parametrize("searched", [False, True])
@pytest.mark.parametrize(
    "params",
    [
        {"monotone_constraints": [1, 0, -1, 0]},
        {"feature_weights": [1, 0.001, 2, 1]},
        {"first_feature_use_penalties": [9, 0, 0, 0], "per_object_feature_penalties": [0, 1, 0, 0]},
        {"ignored_features": [1]},
        {"per_float_feature_quantization": ["0:border_count=2"]},
    ],
    ids=lambda params: next(iter(params)),
)
def test_catboost_keeps_its_list_parameters_in_each_fold(params, searched):
    X, y = numbers()
    model = needs("catboost").CatBoostRegressor(**CAT, **params, random_seed=0)
    given = GridSearchCV(model, {"depth": [CAT["depth"]]}, cv=2) if searched else model
    folds = cq.cross_fit(given, X, y, cv=2, n_jobs=1)
    train, _ = folds.splits[0]
    assert_close(folds.models[0].predict(X), model.fit(X[train], y[train]).predict(X))
    assert_close(cq.explain(folds, X, y, engine="trees").values, naive.out_of_fold(folds, X, y))


@ENGINES
@pytest.mark.parametrize("second", ["RMSE", "MAE"])
def test_a_sum_of_catboost_regressors(engine, second):
    catboost, (X, y) = needs("catboost"), numbers()
    parts = [catboost.CatBoostRegressor(**CAT, objective=name) for name in ("RMSE", second)]
    total = catboost.sum_models([part.fit(X, y) for part in parts], weights=[0.3, 0.7])
    exp = cq.explain_fitted(total, X, y, engine=engine, loss="squared_error")
    assert_close(exp.values, naive.importance(total.predict, X, y))


@pytest.mark.parametrize("task", ["binary", "multi-class"])
def test_a_sum_of_catboost_classifiers(task):
    catboost, (X, y) = needs("catboost"), numbers(task)
    model = catboost.CatBoostClassifier(**CAT).fit(X, y)
    total = catboost.sum_models([model, model], weights=[0.5, 0.5])
    exp = cq.explain_fitted(total, X, y, engine="trees")
    assert_close(exp.values, naive.importance(model, X, y))


@pytest.mark.parametrize("policy", ["SymmetricTree", "Depthwise"])
@pytest.mark.parametrize("nan_mode", ["Min", "Max"])
def test_catboost_trained_on_infinities_is_walked(policy, nan_mode):
    X, y = numbers(n=120, gaps=True)
    X[:20, 1] = -np.inf
    X[20:40, 1] = np.inf
    y[:40] += np.repeat([5, -5], 20)
    model = needs("catboost").CatBoostRegressor(**CAT, grow_policy=policy, nan_mode=nan_mode)
    assert np.isinf(model.fit(X, y).get_borders()[1]).any()
    exp = cq.explain_fitted(model, X, y, engine="trees", grid="all")
    assert_close(exp.values, naive.importance(model, X, y, grid="all"))


@pytest.mark.parametrize("loss", ["auto", "zero_one"])
@pytest.mark.parametrize(
    "params",
    [
        {"classes_count": 5},
        {"classes_count": 5, "loss_function": "MultiClassOneVsAll"},
        {"class_names": [3, 7, 0, 1]},
    ],
)
def test_catboost_with_classes_that_it_never_saw_is_walked(params, loss):
    X, y = numbers("multi-class")
    y[y == 2] = 3
    model = needs("catboost").CatBoostClassifier(**CAT, **params).fit(X, y)
    exp = cq.explain_fitted(model, X, y, engine="trees", loss=loss)
    assert_close(exp.values, naive.importance(model, X, y, loss=loss))


# Trees take categorical columns from scikit-learn 1.10 on.
if "categorical_features" in tree.DecisionTreeRegressor().get_params():
    LEVELS = {"categorical_features": ["level"], "random_state": 0, "max_depth": 6}

    @pytest.mark.parametrize(
        ("kind", "n_levels"),
        [
            (tree.DecisionTreeRegressor, 6),
            (tree.DecisionTreeClassifier, 70),
            (tree.ExtraTreeRegressor, 6),
            (ensemble.RandomForestRegressor, 70),
            (ensemble.ExtraTreesClassifier, 70),
            (ensemble.ExtraTreesRegressor, 300),
        ],
    )
    def test_categorical_trees_equal_the_twin_when_reordered_missing_or_unseen(kind, n_levels):
        levels = [f"L{k}" for k in range(n_levels)]
        X, y = with_levels(1500, 0, levels)
        X2, y2 = with_levels(80, 1, [*levels[::-1], "new"])
        if "Classifier" in kind.__name__:
            y, y2 = y > 0, y2 > 0
        model = kind(**LEVELS).fit(X, y)
        exp = cq.explain_fitted(model, X2, y2, engine="trees", grid="all")
        assert_close(exp.values, naive.importance(model, X2, y2, grid="all"))

    @pytest.mark.parametrize("seed", range(6))
    def test_a_categorical_node_that_few_rows_reach(seed):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"x": rng.random(400), "level": rng.choice([10, 20, 30, 40], 400)})
        y = (X.x > 0.975) * (20 + 10 * X.level.isin([10, 30]))
        model = tree.DecisionTreeRegressor(**LEVELS).fit(X, y)
        exp = cq.explain_fitted(model, X, y, engine="trees")
        assert_close(exp.values, naive.importance(model, X, y))

    @ENGINES
    @pytest.mark.parametrize(
        "kind", [ensemble.RandomForestRegressor, ensemble.ExtraTreesClassifier]
    )
    def test_categorical_forests_run_out_of_bag(kind, engine):
        X, y = with_levels(80, 0, list("dbeacf"))
        y = (y > 0).to_numpy(int)
        folds = cq.cross_fit(kind(25, bootstrap=True, **LEVELS), X, y, cv="oob")
        exp = cq.explain(folds, X, y, engine=engine, n_grid=6)
        rows = range(0, 80, 10)
        twins = [only_trees_without(i, folds.models[0]) for i in rows]
        expected = [
            naive.importance(twin, X.iloc[[i]], y[[i]], reference=X, n_grid=6)[0]
            for i, twin in zip(rows, twins, strict=True)
        ]
        assert_close(exp.values[rows], expected)

    def test_bagged_categorical_trees_fall_back():
        X, y = numbers()
        member = tree.DecisionTreeRegressor(categorical_features=[1])
        model = ensemble.BaggingRegressor(member, random_state=0).fit(X, y)
        exp = cq.explain_fitted(model, X, y)
        assert "its own way" in exp.settings["fallback"]
        assert_close(exp.values, naive.importance(model, X, y))
