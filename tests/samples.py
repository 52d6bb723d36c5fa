"""Small tables, spy models and comparisons for the tests."""

import importlib
import io
import os
from contextlib import redirect_stdout
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from cliqueml._cli import main
from cliqueml._grids.replacements import draw_permutations
from cliqueml._question.options import Options

TASKS = ["regression", "multi-output", "binary", "multi-class"]


def needs(module):
    """Import an optional library, or skip the test."""
    try:
        return importlib.import_module(module)
    except ImportError:
        pytest.skip(f"{module} is not installed", allow_module_level=True)


def is_older(module, *release):
    """Say whether a library's version is below ``(major, minor)``."""
    return tuple(map(int, needs(module).__version__.split(".")[:2])) < release


def real_data(name):
    folder = os.environ.get("CLIQUEML_DATA")
    if not folder:
        pytest.skip("CLIQUEML_DATA is not set")
    return Path(folder) / name


def assert_close(actual, expected, tolerance=1e-9):
    """Compare relative to the largest value, which must not be zero."""
    size = np.nanmax(np.abs(expected))
    assert size > 0, "the comparison would be empty"
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * size)


def rough(size):
    """Write a size of 100 or more as a sentence does, with three digits."""
    return f"{float(f'{size:.3g}'):,.0f}"


def rise(loss, values):
    """Give importance under squared error as it is shown: the rise in the typical error."""
    return np.sqrt(np.maximum(loss + values, 0)) - np.sqrt(loss)


def donors_for(n_rows, n_grid, n_reference=None):
    """Give the permutations that a run with the default seed draws."""
    seed = Options().seeds("donors", 1)[0]
    return draw_permutations(np.arange(n_rows), n_reference or n_rows, n_grid, seed)


def numbers(task="regression", n=80, seed=0, gaps=False):
    """Four columns: smooth, tied, mostly zero, and noise."""
    rng = np.random.default_rng(seed)
    X = np.column_stack(
        [
            rng.normal(size=n),
            rng.integers(-2, 4, n),
            rng.normal(size=n) * (rng.random(n) < 0.5),
            rng.random(n),
        ]
    )
    signal = X[:, 0] * (X[:, 1] > 0) + X[:, 2] + 0.3 * X[:, 1] + 0.2 * rng.normal(size=n)
    third = np.searchsorted(np.quantile(signal, [1 / 3, 2 / 3]), signal)
    y = {
        "regression": signal,
        "positive": np.exp(signal / 2),
        "multi-output": np.column_stack([signal, X[:, 0] - X[:, 2]]),
        "binary": (signal > np.median(signal)).astype(int),
        "multi-class": third,
        "multi-label": np.column_stack([signal > 0, X[:, 0] > 0, X[:, 1] > 1]).astype(int),
    }[task]
    if gaps:
        X[:, :3][rng.random((n, 3)) < 0.12] = np.nan
    return X, y


def mixed(n=90, seed=0):
    """A frame with every common kind of column, and a numeric target."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n),
            "count": rng.integers(0, 6, n),
            "maybe": pd.array(rng.integers(0, 9, n), dtype="Int64"),
            "flag": rng.random(n) < 0.4,
            "town": rng.choice(["Aix", "Bonn", "Cork", "Delft"], n),
            "grade": pd.Categorical(rng.choice(list("cab"), n), categories=list("cabz")),
            "when": pd.Timestamp("2024-01-01", tz="Europe/Paris")
            + pd.to_timedelta(rng.integers(0, 400, n), "D"),
        }
    )
    y = (
        X["size"] * (X.town == "Aix")
        + X.flag
        + 0.3 * X["count"]
        + (X.grade == "a")
        + X.when.dt.day_of_year / 200
    )
    for name in ["size", "maybe", "town", "when"]:
        X[name] = X[name].mask(rng.random(n) < 0.1)
    return X, (y + 0.1 * rng.normal(size=n)).to_numpy()


def encoded(model):
    """Put a model behind the usual preprocessing for `mixed`."""
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), ["size", "maybe"]),
        (OneHotEncoder(handle_unknown="ignore"), ["town", "grade", "flag"]),
        ("passthrough", ["count"]),
    )
    return make_pipeline(columns, model)


class Recorder:
    """A function that keeps each batch it gets."""

    def __init__(self, function):
        self.function, self.batches = function, []

    def __call__(self, batch):
        self.batches.append(batch)
        return self.function(batch)


class Spy(RegressorMixin, BaseEstimator):
    """A regressor whose column 0 is a row number. It logs its fits and predictions."""

    fits: ClassVar[list] = []
    scored: ClassVar[list] = []

    def __init__(self, slope=1.0):
        self.slope = slope

    def fit(self, X, y, sample_weight=None, tag=None):
        self.trained_ = set(np.asarray(X)[:, 0])
        Spy.fits.append(
            {
                "rows": np.asarray(X)[:, 0],
                "y": y,
                "weights": sample_weight,
                "tag": tag,
                "slope": self.slope,
            }
        )
        return self

    def predict(self, X):
        Spy.scored.append((self.trained_, set(np.asarray(X)[:, 0])))
        return self.slope * np.asarray(X)[:, 1]


def numbered(n=40):
    x = np.random.default_rng(0).normal(size=n)
    return np.column_stack([np.arange(n), x]), 2 * x


def shown(explanation, *flags):
    """Give what ``cliqueml show`` prints of a result."""
    with redirect_stdout(io.StringIO()) as printed:
        assert main(["show", str(explanation.save("shown.clique")), *flags]) == 0
    return printed.getvalue()
