"""One request to an `Explainer`, against the model library's own SHAP call."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import psutil
import xgboost

import cliqueml as cq
from benchmarks.measure import machine, publish, seconds, table

TAIL_REQUESTS = 5000
MEMORY_REQUESTS = 100_000


def mixed_table(n_rows: int, n_columns: int, seed: int) -> tuple[pd.DataFrame, pd.Series]:
    """Of every ten columns, six are floats (one with gaps), two integers and two categories."""
    rng = np.random.default_rng(seed)
    kinds = [
        *[lambda: rng.normal(size=n_rows)] * 5,
        lambda: np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows)),
        *[lambda: rng.integers(0, 50, n_rows)] * 2,
        *[lambda: pd.Categorical(rng.choice(list("abcdefgh"), n_rows))] * 2,
    ]
    X = pd.DataFrame({f"c{j}": kinds[j % 10]() for j in range(n_columns)})
    signal = X.c0 * X.c1 + np.sin(X.c2) + X.c5.fillna(2) + X.c6 / 20 + 2 * (X.c8 == "a")
    return X, signal + rng.normal(scale=0.5, size=n_rows)


def own_shap(model: Any, row: pd.DataFrame) -> Any:
    if isinstance(model, lightgbm.LGBMRegressor):
        return model.predict(row, pred_contrib=True)
    matrix = xgboost.DMatrix(row, enable_categorical=True, nthread=1)
    return model.get_booster().predict(matrix, pred_contribs=True)


def times_of(call: Callable[[Any], object], rows: list[Any]) -> np.ndarray:
    marks = [time.perf_counter()]
    for row in rows:
        call(row)
        marks.append(time.perf_counter())
    return np.diff(marks)


def main() -> None:
    lines = []
    for n_columns in (20, 50):
        X, y = mixed_table(4000, n_columns, 0)
        new = mixed_table(100, n_columns, 1)[0]
        frames = [new.iloc[[i]] for i in range(len(new))]
        dicts = json.loads(new.to_json(orient="records"))
        for name, model in {
            "LightGBM": lightgbm.LGBMRegressor(n_estimators=200, n_jobs=1, verbose=-1),
            "XGBoost": xgboost.XGBRegressor(n_estimators=200, n_jobs=1, enable_categorical=True),
        }.items():
            explainer = cq.Explainer(model.fit(X, y), X)
            tail = times_of(explainer.effects, dicts * (TAIL_REQUESTS // len(dicts)))
            calls = [
                (partial(own_shap, model), frames),
                (explainer.effects, frames),
                (explainer.effects, dicts),
                (explainer.explain, frames),
                (partial(explainer.explain, y=[1.0]), frames),
            ]
            rounds = [[np.median(times_of(*call)) for call in calls] for _ in range(3)]
            shap, *ours = np.min(rounds, axis=0)
            lines.append(
                [
                    f"{name}, {n_columns} columns",
                    seconds(shap),
                    *(f"{seconds(one)} ({one / shap:.2f}×)" for one in ours),
                    f"{np.quantile(tail, 0.999) / np.median(tail):.1f}×",
                ]
            )
    before = psutil.Process().memory_info().rss
    for k in range(MEMORY_REQUESTS):
        explainer.effects(dicts[k % len(dicts)])
    growth = (psutil.Process().memory_info().rss - before) / 1e6
    header = ["Model", "Its own SHAP", "`effects`, frame", "`effects`, dict", "`explain`"]
    header += [
        "`explain` with `y`",
        f"99.9th percentile of the first {TAIL_REQUESTS:,}, over the median",
    ]
    memory = f"Over {MEMORY_REQUESTS:,} further requests, the process grew by {growth:.1f} MB."
    packages = machine("pandas", "numba", "lightgbm").removesuffix(".")
    text = f"{table(header, lines)}\n\n{memory} {packages}, xgboost {xgboost.__version__}."
    publish("evidence/speed.md", "serving", text)
