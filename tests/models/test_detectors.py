"""Anomaly detectors: every score rises with unusualness, and nothing needs a target."""

import json
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import BaseEstimator, clone
from sklearn.covariance import EllipticEnvelope
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import Ridge, SGDOneClassSVM
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity, LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM

import cliqueml as cq
from cliqueml._cli import main

WILD = 7
USUAL = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 3)), columns=["a", "b", "c"])
X = USUAL.copy()
X.loc[WILD] = [0.0, 9.0, 0.0]
GRID = [-1.0, 0.25, 2.0]


#: PyOD's base class, by which a detector is known before it is fitted.
BaseDetector = type("BaseDetector", (BaseEstimator,), {"__module__": "pyod.models.base"})


class Distance(BaseDetector):
    """As in PyOD, `decision_function` rises for outliers, beside a classifier's methods."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.estimator_type = "outlier_detector"
        return tags

    def fit(self, X, y=None):
        assert y is None
        self.centre_ = np.asarray(X).mean(axis=0)
        return self

    def decision_function(self, X):
        return np.square(np.asarray(X) - self.centre_).sum(axis=1)

    def predict(self, X):
        return (self.decision_function(X) > 9).astype(int)

    def predict_proba(self, X):
        return np.eye(2)[self.predict(X)]


class Ranks(Distance):
    """As PyOD's ECOD does, it ranks each row among those of its batch."""

    def decision_function(self, X):
        return pd.DataFrame(np.asarray(X)).rank().sum(axis=1).to_numpy()


def forest(**params):
    return IsolationForest(**{"n_estimators": 8, "random_state": 0} | params)


def score_of(model):
    if isinstance(model, Distance):
        return model.decision_function
    return lambda rows: -model.score_samples(rows)


def check_values(exp, score, rows):
    changes = np.array(
        [[score(rows.assign(**{name: v})) - score(rows) for name in rows] for v in GRID]
    ).T
    np.testing.assert_allclose(exp.predictions, score(rows), rtol=1e-9)
    np.testing.assert_allclose(exp.effects, -changes.mean(axis=2), rtol=1e-7, atol=1e-11)
    np.testing.assert_allclose(exp.values, np.square(changes).mean(axis=2), rtol=1e-7, atol=1e-11)


def on_grid(explain, model, rows, **options):
    return explain(model, rows, grid=dict.fromkeys(rows, GRID), n_jobs=1, **options)


@pytest.fixture(scope="module")
def fitted():
    return forest(n_estimators=30).fit(X)


@pytest.fixture(scope="module")
def exp(fitted):
    return cq.explain_fitted(fitted, X.rename(index="r{}".format))


@pytest.mark.parametrize(
    "model",
    [
        forest(),
        forest(max_features=2, max_samples=0.3, contamination=0.1, bootstrap=True),
        forest(max_samples=2),
        forest(max_samples=1),
        make_pipeline(StandardScaler(), forest()),
    ],
)
@pytest.mark.parametrize("gaps", [False, True])
def test_an_isolation_forest_runs_on_the_tree_engine(model, gaps):
    rows = X.mask(X > 1.2) if gaps else X
    model = clone(model).fit(rows)
    found = on_grid(cq.explain_fitted, model, rows, engine="trees")
    assert found.settings["task"] == "anomaly"
    check_values(found, score_of(model), rows)


def test_sparse_rows_give_what_dense_ones_do():
    dense = X.where(X > 0, 0).to_numpy()
    model = forest(max_features=2).fit(scipy.sparse.csr_matrix(dense))
    found = cq.explain_fitted(model, scipy.sparse.csr_matrix(dense), n_grid=4, engine="trees")
    expected = cq.explain_fitted(model, dense, n_grid=4, engine="predict")
    np.testing.assert_allclose(found.effects, expected.effects, atol=1e-12)


@pytest.mark.parametrize(
    ("model", "task"),
    [
        (LocalOutlierFactor(novelty=True), "auto"),
        (OneClassSVM(), "auto"),
        (EllipticEnvelope(random_state=0), "auto"),
        (Distance(), "auto"),
        (GaussianMixture(random_state=0), "anomaly"),
        (KernelDensity(), "anomaly"),
    ],
)
@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_other_detectors_give_the_wild_row_the_highest_score(model, task):
    model = clone(model).fit(USUAL)
    found = on_grid(cq.explain_fitted, model, X, task=task)
    check_values(found, score_of(model), X)
    assert found.predictions.argmax() == WILD
    assert found[WILD].reasons().feature[0] == "b"


def test_a_linear_detector_and_a_function():
    model = SGDOneClassSVM(random_state=0).fit(X + 5)
    check_values(on_grid(cq.explain_fitted, model, X), score_of(model), X)
    found = on_grid(cq.explain_fitted, lambda rows: rows.b**2, X, task="anomaly")
    assert found[WILD].reasons().sentence.tolist() == [
        "b is 9, which raises the anomaly score by 79.3, compared with the values of its grid."
    ]


def test_as_a_regression_a_forest_still_follows_its_predict(fitted):
    found = on_grid(cq.explain_fitted, fitted, X, task="regression")
    check_values(found, fitted.predict, X)
    assert not found.notes


def test_the_link_scale_and_pairs_are_in_the_log_of_the_score():
    model = forest().fit(X)
    options = {"scale": "link", "pairs": [("a", "b")]}
    found = on_grid(cq.explain_fitted, model, X, engine="trees", **options)
    logs = on_grid(
        cq.explain_fitted, lambda rows: np.log(-model.score_samples(rows)), X, pairs=[("a", "b")]
    )
    np.testing.assert_allclose(found.effects, logs.effects, atol=1e-12)
    np.testing.assert_allclose(found.pairs.effects, logs.pairs.effects, atol=1e-12)


@pytest.mark.parametrize("model", [forest(), Distance()])
def test_cross_fitting_needs_no_target(model):
    groups = np.arange(len(X)) // 4
    folds = cq.cross_fit(model, X, cv=3, groups=groups)
    found = on_grid(cq.explain, model, X, cv=3, groups=groups)
    np.testing.assert_array_equal(found.values, on_grid(cq.explain, folds, X).values)
    for own, (train, test) in zip(folds.models, folds.splits, strict=True):
        assert not set(groups[train]) & set(groups[test])
        check_values(found[test], score_of(own), X.iloc[test])
    given = cq.FoldModels.from_fitted(folds.models, folds.splits)
    np.testing.assert_array_equal(found.values, on_grid(cq.explain, given, X).values)


def test_repeats_and_stability():
    found = on_grid(cq.explain, Distance(), X, cv=3, repeats=2, stability=True)
    assert found.stderr[WILD, 1] > 0
    assert found.firm[WILD, 1]
    assert not found.firm.all()


def test_a_density_is_tuned_on_its_own_score():
    search = GridSearchCV(KernelDensity(), {"bandwidth": [0.01, 1.0]}, cv=2)
    assert cq.cross_fit(search, X, task="anomaly", cv=2).best_params == {"bandwidth": 1.0}


def test_what_cannot_work_is_refused_by_name(fitted, exp):
    y = X.a > 0
    lof = LocalOutlierFactor()
    refusals = {
        "has no target, but y": [
            lambda: cq.explain(forest(), X, y),
            lambda: cq.explain("forest", X, y, task="anomaly"),
            lambda: cq.explain_fitted(fitted, X, y),
            lambda: cq.explain_fitted(lambda rows: rows.a, X, y, task="anomaly"),
        ],
        "novelty=True": [lambda: cq.explain(lof, X), lambda: cq.explain_fitted(lof.fit(X), X)],
        "task='anomaly'": [
            lambda: cq.explain(Ridge(), X),
            lambda: cq.explain(GaussianMixture(), X),
            lambda: cq.explain_fitted(KernelDensity().fit(X), X),
        ],
        "no known anomaly score": [lambda: cq.explain(Ridge(), X, task="anomaly")],
        "no anomaly detector": [lambda: cq.explain("linear", X, task="anomaly")],
        "score_samples is not": [
            lambda: cq.explain_fitted(fitted.score_samples, X, task="anomaly")
        ],
        "one score for each row": [lambda: cq.explain_fitted(abs, X, task="anomaly")],
        "other rows of its batch": [lambda: cq.explain_fitted(Ranks().fit(X), X)],
        "offset works with": [
            lambda: cq.explain(forest(), X, offset=X.a),
            lambda: cq.explain_fitted(fitted, X, offset=X.a),
        ],
        "cv='oob' needs": [lambda: cq.explain(forest(), X, cv="oob")],
        "classes is for": [lambda: cq.explain_fitted(fitted, X, classes=[0, 1])],
        "detector has no target": [exp.significance, exp.errors],
    }
    for message, calls in refusals.items():
        for call in calls:
            with pytest.raises((TypeError, ValueError), match=message):
                call()


def test_an_explainer_pickles_and_finds_the_change_that_makes_a_row_usual(fitted, exp):
    explainer = pickle.loads(pickle.dumps(cq.Explainer(fitted, X)))
    np.testing.assert_allclose(explainer.explain(X[:20]).effects, exp.effects[:20], atol=1e-12)
    (answer,) = explainer.counterfactuals(X.loc[[WILD]], below=0.5).itertuples()
    assert list(answer.changes) == ["b"]
    score = -fitted.score_samples(X.loc[[WILD]].assign(**answer.changes))[0]
    assert answer.prediction == pytest.approx(score)
    assert score < 0.5
    assert "the anomaly score would be" in answer.sentence
    with pytest.raises(ValueError, match="the task is anomaly detection. Use below="):
        explainer.counterfactuals(X[:1], to=1)


def test_print_and_the_report_lead_to_the_most_unusual_row(fitted, exp, tmp_path):
    scores = -fitted.score_samples(X)
    top = scores.argmax()
    first = f"labelled r{top} (score {scores[top]:.3g}): {exp[top].reasons().sentence[0]}"
    loaded = cq.load(exp.save(tmp_path / "a.clique"))
    assert f"median score is {np.median(scores):.3g}" in repr(loaded)
    assert first in repr(loaded)
    page = cq.report(loaded, tmp_path / "a.html").read_text(encoding="utf-8")
    assert first in page
    assert "Most unusual:" in page
    page = cq.report(loaded, tmp_path / "a.html", include_rows=False).read_text(encoding="utf-8")
    assert "labelled r" not in page


def test_the_command_explains_and_streams_a_detector(fitted, exp, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X.to_parquet("rows.parquet")
    joblib.dump(fitted, "model.pkl")
    start = ["explain", "rows.parquet", "--task", "anomaly"]
    assert main([*start, "--param", "n_estimators=20", "--cv", "2", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["task"], found["engine"], found["errors"]) == ("anomaly", "trees", None)
    assert (
        main([*start, "--model-file", "model.pkl", "--trust-model", "--stream", "--out", "o"]) == 0
    )
    assert f"Row {exp.predictions.argmax()} (score" in capsys.readouterr().out
    np.testing.assert_allclose(cq.load("o/explanation.clique").effects, exp.effects, atol=1e-12)
    assert main([*start, "--target", "a", "--out", "p"]) != 0
    assert "--task anomaly has no target" in capsys.readouterr().err


def test_weights_may_be_zero_and_set_the_median_score():
    weights = np.where(X.a > 1, 20.0, 1.0) * (np.arange(len(X)) > 0)
    exp = cq.explain(IsolationForest(n_estimators=10), X, sample_weight=weights, cv=2)
    median = np.quantile(exp.predictions, 0.5, weights=weights, method="inverted_cdf")
    assert f"The median score is {median:.3g}." in repr(exp)
    assert f"{median:.3g}" != f"{np.median(exp.predictions):.3g}"
