"""Models inside other models, and the arguments that must reach them."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    RandomForestClassifier,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
)
from sklearn.feature_selection import SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import cliqueml as cq
from tests import naive
from tests.samples import assert_close, needs, numbers

X, y = numbers(n=120)
labels = numbers("binary", n=120)[1]
FOREST = RandomForestClassifier(5, random_state=0).fit(X, labels)
FROZEN = FrozenEstimator(FOREST)
GROUPS = np.arange(120) // 6
WEIGHTS = np.random.default_rng(0).random(120)


class Stubborn(TransformerMixin, BaseEstimator):
    def __sklearn_clone__(self):
        return self

    def fit(self, X, y):
        self.seen_ = getattr(self, "seen_", y)
        return self

    def transform(self, X):
        return X


@pytest.mark.parametrize(
    "model",
    [
        CalibratedClassifierCV(FROZEN),
        VotingClassifier(
            [("a", LogisticRegression()), ("b", make_pipeline(FROZEN))], voting="soft"
        ),
        GridSearchCV(Pipeline([("model", LogisticRegression())]), {"model": [FROZEN]}),
        StackingClassifier([("a", FOREST)], LogisticRegression(), cv="prefit"),
        make_pipeline(SelectFromModel(FOREST, prefit=True), LogisticRegression()),
        make_pipeline(FunctionTransformer(FOREST.predict_proba), LogisticRegression()),
        make_pipeline(Stubborn().fit(X, labels), LogisticRegression()),
    ],
)
def test_a_part_that_would_keep_its_fit_is_refused(model):
    with pytest.raises(TypeError, match="cannot be trained again.*explain_fitted"):
        cq.explain(model, X, labels)


def test_fitted_parts_that_cloning_resets_are_accepted():
    noise = np.random.default_rng(1).integers(0, 2, 120)
    model = CalibratedClassifierCV(RandomForestClassifier(5).fit(X, noise), cv=2)
    assert cq.explain(model, X, noise, cv=2, n_grid=3).settings["score"]["value"] < 0.7


@pytest.mark.parametrize(
    ("model", "target", "loss"),
    [
        (StackingRegressor([("a", Ridge()), ("b", DecisionTreeRegressor())]), y, "squared_error"),
        (StackingClassifier([("a", LogisticRegression())]), labels, "brier"),
    ],
)
def test_a_stack_with_its_default_last_step(model, target, loss):
    model = make_pipeline(StandardScaler(), model)
    exp = cq.explain(model, X, target, cv=2)
    assert exp.settings["loss"] == loss
    assert_close(exp.values, naive.out_of_fold(cq.cross_fit(model, X, target, cv=2), X, target))


def test_a_search_that_drops_the_probabilities_changes_the_default_loss():
    search = GridSearchCV(SGDClassifier("log_loss"), {"loss": ["hinge"]})
    assert cq.explain(search, X, labels, cv=2).settings["loss"] == "zero_one"


@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline])
@pytest.mark.parametrize("fitted", [True, False])
def test_accuracy_is_that_of_the_models_own_decisions(wrap, fitted):
    inner = LogisticRegression().fit(X, labels)
    model = FixedThresholdClassifier(FrozenEstimator(inner), threshold=0.99)
    exp = cq.explain_fitted(wrap(model.fit(X, labels) if fitted else model), X, labels)
    decisions = inner.predict_proba(X)[:, 1] >= 0.99
    assert exp.settings["score"]["value"] == pytest.approx(np.mean(decisions == labels))
    assert_close(exp.values, naive.importance(inner, X, labels))


def routing_cases():
    lightgbm = needs("lightgbm").LGBMRegressor(n_estimators=5, verbose=-1)
    scaled = make_pipeline(StandardScaler(), Ridge())
    grid = {"ridge__alpha": [0.1, 100]}
    yield make_pipeline(StandardScaler(), lightgbm), {"engine": "predict"}
    yield "linear", {"sample_weight": WEIGHTS}
    yield TransformedTargetRegressor(scaled), {"sample_weight": WEIGHTS}
    yield GridSearchCV(scaled, grid, cv=KFold(3)), {"groups": GROUPS}
    yield GridSearchCV(scaled, grid), {"groups": GROUPS, "sample_weight": WEIGHTS}
    yield make_pipeline(GridSearchCV(scaled, grid, cv=GroupKFold(3))), {"groups": GROUPS}


@pytest.mark.filterwarnings("ignore:The groups parameter", "ignore:.*sample_weight")
def test_metadata_routing_changes_nothing():
    for model, options in routing_cases():
        plain = cq.explain(model, X, y, cv=2, **options)
        with sklearn.config_context(enable_metadata_routing=True):
            assert_close(cq.explain(model, X, y, cv=2, **options).values, plain.values)


def test_routing_requests_are_honoured():
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        model = make_pipeline(scaler, Ridge().set_fit_request(sample_weight=False))
        folds = cq.cross_fit(model, X, y, sample_weight=WEIGHTS)
    train = folds.splits[0][0]
    assert_close(folds.models[0][0].mean_, np.average(X[train], axis=0, weights=WEIGHTS[train]))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: make_pipeline(GridSearchCV(model, {"max_depth": [1, 2]}, cv=2)),
        lambda model: make_pipeline(SelectFromModel(model), LogisticRegression()),
        lambda model: CalibratedClassifierCV(model, cv=2),
    ],
)
def test_xgboost_takes_text_labels_at_any_depth(wrap):
    model = wrap(needs("xgboost").XGBClassifier(n_estimators=3))
    text = np.array(["no", "yes"])[labels]
    assert_close(cq.explain(model, X, text, cv=2).values, cq.explain(model, X, labels, cv=2).values)


@pytest.mark.parametrize("as_method", [False, True])
def test_statsmodels_columns_are_matched_by_name(as_method):
    frame = pd.DataFrame(X, columns=list("abcd"))
    fitted = needs("statsmodels.api").OLS(y, frame).fit()
    exp = cq.explain_fitted(fitted.predict if as_method else fitted, frame[list("dcba")], y)
    assert_close(exp.to_frame()[list("abcd")], naive.importance(fitted, frame, y))


def test_a_statsmodels_formula_finds_its_own_columns():
    frame = pd.DataFrame(X, columns=list("abcd"))
    fitted = needs("statsmodels.formula.api").ols("y ~ a * b", frame.assign(y=y)).fit()
    exp = cq.explain_fitted(fitted, frame[list("dcba")], y)
    assert_close(exp.to_frame()[list("abcd")], naive.importance(fitted, frame, y))
