"""Wrapped trees against their bare parts, and CatBoost with categories against batched predict."""

from __future__ import annotations

import time
from functools import partial

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor

import cliqueml as cq
from benchmarks.cases import use_kernels
from benchmarks.measure import machine, seconds, speed_up, table

N_ROWS = 1000
N_FEATURES = 20


def least_time(call, rounds: int = 2) -> float:
    times = []
    for _ in range(rounds):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def numbers(seed: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N_ROWS, N_FEATURES))
    y = X[:, 0] + X[:, 1] * (X[:, 2] > 0) + np.sin(X[:, 3]) + 0.5 * rng.normal(size=N_ROWS)
    targets = {"number": np.exp(y / 3), "two": np.column_stack([y, y * X[:, 4]])}
    return X, targets | {"binary": (y > 0) * 1, "classes": np.digitize(y, [-0.6, 0.6])}


def wrappers() -> dict[str, tuple[object, str]]:
    booster = LGBMRegressor(verbose=-1, n_jobs=1)
    chooser = LGBMClassifier(verbose=-1, n_jobs=1)
    forest = ensemble.RandomForestClassifier(50, random_state=0)
    both = [("a", booster), ("b", ensemble.RandomForestRegressor(30, max_features=5))]
    logged = TransformedTargetRegressor(booster, func=np.log, inverse_func=np.exp)
    return {
        "Log target, LightGBM": (logged, "number"),
        "Sigmoid calibration, 3 forests": (CalibratedClassifierCV(forest, cv=3), "binary"),
        "Isotonic calibration, 3 forests": (
            CalibratedClassifierCV(forest, cv=3, method="isotonic"),
            "binary",
        ),
        "Isotonic calibration, 3 LightGBM": (
            CalibratedClassifierCV(chooser, cv=3, method="isotonic"),
            "binary",
        ),
        "Threshold, LightGBM": (FixedThresholdClassifier(chooser, threshold=0.3), "binary"),
        "Voting, LightGBM and a forest": (ensemble.VotingRegressor(both), "number"),
        "Stacking, the same": (ensemble.StackingRegressor(both, cv=2), "number"),
        "Bagging, 3 LightGBM": (ensemble.BaggingRegressor(booster, 3), "number"),
        "AdaBoost classifier, 50 stumps": (ensemble.AdaBoostClassifier(), "binary"),
        "AdaBoost regressor, 50 trees": (ensemble.AdaBoostRegressor(), "number"),
        "One against the rest, 3 LightGBM": (OneVsRestClassifier(chooser), "classes"),
        "Two outputs, LightGBM": (MultiOutputRegressor(booster), "two"),
    }


def parts_of(model) -> list:
    if hasattr(model, "calibrated_classifiers_"):
        return [one.estimator for one in model.calibrated_classifiers_]
    fields = vars(model)
    return fields.get("estimators_") or [fields.get("regressor_") or model.estimator_]


def wrapped_rows() -> list[list[str]]:
    (train, known), (X, targets) = numbers(0), numbers(1)
    rows = []
    for name, (model, target) in wrappers().items():
        model.fit(train, known[target])
        run = partial(cq.explain_fitted, model, X, targets[target], n_jobs=1)
        engine = run().engine
        y = targets["binary" if hasattr(model, "classes_") else "number"]
        bare = [partial(cq.explain_fitted, part, X, y, n_jobs=1) for part in parts_of(model)]
        ours = least_time(run)
        parts = sum(map(least_time, bare))
        plain = least_time(partial(run, engine="predict"), rounds=1)
        rows.append([name, engine, seconds(ours), f"{ours / parts:.2f}×", speed_up(plain, ours)])
    return rows


def with_levels(n_rows: int, seed: int) -> tuple[pd.DataFrame, pd.Series]:
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 14))).add_prefix("x")
    codes = [rng.integers(n_levels, size=n_rows) for n_levels in (2, 4, 8, 15, 30, 100)]
    y = X.x0 + X.x1 * codes[0] + np.sin(codes[1] * codes[2]) + np.cos(codes[4]) * (X.x2 > 0)
    levels = {f"c{k}": [f"level {code}" for code in own] for k, own in enumerate(codes)}
    return X.assign(**levels), y + 0.3 * rng.normal(size=n_rows)


def catboost_rows() -> list[list[str]]:
    settings = {"verbose": False, "thread_count": 1, "allow_writing_files": False}
    model = CatBoostRegressor(cat_features=[f"c{k}" for k in range(6)], **settings)
    model.fit(*with_levels(2000, 0))
    rows = []
    for n_rows in (1000, 4000):
        run = partial(cq.explain_fitted, model, *with_levels(n_rows, 1), n_jobs=1)
        ours = least_time(partial(run, engine="trees"), rounds=2)
        plain = least_time(partial(run, engine="predict"), rounds=1)
        rows.append([f"{n_rows:,}", seconds(ours), seconds(plain), speed_up(plain, ours)])
    return rows


def main() -> None:
    use_kernels()
    header = [
        "Model",
        "Engine",
        "Time",
        "Of its bare parts' summed time (lower is better)",
        "Faster than `predict` (higher is better)",
    ]
    wrapped = table(header, wrapped_rows())
    counters = table(
        ["CatBoost: rows", "Walked", "Batched `predict`", "Faster (higher is better)"],
        catboost_rows(),
    )
    versions = machine("scikit-learn", "lightgbm", "catboost")
    print(f"{wrapped}\n\n{counters}\n\n{versions}")
