"""An explainer gives what `explain_fitted` gives, for every engine, before and after pickling."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import ensemble, linear_model, neighbors, neural_network, svm
from sklearn.calibration import CalibratedClassifierCV

import cliqueml as cq
from tests.samples import assert_close, encoded, mixed, needs, numbers

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def forest(**options):
    return ensemble.RandomForestRegressor(8, max_depth=5, random_state=0, **options)


def on_numbers(model, task="regression", gaps=False, form=np.asarray):
    X, y = numbers(task, 200, gaps=gaps)
    new, new_y = numbers(task, 40, seed=1, gaps=gaps)
    return model.fit(form(X), y), form(X), form(new), new_y


def on_mixed(model, columns=None, form=lambda frame: frame):
    X, y = mixed(200)
    new, new_y = mixed(40, seed=1)
    X, new = (form(frame[columns or list(frame)]) for frame in (X, new))
    return model.fit(X, y), X, new, new_y


def with_categories(library, name, **options):
    model = getattr(needs(library), name)(n_estimators=20, **options)
    return on_mixed(model, ["size", "count", "maybe", "flag", "grade"])


def native_booster():
    model, X, new, y = on_numbers(needs("lightgbm").LGBMClassifier(verbose=-1), "binary")
    return model.booster_, X, new, np.array(["no", "yes"])[y]


def catboost_levels():
    model = needs("catboost").CatBoostRegressor(
        15, cat_features=["grade"], verbose=0, allow_writing_files=False
    )
    return on_mixed(model, ["size", "count", "grade"])


def network():
    torch = needs("torch")
    torch.manual_seed(0)
    layers = [torch.nn.Linear(4, 5), torch.nn.Tanh(), torch.nn.Linear(5, 1)]
    return torch.nn.Sequential(*layers).double(), *on_numbers(forest())[1:]


def chance(rows):
    return 1 / (1 + np.exp(-rows[:, 0] * rows[:, 1]))


def in_polars(frame):
    return needs("polars").from_pandas(frame)


CASES = {
    "forest": ("trees", lambda: on_numbers(forest(), gaps=True)),
    "classes": (
        "trees",
        lambda: on_numbers(ensemble.GradientBoostingClassifier(n_estimators=9), "multi-class"),
    ),
    "outputs": ("trees", lambda: on_numbers(forest(), "multi-output")),
    "sparse": ("trees", lambda: on_numbers(forest(), form=scipy.sparse.csr_matrix)),
    "polars": ("trees", lambda: on_mixed(forest(), ["size", "count", "flag"], in_polars)),
    "pipeline": ("trees", lambda: on_mixed(encoded(forest()))),
    "lightgbm": ("trees", lambda: with_categories("lightgbm", "LGBMRegressor", verbose=-1)),
    "xgboost": (
        "trees",
        lambda: with_categories("xgboost", "XGBRegressor", enable_categorical=True),
    ),
    "booster": ("trees", native_booster),
    "catboost": ("trees", catboost_levels),
    "linear": ("linear", lambda: on_mixed(encoded(linear_model.Ridge()))),
    "kernel": ("kernel", lambda: on_numbers(svm.SVC(), "binary")),
    "mlp": ("mlp", lambda: on_numbers(neural_network.MLPRegressor(max_iter=30, random_state=0))),
    "neighbors": ("neighbors", lambda: on_numbers(neighbors.KNeighborsRegressor())),
    "composite": (
        "composite",
        lambda: on_numbers(
            CalibratedClassifierCV(linear_model.LogisticRegression(), method="isotonic"), "binary"
        ),
    ),
    "function": ("predict", lambda: (chance, *on_numbers(forest(), "binary")[1:])),
    "torch": ("predict", network),
}


def assert_same(actual, expected):
    for name in ("values", "effects", "predictions"):
        assert_close(getattr(actual, name), getattr(expected, name))
    np.testing.assert_allclose(actual.baseline_loss, expected.baseline_loss, atol=1e-12)
    assert actual.feature_names == expected.feature_names
    assert actual.engine == expected.engine
    assert actual.notes == expected.notes
    pd.testing.assert_frame_equal(actual.data, expected.data)
    assert list(actual.settings) == list(expected.settings)
    for key, value in expected.settings.items():
        is_score = key.endswith("score") and value
        assert actual.settings[key] == (pytest.approx(value) if is_score else value)


@pytest.mark.parametrize("name", CASES)
def test_it_gives_what_explain_fitted_gives(name):
    engine, make = CASES[name]
    model, X, new, y = make()
    explainer = cq.Explainer(model, X)
    assert explainer.engine == engine
    without_y = cq.explain_fitted(model, new, reference=X)
    with_y = cq.explain_fitted(model, new, y, reference=X)
    for one in (explainer, pickle.loads(pickle.dumps(explainer))):
        assert one.feature_names == with_y.feature_names
        assert_same(one.explain(new), without_y)
        assert_same(one.explain(new, y), with_y)
        assert_close(one.effects(new), without_y.effects)
        assert_close(one.effects(new[:1]), without_y.effects[:1], 1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"grid": "permutation", "n_grid": 5, "random_state": 3},
        {"grid": "conditional", "n_grid": 6},
        {"grid": "interpolated"},
        {"grid": "all"},
        {"grid": {"size": [-1, 0, 1]}},
        {"features": ["town", "size"]},
        {"features": {"both": ["size", "town"], "size": ["size"]}},
        {"feature_groups": {"place": ["town", "grade"]}},
        {"loss": "absolute_error", "engine": "predict"},
        {"pairs": 3},
    ],
    ids=str,
)
def test_each_option_means_what_it_means_in_explain_fitted(options):
    model, X, new, y = on_mixed(encoded(forest()))
    per_row = {"sample_weight": np.arange(40) % 3, "groups": np.arange(40) // 4}
    expected = cq.explain_fitted(model, new, y, reference=X, **options, **per_row)
    explainer = cq.Explainer(model, X, **options)
    for one in (explainer, pickle.loads(pickle.dumps(explainer))):
        actual = one.explain(new, y, **per_row)
        assert_same(actual, expected)
        pd.testing.assert_frame_equal(actual.summary(), expected.summary())
        if "pairs" in options:
            assert_close(actual.pairs.values, expected.pairs.values)


def test_an_offset_comes_with_each_request():
    X, y = numbers("positive", 200)
    model = linear_model.PoissonRegressor().fit(X, y)
    offset = np.linspace(-1, 1, 200)
    expected = cq.explain_fitted(model, X[:9], y[:9], reference=X, offset=offset[:9])
    explainer = cq.Explainer(model, X)
    assert_same(explainer.explain(X[:9], y[:9], offset=offset[:9]), expected)
    assert_close(explainer.effects(X[0], offset=offset[0]), expected.effects[:1])
    assert_close(explainer.effects(X[0]) * np.exp(offset[0]), expected.effects[:1])


@pytest.mark.parametrize("task", ["auto", "survival"])
@pytest.mark.parametrize("kind", ["forest", "risk"])
def test_survival_takes_its_times_from_the_request(kind, task):
    X, time = numbers("positive", 120)
    y = needs("sksurv.util").Surv.from_arrays(np.arange(120) % 4 > 0, time)
    trees = needs("sksurv.ensemble").RandomSurvivalForest(5, random_state=0)
    model = trees.fit(X, y) if kind == "forest" else chance
    expected = cq.explain_fitted(model, X[:60], y[:60], reference=X[60:], task=task)
    explainer = cq.Explainer(model, X[60:], task=task)
    assert_same(explainer.explain(X[:60], y[:60]), expected)
    if (kind, task) == ("risk", "survival"):
        with pytest.raises(ValueError, match="Pass y"):
            explainer.effects(X[0])


def test_curves_of_one_row_are_the_models_predictions_on_the_grid_of_the_reference():
    model, X, new, _ = on_mixed(encoded(forest()))
    row = new.iloc[[4]]
    explainer = cq.Explainer(model, X, loss="absolute_error")
    for found in (explainer.curves(row, "count"), cq.curves(model, row, "count", reference=X)):
        assert list(found.grid) == sorted(X["count"].unique())
        expected = [model.predict(row.assign(count=value))[0] for value in found.grid]
        assert_close(found.ice[0, 0], np.array(expected))
    with pytest.raises(ValueError, match="Pass reference="):
        cq.curves(model, row, "count")
    with pytest.raises(ValueError, match="Did you mean 'count'"):
        explainer.curves(row, "cont")
    with pytest.raises(ValueError, match="'both' is a group"):
        cq.Explainer(model, X, features={"both": ["size", "count"]}).curves(row, "both")


def test_notes_warn_the_caller_of_explain_and_nobody_else():
    model, X, new, _ = on_numbers(forest())
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        explainer = cq.Explainer(model, X)
        explainer.effects(new + 100)
        cq.Explainer(*on_mixed(encoded(linear_model.Ridge()))[:2])
    with pytest.warns(cq.CliqueWarning, match="well outside") as caught:
        explainer.explain(new + 100)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model, X: (forest(), X), "not fitted"),
        (lambda model, X: (model, X[:1]), "reference has one row"),
        (lambda model, X: (model, X[:, :3]), "reference has 3"),
    ],
)
def test_the_constructor_refuses_what_cannot_work(change, message):
    with pytest.raises(ValueError, match=message):
        cq.Explainer(*change(*on_numbers(forest())[:2]))


def test_effects_alone_on_the_link_scale_are_a_logistic_models_own_terms():
    X, y = numbers("binary")
    model = linear_model.LogisticRegression().fit(X, y)
    effects = cq.Explainer(model, X, scale="link", grid="all").effects(X[:5])
    np.testing.assert_allclose(effects, (X[:5] - X.mean(axis=0)) * model.coef_, atol=1e-9)
