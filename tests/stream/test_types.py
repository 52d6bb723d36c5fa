"""Parquet loses some types: those of partition columns, and categories of numbers."""

from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, VotingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import cliqueml as cq
from cliqueml._cli import main
from tests.samples import assert_close, needs

LEVELS = {
    "booleans": [False, True],
    "words like booleans": ["false", "true"],
    "integers": [2, 10],
    "large integers": [2**40, 2**41],
    "fractions": [0.5, 2.0],
    "padded digits": ["01", "02"],
    "digits": ["1", "2"],
    "escaped text": ["a/b c", "é=1%"],
    "dates": pd.to_datetime(["2024-01-01", "2024-03-01"]),
    "zoned times": pd.to_datetime(["2024-01-01 08:30", "2024-07-01 09:00"]).tz_localize(
        "Asia/Tokyo"
    ),
}


def table(levels):
    rng = np.random.default_rng(0)
    codes = rng.integers(len(levels), size=200)
    X = pd.DataFrame({"x": rng.normal(size=200), "key": pd.Series(levels).take(codes).array})
    return X, X.x + 3.0 * (codes == 1)


def write(X, y, from_pandas=False):
    rows = pa.Table.from_pandas(X.assign(y=y, id=range(len(X))), preserve_index=False)
    rows = rows if from_pandas else rows.replace_schema_metadata()
    pq.write_to_dataset(rows, "in", partition_cols=["key"])


def assert_streams_as_in_memory(model, X, y, **options):
    folder = cq.explain_dataset(model, "in", "out", target="y", ids="id", grid="all", **options)
    result = pd.read_parquet(folder).sort_values("id")
    assert_close(result[list(X)], cq.explain_fitted(model, X, y, grid="all").values, 1e-6)
    assert result.key.mean() > 0.05


def one_hot(*before):
    encoder = make_pipeline(*before, OneHotEncoder(handle_unknown="ignore"))
    return make_pipeline(
        make_column_transformer((encoder, ["key"]), remainder="passthrough"), Ridge()
    )


@pytest.mark.parametrize("kind", LEVELS)
@pytest.mark.parametrize("shown_by", ["model", "reference", "file"])
def test_a_partition_column_gets_the_type_of_training(kind, shown_by):
    X, y = table(LEVELS[kind])
    write(X, y, from_pandas=shown_by == "file")
    if shown_by == "model":
        assert_streams_as_in_memory(one_hot().fit(X, y), X, y)
    else:
        options = {"reference": X} if shown_by == "reference" else {}
        level = LEVELS[kind][1]
        assert_streams_as_in_memory(lambda rows: rows.x + 3 * (rows.key == level), X, y, **options)


@pytest.mark.parametrize("kind", ["booleans", "words like booleans", "padded digits", "integers"])
@pytest.mark.parametrize("name", ["preset", "imputed", "boosting", "lightgbm", "xgboost"])
def test_every_kind_of_model_shows_its_levels(name, kind):
    X, y = table(LEVELS[kind])
    write(X, y)
    if name == "preset":
        model = cq.cross_fit("linear", X, y, cv=2, refit=True).final_model
    elif name == "imputed":
        model = one_hot(SimpleImputer(strategy="most_frequent")).fit(X.astype({"key": object}), y)
    else:
        X = X if (name, kind) == ("xgboost", "booleans") else X.astype({"key": "category"})
        model = HistGradientBoostingRegressor(max_iter=9) if name == "boosting" else booster(name)
        model.fit(X, y)
    assert_streams_as_in_memory(model, X, y)


@pytest.mark.parametrize("levels", [[False, True], [0.5, 2.0], [1, 7, None]], ids=str)
def test_plain_text_needs_no_witness(levels):
    X, y = table(levels)
    write(X, y)
    assert_streams_as_in_memory(lambda rows: rows.x + 3 * (rows.key == levels[1]), X, y)


@pytest.mark.parametrize("kind", ["padded digits", "dates"])
def test_a_type_that_nothing_shows_is_refused_unless_unused(kind):
    X, y = table(LEVELS[kind])
    write(X, y)
    with pytest.raises(ValueError, match="partition column 'key'.*as the reference"):
        cq.explain_dataset(lambda rows: rows.x, "in", "out", target="y")
    assert not Path("out").exists()
    folder = cq.explain_dataset(Ridge().fit(X[["x"]], y), "in", "out", target="y")
    assert len(pd.read_parquet(folder)) == 200


def test_text_that_cannot_be_the_trained_type_is_refused():
    write(*table(["north", "south"]))
    with pytest.raises(ValueError, match="'key' holds 'north'.*expects bool"):
        cq.explain_dataset(one_hot().fit(*table([False, True])), "in", "out", target="y")


@pytest.mark.parametrize("flags", ["", "--stream"])
@pytest.mark.parametrize("levels", [[1, 7, None], [0.5, 2.0], [False, True]], ids=str)
def test_the_command_reads_a_folder_as_the_library_does(levels, flags):
    X, y = table(levels)
    write(X, y)
    model = HistGradientBoostingRegressor(max_iter=9).fit(X, y)
    joblib.dump(model, "model")
    line = f"explain in --model-file model --trust-model --target y --out here {flags}"
    assert main(line.split()) == 0
    there = cq.load(cq.explain_dataset(model, "in", "out", target="y") / "_sample.clique")
    here = cq.load("here/explanation.clique")
    assert_close(here.values, there.values)
    assert here.data.key.dtype == there.data.key.dtype


def booster(library, kind="Regressor"):
    if library == "lightgbm":
        return getattr(needs(library), f"LGBM{kind}")(n_estimators=9, verbose=-1, n_jobs=1)
    return getattr(needs(library), f"XGB{kind}")(n_estimators=9, enable_categorical=True, n_jobs=1)


def scaled(model):
    columns = make_column_transformer((StandardScaler(), ["x"]), remainder="passthrough")
    return make_pipeline(columns.set_output(transform="pandas"), model)


WRAPPERS = {
    "pipeline": make_pipeline,
    "after a transformer": scaled,
    "search": lambda model: GridSearchCV(model, {"max_depth": [2, 3]}, cv=2),
    "search of a pipeline": lambda model: GridSearchCV(scaled(model), {}, cv=2),
    "target": TransformedTargetRegressor,
    "voting": lambda model: VotingRegressor([("only", model)]),
}


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
@pytest.mark.parametrize("wrapper", [*WRAPPERS, "final_model", "calibrated"])
def test_integer_categories_reach_a_booster_in_any_wrapper(library, wrapper):
    X, y = table([30, 10, 20])
    X = X.astype({"key": "category"})
    if wrapper == "final_model":
        y = np.where(y > 1.5, "high", "low")
        model = cq.cross_fit(booster(library, "Classifier"), X, y, cv=2, refit=True).final_model
    elif wrapper == "calibrated":
        y = (y > 1.5).astype(int)
        model = CalibratedClassifierCV(booster(library, "Classifier"), cv=2).fit(X, y)
    else:
        model = WRAPPERS[wrapper](booster(library)).fit(X, y)
    X.assign(y=y, id=range(200)).to_parquet("in")
    assert pd.read_parquet("in").key.dtype.kind == "i"
    assert_streams_as_in_memory(model, X, y)


def test_a_partition_on_the_index_is_no_feature():
    X, y = table([1, 2])
    X.assign(y=y).set_index("key").to_parquet("in", partition_cols=["key"])
    folder = cq.explain_dataset(lambda rows: rows.x, "in", "out", target="y")
    assert list(pd.read_parquet(folder)) == ["row", "x"]


@pytest.mark.parametrize("target", [["u"], ["u", "v"]])
@pytest.mark.parametrize("has_reference", [False, True])
def test_a_batch_may_have_as_many_rows_as_the_target_has_names(target, has_reference, tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(43, 4)), columns=list("abuv"))
    X, y = rows[["a", "b"]], rows[target]
    (tmp_path / "in").mkdir()
    for k, part in enumerate([rows[:40], rows[40:42], rows[42:]]):
        part.to_parquet(tmp_path / "in" / f"{k}.parquet", index=False)
    model = Ridge().fit(X, y)
    options = {"target": target, "reference": X if has_reference else None}
    folder = cq.explain_dataset(model, tmp_path / "in", tmp_path / "out", **options)
    assert_close(pd.read_parquet(folder)[["a", "b"]], cq.explain_fitted(model, X, y).values)


def shop_rows(levels):
    rng = np.random.default_rng(0)
    shop = pd.Categorical.from_codes(rng.integers(-1, len(levels), 600), levels)
    X = pd.DataFrame({"x": rng.normal(size=600), "shop": shop})
    y = X.x + shop.codes % 3
    X.assign(y=y).to_parquet("in.parquet")
    return X, y


@pytest.mark.parametrize("levels", [[30, 10, 20], range(0, 400, 10), [0.5, 2.0]], ids=str)
@pytest.mark.parametrize("has_reference", [False, True])
def test_histogram_boosting_gets_its_categories_of_numbers_back(levels, has_reference):
    X, y = shop_rows(levels)
    model = HistGradientBoostingRegressor(max_iter=5, min_samples_leaf=5).fit(X, y)
    reference = X[:300] if has_reference else None
    folder = cq.explain_dataset(model, "in.parquet", "out", target="y", reference=reference)
    expected = cq.explain_fitted(model, X, y, reference=reference)
    assert_close(pd.read_parquet(folder)[list(X)], expected.values, 1e-6)


def test_any_model_gets_the_categories_of_the_reference_in_their_order():
    def model(rows):
        return rows.x + rows.shop.cat.codes

    X, y = shop_rows([30, 10, 20])
    folder = cq.explain_dataset(model, "in.parquet", "out", target="y", reference=X)
    assert_close(pd.read_parquet(folder)[list(X)], cq.explain_fitted(model, X, y).values, 1e-6)
