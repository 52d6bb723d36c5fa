"""How often `errors` and `compare` find what was planted, and claim what was not."""

from __future__ import annotations

import warnings
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import shap
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import special
from scipy.signal import lfilter
from sklearn.linear_model import Ridge
from sliceline import Slicefinder

import cliqueml as cq
from benchmarks.measure import machine, publish, table
from benchmarks.tables import real_tables
from cliqueml._answers.errors import errors, periods

FIRST_SEED, SEEDS = 2000, 100
#: A rate near 5% needs more seeds to be told from one of 8%.
NULL_SEEDS = 1000
LEARNING_SEEDS = 20
PERIOD_SEEDS = 300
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
    if drift.interval[0] <= 0:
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
    return bool(np.prod(cq.compare(first, second).interval) > 0)


def planted_run(
    name: str, has_classes: bool, is_missed: bool, seed: int
) -> tuple[Any, set[str], Any]:
    """Explain a target planted on real columns, and give the columns and rows of its weak spot.

    Three columns add up. In the top quarter of another, either a fifth acts beside them or in their
    place, which stumps must miss, or the noise is larger, under stumps or deeper trees.
    """
    rng = np.random.default_rng([seed, 2, len(name), has_classes, is_missed])
    X = real_tables()[name][0]
    X = X.iloc[rng.permutation(len(X))[:1500]]
    numbers = X.select_dtypes("number")
    while True:  # Ties can leave the top quarter empty, or the fifth column constant in it.
        chosen = rng.choice(numbers.columns[numbers.nunique() > 20], 5, replace=False)
        z = (X[chosen].rank(pct=True).to_numpy() - 0.5) * 12**0.5
        inside = z[:, 3] > np.quantile(z[:, 3], 0.75)
        if len(np.unique(z[inside, 4])) > 1:
            break
    signal = z[:, :3] @ [1.0, -0.8, 0.6]
    if is_missed:
        signal[inside] *= seed % 2
        signal += 2 * inside * (z[:, 4] - z[inside, 4].mean()) / z[inside, 4].std()
    is_noisy = inside & (not is_missed)
    if has_classes:
        y = rng.random(len(X)) < special.expit(np.where(is_noisy, 0, 3 * signal))
    else:
        y = signal + np.where(is_noisy, 1.5, 0.6) * rng.normal(size=len(X))
    # Labels that turn to coin flips are themselves an interaction, which stumps would miss.
    has_stumps = is_missed or (not has_classes and seed % 2 == 0)
    model = (LGBMClassifier if has_classes else LGBMRegressor)(
        n_estimators=100 if has_stumps else 60,
        learning_rate=0.3 if has_stumps else 0.1,
        num_leaves=2 if has_stumps else 8,
        max_bin=63,
        n_jobs=1,
        verbose=-1,
    )
    exp = cq.explain(model, X, y, cv=3, n_grid=5, n_jobs=1, random_state=seed)
    return exp, set(chosen[3:]), inside


def learning_trial(name: str, has_classes: bool, is_missed: bool, seed: int) -> list[tuple]:
    warnings.simplefilter("ignore")
    exp, pair, inside = planted_run(name, has_classes, is_missed, seed)
    case = f"{name}, {'classes' if has_classes else 'numbers'}"
    lines = []
    for one in errors.find_failures(exp._result):
        named = {exp.data.columns[j] for j in one.lesson.columns} if one.lesson else set()
        is_within = inside[one.slice.inside].mean() > 0.5
        lines.append((case, is_missed, is_within, bool(named), bool(named & pair)))
    return lines


def growth_trial(seed: int) -> list[bool]:
    """Say whether growth is claimed of even noise, and of noise that doubles between the thirds."""
    X, signal, error = draw(np.random.default_rng([seed, 3]), 300)
    runs = (
        cq.explain_fitted(lambda rows: (rows - 3) @ SLOPES, X, y, features=["x0"], n_grid=2)
        for y in (signal + error, signal + error * 2 ** (signal / signal.std() / 2.2))
    )
    return [bool(errors.growth(exp._result)) for exp in runs]


def period_trial(seed: int, memory: float, kind: str) -> list[bool]:
    """Give 365 days of errors with this `memory`. Say what is found, as it is and with a bad period.

    In that period of 90 days, the model is too low by 1.5 standard deviations, or errs twice as much.
    """
    rng = np.random.default_rng([seed, 4, int(100 * memory)])
    shocks = rng.standard_t(3, 665) / 3**0.5 if kind == "t₃" else rng.normal(size=665)
    error = lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks)[300:]
    planted = np.abs(np.arange(365) - rng.integers(45, 320) - 0.5) < 45
    X = pd.DataFrame({"x": rng.normal(size=365)}, pd.date_range("2020", periods=365))
    exp = cq.explain_fitted(lambda rows: rows.x, X, X.x + error, groups=range(365), n_grid=2)

    def with_error(error: np.ndarray) -> Any:  # Only the target and the loss differ.
        return replace(exp._result, target=X.x + error, baseline_loss=error**2)

    def is_found(error: np.ndarray, kind: str) -> bool:
        lines = periods.find_periods(with_error(error))
        spans = [one for one in lines if one["kind"] == kind]
        masks = [X.index.to_series().between(one["threshold"], one["threshold2"]) for one in spans]
        return any(overlap(mask.to_numpy(), planted) > 0.5 for mask in masks)

    return [
        bool(periods.find_periods(exp._result)),
        bool(periods.over_time(exp._result)),
        is_found(error + 1.5 * planted, "biased"),
        is_found(error * (1 + planted), "noisy"),
    ]


def over_time() -> None:
    seeds = range(FIRST_SEED, FIRST_SEED + PERIOD_SEEDS)
    lines = []
    for memory, kind in [(0, "t₃"), *product([0, 0.5, 0.8, 0.9, 0.97], ["normal"])]:
        found = np.mean([period_trial(seed, memory, kind) for seed in seeds], axis=0)
        lines.append([f"{kind}, {memory}", *(f"{share:.1%}" for share in found)])
    header = ["A false period", "A period, or runs", "A bias is found", "Larger errors are found"]
    publish("evidence/error-rates.md", "periods", table(["Errors, memory", *header], lines))


def learning() -> None:
    def share(flags: pd.Series) -> str:
        return f"{flags.mean():.0%} ({flags.sum()} of {len(flags)})" if len(flags) else "no slice"

    seeds = range(FIRST_SEED, FIRST_SEED + LEARNING_SEEDS)
    cases = product(real_tables(), (False, True), (True, False), seeds)
    found = pd.DataFrame(
        [line for case in cases for line in learning_trial(*case)],
        columns=["case", "missed", "within", "learnable", "named"],
    )
    shown = {
        "Missed interaction: learnable": ("missed and within", "learnable"),
        "Other slices of those runs": ("missed and not within", "learnable"),
        "A planted column is named": ("missed and learnable", "named"),
        "Pure noise: learnable": ("not missed", "learnable"),
    }
    lines = [
        [case, *(share(part.query(rows)[flag]) for rows, flag in shown.values())]
        for case, part in [*found.groupby("case", sort=False), ("All", found)]
    ]
    publish("evidence/error-rates.md", "learnable", table(["Columns, target", *shown], lines))


def growth() -> None:
    even, growing = np.mean([growth_trial(FIRST_SEED + k) for k in range(SEEDS)], axis=0)
    text = (
        f"On 300 rows, errors are said to grow with the prediction in {growing:.0%} of runs where "
        f"the noise doubles from the lowest third to the highest, and in {even:.0%} where it is even."
    )
    publish("evidence/error-rates.md", "growth", text)


def main() -> None:
    learning()
    growth()
    over_time()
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
        "evidence/error-rates.md",
        "audit",
        f"{table(['Measure', 'cliqueml', 'Beside'], lines)}\n\n{machine('sliceline', 'shap')}",
    )
