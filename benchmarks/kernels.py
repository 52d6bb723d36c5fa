"""The jump kernel against the walk, on prepared models, and which of them is chosen."""

from __future__ import annotations

from functools import partial
from typing import Any
from unittest.mock import patch

import lightgbm
import numpy as np
import xgboost
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import cliqueml as cq
from benchmarks.measure import best_times, seconds, table
from cliqueml._engines.trees import jumper


def models() -> dict[str, Any]:
    boosted = partial(lightgbm.LGBMRegressor, n_estimators=40, min_child_samples=3, verbose=-1)
    forest = {"n_estimators": 20, "max_features": "sqrt", "random_state": 0}
    return {
        "LightGBM, 4 leaves": boosted(num_leaves=4),
        "LightGBM, 31 leaves": boosted(),
        "LightGBM, 127 leaves": boosted(num_leaves=127),
        "LightGBM, 511 leaves": boosted(num_leaves=511),
        "XGBoost, depth 6": xgboost.XGBRegressor(n_estimators=40),
        "XGBoost, depth 9": xgboost.XGBRegressor(n_estimators=40, max_depth=9),
        "Forest, depth 7": RandomForestRegressor(max_depth=7, **forest),
        "Forest, 10 rows a leaf": RandomForestRegressor(min_samples_leaf=10, **forest),
        "Forest of 5 classes, depth 4": RandomForestClassifier(max_depth=4, **forest),
        "Forest of 5 classes, depth 7": RandomForestClassifier(max_depth=7, **forest),
    }


def prepared(model: Any, X: np.ndarray, walked_level: float) -> cq.Explainer:
    with patch.object(jumper, "_WALKED_LEVEL", walked_level):
        return cq.Explainer(model, X)


def main() -> None:
    X, y = make_friedman1(6000, 20, noise=1.0, random_state=0)
    classes = np.digitize(y, [10, 13, 16, 19])
    lines = []
    for name, model in models().items():
        model.fit(X[:4000], (classes if "classes" in name else y)[:4000])
        explainers = [prepared(model, X, level) for level in (1e3, 0)]
        jumps, walk = best_times(*(partial(one.effects, X[4000:]) for one in explainers), rounds=5)
        chosen = "jumps" if cq.Explainer(model, X)._prepared.engine.program else "walk"
        lines.append([name, seconds(jumps), seconds(walk), chosen])
    print(table(["Model", "Jumps", "Walk", "Chosen"], lines))
