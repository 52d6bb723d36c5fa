"""The linear, kernel, neighbour and MLP engines against batched predict and shap, on one thread."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import shap
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR

import cliqueml as cq
from benchmarks.cases import use_kernels
from benchmarks.measure import machine, publish, seconds, speed_up, table

N_FEATURES = 50
#: A call that would take longer than about this many seconds is timed on fewer rows.
PATIENCE = 1.0
ROUNDS = 2
BACKGROUND_ROWS = 25
#: Name, engine, model, training rows and explained rows.
CASES = [
    ("Ridge", "linear", Ridge(), 2000, 20_000),
    ("Logistic regression", "linear", LogisticRegression(), 2000, 20_000),
    ("SVR", "kernel", SVR(), 1000, 1000),
    ("5 nearest neighbours", "neighbors", KNeighborsRegressor(), 5000, 1000),
    ("MLP (100 units)", "mlp", MLPRegressor(max_iter=30, random_state=0), 2000, 5000),
]


def processor_time(call: Callable[[int], object], n_rows: int) -> float:
    start = time.process_time()
    call(n_rows)
    return time.process_time() - start


def timed(call: Callable[[int], object], n_rows: int) -> tuple[float, bool]:
    """Give the best time for `n_rows`, after a warm-up, and whether it was scaled up from fewer."""
    n = 1
    call(n)
    while (spent := processor_time(call, n)) < PATIENCE / 2 and n < n_rows:
        n = min(n_rows, n * int(np.clip(PATIENCE / max(spent, 1e-6), 2, 20)))
    best = min(spent, *(processor_time(call, n) for _ in range(ROUNDS - 1)))
    return best * n_rows / n, n < n_rows


def contenders(engine: str, model: Any, X: np.ndarray, y: np.ndarray) -> list[Any]:
    """Each explains the first rows of X. The first is ours, and None stands for one that cannot."""
    predict = getattr(model, "predict_proba", model.predict)
    grids = np.quantile(X, np.linspace(0, 1, 25), axis=0, method="nearest").T
    background = X[:BACKGROUND_ROWS]

    def ours(n: int) -> None:
        rows = slice(max(n, 50))
        cq.explain_fitted(model, X[rows], y[rows], engine=engine, n_jobs=1, progress=False)

    def batched(n: int) -> None:
        for j, grid in enumerate(grids):
            batch = np.tile(X[:n], (len(grid), 1))
            batch[:, j] = np.repeat(grid, n)
            predict(batch)

    def with_shap(explainer: Any, target: Any, n: int, **options: Any) -> None:
        explainer(target, background)(X[:n], **options)

    return [
        ours,
        batched,
        partial(with_shap, shap.LinearExplainer, model) if engine == "linear" else None,
        partial(with_shap, shap.PermutationExplainer, predict, silent=True),
        partial(with_shap, shap.KernelExplainer, predict, silent=True),
    ]


def main() -> None:
    use_kernels()
    logging.getLogger("shap").setLevel(logging.ERROR)
    rng = np.random.default_rng(0)
    lines = []
    for name, engine, model, n_train, n_rows in CASES:
        X = rng.normal(size=(n_train + n_rows, N_FEATURES))
        y = X[:, :5].sum(axis=1) + X[:, 0] * X[:, 1] + rng.normal(size=len(X))
        y = y > 0 if hasattr(model, "predict_proba") else y
        model.fit(X[:n_train], y[:n_train])
        calls = contenders(engine, model, X[n_train:], y[n_train:])
        (ours, is_scaled), *rivals = [call and timed(call, n_rows) for call in calls]
        cells = [_cell(*rival, ours) if rival else "does not apply" for rival in rivals]
        own = "~" * is_scaled + seconds(ours)
        lines.append([name, f"{n_train:,}; {n_rows:,}", own, *cells])
    header = ["Model", "Rows trained on; explained", "cliqueml", "Batched `predict`"]
    header += ["LinearExplainer", "PermutationExplainer", "KernelExplainer"]
    text = f"{table(header, lines)}\n\n{machine('scikit-learn', 'numpy', 'shap')}"
    publish("evidence/speed.md", "engines", text)


def _cell(spent: float, is_scaled: bool, ours: float) -> str:
    return f"{'~' * is_scaled}{seconds(spent)} ({speed_up(spent, ours)})"
