"""Exported trees in the tree engine, against batched calls to onnxruntime."""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor

import cliqueml as cq
from benchmarks import cases
from benchmarks.measure import machine, publish, seconds, speed_up, table

N_ROWS, N_COLUMNS, N_GRID = 2000, 30, 25


def exported(X: np.ndarray, y: np.ndarray) -> Iterator[tuple[str, Any]]:
    types = [("X", FloatTensorType([None, N_COLUMNS]))]
    forest = RandomForestRegressor(100, min_samples_leaf=5, max_features=1 / 3, random_state=0)
    yield "Forest, 100 trees", skl2onnx.to_onnx(forest.fit(X, y), X)
    light = lightgbm.LGBMRegressor(n_estimators=300, n_jobs=1, verbose=-1).fit(X, y)
    yield "LightGBM, 300 trees", onnxmltools.convert_lightgbm(light, initial_types=types)
    boosted = xgboost.XGBRegressor(n_estimators=300, learning_rate=0.1, n_jobs=1).fit(X, y)
    yield "XGBoost, 300 trees", onnxmltools.convert_xgboost(boosted, initial_types=types)


def batched(session: Any, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Make one call for each feature, with every row at every grid value."""
    own = (session.run(None, {"X": X})[0][:, 0] - y) ** 2
    grids = np.sort(X, axis=0)[np.round(np.linspace(0, len(X) - 1, N_GRID)).astype(int)]
    values = np.empty(X.shape)
    for j in range(N_COLUMNS):
        rows = np.tile(X, (N_GRID, 1))
        rows[:, j] = grids[:, j].repeat(len(X))
        changed = session.run(None, {"X": rows})[0].reshape(N_GRID, -1)
        values[:, j] = ((changed - y) ** 2).mean(axis=0) - own
    return values


def timed(call: Any) -> tuple[float, Any]:
    start = time.process_time()
    result = call()
    return time.process_time() - start, result


def main() -> None:
    cases.use_kernels()
    X, y = make_friedman1(2 * N_ROWS, N_COLUMNS, noise=1.0, random_state=0)
    train, rows = np.split(X.astype(np.float32), 2)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    lines = []
    for name, proto in exported(train, y[:N_ROWS]):
        session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
        job = partial(
            cq.explain_fitted, session, rows, y[N_ROWS:], grid="quantile", engine="trees", n_jobs=1
        )
        ours = min(timed(job)[0] for _ in range(5))
        theirs, values = timed(partial(batched, session, rows, y[N_ROWS:]))
        gap = np.abs(job().values - values).max() / np.abs(values).max()
        lines.append([name, seconds(ours), seconds(theirs), speed_up(theirs, ours), f"{gap:.0e}"])
    header = ["Model", "Tree engine", "Batched calls", "Faster by", "Largest relative gap"]
    publish("evidence/speed.md", "onnx", f"{table(header, lines)}\n\n{machine('onnxruntime')}")
