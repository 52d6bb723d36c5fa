"""How often a firm effect changes its sign under a new training sample, and what marking costs."""

from __future__ import annotations

from functools import partial
from itertools import product

import lightgbm
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import cliqueml as cq
from benchmarks.measure import best_times, publish, table
from benchmarks.tables import real_tables

SEEDS = range(700, 703)
MOST_COLUMNS = 10
MOST_ROWS = 1400


def planted(X: pd.DataFrame, rng: np.random.Generator, r_squared: float) -> np.ndarray:
    """Four columns matter: a line, a bend, a step, and a line that the step turns on."""
    a, b, c, d = (X.sample(4, axis=1, random_state=rng).rank(pct=True) * 2 - 1).to_numpy().T
    signal = a + 2 * np.maximum(b, 0) + (c > 0) * (1 + d)
    return signal + rng.normal(size=len(X)) * signal.std() * np.sqrt(1 / r_squared - 1)


def models(has_classes: bool) -> list[object]:
    booster = lightgbm.LGBMClassifier if has_classes else lightgbm.LGBMRegressor
    forest = RandomForestClassifier if has_classes else RandomForestRegressor
    return [booster(verbose=-1), forest(40, min_samples_leaf=3, max_features=0.5, random_state=0)]


def counts(model: object, X: pd.DataFrame, y: np.ndarray, seed: int) -> list[int]:
    """Explain half of the rows, and again with a model that trained on the other half."""
    half = len(X) // 2
    first = cq.explain(model, X[:half], y[:half], stability=True, random_state=seed)
    second = cq.explain_fitted(model.fit(X[half:], y[half:]), X[:half])
    flips = first.effects * second.effects < 0
    return [flips.size, first.firm.sum(), flips[first.firm].sum(), flips[~first.firm].sum()]


def flips() -> str:
    lines = []
    for (name, (columns, _)), has_classes in product(real_tables().items(), (False, True)):
        total = np.zeros(4)
        numbers = columns.select_dtypes("number").loc[:, lambda X: X.nunique() > 10]
        for seed, r_squared in product(SEEDS, (0.5, 0.9)):
            rng = np.random.default_rng(seed)
            X = numbers.sample(min(MOST_COLUMNS, numbers.shape[1]), axis=1, random_state=rng)
            X = X.sample(frac=1, random_state=rng)[:MOST_ROWS]
            y = planted(X, rng, r_squared)
            y = y > np.median(y) if has_classes else y
            total += np.sum([counts(model, X, y, seed) for model in models(has_classes)], axis=0)
        cells, firm, firm_flips, other_flips = total
        shares = [firm / cells, firm_flips / firm, other_flips / (cells - firm)]
        lines.append([name, "Classes" if has_classes else "Numbers", *map("{:.1%}".format, shares)])
    return table(
        ["Columns", "Target", "Cells that are firm", "Firm effects that flip", "Others that flip"],
        lines,
    )


def cost() -> str:
    lines = []
    for name, preset in product(("concrete", "lichen"), ("forest", "boosting")):
        job = partial(cq.explain, preset, *real_tables()[name], n_jobs=1)
        marked = partial(job, stability=True)
        share = marked().firm.mean()
        now, before = best_times(marked, job, rounds=3)
        lines.append([name, preset, f"{now / before:.2f}×", f"{share:.0%}"])
    return table(
        ["Table, with its own target", "Preset", "Time, fitting included", "Cells that are firm"],
        lines,
    )


def main() -> None:
    publish("evidence/error-rates.md", "flips", flips())
    print(cost())
