"""How often a useless or monotone column gets a wrong direction."""

from __future__ import annotations

import lightgbm
import numpy as np
import pandas as pd

import cliqueml as cq
from benchmarks.measure import publish
from benchmarks.tables import real_tables

SEEDS = range(500, 504)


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
    publish("evidence/error-rates.md", "directions", wrong_directions())
