"""Estimators, functions, boosters and presets."""

import copy
import time

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

import cliqueml as cq
from tests import naive
from tests.samples import assert_close, mixed, needs, numbers


@pytest.mark.parametrize("model", [LogisticRegression(), RandomForestClassifier(5)])
def test_a_subset_scores_as_it_does_within_the_full_set(model):
    X, y = numbers("multi-class")
    full = cq.explain_fitted(model.fit(X, y), X, y).values
    for rows in ([4], y == 2):
        assert_close(cq.explain_fitted(model, X[rows], y[rows], reference=X).values, full[rows])


class Backwards(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.inner_ = LogisticRegression().fit(X, y)
        self.classes_ = self.inner_.classes_[::-1]
        return self

    def predict_proba(self, X):
        return self.inner_.predict_proba(X)[:, ::-1]

    def predict(self, X):
        return self.inner_.predict(X)


def test_unsorted_classes_are_looked_up():
    X, y = numbers("multi-class")
    assert_close(
        cq.explain(Backwards(), X, y).values, cq.explain(LogisticRegression(), X, y).values
    )
    model = Backwards().fit(X, y)
    assert_close(cq.explain_fitted(model, X, y).values, naive.importance(model.inner_, X, y))


def test_the_task_comes_from_the_estimator():
    X, y = numbers("binary")
    assert cq.explain(Ridge(), X, y).settings["task"] == "regression"
    assert cq.explain(LogisticRegression(), X, y * 5.0 + 3).settings["classes"] == [3, 8]


def test_a_classifier_without_probabilities_uses_the_zero_one_loss():
    X, y = numbers("multi-class")
    folds = cq.cross_fit(LinearSVC(), X, y)
    assert_close(cq.explain(folds, X, y).values, naive.out_of_fold(folds, X, y, loss="zero_one"))


@pytest.mark.parametrize("wrapper", [OneVsRestClassifier, MultiOutputClassifier])
@pytest.mark.parametrize("loss", ["brier", "log_loss", "zero_one"])
def test_multi_label_wrappers_equal_the_twin(wrapper, loss):
    X, y = numbers("multi-label")
    folds = cq.cross_fit(wrapper(LogisticRegression()), X, y, cv=2)
    assert_close(
        cq.explain(folds, X, y, loss=loss, n_grid=5).values,
        naive.out_of_fold(folds, X, y, loss=loss, n_grid=5),
    )


def test_xgboost_takes_any_labels_also_in_a_search():
    X, y = numbers("binary")
    model = needs("xgboost").XGBClassifier(n_estimators=5)
    expected = cq.explain(model, X, y).values
    assert_close(cq.explain(model, X, 3 + 5 * y, engine="trees").values, expected)
    assert_close(
        cq.explain(model, X, np.array(["yes", "no"])[y], engine="predict").values, expected, 1e-5
    )
    folds = cq.cross_fit(GridSearchCV(model, {"max_depth": [6]}, cv=2), X, 3 + 5 * y)
    assert set(folds.models[0].predict(X)) == {3, 8}
    folds = cq.cross_fit(
        model, X, 3 + 5 * y, fit_params={"eval_set": [(X, 3 + 5 * y)], "verbose": False}
    )
    assert folds.models[0].estimator.evals_result()["validation_0"]["logloss"][-1] < 0.6


@pytest.mark.parametrize("engine", ["trees", "predict"])
@pytest.mark.parametrize("task", ["regression", "binary", "multi-class"])
@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost"])
def test_native_boosters_score_as_their_wrappers_do(library, task, engine):
    module, (X, y) = needs(library), numbers(task)
    X, kind = (
        pd.DataFrame(X, columns=list("abcd")),
        "Regressor" if task == "regression" else "Classifier",
    )
    if library == "lightgbm":
        model = getattr(module, f"LGBM{kind}")(n_estimators=5, verbose=-1).fit(X, y)
        native = model.booster_
    elif library == "xgboost":
        model = getattr(module, f"XGB{kind}")(n_estimators=5).fit(X, y)
        native = model.get_booster()
    else:
        objective = {"regression": "RMSE", "binary": "Logloss", "multi-class": "MultiClass"}[task]
        params = {
            "iterations": 5,
            "verbose": 0,
            "allow_writing_files": False,
            "loss_function": objective,
        }
        model, native = (
            getattr(module, f"CatBoost{kind}")(**params).fit(X, y),
            module.CatBoost(params).fit(X, y),
        )
    exp = cq.explain_fitted(native, X[list("dcba")], y, engine=engine, n_grid=5)
    assert_close(exp.values[:, ::-1], naive.importance(model, X, y, n_grid=5), 1e-5)


def test_an_xgboost_booster_that_gives_labels_uses_the_zero_one_loss():
    X, y = numbers("multi-class")
    model = needs("xgboost").XGBClassifier(n_estimators=3, objective="multi:softmax").fit(X, y)
    exp = cq.explain_fitted(model.get_booster(), X, np.array(list("cab"))[y], classes=list("cab"))
    assert_close(exp.values, naive.importance(model, X, y, loss="zero_one"))


@pytest.mark.parametrize("task", ["binary", "multi-class"])
def test_a_function_may_give_probabilities_or_labels(task):
    X, y = numbers(task)
    y = np.array(["x", "y", "z"])[y]
    model = LogisticRegression().fit(X, y)
    expected = naive.importance(model, X, y)
    exp = cq.explain_fitted(lambda rows: model.predict_proba(rows), X, y)
    assert (exp.settings["task"], exp.settings["task_inferred"]) == ("classification", True)
    assert_close(exp.values, expected)
    assert_close(
        cq.explain_fitted(model.predict_proba, X[:1], y[:1], reference=X).values, expected[:1]
    )
    backwards = cq.explain_fitted(
        lambda rows: model.predict_proba(rows)[:, ::-1], X, y, classes=model.classes_[::-1]
    )
    assert_close(backwards.values, expected)
    assert_close(
        cq.explain_fitted(lambda rows: model.predict_proba(rows), X).values,
        naive.importance(model, X),
    )
    labels = cq.explain_fitted(lambda rows: model.predict(rows), X, y)
    assert_close(labels.values, naive.importance(model, X, y, loss="zero_one"))
    if task == "binary":
        assert_close(
            cq.explain_fitted(lambda rows: model.predict_proba(rows)[:, 1], X, y).values, expected
        )
    with pytest.raises(ValueError, match="classes="):
        cq.explain_fitted(lambda rows: model.predict_proba(rows), X[:1], y[:1], reference=X)
    with pytest.raises(ValueError, match="softmax|sigmoid"):
        cq.explain_fitted(lambda rows: model.decision_function(rows), X, y)


def test_a_column_of_predictions_is_flattened_not_broadcast():
    X, y = numbers()
    assert_close(
        cq.explain_fitted(lambda rows: rows[:, :1], X, y).values,
        naive.importance(lambda rows: rows[:, 0], X, y),
    )


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda rows: rows[:, :2], "2 outputs"),
        (lambda rows: rows[:1, 0], "shape"),
        (lambda rows: rows[:, :, None], "shape"),
        (lambda rows: 1.0, "shape"),
        (lambda rows: rows[:, 0] * np.nan, "NaN"),
        (
            lambda rows: np.where((rows[:, 0] > 1.9) & (rows[:, 1] == 3), np.nan, 1.0),
            "feature 'x0' is 1.96.*NaN",
        ),
    ],
)
def test_other_shapes_and_nan_predictions_are_errors(function, message):
    X, y = numbers()
    X[X[:, 0] > 1.9, :2] = [1.96, 0]
    with pytest.raises(ValueError, match=message):
        cq.explain_fitted(function, X, y)


class Rude(RegressorMixin, BaseEstimator):
    """Overwrites and locks its input, and answers in one reused buffer."""

    def fit(self, X, y):
        X[:], y[:] = 0, 0
        self.buffer_ = np.empty(100_000)
        return self

    def predict(self, X):
        out = self.buffer_[: len(X)]
        out[:] = np.asarray(X)[:, :2].prod(axis=1)
        time.sleep(0.002)
        X[:] = 0
        if isinstance(X, np.ndarray):
            X.flags.writeable = False
        return out


@pytest.mark.parametrize("convert", [np.array, pd.DataFrame])
def test_a_rude_model_gets_right_values_and_changes_nothing(convert):
    X, y = numbers(n=600)
    given, target = convert(X.copy()), y.copy()
    expected = naive.importance(lambda rows: rows[:, 0] * rows[:, 1], X, y, n_grid=5)
    assert_close(cq.explain(Rude(), given, target, n_grid=5).values, expected)
    assert_close(
        cq.explain_fitted(Rude().fit(X.copy(), y.copy()), given, target, n_grid=5, n_jobs=2).values,
        expected,
    )
    np.testing.assert_array_equal(given, X)
    np.testing.assert_array_equal(target, y)
    assert convert is pd.DataFrame or given.flags.writeable


@pytest.mark.parametrize("final", [Ridge(), RandomForestRegressor(3)])
@pytest.mark.parametrize("rare_row", [0, 89])
def test_a_rare_level_that_the_encoder_rejects_is_named(final, rare_row):
    X, y = mixed()
    X = X[["count", "town"]].fillna("Aix")
    X.loc[rare_row, "town"] = "Zug"
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough"), final
    )
    with pytest.raises(ValueError, match="fold 0.*'town' is 'Zug'.*handle_unknown") as caught:
        cq.explain(model, X, y, cv=[(np.arange(1, 60), np.arange(60, 90))])
    assert "unknown categories" in str(caught.value.__cause__)


def test_a_gap_that_the_model_refuses_is_an_error_on_either_engine():
    X, y = numbers(n=300)
    model = needs("sklearn.ensemble").GradientBoostingRegressor(n_estimators=3).fit(X, y)
    rows = X.copy()
    rows[101, 2] = np.nan
    with pytest.raises(ValueError, match="'x2' is missing.*imputer"):
        cq.explain_fitted(model, rows, y, reference=X)


def test_an_object_with_only_fit_and_predict_works_unless_it_is_fitted():
    class Plain:
        def fit(self, X, y):
            self.slope_ = X[:, 0] @ y / (X[:, 0] @ X[:, 0])

        def predict(self, X):
            return self.slope_ * X[:, 0]

    X, y = numbers()
    folds = cq.cross_fit(Plain(), X, y)
    assert_close(cq.explain(folds, X, y).values, naive.out_of_fold(folds, X, y))
    model = copy.copy(folds.models[0])
    assert_close(cq.explain_fitted(model, X, y).values, naive.importance(model, X, y))
    with pytest.raises(TypeError, match="already fitted"):
        cq.explain(model, X, y)


@pytest.mark.filterwarnings("error::UserWarning", "ignore::cliqueml.CliqueWarning")
@pytest.mark.parametrize("preset", ["forest", "boosting", "linear", "mlp"])
@pytest.mark.parametrize("task", ["regression", "classification", "multilabel", "multi-output"])
def test_presets_learn_from_an_ordinary_frame(preset, task):
    X, y = mixed(200)
    X = X.assign(
        name=[f"n{k % 150}" for k in range(200)],
        huge=np.where(X.index == 0, np.inf, X.index % 7 * 1e40),
    )
    targets = {
        "regression": {"y": 1000 * y},
        "multi-output": {"y": y, "z": -y},
        "classification": {"y": np.where(y > np.median(y), "high", "low")},
        "multilabel": {"y": y > np.median(y), "z": X["count"] > 2},
    }[task]
    exp = cq.explain(preset, X.assign(**targets), list(targets), cv=KFold(2), n_grid=5)
    assert exp.settings["task"] == task.replace("multi-output", "regression")
    assert exp.settings["score"]["skill"] > 0.1
    assert set(exp.summary().index[:4]) >= {"count", "flag"}
    assert (exp.engine == "trees") == (preset in ("forest", "boosting"))


@pytest.mark.parametrize("preset", ["forest", "boosting", "linear"])
def test_presets_take_sparse_matrices(preset):
    X, y = numbers(n=200)
    assert cq.explain(preset, scipy.sparse.coo_matrix(X), y, cv=2).summary().index[-1] == "x3"
