"""A request in any form takes the reference's types, and a bad one leaves the explainer whole."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import ensemble, linear_model
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import cliqueml as cq
from tests.samples import Recorder, assert_close, encoded, mixed, needs, numbers

X, Y = mixed(200)
NEW = mixed(30, seed=1)[0]


def by_hand(rows):
    """Reads every kind of column, and fails on a wrong type."""
    days = rows["when"].dt.tz_convert("UTC").dt.day_of_year.fillna(0) / 100
    sizes = rows["size"].fillna(2) * rows["count"] + rows["maybe"].astype(float).fillna(-1)
    levels = (
        rows.town.str.len().fillna(9) + rows.grade.cat.codes + rows.flag.astype(float).fillna(5)
    )
    return (days + sizes + levels).to_numpy(float)


def as_json(frame):
    return json.loads(frame.to_json(orient="records", date_format="iso", double_precision=15))


FORMS = {
    "dicts": as_json,
    "reversed": lambda frame: frame[frame.columns[::-1]],
    "extra": lambda frame: frame.assign(id=7),
    "objects": lambda frame: frame.astype(object),
    "own levels": lambda frame: frame.astype({"grade": str}).astype({"grade": "category"}),
    "array": lambda frame: frame.to_numpy(),
    "polars": lambda frame: needs("polars").from_pandas(frame),
    "arrow": lambda frame: needs("pyarrow").Table.from_pandas(frame),
}
ROW_FORMS = {
    "json": lambda frame: as_json(frame)[0],
    "dict": lambda frame: frame.iloc[0].to_dict(),
    "series": lambda frame: frame.iloc[0],
    "array": lambda frame: frame.to_numpy()[0],
    "list": lambda frame: frame.iloc[0].tolist(),
}


@pytest.fixture(scope="module", params=["function", "pipeline"])
def served(request):
    forest = ensemble.RandomForestRegressor(8, random_state=0)
    model = by_hand if request.param == "function" else encoded(forest).fit(X, Y)
    return cq.Explainer(model, X), cq.explain_fitted(model, NEW, reference=X).effects


@pytest.mark.parametrize("form", FORMS)
def test_a_table_in_any_form_gives_the_same_effects(served, form):
    explainer, expected = served
    assert_close(explainer.effects(FORMS[form](NEW)), expected)


@pytest.mark.parametrize("form", ROW_FORMS)
def test_one_row_in_any_form_gives_the_same_effects(served, form):
    explainer, expected = served
    found = [explainer.effects(ROW_FORMS[form](NEW.iloc[[i]])) for i in range(len(NEW))]
    assert_close(np.vstack(found), expected)


def test_the_model_gets_the_dtypes_of_the_reference():
    model = Recorder(by_hand)
    explainer = cq.Explainer(model, X)
    model.batches.clear()
    explainer.effects(as_json(NEW.dropna())[0] | {"count": "3", "size": 1})
    pd.testing.assert_series_equal(model.batches[0].dtypes, X.dtypes)


@pytest.mark.parametrize("change", [{"count": 2.5}, {"count": None}, {"grade": "new"}], ids=str)
def test_a_value_that_the_dtype_cannot_hold_is_not_rounded_to_one_that_it_can(change):
    columns = ["size", "count", "grade"]
    model = needs("lightgbm").LGBMRegressor(verbose=-1, min_child_samples=3).fit(X[columns], Y)
    row = {"size": 0.3, "count": 2, "grade": "a"} | change
    frame = pd.DataFrame([row]).astype({"count": float, "grade": "category"})
    found = cq.Explainer(model, X[columns]).explain(row)
    assert found.predictions == pytest.approx(model.predict(frame))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": "tall"}, "'size' holds numbers in the reference, .* but X has 'tall'"),
        ({"size": [1, 2]}, "'size' holds numbers"),
        ({"town": {"name": "Aix"}}, "'town' holds text"),
        ({"grade": ["a"]}, "'grade' holds categories"),
        ({"flag": "perhaps"}, "'flag' holds True or False"),
        ({"when": "soon"}, "'when' holds dates"),
        ({"when": 1704067200000}, "'when' holds dates"),
    ],
)
def test_a_wrong_type_is_named_and_the_next_request_works(served, change, message):
    explainer, expected = served
    row = as_json(NEW)[0]
    with pytest.raises(ValueError, match=message):
        explainer.effects(row | change)
    assert_close(explainer.effects(row), expected[:1])


def test_missing_columns_are_named(served):
    explainer, _ = served
    with pytest.raises(ValueError, match="lacks these columns of the reference: 'town'"):
        explainer.effects(as_json(NEW.drop(columns="town"))[0])
    with pytest.raises(ValueError, match="X has 3 columns, but the reference has 7"):
        explainer.effects(np.zeros(3))


def strict_pipeline():
    encoder = make_column_transformer((OneHotEncoder(), ["grade"]), ("passthrough", ["count"]))
    return make_pipeline(encoder, linear_model.Ridge())


@pytest.mark.parametrize(
    ("make", "change", "message"),
    [
        (strict_pipeline, {"grade": "q"}, "'grade' is 'q'.*never saw this level"),
        (strict_pipeline, {"count": None}, "'count' is missing.*imputer"),
        (
            lambda: needs("xgboost").XGBRegressor(n_estimators=5, enable_categorical=True),
            {"grade": "zz"},
            "'grade' is 'zz'",
        ),
    ],
)
def test_a_value_that_the_model_refuses_is_named_and_the_next_request_works(make, change, message):
    table = X[["count", "grade"]]
    explainer = cq.Explainer(make().fit(table, Y), table)
    engine = explainer.engine
    row = {"count": 2, "grade": "a"}
    before = explainer.effects(row)
    with pytest.raises(ValueError, match=message):
        explainer.effects(row | change)
    assert explainer.explain(row).engine == engine != "predict"
    np.testing.assert_array_equal(explainer.effects(row), before)


def test_a_row_has_its_label_and_its_target_as_a_single_value(served):
    explainer, _ = served
    row = NEW.iloc[5]
    expected = explainer.explain(NEW.iloc[[5]], [3.0])
    for found in (explainer.explain(row, 3), explainer.explain({**row, "cost": 3}, "cost")):
        assert_close(found.values, expected.values)
    assert list(explainer.explain(row).to_frame().index) == [5]


def test_zeros_are_absent_for_a_model_of_a_sparse_matrix():
    dense, y = numbers()
    sparse = scipy.sparse.csr_matrix(dense)
    explainer = cq.Explainer(needs("xgboost").XGBRegressor(n_estimators=9).fit(sparse, y), sparse)
    assert_close(explainer.effects(dense), explainer.effects(sparse))


def test_a_model_of_an_array_takes_a_frame_by_position_and_a_dict_by_name():
    dense, y = numbers()
    explainer = cq.Explainer(linear_model.Ridge().fit(dense, y), dense)
    expected = explainer.effects(dense)
    assert_close(explainer.explain(pd.DataFrame(dense, columns=list("abcd"))).effects, expected)
    row = dict(zip(explainer.feature_names[::-1], dense[0, ::-1], strict=True))
    assert_close(explainer.effects(row), expected[:1])


def test_a_request_with_its_categories_in_another_order_takes_the_reference_codes():
    reference = pd.DataFrame({"a": np.arange(9.0), "kind": pd.Categorical(list("xyz") * 3)})
    explainer = cq.Explainer(lambda rows: rows.a + 10 * rows.kind.cat.codes, reference)
    request = reference.assign(kind=reference.kind.cat.reorder_categories(list("zyx")))
    assert_close(explainer.effects(request)[:, 1], np.tile([-10.0, 0, 10], 3))
