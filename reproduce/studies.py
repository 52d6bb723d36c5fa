"""Two studies of our own: each grid's error, and out of bag against cross-validation."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import cliqueml as cq
from reproduce import figures
from reproduce.claims import Claim, by_seed, on_average
from reproduce.methods import explain
from reproduce.setting import Setting, load

FILES = ("concrete.csv", "lichen.csv")
SUBJECT = "Each grid is near exact, and single rows are stable"
SETUP = (
    "6 seeds of the `forest` preset. A grid's error is its summed absolute distance from "
    '`grid="all"`, over the summed absolute values. Agreement is the correlation over all cells, '
    "or the share of rows with the same leading feature."
)
DATA = {"Concrete": ("concrete.csv", "Strength"), "Lichen": ("lichen.csv", "LobaOreg")}
GRIDS, SIZES = ("quantile", "midpoint", "uniform", "permutation"), (5, 10, 25, 50, 100)


def trial(setting: Setting, seed: int, name: str) -> dict[str, Any]:
    X, y = (part[: setting.size(2000, 60)] for part in load(*DATA[name]))
    folds = cq.cross_fit("forest", X, y, n_jobs=1, random_state=seed, progress=False)
    exact = explain(folds, X, y, seed, grid="all").values
    sizes = [25] if setting.quick else SIZES
    errors = {
        grid: {
            m: np.abs(explain(folds, X, y, seed, grid=grid, n_grid=m).values - exact).sum()
            / np.abs(exact).sum()
            for m in sizes
        }
        for grid in GRIDS
    }
    first = explain(folds, X, y, seed).values
    others = {
        "oob": explain("forest", X, y, seed, cv="oob").values,
        "seed": explain("forest", X, y, seed + 100).values,
    }
    found: dict[str, Any] = {"errors": pd.DataFrame(errors), "cells": (first, others["oob"])}
    for key, values in others.items():
        found[key] = np.corrcoef(first.ravel(), values.ravel())[0, 1]
        found[f"{key} top"] = np.mean(first.argmax(axis=1) == values.argmax(axis=1))
    return found


def run(setting: Setting) -> dict[str, Any]:
    return {name: setting.over_seeds(6, trial, name) for name in DATA}


def claims(results: dict[str, Any]) -> Iterator[Claim]:
    for name, runs in results.items():
        for grid in GRIDS:
            errors = [r["errors"][grid][25] for r in runs]
            yield on_average(
                f"Ours, {name}: `{grid}` is within 0.1 of exact at M = 25",
                "",
                errors,
                lambda mean: mean < 0.1,
            )
        yield by_seed(
            f"Ours, {name}: `midpoint` is the closest grid at M = 25",
            [r["errors"].loc[25].idxmin() == "midpoint" for r in runs],
        )
        seeds = [r["seed"] for r in runs]
        yield on_average(
            f"Ours, {name}: two seeds of 5 folds correlate over 0.9",
            "",
            seeds,
            lambda mean: mean > 0.9,
        )
        yield on_average(
            f"Ours, {name}: out of bag agrees with 5 folds as well (within 0.02)",
            "",
            [r["oob"] for r in runs],
            lambda mean, seeds=seeds: mean > np.mean(seeds) - 0.02,
        )
        yield on_average(
            f"Ours, {name}: over 0.8 of rows keep their top feature with a new seed",
            "",
            [r["seed top"] for r in runs],
            lambda mean: mean > 0.8,
        )


def draw(results: dict[str, Any]) -> Iterator[tuple[str, str, Any]]:
    figure, axes = figures.panels(1, 2, 9, 3.2, sharey=True)
    for ax, (name, runs) in zip(axes, results.items(), strict=True):
        errors = sum(r["errors"] for r in runs) / len(runs)
        for grid, colour in zip(GRIDS, figures.COLOURS, strict=False):
            ax.loglog(errors[grid], "o-", color=colour, label=grid)
        ax.set_xticks(SIZES, SIZES)
        ax.set(title=name, xlabel="M")
    axes[0].set_ylabel("Relative error")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    yield "A", 'Each grid\'s error against `grid="all"`.', figure
    figure, axes = figures.panels(1, 2, 8, 3.4)
    for ax, (name, runs) in zip(axes, results.items(), strict=True):
        ax.scatter(*runs[0]["cells"], s=3, color=figures.COLOURS[0], alpha=0.4)
        ax.axline((0, 0), slope=1, color="grey", linewidth=0.8)
        ax.set(title=name, xlabel="5 folds", ylabel="Out of bag")
    yield "B", "Out of bag against cross-validation, one dot per cell.", figure
