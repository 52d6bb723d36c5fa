"""Bad arguments fail before any model is fitted, with a message that names the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

import cliqueml as cq
from cliqueml._sweep import limits
from tests.samples import Spy, mixed, numbered

X, y = numbered()
FRAME = pd.DataFrame(X, columns=["row", "size"])
ROWS = np.arange(40)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.where(ROWS % 20 == 3, np.nan, y)}, r"2 of 40 rows \(positions 3, 23\)"),
        ({"y": np.where(ROWS == 5, np.inf, y)}, "missing or infinite in 1 of 40"),
        ({"y": y[:-1]}, "X has 40 rows but y has 39"),
        ({"y": None}, "explain_fitted"),
        ({"y": ["a"] * 40}, "Convert y to numbers"),
        ({"y": pd.date_range("2020", periods=40)}, "dates"),
        ({"y": np.zeros((40, 2, 2))}, "one value per row"),
        ({"X": FRAME, "y": "Size"}, "Did you mean 'size'"),
        ({"X": FRAME, "y": pd.Series(y)[::-1]}, "same index labels in a different order"),
        ({"X": FRAME[["size"]], "y": "size"}, "no feature columns"),
        ({"X": X[:0], "y": y[:0]}, "0 rows"),
        ({"X": X[:, :0]}, "0 feature columns"),
        ({"X": X[:3], "y": y[:3]}, "at least 5 rows, but there are 3"),
        ({"X": X[:, 0]}, "reshape"),
        ({"X": "data.csv"}, "got str"),
        ({"X": pl.LazyFrame(X)}, "lazy"),
        ({"X": FRAME.set_axis(["a", "a"], axis=1)}, "duplicate column names: 'a'"),
        ({"X": FRAME.assign(bag=[[1]] * 40)}, "'bag' holds lists"),
        ({"X": FRAME.assign(z=1j)}, "complex"),
        ({"cv": 1}, "cv must be a whole number of at least 2; got 1"),
        ({"cv": "loo"}, "cv must be"),
        ({"cv": 0.2}, "cv must be"),
        ({"cv": [(ROWS[:30], ROWS[25:])]}, "overlap"),
        ({"cv": [(ROWS[:30], [45])]}, "outside"),
        ({"cv": [(ROWS, [])]}, "needs train and test"),
        ({"cv": [ROWS]}, "pair"),
        ({"cv": iter([])}, "used up"),
        ({"groups": ROWS // 20}, "at least 5 groups, but there are 2"),
        ({"groups": [None] + [1] * 39}, "groups is missing"),
        ({"sample_weight": -np.ones(40)}, "zero or more"),
        ({"sample_weight": ["a"] * 40}, "one number per row"),
        ({"sample_weight": ROWS, "fit_params": {"sample_weight": ROWS}}, "both"),
        ({"estimator": KNeighborsRegressor(), "sample_weight": ROWS}, "takes no weights"),
        ({"fit_params": [1]}, "fit_params must be a dict"),
        ({"repeats": 0}, "repeats"),
        ({"task": "ranking"}, "task must be one of"),
        ({"task": "classification"}, "is a regressor"),
        ({"loss": "mse"}, "loss must be one of.*got 'mse'"),
        ({"loss": "brier"}, "for classifiers"),
        ({"grid": "quantiles"}, "grid must be one of"),
        ({"grid": [1, 2]}, "grid must be one of"),
        ({"grid": {0: [1]}, "features": [1]}, "not among features"),
        ({"n_grid": 1}, "n_grid"),
        ({"n_grid": 2.5}, "n_grid"),
        ({"n_grid": 10**6}, "grid='all'"),
        ({"features": ["x7"]}, "'x7'"),
        ({"features": []}, "at least one"),
        ({"features": [1, "x1"]}, "more than once"),
        ({"engine": "gpu"}, "engine must be"),
        ({"engine": "trees"}, "Spy is not a known tree model"),
        (
            {
                "engine": "trees",
                "estimator": make_pipeline(make_union(PCA()), RandomForestRegressor()),
            },
            "mixes most of the columns",
        ),
        ({"loss": lambda truth, prediction: np.mean(truth - prediction)}, "one value per row"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"max_memory": "lots"}, "max_memory"),
        ({"max_memory": -1}, "max_memory"),
        ({"progress": "yes"}, "progress"),
        ({"client": "tcp://127.0.0.1:1"}, "distributed.Client"),
        ({"random_state": "a"}, "random_state"),
        ({"estimator": "forrest"}, "'forest'"),
        ({"estimator": Ridge}, r"Ridge\(\)"),
        ({"estimator": np.sum}, "explain_fitted"),
        ({"estimator": KMeans()}, "clusterer"),
        ({"estimator": FrozenEstimator(Ridge().fit(X, y))}, "explain_fitted"),
        ({"estimator": LogisticRegression()}, "continuous"),
        ({"estimator": LogisticRegression(), "y": [1] * 40}, "one class"),
        ({"estimator": LogisticRegression(), "y": [1, "a"] * 20}, "mixes text and numbers"),
        ({"estimator": LogisticRegression(), "y": np.column_stack([ROWS, ROWS])}, "0 and 1"),
        ({"estimator": LinearSVC(), "y": ROWS % 2, "loss": "brier"}, "no predict_proba"),
        (
            {"estimator": "forest", "X": np.ones((1200, 1)), "y": np.arange(1200).astype(str)},
            "1,200 classes",
        ),
    ],
)
def test_the_message_names_the_cause(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cq.explain(**{"estimator": Spy(), "X": X, "y": y} | change)
    assert not Spy.fits


def test_a_result_too_large_for_memory_is_refused_at_once(monkeypatch):
    assert limits.machine_memory() > 1e8
    monkeypatch.setattr(limits, "machine_memory", lambda: 2000)
    with pytest.raises(ValueError, match="explain_dataset"):
        cq.explain(Spy(), X, y)
    assert not Spy.fits


class NeverSplits:
    def split(self, X, y, groups):
        raise AssertionError("The rows were split before the size was checked.")


@pytest.mark.parametrize(
    ("memory", "options", "cause"),
    [
        (2000, {}, "40 rows × 2 features"),
        (4000, {"repeats": 2}, "Use repeats=1"),
        (10**6, {"grid": "permutation", "n_grid": 10_000}, "^n_grid=10000 .* to 3,117 or less"),
    ],
)
def test_a_size_limit_names_its_cause_before_the_rows_are_split(
    monkeypatch, memory, options, cause
):
    monkeypatch.setattr(limits, "machine_memory", lambda: memory)
    with pytest.raises(ValueError, match=cause):
        cq.explain(Spy(), X, y, cv=NeverSplits(), **options)


def test_an_exact_grid_on_many_rows_is_refused_before_it_is_built(monkeypatch):
    monkeypatch.delattr("cliqueml._api.planning.build_replacement")
    rows, target = numbered(200_000)
    with pytest.raises(ValueError, match="distinct values in each of 200,000 rows"):
        cq.explain(Spy(), rows, target, grid="all", cv=NeverSplits())
    with pytest.raises(ValueError, match="distinct values in each of 200,000 rows"):
        cq.explain_fitted(lambda batch: batch[:, 1], rows, target, reference=rows, grid="all")


def test_an_exact_grid_too_costly_for_predict_is_refused_at_once():
    with pytest.raises(ValueError, match="weighted"):
        cq.explain(Spy(), *numbered(40_000), grid="all")
    assert not Spy.fits


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": Ridge()}, "not fitted"),
        ({"model": "forest"}, "use explain"),
        ({"model": cq.cross_fit(Ridge(), X, y)}, "final_model"),
        ({"X": X[:1], "y": y[:1]}, "reference="),
        ({"X": X[:, :1]}, "trained on 2 columns"),
        ({"reference": X[:, :1]}, "reference has 1 columns"),
        ({"classes": [0, 1]}, "for classification"),
        ({"classes": [0, 0]}, "distinct"),
        ({"y": X}, "shape"),
        ({"model": LogisticRegression().fit(X, ROWS % 2), "y": ROWS % 3}, "y holds 2"),
        ({"loss": lambda a, b: np.mean(a - b)}, "one value per row"),
        ({"loss": lambda a, b: a * np.nan}, "NaN"),
    ],
)
def test_a_fitted_model_s_arguments_are_checked(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cq.explain_fitted(**{"model": Ridge().fit(X, y), "X": X, "y": y} | change)


def test_a_model_that_cannot_take_text_is_told_which_columns():
    frame, target = mixed()
    with pytest.raises(ValueError, match="fold 0.*'town'.*preset"):
        cq.explain(Ridge(), frame[["count", "town"]], target, n_jobs=1)
