"""Columns, categories and classes reach the model as it was trained, or the caller is told."""

import decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cliqueml as cq
from tests import naive
from tests.samples import Spy, assert_close, needs, numbered, numbers

X, y = numbers(n=120)
X = pd.DataFrame(X, columns=list("abcd"))
CAT = {"iterations": 9, "verbose": 0, "allow_writing_files": False}


@pytest.mark.parametrize("kind", ["search", "target transform", "bound method"])
def test_wrapped_models_still_get_their_columns_by_name(kind):
    if kind == "bound method":
        model = needs("lightgbm").LGBMRegressor(verbose=-1, n_estimators=9).fit(X, y).predict
    else:
        inner = needs("catboost").CatBoostRegressor(**CAT)
        wrapped = (
            GridSearchCV(inner, {"depth": [2]}, cv=2)
            if kind == "search"
            else TransformedTargetRegressor(inner)
        )
        model = wrapped.fit(X, y)
    assert_close(
        cq.explain_fitted(model, X[list("dcba")], y).values[:, ::-1], naive.importance(model, X, y)
    )


@pytest.fixture(params=["lightgbm", "xgboost"])
def booster(request):
    if request.param == "xgboost":
        return needs("xgboost").XGBRegressor(n_estimators=9, enable_categorical=True)
    return needs("lightgbm").LGBMRegressor(
        n_estimators=9, verbose=-1, min_data_per_group=2, min_child_samples=3
    )


def test_numbers_become_the_categories_that_a_booster_knows(booster):
    codes = (10 * X.b.astype(int) + 30).astype("category").mask(X.index == 4)
    rows = X.assign(b=codes)
    expected = cq.explain_fitted(booster.fit(rows, y), rows, y).values
    assert expected[:, 1].mean() > 0.05
    plain = rows.astype({"b": float})
    assert_close(cq.explain_fitted(booster, plain, y, reference=plain).values, expected)


def test_a_reference_from_another_library_may_have_more_levels(booster):
    rows = X.assign(b=X.b.astype(str).astype("category"))
    expected, few = cq.explain_fitted(booster.fit(rows, y), rows, y).values, X.b == 1
    exp = cq.explain_fitted(
        booster, rows[few].astype({"b": str}), y[few], reference=pl.from_pandas(rows)
    )
    assert_close(exp.values, expected[few])


@pytest.mark.parametrize("engine", ["trees", "predict"])
def test_a_native_catboost_model_of_counts_gets_its_link(engine):
    catboost, params = needs("catboost"), CAT | {"loss_function": "Poisson"}
    native, wrapper = (
        catboost.CatBoost(params).fit(X, y**2),
        catboost.CatBoostRegressor(**params).fit(X, y**2),
    )
    assert_close(
        cq.explain_fitted(native, X, y**2, engine=engine).values, naive.importance(wrapper, X, y**2)
    )


def test_named_output_columns_are_matched_and_a_doubtful_order_is_noted():
    codes, names = numbers("multi-class", 120)[1], np.array(["low", "mid", "high"])
    model = LogisticRegression().fit(X, codes)
    exp = cq.explain_fitted(
        lambda rows: pd.DataFrame(model.predict_proba(rows), columns=names), X, names[codes]
    )
    assert_close(exp.values, naive.importance(model, X, codes))
    assert exp.notes == ()
    for rows, labels in (
        (X, pd.Categorical.from_codes(codes, names)),
        (X[codes < 2], codes[codes < 2] + 1),
    ):
        assert (
            "classes="
            in cq.explain_fitted(lambda rows: model.predict_proba(rows), rows, labels).notes[0]
        )
    with pytest.raises(ValueError, match="Reorder y"):
        cq.explain_fitted(lambda rows: rows[["a", "b"]], X, X[["b", "a"]])
    with pytest.raises(ValueError, match="same labels"):
        cq.explain_fitted(lambda rows: (rows.a > 0).astype(int), X, names[codes])


def test_intervals_are_classes_and_decimals_are_numbers():
    assert len(cq.explain("linear", X, pd.qcut(y, 3)).settings["classes"]) == 3
    assert_close(
        cq.explain("linear", X, [decimal.Decimal(v) for v in y]).values,
        cq.explain("linear", X, y).values,
    )


def test_a_search_inside_a_pipeline_gets_groups_and_weights():
    rows, target = numbered()
    search = GridSearchCV(make_pipeline(Spy()), {"spy__slope": [2.0]}, cv=GroupKFold(2))
    cq.cross_fit(
        make_pipeline(FunctionTransformer(), search),
        rows,
        target,
        groups=np.arange(40) % 10,
        sample_weight=rows[:, 0] + 1,
    )
    assert len(Spy.fits) == 15
    for fit in Spy.fits:
        assert set(np.bincount(fit["rows"].astype(int) % 10)) <= {0, 4}
        np.testing.assert_array_equal(fit["weights"], fit["rows"] + 1)
