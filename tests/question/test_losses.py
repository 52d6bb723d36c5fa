"""Deviances, pinball and hinge: against scikit-learn in the mean, and the twin in each cell."""

from functools import partial

import numpy as np
import pytest
from sklearn import ensemble, linear_model, metrics, svm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cliqueml as cq
from tests import naive
from tests.samples import Spy, assert_close, needs, numbered, numbers

METRICS = {
    "poisson": metrics.mean_poisson_deviance,
    "gamma": metrics.mean_gamma_deviance,
    ("tweedie", 1.3): partial(metrics.mean_tweedie_deviance, power=1.3),
    ("tweedie", 3): partial(metrics.mean_tweedie_deviance, power=3),
    ("tweedie", -1): partial(metrics.mean_tweedie_deviance, power=-1),
    ("pinball", 0.8): partial(metrics.mean_pinball_loss, alpha=0.8),
}


@pytest.mark.parametrize("engine", ["trees", "predict"])
@pytest.mark.parametrize("loss", METRICS, ids=str)
def test_a_loss_equals_the_metric_and_the_twin(loss, engine):
    X, y = numbers("positive")
    y = np.floor(2 * y) if loss in ("poisson", ("tweedie", 1.3)) else y
    model = ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=9, min_samples_leaf=5)
    model.fit(*numbers("positive", seed=1))
    exp = cq.explain_fitted(model, X, y, loss=loss, engine=engine, n_grid=6)
    assert exp.baseline_loss.mean() == pytest.approx(METRICS[loss](y, model.predict(X)))
    assert exp.settings["loss_score"]["value"] == pytest.approx(exp.baseline_loss.mean())
    assert_close(exp.values, naive.importance(model, X, y, loss=loss, n_grid=6))


@pytest.mark.parametrize("task", ["binary", "multi-class"])
@pytest.mark.parametrize(
    ("model", "engine"),
    [(svm.SVC(), "predict")]
    + [(ensemble.GradientBoostingClassifier(n_estimators=5), e) for e in ("trees", "predict")],
)
def test_hinge_equals_the_metric_and_the_twin(task, model, engine):
    X, y = numbers(task)
    model.fit(*numbers(task, seed=1))
    exp = cq.explain_fitted(model, X, y, loss="hinge", engine=engine, n_grid=6)
    assert exp.baseline_loss.mean() == pytest.approx(
        metrics.hinge_loss(y, model.decision_function(X))
    )
    assert_close(exp.values, naive.importance(model, X, y, loss="hinge", n_grid=6))
    assert_close(exp.effects, naive.importance(model, X, y, loss="hinge", n_grid=6, what="effects"))
    assert 0 < exp.settings["loss_score"]["skill"] < 1


@pytest.mark.parametrize(
    ("library", "name", "params"),
    [
        ("lightgbm", "LGBMClassifier", {"verbose": -1, "min_child_samples": 5}),
        ("xgboost", "XGBClassifier", {}),
        ("xgboost", "XGBClassifier", {"objective": "binary:hinge"}),
        ("catboost", "CatBoostClassifier", {}),
    ],
)
def test_boosters_are_walked_for_hinge(library, name, params):
    X, y = numbers("binary")
    y = np.array(["a", "b"])[y]
    model = make_pipeline(StandardScaler(), getattr(needs(library), name)(n_estimators=5, **params))
    folds = cq.cross_fit(model, X, y, cv=2)
    trees, predict = (cq.explain(folds, X, y, loss="hinge", engine=e) for e in ("trees", "predict"))
    assert_close(trees.values, predict.values, 1e-5)


def booster(library, name, **params):
    quiet = {"verbose": -1} if library == "lightgbm" else {}
    return lambda: getattr(needs(library), name)(n_estimators=5, **quiet, **params)


@pytest.mark.parametrize(
    ("make", "loss", "parameter"),
    [
        (partial(linear_model.TweedieRegressor, power=1.4), "tweedie", 1.4),
        (linear_model.GammaRegressor, "gamma", None),
        (linear_model.Ridge, "squared_error", None),
        (
            booster("lightgbm", "LGBMRegressor", objective="tweedie", tweedie_variance_power=1.2),
            "tweedie",
            1.2,
        ),
        (booster("xgboost", "XGBRegressor", objective="count:poisson"), "poisson", None),
        (
            booster("catboost", "CatBoostRegressor", loss_function="Quantile:alpha=0.3"),
            "pinball",
            0.3,
        ),
    ],
)
def test_the_objective_names_the_loss_and_its_parameter(make, loss, parameter):
    settings = cq.explain(make(), *numbers("positive"), loss="objective", cv=2).settings
    assert (settings["loss"], settings.get("loss_parameter")) == (loss, parameter)


@pytest.mark.parametrize("engine", ["trees", "predict"])
@pytest.mark.parametrize(
    "make",
    [
        booster(
            "xgboost", "XGBRegressor", objective="reg:quantileerror", quantile_alpha=[0.1, 0.9]
        ),
        booster("catboost", "CatBoostRegressor", loss_function="MultiQuantile:alpha=0.1,0.9"),
    ],
)
def test_several_quantiles_are_each_judged_at_their_own_level(make, engine):
    X, y = numbers()
    folds = cq.cross_fit(make(), X, y, cv=2, refit=True)
    options = {"loss": ("pinball", [0.1, 0.9]), "n_grid": 5}
    exp = cq.explain(folds, X, y, engine=engine, n_grid=5, output=0.9)
    assert_close(exp.values, naive.out_of_fold(folds, X, y, **options), 1e-5)
    assert_close(
        exp.effects, naive.out_of_fold(folds, X, y, what="effects", follow=1, **options), 1e-5
    )
    assert exp.top(0).attrs["truth"] == y[0]
    fitted = cq.explain_fitted(folds.final_model, X, y, engine=engine, n_grid=5)
    plain = cq.explain_fitted(lambda rows: folds.final_model.predict(rows), X, y, **options)
    assert_close(fitted.values, plain.values, 1e-5)


@pytest.mark.parametrize("preset", ["forest", "boosting", "linear"])
def test_presets_take_counts_for_regression_and_predict_above_zero(preset):
    X, rate = numbers("positive", n=300)
    counts = np.random.default_rng(0).poisson(0.4 * rate)
    exp = cq.explain(preset, X, counts, loss="poisson", cv=2)
    assert exp.settings["task"] == "regression"
    assert exp.predictions.min() > 0


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("poisson", "needs y of zero or more"),
        ("gamma", "needs y above zero"),
        (("tweedie", 0.5), "0 or less, or 1 or more"),
        ("tweedie", r"needs a power.*\('tweedie', 1.5\)"),
        (("pinball", 90), "between 0 and 1"),
        (("poisson", 2), "takes no parameter"),
        ("hinge", "for classifiers"),
        ("objective", "objective of this Spy is not known"),
        ("integrated_brier", "needs the event"),
    ],
)
def test_what_does_not_fit_is_refused_before_any_fit(loss, message):
    Spy.fits.clear()
    with pytest.raises(ValueError, match=message):
        cq.explain(Spy(), *numbered(), loss=loss)
    assert not Spy.fits


def test_a_negative_prediction_has_no_deviance():
    X, y = numbers("positive")
    with pytest.raises(ValueError, match="predictions above zero"):
        cq.explain_fitted(lambda rows: rows[:, 0], X, y, loss="poisson")
    with pytest.raises(ValueError, match="needs a decision function"):
        cq.explain("forest", *numbers("binary"), loss="hinge", cv=2)
