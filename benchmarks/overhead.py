"""The predict engine: time spent outside the model, and peak memory."""

from __future__ import annotations

import time
import tracemalloc
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import cliqueml as cq
from benchmarks.measure import once, seconds, table


def share_outside(model: Any, X: Any, y: Any) -> tuple[float, float]:
    inside = []

    def timed(batch: Any) -> Any:
        start = time.perf_counter()
        output = model.predict(batch)
        inside.append(time.perf_counter() - start)
        return output

    total = once(lambda: cq.explain_fitted(timed, X, y, n_jobs=1))
    return total, 1 - sum(inside) / total


def main() -> None:
    rng = np.random.default_rng(0)
    X = rng.random((20_000, 100))
    y = X[:, 0] * X[:, 1]
    frame = pd.DataFrame(X[:5000, :8]).add_prefix("n").mask(X[:5000, 8:16] < 0.05)
    for k in range(4):
        frame[f"t{k}"] = pd.Series(
            rng.choice(list("abcdefgh"), 5000), dtype="category" if k % 2 else None
        )
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), list(frame)[:8]),
        (OneHotEncoder(), list(frame)[8:]),
    )
    cases = {
        "MLP (100 units), array": (MLPRegressor(max_iter=3), X[:5000, :50].copy()),
        "Imputer, scaler, one-hot and MLP, mixed frame": (
            make_pipeline(columns, MLPRegressor(max_iter=3)),
            frame,
        ),
    }
    rows = []
    for name, (model, data) in cases.items():
        total, outside = min(
            share_outside(model.fit(data, y[:5000]), data, y[:5000]) for _ in range(2)
        )
        rows.append([name, "{:,} × {}".format(*data.shape), seconds(total), f"{outside:.1%}"])
    model = MLPRegressor(max_iter=3).fit(X[:1000], y[:1000])
    tracemalloc.start()
    exp = cq.explain_fitted(model, X, y, engine="predict", max_memory="50MB", n_jobs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    allowed = 50e6 + X.nbytes + 3 * exp.values.nbytes
    memory = (
        f'With that MLP on 20,000 × 100 (40 GB if expanded at once), two threads and `max_memory="50MB"`, '
        f"allocations peak at {peak / 1e6:.0f} MB: {peak / allowed:.2f} of the limit plus input and output."
    )
    header = ["Model", "Rows × features", "Time", "Outside the model (lower is better)"]
    print(f"{table(header, rows)}\n\n{memory}")
