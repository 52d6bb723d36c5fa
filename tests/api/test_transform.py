"""`Explainer.transform` gives each library's frame the numbers of `effects` and `shapley`."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import RandomForestRegressor

import cliqueml as cq
from tests.samples import assert_close, needs

X, Y = cq.datasets.interaction(90)
X = X.rename(columns={"v4": "odd.`name"}).mask(np.eye(90, 4, dtype=bool))
ROWS = X.assign(customer=2**60 + np.arange(90), unused="text")
NAMES = ["customer", *X]


@pytest.fixture(scope="module")
def explainer():
    return cq.Explainer(RandomForestRegressor(5).fit(X, Y), X)


def assert_scored(found, expected):
    assert list(found) == NAMES
    assert found.customer.tolist() == ROWS.customer.tolist()
    assert_close(found[list(X)], expected)


@pytest.mark.parametrize("what", ["effects", "shapley"])
def test_pandas_and_polars(explainer, what):
    expected = getattr(explainer, what)(X)
    assert_scored(explainer.transform(ROWS, what=what, keep="customer"), expected)
    found = explainer.transform(pl.from_pandas(ROWS), what=what, keep=["customer"])
    assert isinstance(found, pl.DataFrame)
    assert_scored(found.to_pandas(), expected)


def test_dask_is_lazy_and_takes_empty_partitions(explainer):
    frame = needs("dask.dataframe").from_pandas(pd.concat([ROWS, -ROWS[NAMES]]), 4, sort=False)
    frame = frame.assign(customer=frame.customer.astype("int64"))
    found = explainer.transform(frame[frame.customer > 0], keep="customer")
    assert_scored(found.compute(scheduler="threads"), explainer.effects(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "custmer"}, "Did you mean 'customer'"),
        ({"keep": "v1"}, "Copy it to a column of another name"),
        ({"what": "values"}, "what must be"),
    ],
)
def test_a_bad_argument_is_named(explainer, options, message):
    with pytest.raises(ValueError, match=message):
        explainer.transform(ROWS, **options)


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    """The workers import the package from a zip, as on a cluster."""
    sql = needs("pyspark.sql")
    if not shutil.which("java"):
        pytest.skip("Spark needs Java, which is not on PATH")
    folder = tmp_path_factory.mktemp("spark")
    shipped = shutil.make_archive(
        folder / "shipped", "zip", Path(cq.__file__).parents[1], "cliqueml"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        builder = sql.SparkSession.builder.master("local[1]").config("spark.ui.enabled", False)
        session = builder.getOrCreate()
        session.sparkContext.addPyFile(shipped)
    yield session
    session.stop()


@pytest.mark.xdist_group("spark")
def test_spark_with_the_package_in_a_zip(explainer, spark):
    ROWS.to_parquet("rows.parquet")
    frame = spark.read.parquet(os.fspath(Path("rows.parquet").resolve())).repartition(3)
    for what in ("effects", "shapley"):
        found = explainer.transform(frame, what=what, keep="customer").sort("customer")
        assert_scored(found.toArrow().to_pandas(), getattr(explainer, what)(X))

    def loaded(parts):
        from cliqueml._api import scoring

        list(parts)
        yield pd.DataFrame({"file": [scoring.__file__], "n": [len(scoring._LOADED)]})

    worker = frame.select("v1").mapInPandas(loaded, "file string, n long").collect()[0]
    assert "shipped.zip" in worker.file
    assert worker.n == 1
    with pytest.raises(ValueError, match="lacks these columns that the model needs: 'v1'"):
        explainer.transform(frame.drop("v1"))


@pytest.mark.xdist_group("spark")
def test_spark_s_own_models_and_frames_are_refused_with_the_way_forward(spark):
    from pyspark.ml.regression import LinearRegression

    with pytest.raises(TypeError, match=r"Spark ML model.*Explainer\.transform"):
        cq.explain(LinearRegression(), X, Y)
    with pytest.raises(TypeError, match=r"Spark.*Explainer\.transform"):
        cq.explain("linear", spark.range(50), "id")
