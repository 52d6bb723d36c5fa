"""Pairs: speed against interaction values, and ranking of planted pairs."""

from __future__ import annotations

import io
import warnings
from contextlib import redirect_stdout
from itertools import combinations
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import shap
import xgboost
from interpret.glassbox import ExplainableBoostingRegressor
from interpret.utils import measure_interactions
from joblib import Parallel, delayed
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import average_precision_score

import cliqueml as cq
from benchmarks.cases import use_kernels
from benchmarks.measure import best_times, machine, once, publish, seconds, speed_up, table
from benchmarks.significance import FIRST_SEED, SEEDS

ROWS = 1000
PLANTED = [(0, 1), (2, 3), (4, 5), (6, 7)]


def planted(seed: int, n_features: int, n_rows: int = ROWS) -> tuple[np.ndarray, np.ndarray]:
    """Four pairs of falling strength, beside stronger main effects."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    pairs = X[:, 0] * X[:, 1] + (X[:, 2] > 0) * X[:, 3] + 0.8 * np.maximum(X[:, 4], X[:, 5])
    pairs += 0.6 * np.sin(X[:, 6]) * X[:, 7]
    alone = 0.5 * X[:, :8].sum(axis=1) + 1.5 * X[:, 8] + X[:, 9] ** 2
    return X, pairs + alone + 0.5 * rng.normal(size=n_rows)


def make(name: str) -> Any:
    return {
        "LightGBM": lightgbm.LGBMRegressor(n_estimators=300, n_jobs=1, verbose=-1),
        "forest": RandomForestRegressor(50, min_samples_leaf=5, max_features=0.5, random_state=0),
        "XGBoost": xgboost.XGBRegressor(n_estimators=300, n_jobs=1),
    }[name]


def woodelf_time(model: Any, X: np.ndarray) -> float:
    from woodelf.explainer import WoodelfExplainer

    rows = pd.DataFrame(
        X, columns=getattr(model, "feature_name_", None) or [f"f{j}" for j in range(X.shape[1])]
    )
    explainer = WoodelfExplainer(model, feature_perturbation="tree_path_dependent")
    options = {"as_df": True, "exclude_zero_contribution_features": True}
    with redirect_stdout(io.StringIO()):  # It prints its own timings.
        return once(lambda: explainer.shap_interaction_values(rows, **options))


def shapiq_time(model: Any, X: np.ndarray) -> float:
    import shapiq

    explainer = shapiq.TreeExplainer(model, max_order=2, index="SII")
    return len(X) * once(lambda: explainer.explain(X[0]))


def speed_line(name: str, n_features: int) -> list[str]:
    model = make(name).fit(*planted(0, n_features, 2000))
    X, y = planted(1, n_features)
    n_pairs = n_features * (n_features - 1) // 2
    (ours,) = best_times(lambda: cq.explain_fitted(model, X, y, pairs=n_pairs, n_jobs=1), rounds=3)
    explainer = shap.TreeExplainer(model)
    times = {"shap": ROWS / 25 * once(lambda: explainer.shap_interaction_values(X[:25]))}
    if name == "XGBoost":
        few = xgboost.DMatrix(X[:100], nthread=1)
        times["XGBoost"] = (
            ROWS / 100 * once(lambda: model.get_booster().predict(few, pred_interactions=True))
        )
    if name != "forest":  # Its tables grow exponentially with depth.
        times["woodelf"] = woodelf_time(model, X)
    if name != "XGBoost":  # shapiq 1.4 fails to read it under pandas 3.
        times["shapiq"] = shapiq_time(model, X)
    other = min((one for one in times if one != "shap"), key=times.__getitem__)
    cells = [
        f"{'~' * (one != 'woodelf')}{seconds(times[one])} ({speed_up(times[one], ours)})"
        for one in ("shap", other)
    ]
    return [name, str(n_features), seconds(ours), cells[0], f"{other}, {cells[1]}"]


def friedman_h(model: Any, X: np.ndarray, pairs: list[tuple[int, int]]) -> list[float]:
    """Give the numerator of H², which ranks better than the ratio."""

    def dependence(columns: list[int]) -> np.ndarray:
        rows = np.tile(X, (len(X), 1))
        rows[:, columns] = np.repeat(X[:, columns], len(X), axis=0)
        means = model.predict(rows).reshape(len(X), -1).mean(axis=1)
        return means - means.mean()

    alone = [dependence([j]) for j in range(X.shape[1])]
    return [np.square(dependence([j, k]) - alone[j] - alone[k]).mean() for j, k in pairs]


def ranking_trial(seed: int, name: str) -> list[float]:
    warnings.simplefilter("ignore")
    train = planted(seed, 15)
    X, y = planted(seed + SEEDS, 15)
    model = make(name).fit(*train)
    pairs = list(combinations(range(15), 2))
    ours = cq.explain_fitted(model, X, y, pairs=pairs, n_jobs=1).pairs.values.mean(axis=0)
    shapley = np.abs(shap.TreeExplainer(model).shap_interaction_values(X[:100])).mean(axis=0)
    additive = ExplainableBoostingRegressor(interactions=0, outer_bags=1, n_jobs=1).fit(*train)
    fast = dict(measure_interactions(*train, objective="rmse", init_score=additive))
    scores = [
        ours,
        [shapley[p] for p in pairs],
        friedman_h(model, X[:40], pairs),
        [fast.get(p, 0) for p in pairs],
    ]
    return [average_precision_score([p in PLANTED for p in pairs], score) for score in scores]


def speed() -> None:
    use_kernels()
    lines = [speed_line(name, n) for name in ("LightGBM", "forest", "XGBoost") for n in (30, 100)]
    header = ["Model", "Features", "cliqueml", "`shap_interaction_values`", "Fastest other"]
    text = (
        f"{table(header, lines)}\n\n{machine('shap', 'shapiq', 'woodelf-explainer', 'xgboost-cpu')}"
    )
    publish("evidence/speed.md", "pairs", text)


def ranking() -> None:
    lines = []
    for name in ("LightGBM", "forest"):
        found = Parallel(-1)(delayed(ranking_trial)(FIRST_SEED + k, name) for k in range(10))
        lines.append([name, *(f"{score:.2f}" for score in np.mean(found, axis=0))])
    publish(
        "evidence/error-rates.md",
        "ranking",
        table(["Model", "cliqueml", "shap", "Friedman's H", "EBM's FAST"], lines),
    )


def main() -> None:
    speed()
    ranking()
