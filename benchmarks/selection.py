"""CliqueSelector beside RFECV and SelectFromModel, on real tables with planted noise."""

from __future__ import annotations

import time

import lightgbm
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.feature_selection import RFECV, SelectFromModel
from sklearn.metrics import get_scorer
from sklearn.model_selection import train_test_split

import cliqueml as cq
from benchmarks.measure import machine, publish, seconds, table
from benchmarks.tables import seven_tables

SEEDS = range(8900, 8910)
N_NOISE = 10
SMALL = {"n_estimators": 50, "learning_rate": 0.15, "num_leaves": 15, "n_jobs": 1, "verbose": -1}


def with_noise(X: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Half of the noise is normal, and half is shuffled real columns. Levels become their codes."""
    X = X.assign(**{name: X[name].cat.codes for name in X.select_dtypes("category")})
    shuffled = rng.permuted(
        X.sample(N_NOISE // 2, axis=1, random_state=rng).to_numpy(float), axis=0
    )
    noise = np.column_stack([rng.normal(size=shuffled.shape), shuffled])
    return X.assign(**{f"noise{j}": column for j, column in enumerate(noise.T)})


def selectors(model: object, scoring: str) -> dict[str, object]:
    return {
        "No selection": None,
        "`CliqueSelector`": cq.CliqueSelector(model, n_jobs=1),
        "`RFECV`": RFECV(model, step=0.05, scoring=scoring),
        "`SelectFromModel`": SelectFromModel(model),
    }


def trial(X: pd.DataFrame, y: pd.Series, has_classes: bool, seed: int) -> list[dict[str, object]]:
    kind = lightgbm.LGBMClassifier if has_classes else lightgbm.LGBMRegressor
    model = kind(importance_type="gain", **SMALL)
    scoring = "neg_log_loss" if has_classes else "neg_mean_squared_error"
    X = with_noise(X, np.random.default_rng(seed))
    train, test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=seed)
    found = []
    for name, selector in selectors(model, scoring).items():
        start = time.process_time()
        kept = (
            X.columns if selector is None else X.columns[selector.fit(train, y_train).get_support()]
        )
        spent = time.process_time() - start
        noise = kept.str.startswith("noise").sum()
        last = clone(model) if len(kept) else DummyClassifier() if has_classes else DummyRegressor()
        error = -get_scorer(scoring)(last.fit(train[kept], y_train), test[kept], y_test)
        found.append(
            {"name": name, "time": spent, "real": len(kept) - noise, "noise": noise, "error": error}
        )
    return found


def main() -> None:
    lines = []
    for title, (X, y) in seven_tables().items():
        X = X.sample(min(len(X), 5000), random_state=0)
        y = np.log(y[X.index]) if y.name in ("Sale_Price", "price") else y[X.index]
        has_classes = y.nunique() == 2
        cq.explain(lightgbm.LGBMRegressor(**SMALL), X, y, n_jobs=1)  # Loads the kernels.
        runs = pd.DataFrame([line for seed in SEEDS for line in trial(X, y, has_classes, seed)])
        for name, own in runs[runs.name != "No selection"].groupby("name", sort=False):
            spent = seconds(own.time.median())
            real = f"{own.real.mean():.1f} ({own.real.min()}–{own.real.max()}) of {X.shape[1]}"
            error = f"{own.error.mean() / runs.error[runs.name == 'No selection'].mean():.2f}×"
            lines.append([title, name, spent, real, f"{own.noise.mean():.1f}", error])
    header = ["Table", "Selector", "Processor time", "Real columns kept", "Noise kept, of 10"]
    text = table([*header, "Held-out loss, over that of all columns"], lines)
    publish(
        "evidence/error-rates.md", "selectors", f"{text}\n\n{machine('scikit-learn', 'lightgbm')}"
    )
