"""Any table reaches the model as it was trained, and comes back as it went in."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import cliqueml as cq
from tests import naive
from tests.samples import Recorder, assert_close, mixed, needs, numbers

COUNT = np.arange(50)


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"a": COUNT}),
        pd.DataFrame({"a": pd.array(COUNT, dtype="Int64")}),
        pd.DataFrame({"a": pd.array(COUNT, dtype="int32[pyarrow]")}),
        pd.DataFrame({"a": COUNT}, dtype=object),
        pl.DataFrame({"a": COUNT}),
        COUNT[:, None],
        COUNT[:, None].astype(np.uint8),
    ],
)
def test_integers_reach_the_model_intact_and_score_as_floats(X):
    model = Recorder(lambda rows: np.sqrt(np.asarray(rows, dtype=float)))
    values = cq.explain_fitted(model, X, COUNT / 7).values
    dtype = lambda rows: rows.dtype if isinstance(rows, np.ndarray) else rows["a"].dtype  # noqa: E731
    assert {(type(batch), dtype(batch)) for batch in model.batches} == {(type(X), dtype(X))}
    np.testing.assert_array_equal(
        values, cq.explain_fitted(model, COUNT[:, None] * 1.0, COUNT / 7).values
    )


@pytest.mark.parametrize("grid", ["weighted", "all", "permutation"])
def test_every_batch_has_the_frame_s_dtypes_and_only_observed_values(grid):
    X, _ = mixed()
    X["text"] = pd.Series(["a", None, "b", np.nan, "c"] * 18, dtype=object)
    X["code"] = pd.Categorical([10, 20, 30] * 30)
    X["ordered"] = X.grade.cat.as_ordered()
    X["when"] = X.when.dt.as_unit("ms")
    X["known"] = pd.array([True, None, False] * 30, dtype="boolean")
    X["month"] = pd.period_range("2020-01", periods=90, freq="M")
    model = Recorder(lambda rows: np.zeros(len(rows)))
    cq.explain_fitted(model, X, grid=grid)
    assert len(model.batches) > X.shape[1]
    for batch in model.batches:
        pd.testing.assert_series_equal(batch.dtypes, X.dtypes)
        assert list(batch.grade.cat.categories) == list("cabz")
        assert all(batch[name].dropna().isin(X[name]).all() for name in X)


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.DataFrame.to_arrow])
def test_polars_and_arrow_keep_their_type_and_schema(convert):
    X = convert(
        pl.from_pandas(mixed()[0]).with_columns(
            pl.col("town").cast(pl.Enum(["Delft", "Cork", "Bonn", "Aix", "Ely"]))
        )
    )
    model = Recorder(lambda rows: np.zeros(len(rows)))
    exp = cq.explain_fitted(model, X)
    assert all(type(batch) is type(X) and batch.schema == X.schema for batch in model.batches)
    assert type(exp.to_frame()) is type(X)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_a_pipeline_can_select_by_name(convert):
    X, y = mixed()
    X = X[["count", "town", "flag"]].fillna("none")
    model = make_pipeline(
        make_column_transformer(
            (OneHotEncoder(sparse_output=False), ["town"]), ("passthrough", ["count"])
        ),
        Ridge(),
    )
    folds = cq.cross_fit(model, convert(X.assign(y=y)), "y")
    assert_close(
        cq.explain(folds, convert(X.assign(y=y)), "y").values, naive.out_of_fold(folds, X, y)
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("preset", ["forest", "linear", "mlp", "boosting"])
def test_constant_and_empty_columns_score_exactly_zero(preset):
    X, y = mixed()
    X = X.assign(same=0.1, word="w", empty=np.nan, nothing=None, never=pd.NaT)
    values = cq.explain(preset, X, y, cv=2).to_frame()
    assert (values[["same", "word", "empty", "nothing", "never"]] == 0).all(axis=None)
    assert values.flag.mean() > 0.05


def test_a_sparse_matrix_stays_sparse_with_zeros_absent():
    X = scipy.sparse.csr_array(np.column_stack([numbers()[0], np.zeros(80)]))
    model = Recorder(lambda rows: np.diff(rows.indptr) * 1.0)
    exp = cq.explain_fitted(model, X)
    assert all(type(batch) is type(X) and batch.data.all() for batch in model.batches)
    assert (exp.values[:, [0, 3, 4]] == 0).all()
    assert (exp.values[:, 2] > 0).all()


@pytest.mark.parametrize(
    "index", [range(79, -1, -1), [5] * 80, pd.MultiIndex.from_product([range(40), ["a", "b"]])]
)
def test_rows_go_by_position_and_keep_their_index(index):
    X, y = numbers()
    frame = pd.DataFrame(X, index=index)
    exp = cq.explain(Ridge(), frame, pd.Series(y, index=index))
    pd.testing.assert_index_equal(exp.to_frame().index, frame.index)
    assert_close(exp.values, cq.explain(Ridge(), X, y).values)


@pytest.mark.parametrize(
    "model", [Ridge(), RandomForestRegressor(3), "lightgbm", "xgboost", "catboost"]
)
def test_columns_are_matched_by_name(model):
    if isinstance(model, str):
        name = {
            "lightgbm": "LGBMRegressor",
            "xgboost": "XGBRegressor",
            "catboost": "CatBoostRegressor",
        }[model]
        extra = {
            "lightgbm": {"verbose": -1},
            "xgboost": {},
            "catboost": {"verbose": 0, "allow_writing_files": False},
        }
        model = getattr(needs(model), name)(n_estimators=5, **extra[model])
    X, y = numbers()
    X = pd.DataFrame(X, columns=["a b", "b", "c", "d"])
    expected = cq.explain_fitted(model.fit(X, y), X, y).to_frame()
    turned = X[X.columns[::-1]]
    exp = cq.explain_fitted(model, turned.assign(extra="x"), y, reference=X[["b", "a b", "d", "c"]])
    pd.testing.assert_frame_equal(exp.to_frame(), expected[turned.columns])
    assert cq.explain_fitted(model, turned, y, features=[0]).feature_names == ["d"]
    with pytest.raises(ValueError, match="X lacks: 'c'"):
        cq.explain_fitted(model, X.drop(columns="c"), y)
    with pytest.raises(ValueError, match="reference lacks.*'c'"):
        cq.explain_fitted(model, X, y, reference=X.drop(columns="c"))


@pytest.mark.filterwarnings("error", "ignore:All of the explained rows", "ignore:.*another order")
def test_the_model_gets_the_container_that_it_was_trained_on():
    X, y = numbers()
    frame = pd.DataFrame(X, columns=list("abcd"))
    on_array, on_frame = Ridge().fit(X, y), Ridge().fit(frame, y)
    expected = cq.explain_fitted(on_array, X, y).values
    for model, rows, reference in [
        (on_array, frame, frame),
        (on_frame, X, None),
        (on_frame, frame[list("abcd")], X),
        (on_frame, pl.from_pandas(frame), frame),
        (on_frame, frame, pa.table(frame)),
    ]:
        exp = cq.explain_fitted(model, rows, y, reference=reference)
        assert exp.feature_names == list("abcd")
        assert_close(exp.values, expected)


@pytest.mark.parametrize(
    "names", [[3, 2, 1, 0], [("a", 1), ("a", 2), ("b", 1), ("b", 2)], ["a,b", "[c]", "<d>", 7]]
)
@pytest.mark.parametrize("preset", ["linear", "boosting"])
def test_any_column_label_is_kept(names, preset):
    X, y = numbers()
    frame = pd.DataFrame(X, columns=pd.Index(names))
    exp = cq.explain(preset, frame, y, cv=2, features=names[::-1])
    assert exp.feature_names == list(exp.to_frame().columns) == names[::-1]
    assert set(exp.summary().index) == set(exp.top(0).index) == set(names)
    assert_close(exp.values[:, ::-1], cq.explain(preset, X, y, cv=2).values)


def test_the_target_may_be_a_column_several_columns_or_a_one_column_frame():
    X, y = numbers("multi-output")
    frame = pd.DataFrame(np.column_stack([X, y]), columns=list("abcdyz"))
    assert_close(cq.explain(Ridge(), frame, ["y", "z"]).values, cq.explain(Ridge(), X, y).values)
    flat = cq.explain(Ridge(), X, y[:, 0]).values
    for target in (frame[["y"]], y[:, :1], list(y[:, 0]), pl.Series(y[:, 0]), pa.array(y[:, 0])):
        assert_close(cq.explain(Ridge(), X, target).values, flat)


def test_an_array_of_objects_may_mix_text_and_numbers():
    X, y = mixed()
    X = X[["size", "town"]]
    assert_close(cq.explain("linear", X.to_numpy(), y).values, cq.explain("linear", X, y).values)


def test_a_reference_must_hold_the_same_kinds():
    X = pd.DataFrame({"a": [1.0, 2.0]})
    with pytest.raises(ValueError, match="different kinds"):
        cq.explain_fitted(lambda rows: rows.a, X, reference=X.astype(str))
