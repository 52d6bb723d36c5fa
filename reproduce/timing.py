"""Time against rows and features on mnist38 (Figures 22 and 23)."""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

import cliqueml as cq
from reproduce import figures
from reproduce.claims import Claim, by_seed, on_average
from reproduce.methods import explain, lime_values, shap_values
from reproduce.setting import Setting, load

FILES = ("mnist38.parquet",)
SUBJECT = "CLIQUE's time is linear in rows and features"
SETUP = (
    "5 runs rather than 12, with 100 trees, on one thread, without the fitting. Rows vary at 10 "
    "pixels, and pixels at 1,000 rows. SHAP is scaled up from 100 rows and LIME from 4. The "
    "`predict` engine is the paper's algorithm. A slope is that of log time on log size, so 1 is "
    "linear; within 0.35 counts. At 2 pixels, fixed costs take most of our time, which flattens that "
    "slope. Data: MNIST (LeCun, Cortes and Burges), reduced for the paper."
)
SHAPES = [(500, 10), (1000, 10), (2000, 10), (4000, 10), (1000, 2), (1000, 20), (1000, 30)]
PAPER, TREES = "CLIQUE, predict engine", "CLIQUE, tree engine"


def trial(setting: Setting, seed: int) -> pd.DataFrame:
    pixels, labels = load(*FILES, "y")
    lines = []
    for n, p in SHAPES:
        X = pixels.sample(n // 5 if setting.quick else n, random_state=seed).sample(
            p, axis=1, random_state=seed
        )
        y, model = (
            labels[X.index],
            RandomForestClassifier(setting.size(100, 3), max_features=p // 2),
        )
        folds = cq.cross_fit(model, X, y, refit=True, random_state=seed, progress=False)
        explain(folds, X, y, seed, n_grid=2)  # Loads the compiled code.
        calls = {
            PAPER: (partial(explain, folds, X, y, seed, engine="predict"), len(X)),
            TREES: (partial(explain, folds, X, y, seed), len(X)),
            "SHAP": (partial(shap_values, folds.final_model, X[:100]), 100),
            "LIME": (
                partial(lime_values, folds.final_model, X, X[:4], seed, setting.size(5000, 100)),
                4,
            ),
        }
        for method, (call, rows) in calls.items():
            start = time.perf_counter()
            call()
            lines.append(
                {
                    "rows": n,
                    "pixels": p,
                    "method": method,
                    "seconds": (time.perf_counter() - start) * len(X) / rows,
                }
            )
    return pd.DataFrame(lines)


def run(setting: Setting) -> list[pd.DataFrame]:
    return setting.over_seeds(5, trial, n_jobs=1)


def _along(times: pd.DataFrame, axis: str) -> pd.DataFrame:
    return times.query("pixels == 10" if axis == "rows" else "rows == 1000")


def claims(runs: list[pd.DataFrame]) -> Iterator[Claim]:
    slowest = [
        r.pivot(index=["rows", "pixels"], columns="method", values="seconds").idxmax(axis=1)
        for r in runs
    ]
    yield by_seed(
        "Time: LIME is slowest at every size", [(methods == "LIME").all() for methods in slowest]
    )
    for method, axis, power in (
        (PAPER, "rows", 1),
        (PAPER, "pixels", 1),
        ("SHAP", "rows", 2),
        ("SHAP", "pixels", 0),
    ):
        parts = [_along(r[r.method == method], axis) for r in runs]
        slopes = [np.polyfit(np.log(part[axis]), np.log(part.seconds), 1)[0] for part in parts]
        text = f"Time: {method.partition(',')[0]} is {('flat', 'linear', 'quadratic')[power]} in {axis} (slope)"
        yield on_average(
            text, str(power), slopes, lambda mean, power=power: abs(mean - power) <= 0.35
        )


def draw(runs: list[pd.DataFrame]) -> Iterator[tuple[str, str, Any]]:
    for number, axis in (("22", "rows"), ("23", "pixels")):
        figure, (ax,) = figures.panels(1, 1, 7, 3.2)
        for colour, (method, times) in zip(
            figures.COLOURS, _along(pd.concat(runs), axis).groupby("method"), strict=False
        ):
            seconds = times.groupby(axis).seconds
            ax.plot(seconds.median(), "o-", color=colour, label=method)
            ax.fill_between(
                seconds.min().index, seconds.min(), seconds.max(), color=colour, alpha=0.2
            )
        ax.set(xlabel=axis.capitalize(), ylabel="Seconds", yscale="log")
        figure.legend(loc="outside right center", frameon=False)
        yield number, f"Time against {axis}: the median and range of the runs.", figure
