"""The linear, kernel, MLP and neighbour engines give what the plain formula gives."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import linear_model as lm
from sklearn import svm
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern, WhiteKernel
from sklearn.kernel_ridge import KernelRidge
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler

import cliqueml as cq
from cliqueml._engines.exact import known, linear, rectified
from cliqueml._engines.registry import ENGINES
from tests import naive
from tests.samples import assert_close, donors_for, encoded, mixed, needs, numbers

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore::cliqueml.CliqueWarning"),
    pytest.mark.filterwarnings("ignore::FutureWarning"),
]


def network(kind, *sizes, **options):
    return kind(
        hidden_layer_sizes=sizes, max_iter=30, learning_rate_init=0.03, random_state=0, **options
    )


def process(kernel, **options):
    return GaussianProcessRegressor(kernel, optimizer=None, **options)


NUMBERS = ("regression", "multi-output")
CLASSES = ("binary", "multi-class")
CASES = [
    ("linear", lm.Ridge(), NUMBERS),
    ("linear", make_pipeline(SplineTransformer(), lm.Ridge()), NUMBERS),
    ("linear", lm.TweedieRegressor(power=1.5), ["positive"]),
    ("linear", lm.LogisticRegression(), CLASSES),
    ("linear", lm.RidgeClassifier(), CLASSES),
    ("linear", lm.SGDClassifier("log_loss", alpha=0.1, random_state=0), CLASSES),
    ("linear", lm.SGDClassifier("modified_huber", alpha=0.1, random_state=0), ["binary"]),
    ("linear", LinearDiscriminantAnalysis(), CLASSES),
    ("linear", svm.LinearSVC(), CLASSES),
    ("linear", svm.SVC(kernel="linear"), CLASSES),
    ("linear", svm.SVR(kernel="linear"), ["regression"]),
    ("linear", KernelRidge(), NUMBERS),
    ("linear", MultiOutputClassifier(lm.LogisticRegression()), ["multi-label"]),
    ("linear", MultiOutputRegressor(lm.HuberRegressor()), ["multi-output"]),
    ("kernel", svm.SVR(), ["regression"]),
    ("kernel", svm.NuSVR(gamma=3.0), ["regression"]),
    ("kernel", svm.SVC(), CLASSES),
    ("kernel", svm.NuSVC(break_ties=True), CLASSES),
    ("kernel", svm.SVC(probability=True, random_state=0), CLASSES),
    ("kernel", KernelRidge(kernel="rbf"), NUMBERS),
    ("kernel", process(None, alpha=0.1), NUMBERS),
    ("kernel", process(2 * RBF([1, 2, 3, 4]) + WhiteKernel(0.1) + 3, normalize_y=True), NUMBERS),
    ("mlp", network(MLPRegressor, 9), NUMBERS),
    ("mlp", network(MLPRegressor), ["regression"]),
    ("mlp", network(MLPRegressor, 7, 5, activation="tanh"), ["regression"]),
    ("mlp", network(MLPRegressor, 7, activation="identity"), ["regression"]),
    ("mlp", network(MLPClassifier, 7, 5), (*CLASSES, "multi-label")),
    ("mlp", network(MLPClassifier, 7, activation="logistic"), ["binary"]),
    (
        "mlp",
        TransformedTargetRegressor(network(MLPRegressor, 6), transformer=StandardScaler()),
        NUMBERS,
    ),
    ("neighbors", KNeighborsRegressor(), NUMBERS),
    ("neighbors", KNeighborsRegressor(3, weights="distance", algorithm="brute"), ["regression"]),
    ("neighbors", KNeighborsClassifier(4), CLASSES),
    ("neighbors", KNeighborsClassifier(weights="distance", p=1), CLASSES),
]
FAMILIES = {
    "linear": lm.Ridge(),
    "kernel": svm.SVR(),
    "mlp": network(MLPRegressor, 9),
    "neighbors": KNeighborsRegressor(),
}
each_family = pytest.mark.parametrize("engine", FAMILIES)


def losses(model, task):
    if task not in (*CLASSES, "multi-label"):
        return ["squared_error", "poisson" if task == "positive" else "absolute_error"]
    by_shares = ["brier", "log_loss"] if hasattr(model, "predict_proba") else []
    has_hinge = hasattr(model, "decision_function") and task in CLASSES
    return [*by_shares, "zero_one", *["hinge"] * has_hinge]


def assert_engines_agree(engine, run, tolerance=1e-9):
    fast, plain = run(engine="auto"), run(engine="predict")
    assert (fast.engine, fast.settings["fallback"]) == (engine, None)
    assert_close(fast.values, plain.values, tolerance)
    assert_close(fast.effects, plain.effects, tolerance)
    score = plain.settings["score"]
    slack = tolerance * max(1, abs(score["value"]) if score else 1)
    assert fast.settings["score"] == pytest.approx(score, abs=slack)


def assert_fitted_agree(engine, model, X, y, tolerance=1e-9, **options):
    def run(engine):
        return cq.explain_fitted(model, X, y, engine=engine, **options)

    assert_engines_agree(engine, run, tolerance)


@pytest.mark.parametrize("grid", ["weighted", "permutation"])
@pytest.mark.parametrize(
    ("engine", "model", "task"),
    [(engine, model, task) for engine, model, tasks in CASES for task in tasks],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_each_model_equals_the_twin_for_every_loss(engine, model, task, grid):
    model = clone(model).fit(*numbers(task, seed=1))
    X, y = numbers(task, n=40)
    donors = donors_for(len(X), 5) if grid == "permutation" else None
    for loss in losses(model, task):
        options = {"loss": loss, "grid": grid, "n_grid": 5}
        exp = cq.explain_fitted(model, X, y, **options)
        assert (exp.engine, exp.settings["fallback"]) == (engine, None)
        assert_close(exp.values, naive.importance(model, X, y, donors=donors, **options))
        effects = naive.importance(model, X, y, donors=donors, what="effects", **options)
        assert_close(exp.effects, effects)


@pytest.mark.parametrize("n_units", [3, 8, 11])
@pytest.mark.parametrize("features", [None, {"a": [0, 1], "b": [1, 2]}], ids=str)
def test_a_rectified_layer_gives_the_same_values_compiled_or_not(n_units, features, monkeypatch):
    model = network(MLPRegressor, n_units).fit(*numbers("regression", seed=1))
    X, y = numbers("regression", n=70)
    assert_fitted_agree("mlp", model, X, y, features=features)
    monkeypatch.setattr(rectified, "is_worth_compiling", lambda n_terms: False)
    assert_fitted_agree("mlp", model, X, y, features=features)


@pytest.mark.parametrize("grid", ["weighted", "permutation"])
@pytest.mark.parametrize("features", [None, {"a": [0, 1], "b": [1, 2, 3]}], ids=str)
@pytest.mark.parametrize(
    ("task", "model"),
    [
        ("multi-output", KNeighborsRegressor(3, weights="distance")),
        ("regression", KNeighborsRegressor(80, weights="distance", p=1)),
        ("multi-class", KNeighborsClassifier(p=1)),
    ],
)
def test_neighbours_agree_with_predict(task, model, features, grid):
    model.fit(*numbers(task, n=80, seed=1))
    X, y = numbers(task, n=40)
    found, predicted = (
        cq.explain_fitted(model, X, y, features=features, grid=grid, engine=engine)
        for engine in ("neighbors", "predict")
    )
    assert_close(found.values, predicted.values)
    assert_fitted_agree("neighbors", model, X, y, features=features)


@pytest.mark.parametrize("name", [name for name in known._LINEAR if hasattr(lm, name)])
def test_every_listed_linear_model_runs(name):
    model = getattr(lm, name)()
    if "alpha" in model.get_params():
        model.set_params(alpha=0.01)
    task = "multi-output" if "MultiTask" in name else "positive"
    X, y = numbers("multi-class" if hasattr(model, "decision_function") else task)
    assert_fitted_agree("linear", model.fit(X, y), X, y, n_grid=4)


@each_family
@pytest.mark.parametrize("grid", ["weighted", "all", "permutation", "conditional"])
def test_pipelines_gaps_and_overlapping_groups(engine, grid):
    X, y = mixed()
    X = X.drop(columns="when")
    folds = cq.cross_fit(encoded(FAMILIES[engine]), X, y, cv=2)
    groups = {"a": ["size", "town"], "b": ["size", "count"], "c": ["maybe"], "d": ["grade"]}
    for features in (None,) if grid == "conditional" else (None, groups):
        assert_engines_agree(engine, partial(cq.explain, folds, X, y, grid=grid, features=features))


@each_family
def test_results_do_not_depend_on_jobs_or_memory(engine):
    X, y = numbers(n=1300)
    model = clone(FAMILIES[engine]).fit(X[:200], y[:200])
    one, two = (cq.explain_fitted(model, X, y, engine=engine, n_jobs=n) for n in (1, 2))
    np.testing.assert_array_equal(one.values, two.values)
    assert_close(cq.explain_fitted(model, X, y, engine=engine, max_memory="2MB").values, one.values)


@each_family
def test_memory_stays_within_the_limit(engine):
    X, y = numbers(n=3000)
    model = clone(FAMILIES[engine]).fit(X[:1000], y[:1000])
    cq.explain_fitted(model, X[:20], y[:20])
    tracemalloc.start()
    exp = cq.explain_fitted(model, X, y, n_grid=100, n_jobs=1, max_memory="8MB", engine=engine)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6 + 10 * exp.values.nbytes


@each_family
def test_curves_and_pairs(engine):
    X, y = numbers()
    model = clone(FAMILIES[engine]).fit(*numbers(seed=1))
    fast, plain = (cq.curves(one, X, 0) for one in (model, lambda rows: model.predict(rows)))
    assert_close(fast.ice, plain.ice)
    fast, plain = (
        cq.explain_fitted(model, X, y, engine=name, pairs=2, n_grid=4)
        for name in (engine, "predict")
    )
    assert fast.engine == engine
    np.testing.assert_allclose(fast.pairs.values, plain.pairs.values, atol=1e-12)


@each_family
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_constant_and_dropped_columns_are_exactly_zero(engine, loss):
    X, y = mixed()
    X["count"] = 0.3
    exp = cq.explain_fitted(encoded(clone(FAMILIES[engine])).fit(X, y), X, y, loss=loss)
    assert exp.engine == engine
    for answer in (exp.values, exp.effects):
        assert list(X.columns[~answer.any(axis=0)]) == ["count", "when"]


@each_family
@pytest.mark.parametrize("form", ["sparse", "float32", "outlier", "shifted"])
def test_awkward_numbers(engine, form):
    X, y = numbers()
    model = clone(FAMILIES[engine])
    if form == "outlier":
        X[3, 0] = 1e7
        model = svm.SVR(gamma=0.5) if engine == "kernel" else model
    forms = {"sparse": scipy.sparse.csr_matrix(X), "float32": X.astype("f4"), "shifted": X + 1e4}
    X = forms.get(form, X)
    assert_fitted_agree(engine, model.fit(X, y), X, y, 1e-4 if form == "float32" else 1e-9)


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("k", [1, 4, 60])
def test_tied_neighbours_are_the_models_own(algorithm, weights, k):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 4, (120, 4)).astype(float)
    y = (X[:, 0] + rng.integers(0, 2, 120)) % 3
    model = KNeighborsClassifier(k, weights=weights, algorithm=algorithm).fit(X[:60], y[:60])
    for loss in ("brier", "zero_one"):
        exp = cq.explain_fitted(model, X, y, loss=loss, engine="neighbors")
        np.testing.assert_allclose(exp.values, naive.importance(model, X, y, loss=loss), atol=1e-9)


def test_a_score_of_zero_takes_the_models_own_label():
    X = np.random.default_rng(0).integers(0, 4, (60, 3)) / 10
    y = X[:, 0] > 0.1
    model = lm.LogisticRegression().fit(X, y)
    model.coef_[:], model.intercept_[:] = [1, 1, -1], 0
    exp = cq.explain_fitted(model, X, y, loss="zero_one", engine="linear")
    assert_close(exp.values, naive.importance(model, X, y, loss="zero_one"))


@pytest.mark.filterwarnings("error::RuntimeWarning:cliqueml")
@pytest.mark.parametrize("features", [None, {"a": [0, 1], "b": [1, 2, 3]}], ids=str)
@pytest.mark.parametrize("slope", [1e-3, 40, 290, -290, 800, 1e5])
@pytest.mark.parametrize("outlier", [0.5, 3, -3, 1e4, -1e4])
def test_extreme_log_odds(slope, outlier, features):
    rng = np.random.default_rng(0)
    X = rng.random((40, 4))
    y = X[:, 0] > 0.5
    model = lm.LogisticRegression().fit(X, y)
    model.coef_[:] = [slope, 1, -2, 0.5]
    model.intercept_[:] = -slope / 2
    reference = X.copy()
    X[:5, 0] = outlier
    X[5:8, 2] = outlier
    options = {"reference": reference, "features": features}
    assert_fitted_agree("linear", model, X, y, **options)
    if features is None:
        exp = cq.explain_fitted(model, X, y, engine="linear")
        assert_close(exp.values, naive.importance(model, X, y))
        assert_close(exp.effects, naive.importance(model, X, y, what="effects"))


def test_a_logistic_model_on_a_long_grid_keeps_its_zeros():
    X, y = numbers("binary", n=400)
    model = lm.LogisticRegression().fit(X, y)
    model.coef_[0, 1] = 0
    X[:, 2] = 0.3
    assert_fitted_agree("linear", model, X, y, grid="all")
    exp = cq.explain_fitted(model, X, y, grid="all", engine="linear")
    for answer in (exp.values, exp.effects):
        assert answer.any(axis=0).tolist() == [True, False, False, True]


def test_labels_alone_and_a_class_that_the_model_never_saw():
    X, y = numbers("multi-class")
    assert_fitted_agree("kernel", svm.SVC(decision_function_shape="ovo").fit(X, y), X, y)
    for engine, model in (("linear", lm.LogisticRegression()), ("kernel", svm.SVC())):
        assert_fitted_agree(engine, model.fit(X[y > 0], y[y > 0]), X, y, classes=[0, 1, 2])


@pytest.mark.parametrize("preset", ["linear", "mlp"])
@pytest.mark.parametrize("task", [*NUMBERS, *CLASSES, "multi-label"])
def test_the_presets_run_on_their_engines(preset, task):
    X, y = numbers(task, gaps=True)
    folds = cq.cross_fit(preset, X, y, cv=2, **{"task": "multilabel"} if "label" in task else {})
    assert_engines_agree(preset, lambda engine: cq.explain(folds, X, y, engine=engine))


def test_several_labels_from_margins():
    X, y = numbers("multi-label")
    assert_fitted_agree("linear", lm.RidgeClassifier().fit(X, y), X, y)


def test_an_offset():
    X, y = numbers("positive")
    offset = X[:, 3] / 2
    assert_fitted_agree("linear", lm.PoissonRegressor().fit(X, y), X, y, offset=offset)


@pytest.mark.parametrize("name", ["CoxPHSurvivalAnalysis", "CoxnetSurvivalAnalysis"])
def test_cox_models(name):
    X, time = numbers("positive")
    y = needs("sksurv.util").Surv.from_arrays(X[:, 3] < 0.8, time)
    options = {"fit_baseline_model": True} if "net" in name else {}
    model = getattr(needs("sksurv.linear_model"), name)(**options)
    assert_fitted_agree("linear", model.fit(X, y), X, y)


class Doubled(lm.Ridge):
    def predict(self, X):
        return 2 * super().predict(X)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (svm.SVR(kernel="poly"), "its kernel is 'poly'"),
        (process(Matern()), "Matern, which is not an RBF"),
        (process(RBF(1) + RBF(2)), "more than one RBF"),
        (process(RBF(30)), "cancel to rounding error"),
        (KNeighborsRegressor(metric="cosine"), "its metric is 'cosine'"),
        (KNeighborsRegressor(weights=np.ones_like), "weights are a function"),
        (make_pipeline(PCA(), lm.Ridge()), "PCA may mix columns"),
        (Doubled(), "subclass of Ridge"),
    ],
)
def test_the_nearest_engine_gives_the_reason(model, reason):
    X, y = numbers()
    exp = cq.explain_fitted(model.fit(X, y), X, y, n_grid=3)
    assert exp.engine == "predict"
    assert reason in exp.settings["fallback"]


def test_a_named_engine_refuses_other_models_and_unknown_parameters(monkeypatch):
    X, y = numbers()
    with pytest.raises(ValueError, match="Ridge is not a known RBF kernel model"):
        cq.explain(lm.Ridge(), X, y, engine="kernel")
    monkeypatch.setattr(known, "_PARAMETERS", set(known._PARAMETERS) - {"positive"})
    with pytest.raises(ValueError, match="positive.* is not known"):
        cq.explain(lm.Ridge(), X, y, engine="linear")


def test_the_run_time_check_catches_a_wrong_formula(monkeypatch):
    X, y = numbers()
    model = lm.Ridge().fit(X, y)
    monkeypatch.setattr(linear, "times", lambda values, weights: 1.0001 * values @ weights)
    exp = cq.explain_fitted(model, X, y)
    assert exp.engine == "predict"
    assert "disagreed" in exp.settings["fallback"]
    assert_close(exp.values, naive.importance(model, X, y))


def test_a_stream_begun_by_predict_resumes_on_an_exact_engine(tmp_path, monkeypatch):
    X, y = numbers()
    X = pd.DataFrame(X, columns=list("abcd"))
    X.assign(y=y).to_parquet(tmp_path / "rows.parquet")
    model = svm.SVR().fit(X, y)
    out = tmp_path / "out"
    run = partial(cq.explain_dataset, model, tmp_path / "rows.parquet", out, target="y")
    with monkeypatch.context() as earlier:
        earlier.setitem(ENGINES, "kernel", ENGINES["trees"])
        run()
    assert cq.load(out / "_sample.clique").engine == "predict"
    before = pd.read_parquet(out)
    for lost in ("part-00000000.parquet", "_summary.csv", "_sample.clique"):
        (out / lost).unlink()
    run()
    assert cq.load(out / "_sample.clique").engine == "kernel"
    assert_close(pd.read_parquet(out)[list("abcd")], before[list("abcd")])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("in_reference", [False, True])
@pytest.mark.parametrize(
    ("engine", "model", "task"),
    [(engine, model, tasks[0]) for engine, model, tasks in CASES if tasks != ["positive"]],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_cells_of_any_size_give_what_predict_gives(engine, model, task, in_reference):
    reference, y = numbers(task, seed=1)
    model = clone(model).fit(reference, y)
    rng = np.random.default_rng(5)
    X, _ = numbers(task, n=60)
    sizes = [2.0**63 - 1, -3.4e38, 1e38, *(rng.choice([-1, 1], 37) * np.logspace(1, 37, 37))]
    X[np.arange(len(sizes)), rng.integers(X.shape[1], size=len(sizes))] = sizes
    if in_reference:
        reference = np.vstack([reference, X[:2]])
    fast, plain = (
        cq.Explainer(model, reference, engine=name, n_grid=9).effects(X)
        for name in (engine, "predict")
    )
    scale = np.maximum(np.abs(np.asarray(plain)).max(axis=1, keepdims=True), 1)
    np.testing.assert_allclose(fast / scale, plain / scale, rtol=0, atol=1e-8)
