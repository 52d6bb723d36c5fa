"""How near the default grid and the paper's come to the exact answer, which uses every value."""

from collections.abc import Iterator
from typing import Any

import lightgbm
import numpy as np
import pandas as pd

import cliqueml as cq
from benchmarks.measure import publish, table
from benchmarks.tables import model_data, real_tables

MOST_ROWS = 20_000
EXPLAINED_ROWS = 1000
FLIGHTS = ["dep_delay", "distance", "carrier", "dest", "month", "dep_time", "air_time"]
#: Tables that played no part in choosing the grid's rules.
OTHERS = [
    ("diamonds", "price", "ggplot2"),
    ("hotel_rates", "avg_price_per_room", "modeldata"),
    ("wa_churn", "churn", "modeldata"),
    ("Sacramento", "price", "modeldata"),
    ("hpc_data", "class", "modeldata"),
    ("NMES1988", "visits", "AER"),
]


def tables() -> Iterator[tuple[str, pd.DataFrame, pd.Series]]:
    for name, (X, y) in real_tables().items():
        yield name + " †" * (name != "lichen"), X, y
    X, y = model_data("flights", "arr_delay", "nycflights13")
    yield "flights †", X[FLIGHTS], y
    yield "credit_data †", *model_data("credit_data", "Status")
    yield "lending_club †", *model_data("lending_club", "Class")
    for name, target, package in OTHERS:
        X, y = model_data(name, target, package)
        if "arrival_date" in X:
            X["arrival_date"] = pd.to_datetime(X.arrival_date.astype(str))
        yield name, X, y


def fitted(kind: str, X: pd.DataFrame, y: pd.Series) -> tuple[Any, pd.DataFrame]:
    if kind == "linear":
        return cq.cross_fit("linear", X, y, cv=2, refit=True).final_model, X
    X = X.astype(dict.fromkeys(X.select_dtypes("datetime"), "int64"))
    is_quantity = y.dtype.kind in "if" and y.nunique() > 2
    booster = lightgbm.LGBMRegressor if is_quantity else lightgbm.LGBMClassifier
    return booster(verbose=-1, random_state=0).fit(X, y), X


def errors(found: cq.Explanation, exact: cq.Explanation) -> list[float]:
    """Give the summed errors of the values and effects, and the large effects of the wrong sign."""
    is_large = np.abs(exact.effects) > 0.1 * np.abs(exact.effects).max(axis=0)
    return [
        np.abs(found.values - exact.values).sum() / np.abs(exact.values).sum(),
        np.abs(found.effects - exact.effects).sum() / np.abs(exact.effects).sum(),
        np.mean((np.sign(found.effects) != np.sign(exact.effects))[is_large]),
    ]


def main() -> None:
    lines = []
    for name, X, y in tables():
        X = X.sample(min(len(X), MOST_ROWS + EXPLAINED_ROWS), random_state=1)
        y = y[X.index]
        n = min(EXPLAINED_ROWS, len(X) // 4)
        cells = []
        for kind in ("linear", "LightGBM"):
            model, train = fitted(kind, X[n:], y[n:])
            rows = X[:n].astype(train.dtypes)
            exact, ours, papers = (
                cq.explain_fitted(model, rows, y[:n], reference=train, **options)
                for options in ({"grid": "all"}, {}, {"grid": "quantile"})
            )
            for found in (ours, papers):
                values, effects, signs = errors(found, exact)
                cells.append(f"{values:.1%}; {effects:.1%}; {signs:.2%}")
        lines.append([name, *cells])
    header = [
        "Table",
        "Linear: default",
        "Linear: quantile",
        "LightGBM: default",
        "LightGBM: quantile",
    ]
    publish("evidence/error-rates.md", "grids", table(header, lines))
