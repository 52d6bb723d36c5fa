"""CatBoost in wrappers, and the cells that its categorical columns take."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import BaggingRegressor, StackingRegressor, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cliqueml as cq
from tests.samples import assert_close, is_older, needs

catboost = needs("catboost")

rng = np.random.default_rng(0)
X = rng.normal(size=(80, 2))
COUNTS = rng.poisson(np.exp(1 + X[:, 0]))
SHOPS = pd.DataFrame(
    {"shop": rng.choice([10, 20, 30], 80), "size": X[:, 0], "town": rng.choice(["a", "b"], 80)}
)
SMALL = {"iterations": 6, "depth": 2, "verbose": False, "thread_count": 1, "random_seed": 0}


@pytest.mark.parametrize(
    "params",
    [
        {"class_weights": {0: 1, 1: 3}},
        {"class_weights": np.array([1.0, 3.0])},
        {"monotone_constraints": {0: 1}},
    ],
)
def test_a_search_keeps_dicts_and_arrays_among_the_parameters(params):
    model = catboost.CatBoostClassifier(**SMALL, **params)
    search = GridSearchCV(model, {"depth": [2]}, cv=2)
    searched, alone = (cq.explain(one, X, (COUNTS > 2) * 1, cv=2) for one in (search, model))
    assert_close(searched.values, alone.values)


def plain_and_regressor(loss="Poisson"):
    params = SMALL | {"loss_function": loss}
    return catboost.CatBoost(params), catboost.CatBoostRegressor(**params)


@pytest.mark.parametrize("loss", ["Poisson", "RMSE"])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: VotingRegressor([("trees", model), ("line", LinearRegression())]),
        lambda model: StackingRegressor([("trees", model)], cv=2),
        lambda model: BaggingRegressor(model, 2),
    ],
)
def test_the_plain_class_is_fitted_in_an_ensemble_as_its_estimator(wrap, loss):
    ours, own = (cq.explain(wrap(one), X, COUNTS, cv=2) for one in plain_and_regressor(loss))
    assert_close(ours.values, own.values)


@pytest.mark.parametrize(
    "wrap",
    [
        FrozenEstimator,
        lambda model: VotingRegressor([("a", FrozenEstimator(model))]).fit(X, COUNTS),
    ],
)
def test_a_frozen_plain_model_gives_counts(wrap):
    if wrap is not FrozenEstimator and is_older("sklearn", 1, 7):
        pytest.skip("this scikit-learn does not take it for a regressor")
    plain, regressor = (model.fit(X, COUNTS) for model in plain_and_regressor())
    exp = cq.explain_fitted(wrap(plain), X, COUNTS)
    assert_close(np.ravel(exp.predictions), regressor.predict(X))


def shop_model(wrap=lambda model: model):
    model = catboost.CatBoostRegressor(cat_features=("shop", "town"), **SMALL)
    return wrap(model).fit(SHOPS, SHOPS.shop + SHOPS["size"])


WRAPS = [
    lambda model: model,
    lambda model: catboost.CatBoost(model.get_params()),
    lambda model: make_pipeline(FunctionTransformer(), model),
    lambda model: VotingRegressor([("a", model)]),
]


@pytest.mark.parametrize("engine", ["auto", "predict"])
@pytest.mark.parametrize("wrap", WRAPS)
def test_whole_floats_are_the_integer_codes(wrap, engine):
    model = shop_model(wrap)
    expected = cq.explain_fitted(model, SHOPS, engine=engine)
    exp = cq.explain_fitted(model, SHOPS.astype({"shop": float}), engine=engine)
    assert exp.engine == expected.engine
    assert np.abs(exp.effects[:, 0]).min() > 0
    assert_close(exp.effects, expected.effects)


@pytest.mark.parametrize("wrap", WRAPS)
@pytest.mark.parametrize(("cell", "named"), [(None, "a missing value"), (20.5, "20.5")])
def test_the_bad_cell_of_a_request_is_named_and_not_its_neighbour(wrap, cell, named):
    explainer = cq.Explainer(shop_model(wrap), SHOPS)
    rows = [{"shop": shop, "size": 1.0, "town": "a"} for shop in (20, cell)]
    with pytest.raises(ValueError, match=f"^Column 'shop' has {named}, but"):
        explainer.effects(rows)


@pytest.mark.parametrize("row", [0, 7])
@pytest.mark.parametrize("reference", [None, SHOPS])
def test_a_lone_surrogate_in_a_level_is_named(row, reference):
    rows = SHOPS.astype({"town": object})
    rows.loc[row, "town"] = "a\ud800"
    with pytest.raises(ValueError, match=r"Column 'town' has 'a\\ud800'"):
        cq.explain_fitted(shop_model(), rows, reference=reference)
