"""Models whose prediction is not the mean of y."""

import numpy as np
import pytest
from sklearn.ensemble import BaggingRegressor, GradientBoostingRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import cliqueml as cq
from tests import naive
from tests.samples import assert_close, needs, numbers

X, y = numbers("positive", n=120)


def pinball(quantile):
    return lambda truth, out: np.maximum(quantile * (truth - out), (quantile - 1) * (truth - out))


@pytest.mark.parametrize(
    "wrap",
    [
        make_pipeline,
        lambda model: BaggingRegressor(model, 2),
        lambda model: GridSearchCV(model.set_params(alpha=0.5), {"alpha": [0.9]}, cv=2),
    ],
)
def test_a_quantile_model_is_judged_by_its_pinball_loss(wrap):
    model = wrap(GradientBoostingRegressor(loss="quantile", alpha=0.9, n_estimators=5))
    exp = cq.explain(model, X, y, cv=2)
    folds = cq.cross_fit(model, X, y, cv=2)
    assert_close(exp.values, naive.out_of_fold(folds, X, y, loss=pinball(0.9)))


@pytest.mark.parametrize(
    ("library", "name", "params"),
    [
        ("lightgbm", "LGBMRanker", {}),
        ("xgboost", "XGBRanker", {}),
        ("xgboost", "XGBRegressor", {"objective": "binary:logitraw"}),
    ],
)
def test_an_output_on_another_scale_is_refused_before_fitting(library, name, params, monkeypatch):
    kind = getattr(needs(library), name)
    monkeypatch.setattr(kind, "fit", lambda *_, **__: pytest.fail("it was fitted"))
    with pytest.raises((ValueError, TypeError), match="does not predict y itself|is a ranker"):
        cq.explain(kind(**params), X, y)


def test_a_ranker_is_explained_without_a_target():
    model = needs("lightgbm").LGBMRanker(n_estimators=5, min_child_samples=5, verbose=-1)
    model.fit(X, y > 1, group=[20] * 6)
    assert_close(cq.explain_fitted(model, X).values, naive.importance(model, X))
