"""Tied columns on real tables: how often they are found, whether what is said is true, and the cost."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

import lightgbm
import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

import cliqueml as cq
from benchmarks.cases import use_kernels
from benchmarks.measure import best_times, machine, once, publish, seconds, table
from benchmarks.tables import seven_tables
from cliqueml._data.column import column_from_numbers
from cliqueml._stats.ties import find_ties

SEEDS = range(7100, 7120)
N_ROWS = 1000
BOOSTER = {"n_jobs": 1, "verbose": -1}
#: Each makes a column from two others and some noise, and says how many of the two it takes.
PLANTED: dict[str, tuple[Callable[..., Any], int]] = {
    "sum": (lambda a, b, noise: a / a.std() + b / b.std(), 2),
    "ratio": (lambda a, b, noise: a / b, 2),
    "near-copy": (lambda a, b, noise: a + a.std() * noise / 5, 1),
}


def sets_of(X: pd.DataFrame) -> list[list[str]]:
    exp = cq.explain_fitted(lambda rows: np.zeros(len(rows)), X[:2], reference=X, n_jobs=1)
    return exp.settings["collinear_sets"]


def samples(whole: pd.DataFrame) -> Iterator[tuple[np.random.Generator, pd.DataFrame, list[str]]]:
    """Give some rows, and two of their positive columns of many values that are tied to nothing.

    If the table has too few such columns, its sets are cut down to their leaders.
    """
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        X = whole.sample(min(N_ROWS, len(whole)), random_state=rng)
        sets = sets_of(X)
        numbers = X.select_dtypes("number")
        varied = numbers.columns[(numbers.nunique() > 4) & ((numbers > 0).mean() > 0.99)]
        free = varied.difference([name for one in sets for name in one])
        if len(free) < 2:
            X = X.drop(columns=[name for one in sets for name in one[1:]])
            free = varied.intersection(X.columns)
        yield rng, X, list(rng.choice(free, 2, replace=False))


def planted(whole: pd.DataFrame) -> list[str]:
    """Plant one tie at a time, beside shuffled columns, which can belong to no set."""
    found = dict.fromkeys(PLANTED, 0)
    strays = n_untied = reversed_ = n_said = 0
    for rng, X, (a, b) in samples(whole):
        shuffled = {f"shuffled{j}": rng.permutation(X[j]) for j in rng.choice(X.columns, 5, False)}
        for kind, (formula, n_parts) in PLANTED.items():
            rows = X.assign(new=formula(X[a], X[b], rng.normal(size=len(X))), **shuffled)
            sets = sets_of(rows)
            found[kind] += any({"new", *[a, b][:n_parts]} <= set(one) for one in sets)
            strays += sum(name in shuffled for one in sets for name in one)
            n_untied += len(shuffled)
        # The target rises with a. A near-copy of it may get a weight of either sign.
        rows = X[[a, b]].assign(new=X[a] + X[a].std() * rng.normal(size=len(X)) / 20).dropna()
        y = rows[a] / rows[a].std() + 2 * rng.normal(size=len(rows))
        for model in (Ridge(), lightgbm.LGBMRegressor(n_estimators=30, **BOOSTER)):
            lines = repr(cq.explain(model, rows[:300], y[:300], n_jobs=1)).split("\n")
            said = [one for one in lines if one.startswith((f"{a}:", f"{a} (", "new:", "new ("))]
            reversed_ += any(" lowers " in one for one in said)
            n_said += 1
    counts = [f"{count} of {len(SEEDS)}" for count in found.values()]
    return [*counts, f"{strays} of {n_untied}", f"{reversed_} of {n_said}"]


def what_if_error(model: Any, X: pd.DataFrame, y: pd.Series) -> str:
    """Give the largest gap between a set's what-if and `predict`, as a share of the what-if."""
    sets = cq.explain_fitted(model, X, y, n_jobs=1).together
    if sets is None:
        return "no sets"
    errors = []
    for name, line in sets.summary().dropna(subset="change").iterrows():
        low, high = (
            model.predict(X.assign(**cells).astype(X.dtypes)).mean()
            for end in (line.from_value, line.to_value)
            for cells in [dict(zip(sets.feature_columns[name], end, strict=True))]
        )
        errors.append(abs(high - low - line.change) / (abs(line.change) or 1))
    return f"{max(errors):.0e}, in {len(sets.feature_names)}"


def added_time(call: Callable[[], object], rounds: int) -> str:
    def without() -> None:
        with mock.patch("cliqueml._api.planning.tied_grids", return_value=None):
            call()

    with_ties, bare = best_times(call, without, rounds=rounds)
    return f"{seconds(with_ties - bare)} ({with_ties / bare - 1:.0%})"


def main() -> None:
    use_kernels()
    rates, costs = [], []
    for name, (X, y) in seven_tables().items():
        model = lightgbm.LGBMRegressor(**BOOSTER).fit(X, y)
        rates.append([name, *planted(X), what_if_error(model, X, y)])
        fitted = added_time(partial(cq.explain_fitted, model, X, y, n_jobs=1), 7)
        costs.append([name, fitted, added_time(partial(cq.explain, model, X, y, n_jobs=1), 3)])
    header = ["Table", *(f"A {kind} is found" for kind in PLANTED), "Shuffled columns in a set"]
    header += ["A direction is reversed", "Error of the what-ifs, in so many sets"]
    publish("evidence/error-rates.md", "ties", table(header, rates))
    x = np.random.default_rng(0).normal(size=(1000, 600))
    x[0] = x[1] + x[2]
    spent = once(partial(find_ties, dict(enumerate(map(column_from_numbers, x)))))
    text = table(["Table", "Added to `explain_fitted`", "Added to `explain`"], costs)
    wide = f"Searching 1,000 columns takes {seconds(spent)}. {machine('lightgbm')}"
    print(f"{text}\n\n{wide}")
