"""How often a useless column tests as significant when rows are copies, or neighbours in time."""

from collections.abc import Callable
from functools import cache
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, TimeSeriesSplit

import cliqueml as cq
from benchmarks.measure import publish, table
from benchmarks.tables import model_data, real_tables

SEEDS = range(2000, 2048)
Case = Callable[[np.random.Generator, int], tuple[pd.DataFrame, np.ndarray]]


@cache
def _narrow_tables() -> list[tuple[pd.DataFrame, np.ndarray]]:
    """Give each real table's most telling column, three others, and its standardised target."""
    found = []
    for X, y in (
        *real_tables().values(),
        model_data("diamonds", "price", "ggplot2"),
        model_data("Sacramento", "price"),
        model_data("biomass", "HHV"),
    ):
        X = X.select_dtypes("number")
        best = X.corrwith(y).abs().idxmax()
        # Columns that go with the true one would share its credit.
        others = X.corrwith(X[best]).abs().dropna().nsmallest(3).index
        narrow = X[[best, *others]].set_axis(["true", "a", "b", "c"], axis=1)
        found.append((narrow, ((y - y.mean()) / y.std()).to_numpy()))
    return found


def real_rows(rng: np.random.Generator, seed: int, n: int) -> tuple[pd.DataFrame, np.ndarray]:
    X, y = _narrow_tables()[seed % len(_narrow_tables())]
    rows = rng.choice(len(X), n, replace=False)
    return X.iloc[rows].reset_index(drop=True), y[rows]


def copied(draw: Callable[[np.random.Generator], np.ndarray]) -> Case:
    def case(rng: np.random.Generator, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
        X, y = real_rows(rng, seed, 400)
        rows = draw(rng)
        return X.assign(useless=rng.normal(size=400)).iloc[rows], y[rows]

    return case


def in_time(drift: Callable[[np.random.Generator], Any], trend: bool = False) -> Case:
    """Give 500 days, whose target also has this drift, and a useless random walk or trend."""

    def case(rng: np.random.Generator, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
        X, y = real_rows(rng, seed, 500)
        useless = np.arange(500.0) if trend else rng.normal(size=500).cumsum()
        X = X.assign(useless=useless).set_axis(pd.date_range("2020", periods=500))
        return X, y + drift(rng)

    return case


def walk(size: float) -> Callable[[np.random.Generator], np.ndarray]:
    return lambda rng: size * (path := rng.normal(size=500).cumsum()) / path.std()


def true_trend(rng: np.random.Generator, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Here the true column is itself slow: a trend of two standard deviations, beside a weak drift."""
    X, y = in_time(walk(0.15))(rng, seed)
    trend = np.linspace(-1, 1, 500) * 12**0.5
    return X.rename(columns={"true": "d"}).assign(true=trend), y + trend


FORWARD = TimeSeriesSplit(5)
#: Each case, and its splitter.
CASES: dict[str, tuple[Case, Any]] = {
    "Every row three times": (copied(lambda rng: np.tile(np.arange(400), 3)), 5),
    "1,000 rows drawn from 400": (copied(lambda rng: rng.integers(400, size=1000)), 5),
    "A strong drift; a random walk": (in_time(walk(2)), 5),
    "A weak drift; a random walk": (in_time(walk(0.3)), 5),
    "A strong drift; a trend": (in_time(walk(2), trend=True), 5),
    "A true trend; a random walk": (true_trend, 5),
    "`TimeSeriesSplit`; a true trend; a random walk": (true_trend, FORWARD),
    "`TimeSeriesSplit`; no drift; a trend": (in_time(walk(0), trend=True), FORWARD),
    "`TimeSeriesSplit`; no drift; a random walk": (in_time(walk(0)), FORWARD),
    "`TimeSeriesSplit`; a strong drift; a trend": (in_time(walk(2), trend=True), FORWARD),
}
MODELS = {
    "LightGBM": lightgbm.LGBMRegressor(
        n_estimators=30, learning_rate=0.15, num_leaves=15, verbose=-1
    ),
    "linear": "linear",
}


def flagged(case: Case, model: Any, cv: Any) -> str:
    found = []
    for seed in SEEDS:
        tests = cq.explain(model, *case(np.random.default_rng(seed), seed), cv=cv, n_jobs=1)
        found.append(tests.significance().p_value[["useless", "true"]] < 0.05)
    useless, true = np.mean(found, axis=0)
    return f"{useless:.0%}; {true:.0%}"


def independent_rows() -> str:
    """Give independent rows a date, and count what is then taken to be dependent."""
    n_runs = 10 * len(SEEDS)
    kinds = {
        "folds by time": "folds hold out",
        "tests by time": "errors persist",
        "copies": "distinct",
    }
    counts = dict.fromkeys(kinds, 0)
    for seed in range(SEEDS.start, SEEDS.start + n_runs):
        rng = np.random.default_rng(seed)
        X, y = real_rows(rng, seed, 300)
        X["day"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(365, size=300), "D")
        notes = " ".join(cq.explain("linear", X, y, task="regression", n_grid=3).notes)
        for kind, words in kinds.items():
            counts[kind] += words in notes
    listed = ", ".join(f"{count / n_runs:.1%} got {kind}" for kind, count in counts.items())
    return f"Of {n_runs} samples of 300 independent rows with a random date, {listed}."


def main() -> None:
    lines = []
    for name, (case, cv) in CASES.items():
        shuffled = KFold(5, shuffle=True, random_state=0)
        before = flagged(case, MODELS["LightGBM"], shuffled) if cv == 5 else ""
        lines.append([name, *(flagged(case, model, cv) for model in MODELS.values()), before])
    header = ["Significant: useless; true", *MODELS, "LightGBM, shuffled `KFold`"]
    publish(
        "evidence/error-rates.md", "dependence", f"{table(header, lines)}\n\n{independent_rows()}"
    )
