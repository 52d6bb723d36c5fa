"""The effect of M on the AND gate (Figure 21)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import cliqueml as cq
from reproduce import figures
from reproduce.claims import Claim, by_seed, on_average
from reproduce.methods import explain
from reproduce.setting import Setting
from reproduce.simulations import model_for

FILES = ()
SUBJECT = "The values settle by M = 15, and vary less than CLIP's"
SETUP = (
    "10 seeds, 200 trees. The spread is the standard deviation of v1's values among the rows of "
    "class 1. The centre is the mean over the rows where v1 matters."
)
SIZES = (3, 5, 10, 15, 20, 25, 35, 50, 100)
GRIDS = {"CLIQUE": "quantile", "CLIP": "permutation"}


def trial(setting: Setting, seed: int) -> pd.DataFrame:
    X, y = cq.datasets.and_gate(random_state=seed)
    folds = cq.cross_fit(
        model_for("and_gate", setting.size(200)), X, y, n_jobs=1, random_state=seed, progress=False
    )
    region = np.select([y == 1, X.v2 > -1 / 3], ["class 1", "class 0, v2 > -1/3"], "v2 < -1/3")
    return pd.concat(
        pd.DataFrame(
            {
                "method": method,
                "M": m,
                "region": region,
                "value": explain(folds, X, y, seed, grid=grid, n_grid=m).values[:, 0],
            }
        )
        for method, grid in GRIDS.items()
        for m in SIZES
    )


def run(setting: Setting) -> list[pd.DataFrame]:
    return setting.over_seeds(10, trial)


def claims(runs: list[pd.DataFrame]) -> Iterator[Claim]:
    spreads = [r[r.region == "class 1"].groupby(["method", "M"]).value.std() for r in runs]
    yield by_seed(
        "M: CLIQUE's spread is below CLIP's at every M",
        [(s["CLIQUE"] < s["CLIP"]).all() for s in spreads],
    )
    centres = [
        r.query("method == 'CLIQUE' and region != 'v2 < -1/3'").groupby("M").value.mean()
        for r in runs
    ]
    drift = [(c.loc[15:] / c[100] - 1).abs().max() for c in centres]
    yield on_average(
        "M: from 15 on, the centre is within 0.05 of that at 100 (relative)",
        "",
        drift,
        lambda mean: mean < 0.05,
    )


def draw(runs: list[pd.DataFrame]) -> Iterator[tuple[str, str, Any]]:
    figure, axes = figures.panels(1, 3, 11, 3, sharey=True)
    for ax, (region, rows) in zip(axes, runs[0].groupby("region"), strict=True):
        for shift, colour, method in zip((-0.15, 0.15), figures.COLOURS, GRIDS, strict=False):
            by_size = rows[rows.method == method].groupby("M").value
            figures.ranges(ax, by_size, shift, colour, method)
        ax.set(title=region, xlabel="M")
    axes[0].set_ylabel("Importance of v1")
    axes[-1].legend(frameon=False)
    yield "21", "The AND gate as M grows: the median and the middle 90% of each region.", figure
