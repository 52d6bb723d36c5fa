"""Wrappers keep their parts' engines, and equal the naive twin."""

import numpy as np
import pytest
from sklearn import calibration
from sklearn import ensemble as en
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV as Calibrated
from sklearn.compose import TransformedTargetRegressor as Transformed
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier as Fixed
from sklearn.model_selection import TunedThresholdClassifierCV as Tuned
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import cliqueml as cq
from cliqueml._engines import runs
from tests import naive
from tests.samples import assert_close, donors_for, encoded, mixed, needs, numbers

FOREST = en.RandomForestRegressor(4, random_state=0)
BOOSTER = en.HistGradientBoostingRegressor(max_iter=5, min_samples_leaf=5)
VOTER = en.RandomForestClassifier(10, random_state=0)
BOOSTED = en.GradientBoostingClassifier(n_estimators=4, random_state=0)
TREE = DecisionTreeClassifier(max_depth=3, random_state=0)
REGRESSORS = [("a", FOREST), ("none", "drop"), ("b", make_pipeline(StandardScaler(), BOOSTER))]
CLASSIFIERS = [("a", VOTER), ("b", BOOSTED)]
LOGGED = Transformed(FOREST, func=np.log, inverse_func=np.exp)
SEEDED = {"n_estimators": 4, "random_state": 0}
CASES = {
    "log target": ("positive", LOGGED, "trees"),
    "scaled targets": ("multi-output", Transformed(FOREST, transformer=StandardScaler()), "trees"),
    "ranked target": (
        "regression",
        Transformed(FOREST, transformer=QuantileTransformer(n_quantiles=20)),
        "composite",
    ),
    "rounded target": (
        "binary",
        Transformed(FOREST, func=lambda y: y / 10, inverse_func=lambda y: np.round(10 * y)),
        "composite",
    ),
    "sigmoid": ("binary", Calibrated(VOTER, cv=2), "trees"),
    "sigmoid of margins": ("multi-class", Calibrated(BOOSTED, cv=2), "trees"),
    "isotonic": ("binary", Calibrated(VOTER, cv=2, method="isotonic"), "composite"),
    "isotonic classes": ("multi-class", Calibrated(VOTER, cv=2, method="isotonic"), "composite"),
    "threshold": ("binary", Fixed(VOTER, threshold=0.7), "composite"),
    "first class": ("binary", Fixed(VOTER, threshold=0.3, pos_label=0), "composite"),
    "margin threshold": (
        "binary",
        Fixed(BOOSTED, response_method="decision_function"),
        "composite",
    ),
    "tuned": ("binary", Tuned(VOTER, cv=2, random_state=0), "composite"),
    "mean": ("regression", en.VotingRegressor(REGRESSORS, weights=[1, 5, 2]), "trees"),
    "soft vote": ("binary", en.VotingClassifier(CLASSIFIERS, voting="soft"), "trees"),
    "soft classes": ("multi-class", en.VotingClassifier(CLASSIFIERS, voting="soft"), "composite"),
    "hard vote": ("multi-class", en.VotingClassifier(CLASSIFIERS), "composite"),
    "slow voter": (
        "binary",
        en.VotingClassifier([("a", VOTER), ("b", GaussianNB())], voting="soft", weights=[2, 1]),
        "composite",
    ),
    "stack": ("regression", en.StackingRegressor(REGRESSORS, cv=2), "trees"),
    "stacked classes": ("binary", en.StackingClassifier(CLASSIFIERS, cv=2), "trees"),
    "tree on top": ("multi-class", en.StackingClassifier(CLASSIFIERS, TREE, cv=2), "composite"),
    "bagged boosters": (
        "regression",
        en.BaggingRegressor(BOOSTER, max_features=3, bootstrap_features=True, **SEEDED),
        "trees",
    ),
    "bagged forests": ("multi-class", en.BaggingClassifier(VOTER, **SEEDED), "trees"),
    "small bags": (
        "multi-class",
        en.BaggingClassifier(en.ExtraTreesClassifier(10), max_samples=4, **SEEDED),
        "trees",
    ),
    "adaboost": ("binary", en.AdaBoostClassifier(**SEEDED), "trees"),
    "adaboost classes": ("multi-class", en.AdaBoostClassifier(TREE, **SEEDED), "trees"),
    "adaboost of boosters": ("binary", en.AdaBoostClassifier(BOOSTED, **SEEDED), "composite"),
    "median": ("regression", en.AdaBoostRegressor(**SEEDED), "composite"),
    "one vs rest": ("multi-class", OneVsRestClassifier(BOOSTED), "trees"),
    "each label": ("multi-label", OneVsRestClassifier(VOTER), "trees"),
    "each output": ("multi-output", MultiOutputRegressor(BOOSTER), "trees"),
    "each classifier": ("multi-label", MultiOutputClassifier(BOOSTED), "trees"),
    "each threshold": (
        "multi-label",
        MultiOutputClassifier(Fixed(VOTER, threshold=0.7)),
        "composite",
    ),
    "nested trees": ("positive", en.VotingRegressor([("a", LOGGED), ("b", BOOSTER)]), "trees"),
    "nested steps": (
        "binary",
        Fixed(Calibrated(VOTER, cv=2, method="isotonic"), threshold=0.6),
        "composite",
    ),
}


def fitted(name):
    task, model, engine = CASES[name]
    return clone(model).fit(*numbers(task, n=150, seed=1)), *numbers(task, n=40), engine


@pytest.mark.filterwarnings("ignore:The provided functions")
@pytest.mark.parametrize("name", CASES)
def test_a_wrapper_equals_the_twin(name):
    model, X, y, engine = fitted(name)
    losses = ["zero_one"] if hasattr(model, "classes_") else ["squared_error"]
    losses += ["brier", "log_loss"] if hasattr(model, "predict_proba") else []
    for loss, grid in [*((loss, "weighted") for loss in losses), (losses[-1], "permutation")]:
        donors = donors_for(len(X), 7) if grid == "permutation" else None
        options = {"loss": loss, "grid": grid, "n_grid": 7}
        expected = naive.importance(model, X, y, donors=donors, **options)
        exp = cq.explain_fitted(model, X, y, **options)
        assert exp.engine == engine, exp.settings["fallback"]
        assert_close(exp.values, expected)
        if engine != "composite":
            exp = cq.explain_fitted(model, X, y, engine="composite", **options)
            assert_close(exp.values, expected)
    if y.ndim == 1 and name != "hard vote":
        exp = cq.explain_fitted(model, X, y, n_grid=7)
        assert_close(exp.effects, naive.importance(model, X, y, n_grid=7, what="effects"))


@pytest.mark.parametrize("name", ["log target", "isotonic", "slow voter", "nested steps", "tuned"])
@pytest.mark.parametrize(
    "options", [{"grid": "conditional"}, {"features": {"a": [0, 1], "b": [1, 2]}}], ids=str
)
def test_conditional_grids_groups_and_scores_equal_those_of_predict(name, options):
    model, X, y, engine = fitted(name)
    fast, plain = (cq.explain_fitted(model, X, y, engine=e, **options) for e in (engine, "predict"))
    assert_close(fast.values, plain.values)
    assert_close(fast.effects, plain.effects)
    assert fast.settings["score"] == pytest.approx(plain.settings["score"])


@pytest.mark.parametrize("name", ["log target", "median", "isotonic"])
def test_curves_equal_the_model(name):
    model, X, _, _ = fitted(name)
    curves = cq.curves(model, X, 0)
    predict = getattr(model, "predict_proba", model.predict)
    changed = [np.column_stack([np.full(len(X), value), X[:, 1:]]) for value in curves.grid]
    expected = [predict(one).reshape(len(X), -1)[:, -1] for one in changed]
    assert_close(curves.ice[-1], np.transpose(expected))


@pytest.mark.parametrize(
    "name",
    [
        "log target",
        "mean",
        "sigmoid",
        "adaboost classes",
        "bagged forests",
        "each output",
        "median",
    ],
)
def test_pairs_equal_those_of_predict(name):
    model, X, y, engine = fitted(name)
    options = {"pairs": [(0, 1), (0, 2), (1, 2)], "n_grid": 5}
    fast, plain = (cq.explain_fitted(model, X, y, engine=e, **options) for e in (engine, "predict"))
    assert_close(fast.pairs.effects, plain.pairs.effects)
    assert_close(fast.pairs.values, plain.pairs.values)


@pytest.mark.parametrize("name", ["adaboost", "one vs rest", "stacked classes"])
@pytest.mark.parametrize("engine", ["trees", "composite"])
def test_margins_equal_the_twin(name, engine):
    model, X, y, _ = fitted(name)
    exp = cq.explain_fitted(model, X, y, loss="hinge", engine=engine)
    assert_close(exp.values, naive.importance(model, X, y, loss="hinge"))


@pytest.mark.parametrize("name", ["mean", "median", "bagged boosters"])
def test_wrappers_behind_a_pipeline_equal_the_twin(name):
    X, y = mixed()
    folds = cq.cross_fit(encoded(CASES[name][1]), X, y, cv=2)
    exp = cq.explain(folds, X, y, n_grid=5)
    assert exp.engine == CASES[name][2]
    assert_close(exp.values, naive.out_of_fold(folds, X, y, n_grid=5))


def test_rows_on_an_isotonic_knot_go_to_the_model_for_log_loss_but_not_brier(monkeypatch):
    X, _ = numbers("binary", n=300, seed=1)
    forest = en.RandomForestClassifier(10, random_state=0)
    model = Calibrated(forest, cv=2, method="isotonic").fit(X, X[:, 0] > 0)
    X, _ = numbers("binary", n=60)
    y = X[:, 0] > 0
    settled = []

    def settle(setup, block, rows, unsure, *rest):
        settled.append(unsure.sum())
        runs.settle(setup, block, rows, unsure, *rest)

    monkeypatch.setattr("cliqueml._engines.composite.engine.settle", settle)
    for loss, asks in (("brier", False), ("log_loss", True)):
        settled.clear()
        exp = cq.explain_fitted(model, X, y, loss=loss)
        assert (exp.engine, any(settled)) == ("composite", asks)
        assert_close(exp.values, naive.importance(model, X, y, loss=loss))


@pytest.mark.parametrize(("method", "engine"), [("sigmoid", "trees"), ("isotonic", "composite")])
def test_a_frozen_float32_booster_is_calibrated(method, engine):
    X, y = numbers("binary", n=200)
    inner = needs("xgboost").XGBClassifier(n_estimators=10).fit(*numbers("binary", seed=1))
    model = Calibrated(FrozenEstimator(inner), method=method).fit(X, y)
    exp = cq.explain_fitted(model, X, y)
    assert exp.engine == engine
    assert_close(exp.values, naive.importance(model, X, y), 1e-4)


@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
@pytest.mark.parametrize("task", ["binary", "multi-class"])
@pytest.mark.parametrize("library", ["sklearn", "lightgbm", "xgboost"])
def test_calibration_of_saturated_probabilities_equals_the_twin(library, task, method):
    if method == "temperature" and not hasattr(calibration, "_TemperatureScaling"):
        method = "sigmoid"  # Before scikit-learn 1.8.
    steep = {"n_estimators": 30, "learning_rate": 1.0, "min_child_weight": 1e-9, "n_jobs": 1}
    if library == "lightgbm":
        inner = needs(library).LGBMClassifier(min_child_samples=3, verbose=-1, **steep)
    elif library == "xgboost":
        inner = needs(library).XGBClassifier(reg_lambda=1e-6, **steep)
    else:
        inner = en.RandomForestClassifier(3, random_state=0)
    inner.fit(*numbers(task, n=150, seed=1))
    X, y = numbers(task, n=60)
    assert inner.predict_proba(X).min() < 1e-7
    model = Calibrated(FrozenEstimator(inner), method=method).fit(X, y)
    exp = cq.explain_fitted(model, X, y, n_grid=7)
    assert exp.engine != "predict", exp.settings["fallback"]
    tolerance = 1e-4 if library == "xgboost" else 1e-7
    assert_close(exp.values, naive.importance(model, X, y, n_grid=7), tolerance)


@pytest.mark.parametrize("grid", ["weighted", "permutation"])
def test_little_memory_changes_nothing(grid):
    model, _, _, _ = fitted("nested steps")
    X, y = numbers("binary", n=300)
    options = {"grid": grid, "loss": "zero_one"}
    exp = cq.explain_fitted(model, X, y, engine="composite", max_memory="1MB", **options)
    assert_close(exp.values, cq.explain_fitted(model, X, y, engine="predict", **options).values)


def test_a_median_of_equal_weights_is_left_to_the_model():
    model, X, y, _ = fitted("median")
    model.estimator_weights_[:] = 0.1
    exp = cq.explain_fitted(model, X, y, engine="composite")
    assert_close(exp.values, naive.importance(model, X, y))


class Clipped(Transformed):
    def predict(self, X):
        return np.clip(super().predict(X), -1, 1)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (Clipped(FOREST), "not a known wrapper"),
        (en.StackingRegressor(REGRESSORS, cv=2, passthrough=True), "passthrough"),
        (make_pipeline(PCA(2), Transformed(DecisionTreeRegressor())), "none of its parts"),
    ],
)
def test_other_wrappers_fall_back_and_say_why(model, reason):
    X, y = numbers()
    with pytest.raises(ValueError, match=reason):
        cq.explain(model, X, y, engine="composite")
    exp = cq.explain_fitted(clone(model).fit(X, y), X, y, n_grid=5)
    assert exp.engine == "predict"
    assert exp.settings["fallback"]


def test_a_misread_wrapper_is_caught(monkeypatch):
    model, X, y, _ = fitted("median")
    predict = en.AdaBoostRegressor.predict
    monkeypatch.setattr(en.AdaBoostRegressor, "predict", lambda self, X: predict(self, X) * 1.001)
    with pytest.raises(ValueError, match="own predictions"):
        cq.explain_fitted(model, X, y, engine="composite")
    with pytest.warns(cq.CliqueWarning, match="predict engine"):
        exp = cq.explain_fitted(model, X, y)
    assert_close(exp.values, naive.importance(model, X, y))


def test_weighted_votes_that_differ_in_the_last_bit_are_no_tie():
    """0.1 + 0.7 falls just short of 0.8. Each voter follows a column, and no row is such a case."""
    rng = np.random.default_rng(0)
    train = rng.integers(3, size=(300, 5))
    voters = [(str(j), FrozenEstimator(clone(TREE).fit(train, train[:, j]))) for j in range(5)]
    model = en.VotingClassifier(voters, weights=[0.1, 0.7, 0.8, 0.3, 0.2]).fit(train, train[:, 0])
    X = train[~((train[:, 0] == train[:, 1]) & (train[:, 3] == train[:, 4]))]
    exp = cq.explain_fitted(model, X, X[:, 2], engine="composite")
    assert_close(exp.values, naive.importance(model, X, X[:, 2], loss="zero_one"))


def test_bagged_voters_that_missed_a_class_equal_the_twin():
    X, y = numbers("multi-class", n=120)
    y = np.where(np.arange(120) < 2, y.max() + 1, y)
    voter = make_pipeline(StandardScaler(), RidgeClassifier())
    model = en.BaggingClassifier(voter, 14, max_samples=20, random_state=0).fit(X, y)
    assert any(len(one.classes_) < model.n_classes_ for one in model.estimators_)
    exp = cq.explain_fitted(model, X, y, loss="zero_one", n_grid=4, engine="composite")
    assert_close(exp.values, naive.importance(model, X, y, loss="zero_one", n_grid=4))
