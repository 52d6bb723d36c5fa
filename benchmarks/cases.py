"""The models and rows that the tree benchmarks explain."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn.datasets import load_digits, make_friedman1
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import train_test_split

import cliqueml as cq
from benchmarks.measure import data_file, once
from cliqueml._engines import compiler

FRIEDMAN_MODELS = ("forest", "LightGBM", "XGBoost")


@dataclass(frozen=True)
class Case:
    name: str
    model: Any
    X: Any
    y: Any
    fit_seconds: float

    def explain(self, **options: Any) -> cq.Explanation:
        return cq.explain_fitted(
            self.model, self.X, self.y, **{"n_jobs": 1, "engine": "trees"} | options
        )

    def predict(self, rows: Any) -> Any:
        return getattr(self.model, "predict_proba", self.model.predict)(rows)


def use_kernels() -> None:
    """Compile even for a small job, which would use predict. `startup` measures that choice."""
    compiler.FORCED = True


def _case(name: str, model: Any, X: Any, y: Any, held_out: float) -> Case:
    train, test, y_train, y_test = train_test_split(X, y, test_size=held_out, random_state=0)
    return Case(name, model, test, y_test, once(lambda: model.fit(train, y_train)))


@cache
def friedman(kind: str, n_features: int = 50, missing: float = 0.0) -> Case:
    """Train on 4,000 rows, and explain 4,000 others. A share of the cells of both is `missing`."""
    model = {
        "forest": RandomForestRegressor(50, min_samples_leaf=5, random_state=0),
        "LightGBM": lightgbm.LGBMRegressor(n_estimators=200, n_jobs=1, verbose=-1),
        "XGBoost": xgboost.XGBRegressor(n_estimators=200, n_jobs=1),
    }[kind]
    X, y = make_friedman1(8000, n_features, noise=1.0, random_state=0)
    X[np.random.default_rng(0).random(X.shape) < missing] = np.nan
    name = f"Friedman, {kind}, {missing:.0%} missing" if missing else f"Friedman, {kind}"
    model.set_params(n_jobs=1 if n_features == 50 else 2)  # Only the narrow fit's time is shown.
    case = _case(name, model, X, y, 0.5)
    model.set_params(n_jobs=1)
    return case


@cache
def digits() -> Case:
    X, y = load_digits(return_X_y=True)
    return _case("digits, forest", RandomForestClassifier(random_state=0), X, y, 0.2)


def headline_cases() -> list[Case]:
    return [digits(), *map(friedman, FRIEDMAN_MODELS)]


def cases_with_gaps() -> list[Case]:
    return [friedman(kind, missing=0.1) for kind in ("LightGBM", "XGBoost")]


def other_cases() -> Iterator[Case]:
    if path := data_file("mnist38.parquet"):
        data = pd.read_parquet(path)
        X, y = data.drop(columns="y").to_numpy(float), data.y.to_numpy()
        yield _case("mnist38, forest", RandomForestClassifier(random_state=0), X, y, 0.2)
    X, y = make_friedman1(8000, 50, noise=1.0, random_state=0)
    classifier = lightgbm.LGBMClassifier(n_estimators=200, n_jobs=1, verbose=-1)
    yield _case("Friedman, binary LightGBM", classifier, X, y > np.median(y), 0.5)
    stumps = xgboost.XGBRegressor(n_estimators=20, max_depth=2, n_jobs=1)
    yield _case("Friedman, 20 tiny trees", stumps, *make_friedman1(500, 10, random_state=0), 0.2)
