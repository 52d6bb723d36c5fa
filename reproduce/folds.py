"""The number of folds on the AND gate (Figure J3)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pandas as pd

import cliqueml as cq
from reproduce import figures
from reproduce.claims import Claim, by_seed, on_average
from reproduce.grid_size import GRIDS
from reproduce.methods import explain
from reproduce.setting import Setting
from reproduce.simulations import leakage, model_for

FILES = ()
SUBJECT = "Five folds are enough, and CLIQUE is steadier than CLIP with any number"
SETUP = (
    "50 seeds, with 30 trees rather than 500 to save time. Leakage is that of v1, as in the "
    "simulations. The centre and the spread are as in the study of M."
)
COUNTS = (2, 5, 10, 15, 20)


def trial(setting: Setting, seed: int) -> pd.DataFrame:
    X, y = cq.datasets.and_gate(random_state=seed)
    model = model_for("and_gate", setting.size(30, 2))
    active = X.v2 > -1 / 3
    lines = []
    for count in COUNTS[: setting.size(len(COUNTS), 2)]:
        folds = cq.cross_fit(model, X, y, cv=count, n_jobs=1, random_state=seed, progress=False)
        for method, grid in GRIDS.items():
            exp = explain(folds, X, y, seed, grid=grid, features=["v1"])
            values = exp.to_frame().v1
            lines.append(
                {
                    "method": method,
                    "folds": count,
                    "accuracy": exp.settings["score"]["value"],
                    "leakage": leakage(values, active),
                    "centre": values[active].mean(),
                    "spread": values[y == 1].std(),
                }
            )
    return pd.DataFrame(lines).set_index(["method", "folds"]).sort_index()


def run(setting: Setting) -> list[pd.DataFrame]:
    return setting.over_seeds(50, trial)


def claims(runs: list[pd.DataFrame]) -> Iterator[Claim]:
    clique = [r.loc["CLIQUE"] for r in runs]
    worst = (sum(clique) / len(runs)).leakage.idxmax()
    yield on_average(
        f"CLIQUE's leakage is at most the preprint's 0.009, even at its worst ({worst} folds)",
        "",
        [c.leakage[worst] for c in clique],
        lambda mean: mean <= 0.009,
    )
    yield on_average(
        "From 5 folds on, the centre is within 0.05 of that with the most (relative)",
        "",
        [(c.centre.loc[5:] / c.centre.iloc[-1] - 1).abs().max() for c in clique],
        lambda mean: mean < 0.05,
    )
    yield by_seed(
        "CLIQUE's spread is below CLIP's with every number of folds",
        [(r.spread["CLIQUE"] < r.spread["CLIP"]).all() for r in runs],
    )


def remarks(runs: list[pd.DataFrame]) -> Iterator[str]:
    accuracy = pd.concat(runs).accuracy.groupby("folds").mean()
    yield f"The held-out accuracy is {accuracy.min():.1%} to {accuracy.max():.1%}, by the number of folds."


def draw(runs: list[pd.DataFrame]) -> Iterator[tuple[str, str, Any]]:
    every = pd.concat(runs)
    figure, axes = figures.panels(1, 3, 11, 3)
    for ax, measure in zip(axes, ("leakage", "centre", "spread"), strict=True):
        for shift, colour, method in zip((-0.12, 0.12), figures.COLOURS, GRIDS, strict=False):
            figures.ranges(ax, every.loc[method, measure].groupby("folds"), shift, colour, method)
        ax.set(title=f"{measure.capitalize()} of v1", xlabel="Folds")
    figures.legend(figure, axes[0], markerscale=1)
    yield (
        "J3",
        "The AND gate as the folds grow: the median and the middle 90% of the seeds.",
        figure,
    )
