"""Each library's trees, walked, give what its own predict gives."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import tree

import cliqueml as cq
from cliqueml._models.libraries import library_of
from tests import naive
from tests.samples import assert_close, mixed, needs, numbers

LGB = {"n_estimators": 8, "min_child_samples": 4, "num_leaves": 7, "verbose": -1, "n_jobs": 1}
XGB = {"n_estimators": 8, "max_depth": 3, "n_jobs": 1}
CAT = {
    "iterations": 8,
    "depth": 3,
    "verbose": False,
    "allow_writing_files": False,
    "thread_count": 1,
}
HGB = {"max_iter": 8, "min_samples_leaf": 4}
GB = {"n_estimators": 8, "random_state": 0}
SK = "sklearn.ensemble"
CASES = [
    (SK, "RandomForestRegressor", GB, "regression"),
    (SK, "GradientBoostingRegressor", GB, "regression"),
    (
        SK,
        "GradientBoostingRegressor",
        GB | {"n_estimators": 60, "n_iter_no_change": 1, "learning_rate": 0.7, "loss": "huber"},
        "regression",
    ),
    (SK, "GradientBoostingRegressor", GB | {"init": "zero"}, "regression"),
    (SK, "GradientBoostingClassifier", GB | {"loss": "exponential"}, "binary"),
    (SK, "GradientBoostingClassifier", GB, "binary"),
    (SK, "GradientBoostingClassifier", GB, "multi-class"),
    (SK, "HistGradientBoostingRegressor", HGB | {"loss": "poisson"}, "positive"),
    (
        SK,
        "HistGradientBoostingClassifier",
        HGB | {"early_stopping": True, "random_state": 0},
        "binary",
    ),
    (SK, "HistGradientBoostingClassifier", HGB, "multi-class"),
    (SK, "BaggingRegressor", GB | {"bootstrap_features": True}, "regression"),
    (SK, "BaggingClassifier", GB | {"max_features": 3, "max_samples": 12}, "multi-class"),
    ("lightgbm", "LGBMRegressor", LGB, "regression"),
    ("lightgbm", "LGBMRegressor", LGB | {"zero_as_missing": True}, "regression"),
    ("lightgbm", "LGBMRegressor", LGB | {"use_missing": False}, "regression"),
    ("lightgbm", "LGBMRegressor", LGB | {"reg_sqrt": True}, "regression"),
    ("lightgbm", "LGBMRegressor", LGB | {"objective": "tweedie"}, "positive"),
    ("lightgbm", "LGBMRegressor", LGB | {"objective": "cross_entropy_lambda"}, "binary"),
    ("lightgbm", "LGBMRegressor", LGB | {"boosting_type": "dart", "drop_rate": 0.5}, "regression"),
    (
        "lightgbm",
        "LGBMClassifier",
        LGB | {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1},
        "multi-class",
    ),
    ("lightgbm", "LGBMClassifier", LGB | {"sigmoid": 0.6}, "binary"),
    ("lightgbm", "LGBMClassifier", LGB | {"objective": "multiclassova"}, "multi-class"),
    (
        "lightgbm",
        "LGBMClassifier",
        LGB | {"min_split_gain": 5.0, "n_estimators": 20},
        "multi-class",
    ),
    ("xgboost", "XGBRegressor", XGB, "regression"),
    ("xgboost", "XGBRegressor", XGB | {"missing": 0.0}, "regression"),
    (
        "xgboost",
        "XGBRegressor",
        XGB | {"tree_method": "exact", "gamma": 1.0, "max_depth": 6},
        "regression",
    ),
    ("xgboost", "XGBRegressor", XGB | {"objective": "count:poisson"}, "positive"),
    ("xgboost", "XGBRegressor", XGB | {"objective": "reg:absoluteerror"}, "regression"),
    ("xgboost", "XGBRegressor", XGB | {"booster": "dart", "rate_drop": 0.4}, "regression"),
    ("xgboost", "XGBRegressor", XGB, "multi-output"),
    ("xgboost", "XGBRegressor", XGB | {"multi_strategy": "multi_output_tree"}, "multi-output"),
    ("xgboost", "XGBClassifier", XGB, "binary"),
    ("xgboost", "XGBClassifier", XGB, "multi-label"),
    ("xgboost", "XGBClassifier", XGB | {"objective": "multi:softmax"}, "multi-class"),
    ("xgboost", "XGBRFClassifier", XGB, "multi-class"),
    ("catboost", "CatBoostRegressor", CAT, "regression"),
    (
        "catboost",
        "CatBoostRegressor",
        CAT | {"nan_mode": "Max", "loss_function": "Poisson"},
        "positive",
    ),
    ("catboost", "CatBoostRegressor", CAT | {"grow_policy": "Depthwise"}, "regression"),
    ("catboost", "CatBoostRegressor", CAT | {"loss_function": "MultiRMSE"}, "multi-output"),
    ("catboost", "CatBoostClassifier", CAT, "binary"),
    ("catboost", "CatBoostClassifier", CAT | {"grow_policy": "Lossguide"}, "multi-class"),
    (
        "catboost",
        "CatBoostClassifier",
        CAT | {"loss_function": "MultiClassOneVsAll"},
        "multi-class",
    ),
]


def tolerance(library):
    return 2e-5 if library == "xgboost" else 1e-9  # XGBoost adds in float32.


def on_thresholds(model, X, rng):
    """Move half the cells on to a threshold, or one float32 or float64 step from it."""
    trees, X = library_of(model).read_trees(model).trees, X.copy()
    for j in range(X.shape[1]):
        cuts = trees.threshold[(trees.column == j) & (np.abs(trees.threshold) < 1e30)]
        steps = [
            np.nextafter(cuts.astype(kind), kind(end))
            for kind in (np.float32, np.float64)
            for end in (-9e9, 9e9)
        ]
        rows = rng.random(len(X)) < 0.5
        X[rows, j] = rng.choice(np.concatenate([cuts, *steps, [0.0, -0.0, 1e-36]]), rows.sum())
    return X


@pytest.mark.filterwarnings(
    "ignore:Using the fractional value", "ignore:X does not have valid feature names"
)
@pytest.mark.parametrize(
    ("library", "name", "params", "task"), CASES, ids=[f"{k}-{c[1]}" for k, c in enumerate(CASES)]
)
@pytest.mark.usefixtures("tree_kernel")
@settings(max_examples=2)
@given(
    seed=st.integers(0, 999), train_gaps=st.booleans(), grid=st.sampled_from(["all", "weighted"])
)
def test_trees_equal_the_twin_on_thresholds_zeros_and_gaps(
    library, name, params, task, seed, train_gaps, grid
):
    takes_gaps = not name.startswith("GradientBoosting")
    model = getattr(needs(library), name)(**params).fit(
        *numbers(task, 150, seed, train_gaps and takes_gaps)
    )
    X, y = numbers(task, 40, seed + 1, takes_gaps)
    X = on_thresholds(model, X, np.random.default_rng(seed))
    losses = ["auto", "zero_one"] if "Classifier" in name else ["auto"]
    if params.get("objective") == "cross_entropy_lambda":  # No built-in loss fits its scale.
        losses = [lambda truth, predicted: (truth - predicted) ** 2]
    for loss in losses:
        exp = cq.explain_fitted(model, X, y, engine="trees", grid=grid, loss=loss, n_jobs=1)
        assert_close(
            exp.values, naive.importance(model, X, y, grid=grid, loss=loss), tolerance(library)
        )
    effects = naive.importance(model, X, y, grid=grid, what="effects")
    assert_close(exp.effects, effects, tolerance(library))


def with_levels(n, seed, levels, ordered=False):
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, len(levels), n)
    X = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "level": pd.Categorical.from_codes(codes, levels, ordered=ordered),
        }
    )
    y = np.sin(3.0 * codes) * (1 + X.x)
    X["level"] = X.level.mask(rng.random(n) < 0.1)
    return X, y


@pytest.mark.parametrize(
    "levels", [list("dbeacf"), [30, 10, 50, 20], [f"L{k}" for k in range(80)]], ids=len
)
@pytest.mark.parametrize(
    ("library", "name", "params"),
    [
        (SK, "HistGradientBoostingRegressor", HGB | {"categorical_features": "from_dtype"}),
        ("lightgbm", "LGBMRegressor", LGB | {"min_data_per_group": 2, "cat_smooth": 1}),
        ("xgboost", "XGBRegressor", XGB | {"enable_categorical": True}),
    ],
)
@pytest.mark.usefixtures("tree_kernel")
def test_categories_equal_the_twin_when_reordered_missing_or_unseen(library, name, params, levels):
    model = getattr(needs(library), name)(**params).fit(*with_levels(900, 0, levels))
    assert library_of(model).read_trees(model).trees.level_sets
    unseen = [] if library == "xgboost" else [levels[0] * 7]  # XGBoost refuses them.
    X, y = with_levels(150, 1, levels[::-1] + unseen)
    exp = cq.explain_fitted(model, X, y, engine="trees", grid="all")
    assert_close(exp.values, naive.importance(model, X, y, grid="all"), tolerance(library))


@pytest.mark.usefixtures("tree_kernel")
def test_lightgbm_codes_may_be_negative_fractional_or_huge():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(0, 8, 400), rng.normal(size=400)])
    model = needs("lightgbm").LGBMRegressor(**LGB, min_data_per_group=2, cat_smooth=1)
    model.fit(X, np.sin(3 * X[:, 0]) + X[:, 1], categorical_feature=[0])
    X = X[:30]
    X[:8, 0] = [-1, -0.5, 0.5, 2.9, 99, 1e12, np.nan, 7.01]
    assert_close(
        cq.explain_fitted(model, X, engine="trees", grid="all").values,
        naive.importance(model, X, grid="all"),
    )


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_early_stopping_uses_the_trees_that_predict_uses(library):
    module, (X, y), (X2, y2) = needs(library), numbers(), numbers(seed=1)
    stop = {"n_estimators": 200, "learning_rate": 0.9, "early_stopping_rounds": 5}
    if library == "xgboost":
        model = module.XGBRegressor(**XGB | stop).fit(X, y, eval_set=[(X2, y2)], verbose=False)
        native = model.get_booster()
        predict = lambda rows: native.predict(module.DMatrix(rows))  # noqa: E731
        assert np.abs(predict(X2) - model.predict(X2)).max() > 0.01
    else:
        model = module.LGBMRegressor(**LGB | stop).fit(X, y, eval_X=(X2,), eval_y=(y2,))
        native, predict = model.booster_, model.booster_.predict
    for one, twin in ((model, model), (native, predict)):
        exp = cq.explain_fitted(one, X2, y2, engine="trees")
        assert_close(exp.values, naive.importance(twin, X2, y2), tolerance(library))


@pytest.mark.parametrize("layout", [scipy.sparse.csr_matrix, scipy.sparse.csc_array])
@pytest.mark.parametrize(("library", "name", "params", "task"), [CASES[0], CASES[12], CASES[23]])
def test_sparse_matrices_equal_the_twin(library, name, params, task, layout):
    X, y = numbers(task)
    model = getattr(needs(library), name)(**params).fit(layout(X), y)
    expected = naive.importance(
        model, pd.DataFrame(X), y, wrap=lambda frame: layout(frame.to_numpy())
    )
    for engine in ("trees", "predict"):
        assert_close(
            cq.explain_fitted(model, layout(X), y, engine=engine).values,
            expected,
            tolerance(library),
        )


@pytest.mark.parametrize(
    ("library", "name", "params", "reason"),
    [
        (
            SK,
            "GradientBoostingRegressor",
            GB | {"init": tree.DecisionTreeRegressor(max_depth=1)},
            "init",
        ),
        ("lightgbm", "LGBMRegressor", LGB | {"linear_tree": True}, "linear"),
        ("xgboost", "XGBRegressor", {"booster": "gblinear", "n_estimators": 5}, "no trees"),
    ],
)
def test_what_cannot_be_walked_falls_back_and_says_why(library, name, params, reason):
    X, y = numbers()
    model = getattr(needs(library), name)(**params)
    with pytest.raises(ValueError, match=reason):
        cq.explain(model, X, y, engine="trees")
    exp = cq.explain_fitted(model.fit(X, y), X, y, n_grid=5)
    assert exp.engine == "predict"
    assert reason in exp.settings["fallback"]
    assert_close(exp.values, naive.importance(model, X, y, n_grid=5), tolerance(library))


def test_xgboost_levels_with_accents_fall_back():
    X, y = with_levels(100, 0, ["é", "a", "ß"])
    model = needs("xgboost").XGBRegressor(**XGB, enable_categorical=True).fit(X, y)
    exp = cq.explain_fitted(model, X, y)
    assert "non-ASCII" in exp.settings["fallback"]
    assert_close(exp.values, naive.importance(model, X, y))


def test_a_misread_model_is_caught_and_falls_back_with_a_note(monkeypatch):
    X, y = numbers()
    model = tree.DecisionTreeRegressor(random_state=0).fit(X, y)
    predict = tree.DecisionTreeRegressor.predict
    monkeypatch.setattr(
        tree.DecisionTreeRegressor, "predict", lambda self, rows: predict(self, rows) * 1.001
    )
    with pytest.warns(cq.CliqueWarning, match="predict engine"):
        exp = cq.explain_fitted(model, X, y)
    assert exp.engine == "predict"
    assert_close(exp.values, naive.importance(model, X, y))
    with pytest.raises(ValueError, match="own predictions"):
        cq.explain_fitted(model, X, y, engine="trees")


def test_trees_without_a_split_score_zero():
    X, y = numbers()
    exp = cq.explain_fitted(tree.DecisionTreeRegressor().fit(X, 0 * y), X, y, engine="trees")
    assert (exp.values == 0).all()


def test_catboost_with_cat_features_gets_a_fresh_model_per_fold():
    X, y = mixed()
    X = X[["size", "town"]].fillna({"town": "?"})
    model = needs("catboost").CatBoostRegressor(**CAT, cat_features=["town"]).fit(X, y)
    folds = cq.cross_fit(model, X, y, cv=2)
    assert not np.allclose(folds.models[0].predict(X), model.predict(X))
    exp = cq.explain(folds, X, y)
    assert exp.engine == "trees"
    assert_close(exp.values, naive.out_of_fold(folds, X, y))
