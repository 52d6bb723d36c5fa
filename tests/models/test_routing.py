"""With metadata routing on, each fold is fitted as `cross_validate` fits it."""

import numpy as np
import pytest
import sklearn
from sklearn.linear_model import PoissonRegressor, Ridge
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cliqueml as cq

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 3))
Y = X[:, 0] + RNG.normal(size=80)
WEIGHTS, OTHER = RNG.uniform(0.1, 5, (2, 80))
COUNTS = RNG.poisson(OTHER * np.exp(X[:, 0] / 2))


@pytest.fixture(autouse=True)
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def asking(model, request):
    return model.set_fit_request(sample_weight=request)


def scorer():
    return make_scorer(r2_score).set_score_request(sample_weight=True)


WRAPPERS = {
    "alone": lambda model: model,
    "pipeline": lambda model: make_pipeline(asking(StandardScaler(), False), model),
    "weighted step": lambda model: make_pipeline(asking(StandardScaler(), True), model),
    "search": lambda model: GridSearchCV(model, {"alpha": [9]}, scoring=scorer(), cv=2),
}


def assert_fitted_as_by_cross_validate(model, **params):
    folds = cq.cross_fit(model, X, Y, cv=KFold(2), sample_weight=WEIGHTS, fit_params=params)
    params["sample_weight"] = WEIGHTS
    theirs = cross_validate(
        model, X, Y, cv=KFold(2), scoring=scorer(), params=params, return_estimator=True
    )
    for own, other in zip(folds.models, theirs["estimator"], strict=True):
        np.testing.assert_allclose(own.predict(X), other.predict(X))


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("wanted", [False, True, "other"])
def test_weights_go_where_they_are_requested(wrapper, wanted):
    params = {"other": OTHER} if wanted == "other" else {}
    assert_fitted_as_by_cross_validate(WRAPPERS[wrapper](asking(Ridge(), wanted)), **params)


def test_only_a_step_before_the_model_may_take_weights():
    assert_fitted_as_by_cross_validate(WRAPPERS["weighted step"](KNeighborsRegressor()))


def test_declined_weights_still_weight_the_summary():
    plain = cq.explain(Ridge(), X, Y, cv=KFold(2))
    exp = cq.explain(asking(Ridge(), False), X, Y, cv=KFold(2), sample_weight=WEIGHTS)
    np.testing.assert_allclose(exp.values, plain.values)
    means = np.average(plain.values, axis=0, weights=WEIGHTS)
    np.testing.assert_allclose(exp.summary()["mean"].sort_index(), means)


def test_an_argument_that_nothing_requests_is_refused():
    with pytest.raises(TypeError, match="othr.*not routed"):
        cq.cross_fit(asking(Ridge(), "other"), X, Y, fit_params={"othr": OTHER})


@pytest.mark.parametrize("wrapper", ["alone", "pipeline"])
def test_declining_weights_does_not_lose_an_exposure(wrapper):
    model = WRAPPERS[wrapper](asking(PoissonRegressor(), False))
    folds = cq.cross_fit(model, X, COUNTS, cv=2, offset=np.log(OTHER), sample_weight=WEIGHTS)
    train = folds.splits[0][0]
    rows = X if wrapper == "alone" else StandardScaler().fit(X[train]).transform(X)
    rates = PoissonRegressor().fit(rows[train], (COUNTS / OTHER)[train], sample_weight=OTHER[train])
    np.testing.assert_allclose(folds.models[0].predict(X), rates.predict(rows))


def test_an_exposure_that_would_pass_the_model_by_is_refused():
    model = WRAPPERS["weighted step"](asking(PoissonRegressor(), False))
    with pytest.raises(ValueError, match=r"offset as weights.*sample_weight=True"):
        cq.cross_fit(model, X, COUNTS, offset=np.log(OTHER), sample_weight=WEIGHTS)
