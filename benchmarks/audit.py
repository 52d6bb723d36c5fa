"""How often `errors` and `compare` find what was planted, and claim what was not."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd
import shap
from joblib import Parallel, delayed
from lightgbm import LGBMRegressor
from sklearn.linear_model import Ridge
from sliceline import Slicefinder

import cliqueml as cq
from benchmarks.measure import machine, publish, table

FIRST_SEED, SEEDS = 2000, 100
#: A rate near 5% needs more seeds to be told from one of 8%.
NULL_SEEDS = 1000
SLOPES = np.array([1.0, -0.8, 0.6, 0.5, -0.4, 0, 0, 0, 0, 0])


def draw(rng: np.random.Generator, n: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Give mildly correlated features around 3, the signal and the noise."""
    z = 0.5 * rng.normal(size=(n, 1)) + 0.75**0.5 * rng.normal(size=(n, 10))
    return pd.DataFrame(z + 3).add_prefix("x"), z @ SLOPES, rng.normal(size=n)


def fitted(rng: np.random.Generator, linear: bool, noise: float) -> tuple[Any, pd.DataFrame]:
    X, signal, error = draw(rng, 2000)
    model = (
        Ridge() if linear else LGBMRegressor(n_estimators=80, num_leaves=8, n_jobs=1, verbose=-1)
    )
    return model.fit(X, signal + noise * error), X


def overlap(found: np.ndarray, planted: np.ndarray) -> float:
    return (found & planted).sum() / (found | planted).sum()


def sliceline_slices(X: pd.DataFrame, loss: np.ndarray) -> list[np.ndarray]:
    bins = X.apply(lambda column: pd.qcut(column, 10, labels=False)).to_numpy()
    finder = Slicefinder(alpha=0.95, k=1, max_l=2, min_sup=20, verbose=False).fit(bins, loss)
    return list(finder.transform(bins).T.astype(bool)) if len(finder.top_slices_) else []


def slice_trial(seed: int) -> list[bool]:
    """A slice counts as found if the union with it is over half shared. Half are of two conditions."""
    warnings.simplefilter("ignore")
    rng = np.random.default_rng([seed, 0])
    model, train = fitted(rng, seed % 2 == 0, 1.0)
    X, signal, error = draw(rng, 2000)
    planted = X.x7 > X.x7.quantile(0.9)
    if seed % 4 > 1:
        first = X.x6 > X.x6.quantile(0.67)
        planted = first & (X.x8 < X.x8[first].quantile(0.3))
    found = []
    for scale in (np.where(planted, 3**0.5, 1), 1):
        exp = cq.explain_fitted(model, X, signal + scale * error, reference=train, n_jobs=1)
        rules = [rule.replace("≤", "<=") for rule in exp.errors().rule]
        for slices in (
            [X.eval(rule).to_numpy() for rule in rules],
            sliceline_slices(X, exp.baseline_loss),
        ):
            found.append(
                bool(slices)
                if np.ndim(scale) == 0
                else any(overlap(one, planted) > 0.5 for one in slices)
            )
    return found


def drift_trial(seed: int) -> list[float]:
    """Give whether we and shap name the broken feature, or NaN if the loss did not rise."""
    warnings.simplefilter("ignore")
    rng = np.random.default_rng([seed, 1])
    model, train = fitted(rng, False, 0.5)
    (X, y), (new, new_y) = ((X, s + 0.5 * e) for X, s, e in (draw(rng, 400) for _ in range(2)))
    name = f"x{rng.integers(5)}"
    damage = [new[name] * 2.5, 0.0, rng.permutation(new[name])][seed % 3]
    broken = new.assign(**{name: new[name].mask(rng.random(400) < 1 / 3, damage)})
    before, after = (
        cq.explain_fitted(model, rows, labels, reference=train, n_jobs=1)
        for rows, labels in ((X, y), (broken, new_y))
    )
    drift = cq.compare(before, after)
    if drift.loss_interval[0] <= 0:
        return [np.nan, np.nan]
    explainer = shap.TreeExplainer(
        model, train[:20], model_output="log_loss", feature_perturbation="interventional"
    )
    change = explainer.shap_values(broken, new_y).mean(axis=0) - explainer.shap_values(X, y).mean(
        axis=0
    )
    return [drift.table.index[0] == name, X.columns[change.argmax()] == name]


def null_trial(seed: int) -> bool:
    """Say whether a difference is claimed between two samples of the same data."""
    warnings.simplefilter("ignore")
    rng = np.random.default_rng([seed, 1])
    model, train = fitted(rng, False, 0.5)
    first, second = (
        cq.explain_fitted(model, X, signal + 0.5 * error, reference=train, n_jobs=1)
        for X, signal, error in (draw(rng, 400) for _ in range(2))
    )
    return bool(np.prod(cq.compare(first, second).loss_interval) > 0)


def main() -> None:
    seeds = range(FIRST_SEED, FIRST_SEED + SEEDS)
    slices = np.mean(Parallel(-1)(delayed(slice_trial)(seed) for seed in seeds), axis=0)
    drifts = np.array(Parallel(-1)(delayed(drift_trial)(seed) for seed in seeds), dtype=float)
    ours, theirs = np.nanmean(drifts, axis=0)
    claimed = np.mean(Parallel(-1)(delayed(null_trial)(FIRST_SEED + k) for k in range(NULL_SEEDS)))
    n_rose = np.isfinite(drifts[:, 0]).sum()
    lines = [
        [
            "A planted slice is found (10% of 2,000 rows, 3× the noise)",
            f"{slices[0]:.0%}",
            f"sliceline on deciles: {slices[1]:.0%}",
        ],
        [
            "A slice is reported when the noise is even",
            f"{slices[2]:.0%}",
            f"sliceline: {slices[3]:.0%}",
        ],
        [
            f"A feature rescaled, zeroed or shuffled in a third of 400 rows is named first "
            f"({n_rose} runs whose loss rose)",
            f"{ours:.0%}",
            f"shap's loss mode: {theirs:.0%}",
        ],
        [
            f"A difference is claimed between two samples of the same data ({NULL_SEEDS:,} seeds)",
            f"{claimed:.1%}",
            "",
        ],
    ]
    publish(
        "audit.md",
        "audit",
        f"{table(['Measure', 'cliqueml', 'Beside'], lines)}\n\n{machine('sliceline', 'shap')}",
    )
