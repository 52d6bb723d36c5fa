"""Each library says what a model minimises, before and after fitting, wrapped or native."""

import numpy as np
import pytest

from cliqueml._models.libraries import library_of
from cliqueml._models.objective import CUSTOM, Objective
from tests.samples import needs, numbers

SMALL = {
    "lightgbm": {"n_estimators": 2, "verbose": -1, "n_jobs": 1},
    "xgboost": {"n_estimators": 2, "n_jobs": 1},
    "catboost": {"iterations": 2, "verbose": 0, "allow_writing_files": False, "thread_count": 1},
}
LGB, XGB, CAT = "lightgbm.LGBMRegressor", "xgboost.XGBRegressor", "catboost.CatBoostRegressor"


def objective(model):
    return library_of(model).objective(model)


def build(path, params):
    library, _, name = path.rpartition(".")
    return getattr(needs(library), name)(**SMALL.get(library, {}), **params)


def least_squares(y, predicted):
    return predicted - y, np.ones(len(y))


@pytest.mark.parametrize(
    ("path", "params", "expected"),
    [
        (LGB, {}, ("regression", "squared_error")),
        (LGB, {"loss": "MAE"}, ("regression_l1", "absolute_error")),
        (LGB, {"application": "quantile"}, ("quantile", "pinball", 0.9)),
        (LGB, {"objective": "quantile", "alpha": 0.2}, ("quantile", "pinball", 0.2)),
        (LGB, {"objective": "tweedie", "tweedie_variance_power": 1.2}, ("tweedie", "tweedie", 1.2)),
        (LGB, {"objective": "xentlambda"}, ("cross_entropy_lambda", None, None, "other")),
        (LGB, {"objective": least_squares}, ("custom", None)),
        ("lightgbm.LGBMClassifier", {}, ("binary", "log_loss")),
        (XGB, {}, ("reg:squarederror", "squared_error")),
        (XGB, {"objective": "reg:tweedie"}, ("reg:tweedie", "tweedie", 1.5)),
        (XGB, {"objective": "reg:quantileerror", "quantile_alpha": 0.9}, ("reg:quantileerror", "pinball", 0.9)),
        (XGB, {"objective": "reg:quantileerror", "quantile_alpha": np.array([0.1, 0.9])},
         ("reg:quantileerror", "pinball", (0.1, 0.9))),
        (XGB, {"objective": "survival:cox"}, ("survival:cox", None, None, "risk")),
        (XGB, {"objective": "binary:logitraw"}, ("binary:logitraw", "log_loss", None, "other")),
        (CAT, {}, ("RMSE", "squared_error")),
        (CAT, {"loss_function": "Quantile"}, ("Quantile", "pinball", 0.5)),
        (CAT, {"objective": "Quantile:alpha=0.9"}, ("Quantile", "pinball", 0.9)),
        (CAT, {"loss_function": "MultiQuantile:alpha=0.1,0.9"}, ("MultiQuantile", "pinball", (0.1, 0.9))),
        (CAT, {"loss_function": "Tweedie:variance_power=1.3"}, ("Tweedie", "tweedie", 1.3)),
        (CAT, {"loss_function": "RMSEWithUncertainty"}, ("RMSEWithUncertainty", None, None, "other")),
        ("catboost.CatBoostClassifier", {}, ("Logloss", "log_loss")),
    ],
)  # fmt: skip
@pytest.mark.filterwarnings("ignore:Found .* in params")
def test_a_booster_has_one_objective_unfitted_fitted_native_and_reloaded(
    path, params, expected, tmp_path
):
    model = build(path, params)
    assert objective(model) == Objective(*expected)
    assert objective(model.fit(*numbers("binary"))) == Objective(*expected)
    native = model.get_booster() if path == XGB else getattr(model, "booster_", model)
    assert objective(native) == Objective(*expected)
    file = tmp_path / "model.json"
    native.save_model(str(file))
    loaded = library_of(model).load(file, file.read_bytes()[:4096])
    assert objective(loaded) == Objective(*expected)


@pytest.mark.parametrize(
    "path", ["lightgbm.LGBMRanker", "xgboost.XGBRanker", "catboost.CatBoostRanker"]
)
def test_rankers_predict_ranks(path):
    assert objective(build(path, {})).predicts == "rank"


def test_a_function_is_a_custom_objective():
    model = build(XGB, {"objective": least_squares})
    assert objective(model) == objective(model.fit(*numbers())) == CUSTOM
    assert objective(build(CAT, {"loss_function": object()})) == CUSTOM


def test_a_sum_of_catboost_models_keeps_its_objective():
    model = build(CAT, {"loss_function": "Quantile:alpha=0.8"}).fit(*numbers())
    total = needs("catboost").sum_models([model, model])
    assert objective(total) == Objective("Quantile", "pinball", 0.8)


@pytest.mark.parametrize(
    ("path", "params", "expected"),
    [
        ("linear_model.Lasso", {}, ("squared_error", "squared_error")),
        ("linear_model.LogisticRegressionCV", {}, ("log_loss", "log_loss")),
        ("linear_model.GammaRegressor", {}, ("gamma", "gamma")),
        ("linear_model.TweedieRegressor", {"power": 1.4}, ("tweedie", "tweedie", 1.4)),
        ("linear_model.QuantileRegressor", {"quantile": 0.8}, ("quantile", "pinball", 0.8)),
        ("linear_model.SGDClassifier", {}, ("hinge", "hinge")),
        ("svm.SVR", {}, ("epsilon_insensitive", None)),
        ("svm.LinearSVR", {}, ("epsilon_insensitive", "absolute_error")),
        ("tree.DecisionTreeClassifier", {}, ("gini", "brier")),
        ("ensemble.RandomForestRegressor", {"criterion": "poisson"}, ("poisson", "poisson")),
        ("ensemble.GradientBoostingRegressor", {"loss": "quantile"}, ("quantile", "pinball", 0.9)),
        ("ensemble.HistGradientBoostingRegressor", {"loss": "quantile", "quantile": 0.3},
         ("quantile", "pinball", 0.3)),
        ("neural_network.MLPRegressor", {}, ("squared_error", "squared_error")),
        ("dummy.DummyRegressor", {"strategy": "quantile", "quantile": 0.7}, ("quantile", "pinball", 0.7)),
        ("neighbors.KNeighborsRegressor", {}, None),
    ],
)  # fmt: skip
def test_scikit_learn_objectives_follow_from_parameters(path, params, expected):
    assert objective(build(f"sklearn.{path}", params)) == (expected and Objective(*expected))
