"""What the what-ifs cost, and how often a useless or monotone column gets a wrong direction."""

from __future__ import annotations

import tempfile
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import lightgbm
import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPRegressor

import cliqueml as cq
from benchmarks import cases
from benchmarks.measure import best_times, publish, seconds, table
from benchmarks.tables import real_tables
from cliqueml._api.functions import assembly as _explained

SEEDS = range(500, 504)


def without_what_ifs(job: Any) -> cq.Explanation:
    plain = _explained.sweep
    with mock.patch.object(_explained, "sweep", lambda *a, check, weights: plain(*a, check=check)):
        return job()


def sizes(explanation: cq.Explanation) -> tuple[float, float]:
    """Give the bytes of the result's arrays and rows, and of its file."""
    result = explanation._result
    arrays = sum(array.nbytes for array in result._row_arrays().values())
    with tempfile.TemporaryDirectory() as folder:
        saved = explanation.save(Path(folder) / "a.clique").stat().st_size
    return arrays + result.data.memory_usage().sum(), saved


def jobs() -> dict[str, Any]:
    X, y = make_friedman1(20_000, 50, noise=1.0, random_state=0)
    high = y > np.median(y)
    fitted = partial(cq.explain_fitted, n_jobs=1)
    network = MLPRegressor(max_iter=5, random_state=0).fit(X[:2000], y[:2000])
    houses, prices = real_tables()["Ames"]
    valuer = lightgbm.LGBMRegressor(n_jobs=1, verbose=-1).fit(houses, prices)
    return {case.name: case.explain for case in cases.headline_cases()} | {
        "Ames, LightGBM": partial(fitted, valuer, houses, prices),
        "Ridge": partial(fitted, Ridge().fit(X, y), X, y),
        "Logistic regression": partial(fitted, LogisticRegression().fit(X, high), X, high),
        "MLP": partial(fitted, network, X[:1000], y[:1000]),
        "MLP, through `predict`": partial(fitted, network, X[:500], y[:500], engine="predict"),
    }


def cost() -> str:
    cases.use_kernels()
    lines = []
    for name, job in jobs().items():
        plain = partial(without_what_ifs, job)
        memory, file = np.divide(sizes(job()), sizes(plain())) - 1
        now, before = best_times(job, plain, rounds=15)
        lines.append(
            [name, seconds(now), f"{now / before - 1:+.0%}", f"{memory:+.0%}", f"{file:+.0%}"]
        )
    return table(["Job", "Time", "Added time", "Added memory", "Added to the file"], lines)


def useless_columns(X: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Give five normal columns, and five of the table's own in shuffled order."""
    noise = pd.DataFrame(rng.normal(size=(len(X), 5))).add_prefix("noise_")
    shuffled = X.sample(5, axis=1, random_state=rng).sample(frac=1, random_state=rng)
    return noise.join(shuffled.reset_index(drop=True).add_prefix("shuffled_"))


def wrong_directions() -> str:
    directed = []
    against = []
    for X, y in real_tables().values():
        kind = lightgbm.LGBMClassifier if y.nunique() == 2 else lightgbm.LGBMRegressor
        for seed in SEEDS:
            rng = np.random.default_rng(seed)
            useless = useless_columns(X, rng)
            for model in ("forest", kind(verbose=-1), "linear"):
                exp = cq.explain(model, X.join(useless), y, cv=3, random_state=seed)
                directed += list(exp.summary().direction[useless.columns] != "none")
            numeric = X.select_dtypes("number")
            signs = np.sign(numeric.corrwith(y)).astype(int)
            model = kind(monotone_constraints=signs.tolist(), verbose=-1)
            exp = cq.explain(model, numeric, y, cv=3, random_state=seed)
            for part in (exp, exp[rng.random(len(y)) < 0.2], exp[(y > y.mean()).to_numpy()]):
                found = part.summary().direction[signs.index]
                against += list((found != "none") & (found != signs.map({1: "up", -1: "down"})))
    return (
        f'Useless columns got a direction other than `"none"` in {sum(directed)} of '
        f"{len(directed)} cases. Features under a monotone constraint were mixed or reversed in "
        f"{sum(against)} of {len(against):,}."
    )


def main() -> None:
    print(cost())
    publish("evidence/error-rates.md", "directions", wrong_directions())
